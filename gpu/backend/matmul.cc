// Matrix products, with their leading axes broadcast.

#include <utility>

#include "gpu/backend/device_backend.h"
#include "gpu/backend/operands.h"

namespace stoker::internal::gpu {

absl::Status DeviceBackend::MatMul(const MatMulArgs& args, Tensor& out) {
  if (out.num_elements() == 0) return absl::OkStatus();
  if (args.a.num_elements() > 0) {
    STOKER_RETURN_IF_ERROR(MultiplyBatches(args, out));
  } else if (!args.accumulate) {
    STOKER_RETURN_IF_ERROR(Fill(0, out));
  }
  return AddBias(args.bias, 1, args.relu, out);
}

absl::Status DeviceBackend::MultiplyBatches(const MatMulArgs& args,
                                            Tensor& out) {
  const int rank = out.rank();
  STOKER_ASSIGN_OR_RETURN(
      const kernels::Walk<2> matrices,
      WalkOf<2>(Shape(out.shape().begin(), out.shape().end() - 2),
                {BroadcastStrides(args.a.shape(), rank),
                 BroadcastStrides(args.b.shape(), rank)}));
  // One call covers the innermost of the leading axes.
  GemmBatch batch{.m = out.dim(rank - 2),
                  .n = out.dim(rank - 1),
                  .k = args.a.dim(args.a.rank() - (args.transpose_a ? 2 : 1)),
                  .count = matrices.sizes[0],
                  .a = {nullptr, args.transpose_a, matrices.strides[0][0]},
                  .b = {nullptr, args.transpose_b, matrices.strides[0][1]},
                  .alpha = args.alpha,
                  .beta = args.accumulate ? 1.0F : 0.0F};
  if (batch.b.stride == 0 && !args.transpose_a) {
    // All matrices of a share one b, so they are stacked into one tall matrix.
    batch.m *= std::exchange(batch.count, 1);
  }
  for (int64_t i = 0; i < matrices.Count(1); ++i) {
    const auto offsets = matrices.OffsetsOf(i, 1);
    batch.a.data = ValuesIn(args.a) + offsets[0];
    batch.b.data = ValuesIn(args.b) + offsets[1];
    batch.c = ValuesOut(out) + i * batch.count * batch.m * batch.n;
    STOKER_RETURN_IF_ERROR(Admit());
    STOKER_RETURN_IF_ERROR(blas_.Multiply(batch));
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal::gpu
