// Sums, extremes, running sums and sorting along axes.

#include <algorithm>
#include <numeric>

#include "nets/backend/element_functions.h"
#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "nets/cpu/strided_loop.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Calls body(values, results) with x's values in their wide type, and converts
// the results from `result_type`, unless `out` has that type.
template <typename Body>
absl::Status InWideType(CpuEngine& engine, const Tensor& x,
                        DataType result_type, Tensor& out, const Body& body) {
  const DataType wide = WideType(x.type());
  // Two floats hold a value of any type.
  const int64_t x_floats = x.type() != wide ? 2 * x.num_elements() : 0;
  const bool converts = out.type() != result_type;
  STOKER_RETURN_IF_ERROR(
      engine.Reserve(0, x_floats + (converts ? 2 * out.num_elements() : 0)));
  const void* values = x.data();
  if (x_floats > 0) {
    ConvertValues(values, x.type(), x.num_elements(), engine.shared(), wide);
    values = engine.shared();
  }
  void* results = converts ? engine.shared() + x_floats : out.mutable_data();
  VisitWideType(wide, [&]<typename T>(T /*tag*/) {
    body(static_cast<const T*>(values), results);
  });
  if (converts) {
    ConvertValues(results, result_type, out.num_elements(), out.mutable_data(),
                  out.type());
  }
  return absl::OkStatus();
}

// Whether the sum is over leading axes only, as for a bias's gradient.
bool SumsLeadingAxes(const Shape& shape, const Shape& kept) {
  const auto summed =
      std::mismatch(kept.rbegin(), kept.rend(), shape.rbegin()).first;
  return !kept.empty() && kept.back() > 1 && summed != kept.rend() &&
         std::all_of(summed, kept.rend(), [](int64_t dim) { return dim == 1; });
}

void SumAnyAxes(CpuEngine& engine, const Tensor& x, const Shape& kept,
                float* sums) {
  const StridedLoop<1> loop(x.shape(), {BroadcastStrides(kept, kept.size())});
  const auto add_line = [&](int64_t first, int64_t n, auto offsets) {
    float* to = sums + offsets[0];
    if (loop.steps()[0] == 0) {
      *to += simd::Sum(In(x) + first, n);
    } else {
      simd::ApplyAffine({}, In(x) + first, to, n, to);
    }
  };
  // Only the axes before the first summed one can go to different threads.
  const size_t leading =
      std::mismatch(kept.begin(), kept.end(), x.shape().begin()).first -
      kept.begin();
  const int64_t part = SizeFrom(x.shape(), leading);
  engine.ForRanges(x.num_elements() / part, part,
                   [&](int64_t begin, int64_t end, int /*thread*/) {
                     loop.ForLines(begin * part, end * part, x.num_elements(),
                                   add_line);
                   });
}

}  // namespace

absl::Status CpuBackend::ReduceSum(const Tensor& x, const Shape& kept,
                                   float factor, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  float* sums = Out(out);
  std::fill_n(sums, out.num_elements(), 0.0F);
  if (x.num_elements() == 0) return absl::OkStatus();

  if (SumsLeadingAxes(x.shape(), kept)) {
    const int64_t columns = out.num_elements();
    const int64_t rows = x.num_elements() / columns;
    engine_.ForRanges(CeilDiv(columns, simd::kMaxLanes), rows * simd::kMaxLanes,
                      [&](int64_t begin, int64_t end, int /*thread*/) {
                        const int64_t first = begin * simd::kMaxLanes;
                        simd::AddRows(
                            In(x) + first, columns, rows,
                            std::min(columns, end * simd::kMaxLanes) - first,
                            sums + first);
                      });
  } else {
    SumAnyAxes(engine_, x, kept, sums);
  }
  if (factor != 1) {
    simd::ApplyAffine({.scale = factor}, sums, nullptr, out.num_elements(),
                      sums);
  }
  return absl::OkStatus();
}

absl::Status CpuBackend::Reduce(FoldOp op, const Tensor& x, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const int64_t n = x.dim(1);
  const int64_t inner = x.dim(2);
  return InWideType(
      engine_, x, GivesPlace(op) ? DataType::kInt64 : WideType(x.type()), out,
      [&]<typename T>(const T* values, void* results) {
        mutex_.AssertHeld();
        engine_.ForEach(
            out.num_elements(), 2 * n, [&](int64_t line, int /*thread*/) {
              const T* first = values + line / inner * n * inner + line % inner;
              LineFold<T> fold{*first};
              for (int64_t i = 1; i < n; ++i) fold.Add(op, first[i * inner], i);
              if (GivesPlace(op)) {
                static_cast<int64_t*>(results)[line] = fold.place;
              } else {
                static_cast<T*>(results)[line] = fold.value;
              }
            });
      });
}

absl::Status CpuBackend::RunningSum(const Tensor& x, bool exclusive,
                                    bool reverse, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const int64_t n = x.dim(1);
  const int64_t inner = x.dim(2);
  return InWideType(
      engine_, x, WideType(x.type()), out,
      [&]<typename T>(const T* values, void* results) {
        mutex_.AssertHeld();
        engine_.ForEach(
            x.dim(0) * inner, 2 * n, [&](int64_t line, int /*thread*/) {
              const int64_t first = line / inner * n * inner + line % inner;
              LineFold<T> sum{0};
              for (int64_t i = 0; i < n; ++i) {
                const int64_t at = first + (reverse ? n - 1 - i : i) * inner;
                const T before = sum.value;
                sum.Add(FoldOp::kSum, values[at], i);
                static_cast<T*>(results)[at] = exclusive ? before : sum.value;
              }
            });
      });
}

absl::Status CpuBackend::SortOrder(const Tensor& x, bool descending,
                                   Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const int64_t n = x.dim(1);
  const int64_t inner = x.dim(2);
  STOKER_RETURN_IF_ERROR(engine_.Reserve(2 * n));
  return InWideType(
      engine_, x, DataType::kInt64, out,
      [&]<typename T>(const T* values, void* results) {
        mutex_.AssertHeld();
        engine_.ForEach(
            x.dim(0) * inner, 64 * n, [&](int64_t line, int thread) {
              mutex_.AssertHeld();
              const int64_t first = line / inner * n * inner + line % inner;
              void* scratch = engine_.scratch(thread);
              auto* order = static_cast<int64_t*>(scratch);
              std::iota(order, order + n, 0);
              std::sort(order, order + n, [&](int64_t i, int64_t j) {
                return SortsBefore(values[first + i * inner], i,
                                   values[first + j * inner], j, descending);
              });
              for (int64_t i = 0; i < n; ++i) {
                static_cast<int64_t*>(results)[first + i * inner] = order[i];
              }
            });
      });
}

}  // namespace stoker::internal
