// cuDNN's legacy convolution calls. As on a GPU, the best algorithm for a
// gradient is not deterministic, some need a workspace, and some do not apply.
// Where TF32 is allowed, each is listed twice, and first for the tensor cores.

#include <algorithm>
#include <cstring>
#include <span>

#include "tests/gpu/sim/cudnn_descriptors.h"
#include "tests/gpu/sim/memory.h"
#include "tests/gpu/sim/stream.h"

namespace stoker::sim {
namespace {

struct Algorithm {
  int number;
  bool supported;
  bool deterministic;
  bool needs_workspace;
};

// Best first.
std::span<const Algorithm> AlgorithmsFor(Convolution::Result result) {
  static constexpr Algorithm kForward[] = {
      {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, true, true, true},
      {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, true, true, false},
      {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, false, true, false}};
  static constexpr Algorithm kData[] = {
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, true, false, false},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, true, true, true},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, false, true, false}};
  static constexpr Algorithm kFilter[] = {
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, true, false, false},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, true, true, true},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD, false, true, false}};
  return result == Convolution::kY   ? kForward
         : result == Convolution::kX ? kData
                                     : kFilter;
}

const Algorithm* FindAlgorithm(Convolution::Result result, int number) {
  for (const Algorithm& algorithm : AlgorithmsFor(result)) {
    if (algorithm.number == number && algorithm.supported) return &algorithm;
  }
  return nullptr;
}

bool IsBestDeterministic(const Convolution& convolution,
                         Convolution::Result result,
                         const Algorithm& algorithm) {
  return convolution.tensor_cores == convolution.tf32 &&
         &algorithm == &*std::ranges::find_if(AlgorithmsFor(result),
                                              &Algorithm::deterministic);
}

size_t WorkspaceBytes(const Convolution& convolution,
                      const Algorithm& algorithm) {
  if (!algorithm.needs_workspace) return 0;
  return convolution.Count(Convolution::kY) +
         (convolution.tensor_cores ? 32 : 16);
}

