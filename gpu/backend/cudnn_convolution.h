// Wraps cuDNN's handle and its calls for one convolution. cuDNN 9 deprecates
// these legacy calls, so they are confined to this class.

#ifndef STOKER_GPU_BACKEND_CUDNN_CONVOLUTION_H_
#define STOKER_GPU_BACKEND_CUDNN_CONVOLUTION_H_

#include <cudnn.h>

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "gpu/runtime/stream.h"

namespace stoker::internal::gpu {

// Each pass computes one of the three tensors from the other two.
enum class ConvPass {
  kForward,  // y from x and the weights.
  kInput,    // x's gradient from the weights and y's gradient.
  kWeights,  // The weights' gradient from x and y's gradient.
};

// A convolution within cuDNN's limits: it has the same padding on both sides,
// no size of 0, and fewer than 2^31 values in each tensor.
struct ConvProblem {
  using Sizes = std::array<int, 4>;
  using Axes = std::array<int, 2>;

  ConvPass pass = ConvPass::kForward;
  bool accumulate = false;  // Whether the result is added to the output.
  int groups = 1;
  Sizes x{};
  Sizes weights{};
  Sizes y{};
  Axes stride{};
  Axes dilation{};
  Axes padding{};

  friend bool operator==(const ConvProblem&, const ConvProblem&) = default;
};

// `first` and `second` are in the order in which ConvPass's comments name them.
struct ConvOperands {
  const float* first = nullptr;
  const float* second = nullptr;
  float* out = nullptr;
};

// cuDNN's algorithm number and math type, which together select the kernels.
struct ConvAlgorithm {
  int number = 0;
  cudnnMathType_t math = CUDNN_FMA_MATH;

  friend bool operator==(const ConvAlgorithm&, const ConvAlgorithm&) = default;
};

// This and all calls below need the stream's device to be current.
absl::StatusOr<cudnnHandle_t> CreateCudnnHandle(const Stream& stream);

// Owns the cuDNN descriptors of one problem. If cuDNN rejects a call without
// doing any work, the error is Unimplemented.
class CudnnConvolution {
 public:
  // The handle belongs to the stream, and both outlive the result.
  static absl::StatusOr<std::unique_ptr<CudnnConvolution>> Create(
      cudnnHandle_t handle, const Stream& stream, const ConvProblem& problem);
  CudnnConvolution(const CudnnConvolution&) = delete;
  CudnnConvolution& operator=(const CudnnConvolution&) = delete;
  ~CudnnConvolution();

  const ConvProblem& problem() const { return problem_; }

  // Returns the deterministic algorithms, the best first by cuDNN's heuristics.
  // None rounds its inputs, unless `tf32` allows that.
  absl::StatusOr<std::vector<ConvAlgorithm>> Rank(bool tf32);
  absl::StatusOr<size_t> ScratchBytes(const ConvAlgorithm& algorithm);
  // The operands must be aligned to 16 bytes.
  absl::Status Launch(const ConvAlgorithm& algorithm,
                      const ConvOperands& operands, void* scratch,
                      size_t scratch_bytes);

 private:
  CudnnConvolution(cudnnHandle_t handle, const Stream& stream,
                   const ConvProblem& problem)
      : handle_(handle), stream_(stream), problem_(problem) {}

  absl::Status Describe();

  cudnnContext* const handle_;
  const Stream& stream_;
  const ConvProblem problem_;
  cudnnTensorDescriptor_t x_ = nullptr;
  cudnnTensorDescriptor_t y_ = nullptr;
  cudnnFilterDescriptor_t weights_ = nullptr;
  cudnnConvolutionDescriptor_t conv_ = nullptr;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_CUDNN_CONVOLUTION_H_
