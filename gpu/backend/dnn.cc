#include "gpu/backend/dnn.h"

#include <cudnn.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "gpu/backend/library.h"
#include "gpu/growth.h"
#include "workspace/errors.h"

// These are the legacy calls, which cuDNN 9 deprecates for its graph API.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define STOKER_CUDNN_CALL(function, ...) \
  STOKER_RETURN_IF_ERROR(CudnnStatus(function(__VA_ARGS__), #function, stream_))

namespace stoker::internal::gpu {
namespace {

absl::Status CudnnStatus(cudnnStatus_t status, std::string_view call,
                         const Stream& stream) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  std::string error = cudnnGetErrorString(status);
  char message[512] = {};
  cudnnGetLastErrorString(message, sizeof(message));
  if (*message != '\0')
    error += Cat(" (its last message: ", Quoted(message), ")");
  return LibraryError(
      stream, call, error,
      status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
          status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
}

ConvProblem::Sizes DenseStrides(const ConvProblem::Sizes& sizes) {
  const int area = sizes[2] * sizes[3];
  return {sizes[1] * area, area, sizes[3], 1};
}

}  // namespace

struct Dnn::Plan {
  Plan(const ConvProblem& its_problem, ConvPass its_pass)
      : problem(its_problem), pass(its_pass) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() {
    if (x != nullptr) cudnnDestroyTensorDescriptor(x);
    if (y != nullptr) cudnnDestroyTensorDescriptor(y);
    if (weights != nullptr) cudnnDestroyFilterDescriptor(weights);
    if (conv != nullptr) cudnnDestroyConvolutionDescriptor(conv);
  }

  const ConvProblem problem;
  const ConvPass pass;
  cudnnTensorDescriptor_t x = nullptr;
  cudnnTensorDescriptor_t y = nullptr;
  cudnnFilterDescriptor_t weights = nullptr;
  cudnnConvolutionDescriptor_t conv = nullptr;
  std::optional<int> algorithm;  // None if none is fit.
  size_t scratch_bytes = 0;
  LoadedKernels loaded;
};

Dnn::Dnn(Stream& stream, MemoryPool& pool, bool tf32, size_t most_scratch_bytes)
    : stream_(stream),
      pool_(pool),
      tf32_(tf32),
      most_scratch_bytes_(most_scratch_bytes) {}

Dnn::~Dnn() {
  if (handle_ == nullptr) return;
  Grow(stream_, [&] {
    STOKER_CUDNN_CALL(cudnnDestroy, handle_);
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status Dnn::Start() {
  return Grow(stream_, [&] {
    cudnnHandle_t made = nullptr;
    STOKER_CUDNN_CALL(cudnnCreate, &made);
    absl::Status status = CudnnStatus(cudnnSetStream(made, stream_.get()),
                                      "cudnnSetStream", stream_);
    if (status.ok()) {
      handle_ = made;
    } else {
      cudnnDestroy(made);
    }
    return status;
  });
}

absl::Status Dnn::Describe(Plan& plan) const {
  const ConvProblem& problem = plan.problem;
  constexpr int kRank = 4;
  STOKER_CUDNN_CALL(cudnnCreateTensorDescriptor, &plan.x);
  STOKER_CUDNN_CALL(cudnnCreateTensorDescriptor, &plan.y);
  STOKER_CUDNN_CALL(cudnnCreateFilterDescriptor, &plan.weights);
  STOKER_CUDNN_CALL(cudnnCreateConvolutionDescriptor, &plan.conv);
  STOKER_CUDNN_CALL(cudnnSetTensorNdDescriptor, plan.x, CUDNN_DATA_FLOAT, kRank,
                    problem.x.data(), DenseStrides(problem.x).data());
  STOKER_CUDNN_CALL(cudnnSetTensorNdDescriptor, plan.y, CUDNN_DATA_FLOAT, kRank,
                    problem.y.data(), DenseStrides(problem.y).data());
  STOKER_CUDNN_CALL(cudnnSetFilterNdDescriptor, plan.weights, CUDNN_DATA_FLOAT,
                    CUDNN_TENSOR_NCHW, kRank, problem.weights.data());
  STOKER_CUDNN_CALL(cudnnSetConvolutionNdDescriptor, plan.conv, kRank - 2,
                    problem.padding.data(), problem.stride.data(),
                    problem.dilation.data(), CUDNN_CROSS_CORRELATION,
                    CUDNN_DATA_FLOAT);
  STOKER_CUDNN_CALL(cudnnSetConvolutionGroupCount, plan.conv, problem.groups);
  // Unlike cuBLAS, cuDNN allows TF32 by default.
  STOKER_CUDNN_CALL(cudnnSetConvolutionMathType, plan.conv,
                    tf32_ ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH);
  return absl::OkStatus();
}

absl::Status Dnn::ChooseAlgorithm(Plan& plan) const {
  // An algorithm may be listed once for each kind of arithmetic.
  constexpr int kMostListed = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
  int listed = 0;
  // The list's sizes may be for other arithmetic than ours, so `measure` asks.
  // `plain` is documented as deterministic, and the list need not have it.
  const auto choose = [&](const auto* ranking, auto plain,
                          const auto& measure) {
    cudnnStatus_t measured = CUDNN_STATUS_SUCCESS;
    const auto takes = [&](auto algorithm) {
      measured = measure(algorithm);
      if (measured == CUDNN_STATUS_SUCCESS &&
          plan.scratch_bytes <= most_scratch_bytes_) {
        plan.algorithm = algorithm;
      }
      return plan.algorithm.has_value();
    };
    for (int i = 0; i < listed; ++i) {
      if (ranking[i].status == CUDNN_STATUS_SUCCESS &&
          ranking[i].determinism == CUDNN_DETERMINISTIC &&
          takes(ranking[i].algo)) {
        return absl::OkStatus();
      }
    }
    // Too large a batch is one reason for this status.
    if (takes(plain) ||
        (plan.problem.x[0] > 1 &&
         CUDNN_STATUS_CATEGORY(measured) == CUDNN_STATUS_NOT_SUPPORTED)) {
      return absl::OkStatus();
    }
    return CudnnStatus(measured, "measuring a convolution", stream_);
  };
  if (plan.pass == ConvPass::kForward) {
    cudnnConvolutionFwdAlgoPerf_t ranking[kMostListed];
    STOKER_CUDNN_CALL(cudnnGetConvolutionForwardAlgorithm_v7, handle_, plan.x,
                      plan.weights, plan.conv, plan.y, kMostListed, &listed,
                      ranking);
    return choose(ranking, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                  [&](auto algorithm) {
                    return cudnnGetConvolutionForwardWorkspaceSize(
                        handle_, plan.x, plan.weights, plan.conv, plan.y,
                        algorithm, &plan.scratch_bytes);
                  });
  }
  if (plan.pass == ConvPass::kInput) {
    cudnnConvolutionBwdDataAlgoPerf_t ranking[kMostListed];
    STOKER_CUDNN_CALL(cudnnGetConvolutionBackwardDataAlgorithm_v7, handle_,
                      plan.weights, plan.y, plan.conv, plan.x, kMostListed,
                      &listed, ranking);
    return choose(ranking, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                  [&](auto algorithm) {
                    return cudnnGetConvolutionBackwardDataWorkspaceSize(
                        handle_, plan.weights, plan.y, plan.conv, plan.x,
                        algorithm, &plan.scratch_bytes);
                  });
  }
  cudnnConvolutionBwdFilterAlgoPerf_t ranking[kMostListed];
  STOKER_CUDNN_CALL(cudnnGetConvolutionBackwardFilterAlgorithm_v7, handle_,
                    plan.x, plan.y, plan.conv, plan.weights, kMostListed,
                    &listed, ranking);
  return choose(ranking, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
                [&](auto algorithm) {
                  return cudnnGetConvolutionBackwardFilterWorkspaceSize(
                      handle_, plan.x, plan.y, plan.conv, plan.weights,
                      algorithm, &plan.scratch_bytes);
                });
}

absl::StatusOr<Dnn::Plan*> Dnn::FindPlan(const ConvProblem& problem,
                                         ConvPass pass) {
  constexpr size_t kMostPlans = 1024;
  const auto found = std::ranges::find_if(plans_, [&](const Plan& plan) {
    return plan.pass == pass && plan.problem == problem;
  });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return &plans_.front();
  }
  std::list<Plan> made;
  Plan& plan = made.emplace_back(problem, pass);
  STOKER_RETURN_IF_ERROR(Describe(plan));
  // The first choice loads cuDNN's engines, which allocates.
  STOKER_RETURN_IF_ERROR(Grow(stream_, [&] { return ChooseAlgorithm(plan); }));
  if (plans_.size() == kMostPlans) plans_.pop_back();
  plans_.splice(plans_.begin(), made);
  return &plan;
}

absl::StatusOr<bool> Dnn::Convolve(const ConvProblem& problem, ConvPass pass,
                                   const float* first, const float* second,
                                   bool accumulate, float* out) {
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr) STOKER_RETURN_IF_ERROR(Start());
  STOKER_ASSIGN_OR_RETURN(Plan* const plan, FindPlan(problem, pass));
  if (!plan->algorithm) {
    if (problem.x[0] > 1) return false;
    return absl::ResourceExhaustedError(
        Cat("cuDNN has no deterministic algorithm that convolves one such "
            "image with at most ",
            FormatBytes(static_cast<double>(most_scratch_bytes_)),
            " of scratch memory"));
  }
  if (plan->scratch_bytes > scratch_.capacity()) {
    scratch_ = Buffer();
    STOKER_ASSIGN_OR_RETURN(scratch_, pool_.Allocate(plan->scratch_bytes));
  }
  STOKER_RETURN_IF_ERROR(plan->loaded.Launch(
      stream_,
      {Misalignment(first), Misalignment(second), Misalignment(out),
       accumulate ? 1 : 0},
      [&] { return Launch(*plan, first, second, accumulate, out); }));
  return true;
}

absl::Status Dnn::Launch(const Plan& plan, const float* first,
                         const float* second, bool accumulate, float* out) {
  const float one = 1;
  const float kept = accumulate ? 1 : 0;
  if (plan.pass == ConvPass::kForward) {
    STOKER_CUDNN_CALL(cudnnConvolutionForward, handle_, &one, plan.x, first,
                      plan.weights, second, plan.conv,
                      static_cast<cudnnConvolutionFwdAlgo_t>(*plan.algorithm),
                      scratch_.data(), plan.scratch_bytes, &kept, plan.y, out);
  } else if (plan.pass == ConvPass::kInput) {
    STOKER_CUDNN_CALL(
        cudnnConvolutionBackwardData, handle_, &one, plan.weights, first,
        plan.y, second, plan.conv,
        static_cast<cudnnConvolutionBwdDataAlgo_t>(*plan.algorithm),
        scratch_.data(), plan.scratch_bytes, &kept, plan.x, out);
  } else {
    STOKER_CUDNN_CALL(
        cudnnConvolutionBackwardFilter, handle_, &one, plan.x, first, plan.y,
        second, plan.conv,
        static_cast<cudnnConvolutionBwdFilterAlgo_t>(*plan.algorithm),
        scratch_.data(), plan.scratch_bytes, &kept, plan.weights, out);
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal::gpu

#pragma GCC diagnostic pop
