#include "gpu/backend/blas.h"

#include <cublas_v2.h>

#include <string_view>

#include "gpu/runtime/growth.h"
#include "workspace/base/errors.h"

#define STOKER_CUBLAS_CALL(function, ...) \
  STOKER_RETURN_IF_ERROR(                 \
      CublasStatus(function(__VA_ARGS__), #function, stream_))

namespace stoker::internal::gpu {
namespace {

absl::Status CublasStatus(cublasStatus_t status, std::string_view call,
                          const Stream& stream) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return LibraryError(stream, call, cublasGetStatusName(status),
                      status == CUBLAS_STATUS_ALLOC_FAILED
                          ? absl::StatusCode::kResourceExhausted
                          : absl::StatusCode::kInternal);
}

// Collects the properties of a product by which cuBLAS chooses its kernel.
LoadedKernels::Kind KindOfProduct(const GemmBatch& batch) {
  const auto layout = [&](const GemmBatch::Operand& operand) {
    return 4 * Misalignment(operand.data) + (operand.transpose ? 2 : 0) +
           (operand.stride != 0 ? 1 : 0);
  };
  return {batch.m,
          batch.n,
          batch.k,
          batch.count,
          layout(batch.a),
          layout(batch.b),
          Misalignment(batch.c),
          batch.beta != 0 ? 1 : 0};
}

}  // namespace

Blas::~Blas() {
  if (handle_ == nullptr) return;
  Grow(stream_, [&] {
    STOKER_CUBLAS_CALL(cublasDestroy, handle_);
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status Blas::Start(MemoryPool& pool, bool tf32) {
  // NVIDIA advises this size for Hopper. Given a workspace, cuBLAS allocates
  // nothing later, and picks the same kernel each time.
  constexpr size_t kWorkspaceBytes = size_t{32} << 20;
  STOKER_ASSIGN_OR_RETURN(workspace_, pool.Allocate(kWorkspaceBytes));
  return Grow(stream_, [&] {
    cublasHandle_t made = nullptr;
    STOKER_CUBLAS_CALL(cublasCreate, &made);
    handle_ = made;
    // The order matters, since setting the stream resets the workspace.
    STOKER_CUBLAS_CALL(cublasSetStream, handle_, stream_.get());
    STOKER_CUBLAS_CALL(cublasSetWorkspace, handle_, workspace_.data(),
                       kWorkspaceBytes);
    STOKER_CUBLAS_CALL(cublasSetMathMode, handle_,
                       tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
    return absl::OkStatus();
  });
}

absl::Status Blas::Multiply(const GemmBatch& batch) {
  // cuBLAS may split the sum, and add the parts in a second launch.
  stream_.launches() += 2;
  const MutexLock lock(mutex_);
  return loaded_.Launch(
      stream_, KindOfProduct(batch),
      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return Launch(batch); });
}

absl::Status Blas::Launch(const GemmBatch& batch) {
  // cuBLAS is column-major, so it sees each matrix transposed. The operands are
  // therefore swapped: c' = b' * a'.
  const auto& [m, n, k, count, a, b, c, alpha, beta] = batch;
  const cublasOperation_t a_op = a.transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t b_op = b.transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
  const int64_t a_row = a.transpose ? m : k;
  const int64_t b_row = b.transpose ? k : n;
  if (count == 1) {
    STOKER_CUBLAS_CALL(cublasSgemm_64, handle_, b_op, a_op, n, m, k, &alpha,
                       b.data, b_row, a.data, a_row, &beta, c, n);
  } else {
    STOKER_CUBLAS_CALL(cublasSgemmStridedBatched_64, handle_, b_op, a_op, n, m,
                       k, &alpha, b.data, b_row, b.stride, a.data, a_row,
                       a.stride, &beta, c, n, m * n, count);
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal::gpu
