// Moving values: by strides and by indices.

#include <algorithm>
#include <cstring>

#include "nets/backend/element_functions.h"
#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "nets/cpu/strided_loop.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

template <size_t kSize>
void CopySpaced(const char* from, int64_t from_step, int64_t count, char* to,
                int64_t to_step) {
  constexpr auto kBytes = static_cast<int64_t>(kSize);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * kBytes, from + i * from_step * kBytes,
                kSize);
  }
}

// Copies `count` values of `type`, with a stride on each side.
void CopyLine(DataType type, const void* from, int64_t from_step, int64_t count,
              void* to, int64_t to_step) {
  const size_t size = DataTypeSize(type);
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, count * size);
    return;
  }
  const auto copy = size == 4   ? CopySpaced<4>
                    : size == 8 ? CopySpaced<8>
                    : size == 2 ? CopySpaced<2>
                                : CopySpaced<1>;
  copy(static_cast<const char*>(from), from_step, count, static_cast<char*>(to),
       to_step);
}

// Checks the indices of an IndexArgs, and turns them into offsets in the table.
class Picks {
 public:
  explicit Picks(const IndexArgs& args)
      : table_(args.table_shape),
        shape_(args.indices.shape()),
        indices_(static_cast<const int64_t*>(args.indices.data())),
        inner_(table_.back()) {}

  int64_t outer() const { return table_.front(); }
  int64_t count() const { return shape_[1]; }
  int64_t inner() const { return inner_; }

  absl::Status Check() const {
    const int64_t k = shape_[3];
    const int64_t total = SizeFrom(shape_, 0);
    for (int64_t i = 0; i < total; ++i) {
      const int64_t size = table_[1 + (k == 1 ? 0 : i % k)];
      if (indices_[i] < -size || indices_[i] >= size) {
        return InvalidArgument("index ", indices_[i],
                               " is outside an axis of size ", size);
      }
    }
    return absl::OkStatus();
  }

  // Calls body(offset in the table, offset among the picked, count) for each
  // contiguous run in picked[o, i, first to end].
  template <typename Body>
  void ForRuns(int64_t o, int64_t i, int64_t first, int64_t end,
               const Body& body) const {
    const int64_t k = shape_[3];
    const bool by_element = shape_[2] != 1;
    const int64_t run = by_element ? 1 : end - first;
    const int64_t* row =
        indices_ + ((shape_[0] == 1 ? 0 : o) * count() + i) * shape_[2] * k;
    for (int64_t j = first; j < end; j += run) {
      const int64_t* index = by_element ? row + j * k : row;
      int64_t place = o;
      for (int64_t axis = 0; axis < k; ++axis) {
        const int64_t size = table_[1 + axis];
        place = place * size + index[axis] + (index[axis] < 0 ? size : 0);
      }
      body(place * inner_ + j, (o * count() + i) * inner_ + j, run);
    }
  }

 private:
  const Shape& table_;
  const Shape& shape_;
  const int64_t* indices_;
  int64_t inner_;
};

void CombineLine(MapOp op, const float* from, int64_t count, float* to) {
  if (op == MapOp::kAdd && count > 1) {
    return simd::ApplyAffine({}, from, to, count, to);
  }
  for (int64_t i = 0; i < count; ++i) {
    to[i] = MapValue({op}, to[i], from[i], 0.0F);
  }
}

}  // namespace

absl::Status CpuBackend::CopyStrided(const Shape& shape, const Tensor& x,
                                     const StridedBlock& from, Tensor& out,
                                     const StridedBlock& to) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const int64_t total = SizeFrom(shape, 0);
  if (total == 0) return absl::OkStatus();
  const EngineLock lock(mutex_);
  const StridedLoop<2> loop(shape, {from.strides, to.strides});
  void* target = out.mutable_data();
  const auto copy_line = [&](int64_t /*first*/, int64_t count, auto offsets) {
    CopyLine(x.type(), ElementAt(x, from.offset + offsets[0]), loop.steps()[0],
             count, ElementAt(target, x.type(), to.offset + offsets[1]),
             loop.steps()[1]);
  };
  engine_.ForRanges(total, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
    loop.ForLines(begin, end, end - begin, copy_line);
  });
  return absl::OkStatus();
}

absl::Status CpuBackend::Gather(const IndexArgs& args, const Tensor& table,
                                Tensor& picked) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const Picks picks(args);
  STOKER_RETURN_IF_ERROR(picks.Check());
  if (picked.num_elements() == 0) return absl::OkStatus();
  const EngineLock lock(mutex_);
  void* target = picked.mutable_data();
  const auto copy = [&](int64_t from, int64_t to, int64_t count) {
    CopyLine(table.type(), ElementAt(table, from), 1, count,
             ElementAt(target, table.type(), to), 1);
  };
  engine_.ForEach(picks.outer() * picks.count(), 8 + picks.inner(),
                  [&](int64_t row, int /*thread*/) {
                    picks.ForRuns(row / picks.count(), row % picks.count(), 0,
                                  picks.inner(), copy);
                  });
  return absl::OkStatus();
}

absl::Status CpuBackend::Scatter(const IndexArgs& args, const Tensor& picked,
                                 std::optional<MapOp> combine, Tensor& table) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const Picks picks(args);
  STOKER_RETURN_IF_ERROR(picks.Check());
  if (picked.num_elements() == 0) return absl::OkStatus();
  const EngineLock lock(mutex_);
  void* target = table.mutable_data();
  const auto write = [&](int64_t to, int64_t from, int64_t count) {
    if (combine.has_value()) {
      return CombineLine(*combine, In(picked) + from, count,
                         static_cast<float*>(target) + to);
    }
    CopyLine(table.type(), ElementAt(picked, from), 1, count,
             ElementAt(target, table.type(), to), 1);
  };
  // Indices may repeat, so tasks split the columns and not the indices. No two
  // tasks then write the same element.
  constexpr int64_t kColumns = 256;
  const int64_t strips = CeilDiv(picks.inner(), kColumns);
  engine_.ForEach(picks.outer() * strips,
                  picks.count() * (8 + std::min(picks.inner(), kColumns)),
                  [&](int64_t task, int /*thread*/) {
                    const int64_t first = task % strips * kColumns;
                    const int64_t end =
                        std::min(first + kColumns, picks.inner());
                    for (int64_t i = 0; i < picks.count(); ++i) {
                      picks.ForRuns(task / strips, i, first, end, write);
                    }
                  });
  return absl::OkStatus();
}

}  // namespace stoker::internal
