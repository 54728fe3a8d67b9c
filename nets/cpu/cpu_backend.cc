#include "nets/cpu/cpu_backend.h"

#include <algorithm>
#include <utility>

#include "nets/cpu/onednn.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker {
namespace internal {

CpuEngine::CpuEngine(const std::shared_ptr<Context>& context,
                     const CpuOptions& options)
    : pool_(context->pool()),
      uses_onednn_(options.matrix_product == MatrixProduct::kOneDnn),
      threads_(context, options.num_threads > 0 ? options.num_threads
                                                : AvailableCores()) {}

void CpuEngine::Gemm(const simd::GemmArgs& args, int thread) {
  if (!uses_onednn_) {
    simd::Gemm(args, scratch(thread));
  } else if (!OneDnnGemm(args)) {
    gemm_failed_ = true;
  }
}

absl::Status CpuEngine::GemmStatus() {
  if (!gemm_failed_) return absl::OkStatus();
  gemm_failed_ = false;
  return absl::ResourceExhaustedError("oneDNN's matrix product failed");
}

absl::Status CpuEngine::Reserve(int64_t floats_per_thread,
                                int64_t shared_floats) {
  if (floats_per_thread > scratch_stride_) {
    const int64_t stride = RoundUpTo(floats_per_thread, simd::kMaxLanes);
    STOKER_ASSIGN_OR_RETURN(scratch_,
                            pool_.Allocate(stride * threads() * sizeof(float)));
    scratch_stride_ = stride;
  }
  if (shared_floats * sizeof(float) > shared_.capacity()) {
    STOKER_ASSIGN_OR_RETURN(shared_,
                            pool_.Allocate(shared_floats * sizeof(float)));
  }
  return absl::OkStatus();
}

void CpuEngine::ForRanges(
    int64_t count, int64_t cost,
    absl::FunctionRef<void(int64_t begin, int64_t end, int thread)> body) {
  // A task of this cost takes a few microseconds, while handing it to another
  // thread takes about a tenth of one.
  constexpr int64_t kTaskCost = 16384;
  const int64_t length = CeilDiv(kTaskCost, std::max<int64_t>(cost, 1));
  threads_.Run(CeilDiv(count, length), [&](int64_t task, int thread) {
    body(task * length, std::min(count, (task + 1) * length), thread);
  });
}

CpuBackend::CpuBackend(std::shared_ptr<Context> context,
                       const CpuOptions& options)
    : context_(std::move(context)), engine_(context_, options) {}

}  // namespace internal

absl::StatusOr<std::shared_ptr<Backend>> CreateCpuBackend(
    std::shared_ptr<Context> context, CpuOptions options) {
  constexpr int kMostThreads = 1024;
  if (context == nullptr || !context->pool().device().is_cpu()) {
    return internal::InvalidArgument(
        "a CPU backend needs a context whose pool is on the host");
  }
  if (options.num_threads < 0 || options.num_threads > kMostThreads) {
    return internal::InvalidArgument("a CPU backend cannot have ",
                                     options.num_threads,
                                     " threads; give 0 to ", kMostThreads);
  }
  return internal::MakeSharedInProcess<internal::CpuBackend>(std::move(context),
                                                             options);
}

}  // namespace stoker
