// Sharing matrix products among threads.

#include <algorithm>

#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "nets/cpu/strided_loop.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Multiply-adds that take about as long as moving one float.
constexpr int64_t kProductsPerMove = 8;

simd::MatrixView ViewOf(const Tensor& matrices, bool transpose) {
  const int64_t columns = matrices.shape().back();
  if (transpose) return {In(matrices), 1, columns};
  return {In(matrices), columns, 1};
}

// The strides from one matrix to the next along each of `rank` leading axes.
Shape MatrixStrides(const Tensor& matrices, size_t rank) {
  Shape strides = BroadcastStrides(matrices.shape(), rank + 2);
  strides.resize(rank);
  return strides;
}

// Each task packs a panel of b, so it needs enough rows to repay that copy.
int64_t RowsPerTask(int64_t m, int64_t panels, int threads) {
  constexpr int64_t kMostRows = 240;
  constexpr int64_t kFewestRows = 48;
  const int64_t blocks =
      std::max(CeilDiv(m, kMostRows),
               std::min(CeilDiv(threads, panels), CeilDiv(m, kFewestRows)));
  return RoundUpTo(CeilDiv(m, blocks), 8);
}

}  // namespace

absl::Status CpuBackend::MatMul(const MatMulArgs& args, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  if (out.num_elements() == 0) return absl::OkStatus();
  const EngineLock lock(mutex_);
  STOKER_RETURN_IF_ERROR(engine_.Reserve(simd::kPanelFloats));
  const int batch_rank = out.rank() - 2;
  const simd::GemmArgs whole{
      .m = out.dim(batch_rank),
      .n = out.dim(batch_rank + 1),
      .k = args.a.dim(args.a.rank() - (args.transpose_a ? 2 : 1)),
      .a = ViewOf(args.a, args.transpose_a),
      .b = ViewOf(args.b, args.transpose_b),
      .c = Out(out),
      .c_stride = out.dim(batch_rank + 1),
      .alpha = args.alpha,
      .column_bias = In(args.bias),
      .accumulate = args.accumulate,
      .relu = args.relu};
  const StridedLoop<2> batches(
      Shape(out.shape().begin(), out.shape().begin() + batch_rank),
      {MatrixStrides(args.a, batch_rank), MatrixStrides(args.b, batch_rank)});

  const int64_t matrices = out.num_elements() / (whole.m * whole.n);
  // oneDNN packs `a` as well, so it gets wider tasks. Its rounding may depend
  // on a task's size, so that size must not depend on the number of threads.
  const bool onednn = engine_.uses_onednn();
  const int64_t columns = simd::kPanelColumns * (onednn ? 2 : 1);
  const int64_t panels = CeilDiv(whole.n, columns);
  const int64_t rows =
      RowsPerTask(whole.m, matrices * panels, onednn ? 2 : engine_.threads());
  const int64_t blocks = CeilDiv(whole.m, rows);
  const int64_t cost =
      rows * whole.k * std::min(whole.n, columns) / kProductsPerMove;
  engine_.ForEach(matrices * blocks * panels, cost,
                  [&](int64_t task, int thread) {
                    mutex_.AssertHeld();
                    const int64_t matrix = task / panels / blocks;
                    const int64_t row = task / panels % blocks * rows;
                    const int64_t column = task % panels * columns;
                    const auto offsets = batches.OffsetsOf(matrix);
                    simd::GemmArgs part = whole;
                    part.m = std::min(rows, whole.m - row);
                    part.n = std::min(columns, whole.n - column);
                    part.a.data += offsets[0] + row * whole.a.row_stride;
                    part.b.data += offsets[1] + column * whole.b.column_stride;
                    part.c += (matrix * whole.m + row) * whole.n + column;
                    if (part.column_bias != nullptr) part.column_bias += column;
                    engine_.Gemm(part, thread);
                  });
  return engine_.GemmStatus();
}

}  // namespace stoker::internal
