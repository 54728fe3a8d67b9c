// Strided copies, gathers and scatters.

#include <initializer_list>

#include "gpu/kernels/calls.h"
#include "gpu/kernels/values.cuh"
#include "nets/backend/element_functions.h"

namespace stoker::internal::gpu::kernels {
namespace {

template <typename Word>
__device__ void MoveAs(const void* from, int64_t i, void* to, int64_t j) {
  static_cast<Word*>(to)[j] =
      from != nullptr ? static_cast<const Word*>(from)[i] : Word{};
}

// to[j] = from[i], or zero if `from` is null.
__device__ void Move(int bytes, const void* from, int64_t i, void* to,
                     int64_t j) {
  // clang-format off
  switch (bytes) {
    case 16: return MoveAs<uint4>(from, i, to, j);
    case 8: return MoveAs<uint64_t>(from, i, to, j);
    case 4: return MoveAs<uint32_t>(from, i, to, j);
    case 2: return MoveAs<uint16_t>(from, i, to, j);
    default: return MoveAs<uint8_t>(from, i, to, j);
  }
  // clang-format on
}

// Whether pairs of neighbours can move as one element.
bool CanPair(int bytes, int64_t run, const void* from, const void* to) {
  return bytes < static_cast<int>(sizeof(uint4)) && run % 2 == 0 &&
         IsAligned(from, 2 * bytes) && IsAligned(to, 2 * bytes);
}

bool TryToPair(CopyCall& call) {
  Walk<2> walk = call.walk;
  if (!CanPair(call.element_bytes, walk.sizes[0], call.from, call.to) ||
      walk.strides[0] != Walk<2>::Offsets{1, 1}) {
    return false;
  }
  walk.sizes[0] /= 2;
  for (int axis = 1; axis < walk.rank; ++axis) {
    for (int64_t& stride : walk.strides[axis]) {
      if (stride % 2 != 0) return false;
      stride /= 2;
    }
  }
  call.walk = walk;
  call.element_bytes *= 2;
  return true;
}

__device__ void CopyElement(const CopyCall& call, int64_t item) {
  const auto offsets = call.walk.OffsetsOf(item);
  Move(call.element_bytes, call.from, offsets[0], call.to, offsets[1]);
}

// Returns the table's row for picked[o, i, j]. For an index that is out of
// range, it reports a fault and returns -1.
__device__ int64_t RowOf(const Picks& picks, int64_t o, int64_t i, int64_t j,
                         Fault* fault) {
  const int64_t pick = (picks.index_outer == 1 ? 0 : o) * picks.count + i;
  const int64_t* index = picks.indices + (pick * picks.index_inner +
                                          (picks.index_inner == 1 ? 0 : j)) *
                                             picks.axes;
  int64_t row = 0;
  for (int axis = 0; axis < picks.axes; ++axis) {
    const int64_t size = picks.sizes[axis];
    const int64_t place = index[axis];
    if (place < -size || place >= size) {
      Report(fault, {.kind = kBadIndex, .value = place, .limit = size});
      return -1;
    }
    row = row * size + (place < 0 ? place + size : place);
  }
  return row;
}

// Checks the indices even though there are no elements to move. Each item is
// one tuple of indices.
__device__ void CheckIndex(const Checked<Picks>& picks, int64_t item) {
  const int64_t pick = item / picks.index_inner;
  RowOf(picks, pick / picks.count, pick % picks.count, item % picks.index_inner,
        picks.fault);
}

cudaError_t CheckIndices(const Queue& queue, const Picks& picks) {
  return ForEachItem<CheckIndex>(
      queue, picks.index_outer * picks.count * picks.index_inner,
      Checked<Picks>{picks, queue.fault});
}

__device__ void GatherElement(const Checked<GatherCall>& call, int64_t item) {
  const Picks& picks = call.picks;
  const int64_t pick = item / picks.inner;
  const int64_t j = item - pick * picks.inner;
  const int64_t o = pick / picks.count;
  const int64_t row = RowOf(picks, o, pick - o * picks.count, j, call.fault);
  Move(picks.element_bytes, row >= 0 ? call.table : nullptr,
       (o * picks.rows + row) * picks.inner + j, call.picked, item);
}

// Indices may repeat, and atomics would add in any order. So each element of
// the table belongs to one thread, which takes the indices in order.
struct ScatterJob : ScatterCall {
  Fault* fault;
  // The number of warps among which the table's rows are divided. It is a power
  // of two.
  int64_t owners;
};

__device__ void WriteElement(const ScatterJob& job, int64_t o, int64_t i,
                             int64_t j, int64_t row) {
  const Picks& picks = job.picks;
  const int64_t from = (o * picks.count + i) * picks.inner + j;
  const int64_t to = (o * picks.rows + row) * picks.inner + j;
  if (!job.combines) {
    return Move(picks.element_bytes, job.picked, from, job.table, to);
  }
  const float b = static_cast<const float*>(job.picked)[from];
  float& a = static_cast<float*>(job.table)[to];
  a = job.combine == MapOp::kAdd   ? a + b
      : job.combine == MapOp::kMul ? a * b
      : job.combine == MapOp::kMin ? element::Min(a, b)
                                   : element::Max(a, b);
}

// Each thread takes one column. This suits many columns or few indices.
__device__ void ScatterColumn(const ScatterJob& job, int64_t item) {
  const int64_t o = item / job.picks.inner;
  const int64_t j = item % job.picks.inner;
  for (int64_t i = 0; i < job.picks.count; ++i) {
    const int64_t row = RowOf(job.picks, o, i, j, job.fault);
    if (row >= 0) WriteElement(job, o, i, j, row);
  }
}

// A warp reads one list of indices 32 at a time, and writes the rows that it
// owns. This suits an embedding's gradient.
__device__ void ScatterOwnRows(const ScatterJob& job, int64_t line, Team warp) {
  const Picks& picks = job.picks;
  const int64_t owner = line % job.owners;
  const int64_t list = line / job.owners;
  const int64_t o = list / picks.index_inner;
  const int64_t first = list % picks.index_inner;
  const int64_t end = picks.index_inner == 1 ? picks.inner : first + 1;
  for (int64_t base = 0; base < picks.count; base += kWarp) {
    const int64_t i = base + warp.rank;
    const int64_t row =
        i < picks.count ? RowOf(picks, o, i, first, job.fault) : -1;
    const bool own = row >= 0 && (row & (job.owners - 1)) == owner;
    for (unsigned lanes = __ballot_sync(kWholeWarp, own); lanes != 0;
         lanes &= lanes - 1) {
      const int lane = __ffs(static_cast<int>(lanes)) - 1;
      const int64_t its_row = FromLane(row, lane);
      for (int64_t j = first + warp.rank; j < end; j += kWarp) {
        WriteElement(job, o, base + lane, j, its_row);
      }
    }
  }
}

}  // namespace

cudaError_t Launch(const Queue& queue, const CopyCall& call) {
  CopyCall wide = call;
  while (TryToPair(wide)) {
  }
  return ForEachItem<CopyElement>(queue, wide.walk.Count(), wide);
}

cudaError_t Launch(const Queue& queue, const GatherCall& call) {
  Checked<GatherCall> job{call, queue.fault};
  Picks& picks = job.picks;
  if (picks.outer * picks.inner == 0) return CheckIndices(queue, picks);
  while (picks.index_inner == 1 &&
         CanPair(picks.element_bytes, picks.inner, call.table, call.picked)) {
    picks.element_bytes *= 2;
    picks.inner /= 2;
  }
  return ForEachItem<GatherElement>(
      queue, picks.outer * picks.count * picks.inner, job);
}

cudaError_t Launch(const Queue& queue, const ScatterCall& call) {
  const Picks& picks = call.picks;
  const int64_t columns = picks.outer * picks.inner;
  if (columns == 0) return CheckIndices(queue, picks);
  ScatterJob job{call, queue.fault, 1};
  if (picks.count <= kWarp || columns >= 64 * kBlock) {
    return ForEachItem<ScatterColumn>(queue, columns, job);
  }
  const int64_t lists = picks.outer * picks.index_inner;
  const int64_t warps = int64_t{queue.most_blocks} * kBlock / kWarp;
  while (2 * job.owners <= std::min({picks.rows, picks.count, warps / lists})) {
    job.owners *= 2;
  }
  return ForEachLine<ScatterOwnRows>(queue, lists * job.owners, kWarp, job);
}

}  // namespace stoker::internal::gpu::kernels
