#include "gpu/backend/cudnn_convolution.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "gpu/backend/library.h"
#include "workspace/base/errors.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define STOKER_CUDNN_CALL(function, ...) \
  STOKER_RETURN_IF_ERROR(CudnnStatus(function(__VA_ARGS__), #function, stream_))

namespace stoker::internal::gpu {
namespace {

absl::StatusCode CodeOfCudnnError(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return absl::StatusCode::kResourceExhausted;
  }
  const int category = CUDNN_STATUS_CATEGORY(status);
  return category == CUDNN_STATUS_NOT_SUPPORTED ||
                 category == CUDNN_STATUS_BAD_PARAM
             ? absl::StatusCode::kUnimplemented
             : absl::StatusCode::kInternal;
}

absl::Status CudnnStatus(cudnnStatus_t status, std::string_view call,
                         const Stream& stream) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  std::string error = cudnnGetErrorString(status);
  char message[512] = {};
  cudnnGetLastErrorString(message, sizeof(message));
  if (*message != '\0')
    error += Cat(" (its last message: ", Quoted(message), ")");
  return LibraryError(stream, call, error, CodeOfCudnnError(status));
}

ConvProblem::Sizes DenseStrides(const ConvProblem::Sizes& sizes) {
  const int area = sizes[2] * sizes[3];
  return {sizes[1] * area, area, sizes[3], 1};
}

// Unlike cuBLAS, cuDNN allows TF32 by default.
cudnnMathType_t MathFor(bool tf32) {
  return tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

// Returns the deterministic algorithms in cuDNN's ranking, the best first. Each
// entry there is an algorithm with a math type. A math type that may round more
// than `tf32` allows is replaced by MathFor(tf32). If that takes away the
// tensor cores to which an entry owes its rank, the entry also moves to the
// end. `plain` is a last resort, which cuDNN documents as deterministic but may
// not list.
template <typename Entry>
std::vector<ConvAlgorithm> DeterministicOf(const Entry* ranking, int listed,
                                           int plain, bool tf32) {
  std::vector<ConvAlgorithm> algorithms;
  const auto add = [&](const ConvAlgorithm& algorithm) {
    if (std::ranges::count(algorithms, algorithm) > 0) return;
    algorithms.push_back(algorithm);
  };
  for (const bool keeps_rank : {true, false}) {
    for (const Entry& entry : std::span(ranking, listed)) {
      const bool is_barred =
          entry.mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION ||
          (entry.mathType == CUDNN_TENSOR_OP_MATH && !tf32);
      if (entry.status == CUDNN_STATUS_SUCCESS &&
          entry.determinism == CUDNN_DETERMINISTIC && is_barred != keeps_rank) {
        add({entry.algo, tf32 && !is_barred ? entry.mathType : MathFor(tf32)});
      }
    }
  }
  add({plain, MathFor(tf32)});
  return algorithms;
}

}  // namespace

absl::StatusOr<cudnnHandle_t> CreateCudnnHandle(const Stream& stream) {
  cudnnHandle_t handle = nullptr;
  STOKER_RETURN_IF_ERROR(
      CudnnStatus(cudnnCreate(&handle), "cudnnCreate", stream));
  const absl::Status status = CudnnStatus(cudnnSetStream(handle, stream.get()),
                                          "cudnnSetStream", stream);
  if (status.ok()) return handle;
  cudnnDestroy(handle);
  return status;
}

absl::StatusOr<std::unique_ptr<CudnnConvolution>> CudnnConvolution::Create(
    cudnnHandle_t handle, const Stream& stream, const ConvProblem& problem) {
  std::unique_ptr<CudnnConvolution> convolution(
      new CudnnConvolution(handle, stream, problem));
  STOKER_RETURN_IF_ERROR(convolution->Describe());
  return convolution;
}

CudnnConvolution::~CudnnConvolution() {
  if (x_ != nullptr) cudnnDestroyTensorDescriptor(x_);
  if (y_ != nullptr) cudnnDestroyTensorDescriptor(y_);
  if (weights_ != nullptr) cudnnDestroyFilterDescriptor(weights_);
  if (conv_ != nullptr) cudnnDestroyConvolutionDescriptor(conv_);
}

absl::Status CudnnConvolution::Describe() {
  constexpr int kRank = 4;
  STOKER_CUDNN_CALL(cudnnCreateTensorDescriptor, &x_);
  STOKER_CUDNN_CALL(cudnnCreateTensorDescriptor, &y_);
  STOKER_CUDNN_CALL(cudnnCreateFilterDescriptor, &weights_);
  STOKER_CUDNN_CALL(cudnnCreateConvolutionDescriptor, &conv_);
  STOKER_CUDNN_CALL(cudnnSetTensorNdDescriptor, x_, CUDNN_DATA_FLOAT, kRank,
                    problem_.x.data(), DenseStrides(problem_.x).data());
  STOKER_CUDNN_CALL(cudnnSetTensorNdDescriptor, y_, CUDNN_DATA_FLOAT, kRank,
                    problem_.y.data(), DenseStrides(problem_.y).data());
  STOKER_CUDNN_CALL(cudnnSetFilterNdDescriptor, weights_, CUDNN_DATA_FLOAT,
                    CUDNN_TENSOR_NCHW, kRank, problem_.weights.data());
  STOKER_CUDNN_CALL(cudnnSetConvolutionNdDescriptor, conv_, kRank - 2,
                    problem_.padding.data(), problem_.stride.data(),
                    problem_.dilation.data(), CUDNN_CROSS_CORRELATION,
                    CUDNN_DATA_FLOAT);
  STOKER_CUDNN_CALL(cudnnSetConvolutionGroupCount, conv_, problem_.groups);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ConvAlgorithm>> CudnnConvolution::Rank(bool tf32) {
  // An algorithm may be listed once for each kind of arithmetic.
  constexpr int kMostListed = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
  int listed = 0;
  STOKER_CUDNN_CALL(cudnnSetConvolutionMathType, conv_, MathFor(tf32));
  if (problem_.pass == ConvPass::kForward) {
    cudnnConvolutionFwdAlgoPerf_t ranking[kMostListed];
    STOKER_CUDNN_CALL(cudnnGetConvolutionForwardAlgorithm_v7, handle_, x_,
                      weights_, conv_, y_, kMostListed, &listed, ranking);
    return DeterministicOf(ranking, listed,
                           CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, tf32);
  }
  if (problem_.pass == ConvPass::kInput) {
    cudnnConvolutionBwdDataAlgoPerf_t ranking[kMostListed];
    STOKER_CUDNN_CALL(cudnnGetConvolutionBackwardDataAlgorithm_v7, handle_,
                      weights_, y_, conv_, x_, kMostListed, &listed, ranking);
    return DeterministicOf(ranking, listed, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                           tf32);
  }
  cudnnConvolutionBwdFilterAlgoPerf_t ranking[kMostListed];
  STOKER_CUDNN_CALL(cudnnGetConvolutionBackwardFilterAlgorithm_v7, handle_, x_,
                    y_, conv_, weights_, kMostListed, &listed, ranking);
  return DeterministicOf(ranking, listed, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
                         tf32);
}

absl::StatusOr<size_t> CudnnConvolution::ScratchBytes(
    const ConvAlgorithm& algorithm) {
  size_t bytes = 0;
  STOKER_CUDNN_CALL(cudnnSetConvolutionMathType, conv_, algorithm.math);
  if (problem_.pass == ConvPass::kForward) {
    STOKER_CUDNN_CALL(
        cudnnGetConvolutionForwardWorkspaceSize, handle_, x_, weights_, conv_,
        y_, static_cast<cudnnConvolutionFwdAlgo_t>(algorithm.number), &bytes);
  } else if (problem_.pass == ConvPass::kInput) {
    STOKER_CUDNN_CALL(
        cudnnGetConvolutionBackwardDataWorkspaceSize, handle_, weights_, y_,
        conv_, x_, static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm.number),
        &bytes);
  } else {
    STOKER_CUDNN_CALL(
        cudnnGetConvolutionBackwardFilterWorkspaceSize, handle_, x_, y_, conv_,
        weights_,
        static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm.number), &bytes);
  }
  return bytes;
}

absl::Status CudnnConvolution::Launch(const ConvAlgorithm& algorithm,
                                      const ConvOperands& operands,
                                      void* scratch, size_t scratch_bytes) {
  const auto [first, second, out] = operands;
  const float one = 1;
  const float kept = problem_.accumulate ? 1 : 0;
  STOKER_CUDNN_CALL(cudnnSetConvolutionMathType, conv_, algorithm.math);
  if (problem_.pass == ConvPass::kForward) {
    STOKER_CUDNN_CALL(cudnnConvolutionForward, handle_, &one, x_, first,
                      weights_, second, conv_,
                      static_cast<cudnnConvolutionFwdAlgo_t>(algorithm.number),
                      scratch, scratch_bytes, &kept, y_, out);
  } else if (problem_.pass == ConvPass::kInput) {
    STOKER_CUDNN_CALL(
        cudnnConvolutionBackwardData, handle_, &one, weights_, first, y_,
        second, conv_,
        static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm.number), scratch,
        scratch_bytes, &kept, x_, out);
  } else {
    STOKER_CUDNN_CALL(
        cudnnConvolutionBackwardFilter, handle_, &one, x_, first, y_, second,
        conv_, static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm.number),
        scratch, scratch_bytes, &kept, weights_, out);
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal::gpu

#pragma GCC diagnostic pop