template <typename Performance>
cudnnStatus_t ListAlgorithms(const char* name, cudnnHandle_t handle,
                             const ConvolutionDescriptors& descriptors,
                             Convolution::Result result, int wanted, int* count,
                             Performance* out) {
  Call call(name);
  if (!DnnHandles::Find(call, handle)) return CUDNN_STATUS_BAD_PARAM;
  if (wanted < 1) return call.Refuse(CUDNN_STATUS_BAD_PARAM, "none is wanted");
  Convolution convolution;
  const cudnnStatus_t status = ReadConvolution(call, descriptors, convolution);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  *count = 0;
  const auto list = [&](const Algorithm& algorithm, cudnnMathType_t math) {
    if (*count == wanted) return;
    convolution.tensor_cores = math == CUDNN_TENSOR_OP_MATH;
    out[(*count)++] = {
        .algo = static_cast<decltype(out->algo)>(algorithm.number),
        .status = algorithm.supported ? CUDNN_STATUS_SUCCESS
                                      : CUDNN_STATUS_NOT_SUPPORTED,
        .time = -1,
        .memory = WorkspaceBytes(convolution, algorithm),
        .determinism = algorithm.deterministic ? CUDNN_DETERMINISTIC
                                               : CUDNN_NON_DETERMINISTIC,
        .mathType = math};
  };
  // The entries need not have the descriptor's arithmetic. The slower forward
  // algorithm would be the best with more rounding than that allows.
  if (result == Convolution::kY) {
    list(AlgorithmsFor(result)[1], convolution.tf32
                                       ? CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION
                                       : CUDNN_TENSOR_OP_MATH);
  }
  for (const Algorithm& algorithm : AlgorithmsFor(result)) {
    if (convolution.tf32) list(algorithm, CUDNN_TENSOR_OP_MATH);
    list(algorithm, convolution.tf32 || algorithm.needs_workspace
                        ? CUDNN_DEFAULT_MATH
                        : CUDNN_FMA_MATH);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t GetWorkspaceBytes(const char* name, cudnnHandle_t handle,
                                const ConvolutionDescriptors& descriptors,
                                Convolution::Result result, int number,
                                size_t* bytes) {
  Call call(name);
  if (!DnnHandles::Find(call, handle)) return CUDNN_STATUS_BAD_PARAM;
  Convolution convolution;
  const cudnnStatus_t status = ReadConvolution(call, descriptors, convolution);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  const Algorithm* algorithm = FindAlgorithm(result, number);
  if (algorithm == nullptr) return CUDNN_STATUS_NOT_SUPPORTED;
  *bytes = WorkspaceBytes(convolution, *algorithm);
  return CUDNN_STATUS_SUCCESS;
}

struct ConvolutionOperands {
  std::array<const void*, 3> tensors;  // By Convolution::Result.
  const void* alpha;
  const void* beta;
  void* workspace;
  size_t workspace_bytes;
};

cudnnStatus_t LaunchConvolution(const char* name, cudnnHandle_t handle,
                                const ConvolutionDescriptors& descriptors,
                                Convolution::Result result, int number,
                                const ConvolutionOperands& operands) {
  Call call(name);
  const auto refuse = [&](const char* why) {
    return call.Refuse(CUDNN_STATUS_BAD_PARAM, why);
  };
  const auto dnn = DnnHandles::Find(call, handle);
  if (!dnn) return CUDNN_STATUS_BAD_PARAM;
  if (!ThisThread().has_context) {
    return refuse("the thread has no current context");
  }
  if (dnn->device != ThisThread().device) {
    return refuse("the handle is not the current device's");
  }
  Convolution convolution;
  const cudnnStatus_t status = ReadConvolution(call, descriptors, convolution);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  const Algorithm* algorithm = FindAlgorithm(result, number);
  if (algorithm == nullptr) {
    return call.Refuse(CUDNN_STATUS_NOT_SUPPORTED, "not a listed algorithm");
  }
  if (operands.alpha == nullptr || operands.beta == nullptr) {
    return refuse("alpha or beta is null");
  }
  const float alpha = *static_cast<const float*>(operands.alpha);
  const float beta = *static_cast<const float*>(operands.beta);

  // The algorithm was chosen without the pointers, for the widest loads.
  constexpr size_t kOperandAlignment = 16;
  constexpr const char* kNames[] = {"y", "x", "w"};
  std::array<float*, 3> tensors;
  std::array<size_t, 3> bytes;
  for (const auto i : {Convolution::kY, Convolution::kX, Convolution::kW}) {
    bytes[i] = convolution.Count(i) * sizeof(float);
    tensors[i] = reinterpret_cast<float*>(
        LocateOperand(call, operands.tensors[i], bytes[i], kOperandAlignment,
                      dnn->device, kNames[i]));
    if (tensors[i] == nullptr) return CUDNN_STATUS_BAD_PARAM;
  }
  const size_t scratch_bytes = WorkspaceBytes(convolution, *algorithm);
  if (operands.workspace_bytes < scratch_bytes) {
    return refuse("the workspace is too small");
  }
  char* scratch = nullptr;
  if (scratch_bytes > 0) {
    scratch = LocateOperand(call, operands.workspace, operands.workspace_bytes,
                            16, dnn->device, "the workspace");
    if (scratch == nullptr) return CUDNN_STATUS_BAD_PARAM;
  }

  const auto stream = Stream::Find(call, dnn->stream);
  if (!stream || call.CheckDevice() != cudaSuccess) {
    return CUDNN_STATUS_EXECUTION_FAILED;
  }
  World& world = GetWorld();
  if (world.Strikes(Fault::kRefusedConvolution, dnn->device)) {
    last_dnn_message = "no engine takes it";
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  ++world.counters.convolutions;
  if (!IsBestDeterministic(convolution, result, *algorithm)) {
    ++world.counters.slow_convolutions;
  }
  const auto body = [=](uint64_t random) {
    for (int i = 0; i < 3; ++i) NoteRead(tensors[i], bytes[i]);
    NoteWrite(tensors[result], bytes[result]);
    if (scratch != nullptr) {
      NoteWrite(scratch, scratch_bytes);
      std::memset(scratch, kPoison, scratch_bytes);
    }
    Convolve(convolution, result, tensors, alpha, beta,
             algorithm->deterministic ? 0 : random);
  };
  // An engine may transform each operand and the result, and add up parts.
  const cudaError_t error = stream->Launch(call, body, /*launches=*/8);
  if (error == cudaSuccess) return CUDNN_STATUS_SUCCESS;
  last_dnn_message = "the kernel did not start";
  return CUDNN_STATUS_EXECUTION_FAILED;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    int wanted, int* count, cudnnConvolutionFwdAlgoPerf_t* out) {
  return ListAlgorithms(__func__, handle, {x, w, convolution, y},
                        Convolution::kY, wanted, count, out);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  return GetWorkspaceBytes(__func__, handle, {x, w, convolution, y},
                           Convolution::kY, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x,
    const void* x_data, cudnnFilterDescriptor_t w, const void* w_data,
    cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
    size_t workspace_bytes, const void* beta, cudnnTensorDescriptor_t y,
    void* y_data) {
  return LaunchConvolution(
      __func__, handle, {x, w, convolution, y}, Convolution::kY, algorithm,
      {{y_data, x_data, w_data}, alpha, beta, workspace, workspace_bytes});
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    int wanted, int* count, cudnnConvolutionBwdDataAlgoPerf_t* out) {
  return ListAlgorithms(__func__, handle, {x, w, convolution, y},
                        Convolution::kX, wanted, count, out);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t* bytes) {
  return GetWorkspaceBytes(__func__, handle, {x, w, convolution, y},
                           Convolution::kX, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(
    cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t w,
    const void* w_data, cudnnTensorDescriptor_t y, const void* y_data,
    cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
    size_t workspace_bytes, const void* beta, cudnnTensorDescriptor_t x,
    void* x_data) {
  return LaunchConvolution(
      __func__, handle, {x, w, convolution, y}, Convolution::kX, algorithm,
      {{y_data, x_data, w_data}, alpha, beta, workspace, workspace_bytes});
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w,
    int wanted, int* count, cudnnConvolutionBwdFilterAlgoPerf_t* out) {
  return ListAlgorithms(__func__, handle, {x, w, convolution, y},
                        Convolution::kW, wanted, count, out);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return GetWorkspaceBytes(__func__, handle, {x, w, convolution, y},
                           Convolution::kW, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x,
    const void* x_data, cudnnTensorDescriptor_t y, const void* y_data,
    cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace,
    size_t workspace_bytes, const void* beta, cudnnFilterDescriptor_t w,
    void* w_data) {
  return LaunchConvolution(
      __func__, handle, {x, w, convolution, y}, Convolution::kW, algorithm,
      {{y_data, x_data, w_data}, alpha, beta, workspace, workspace_bytes});
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace stoker::sim
