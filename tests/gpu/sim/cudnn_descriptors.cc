#include "tests/gpu/sim/cudnn_descriptors.h"

#include <algorithm>
#include <cstdio>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

namespace stoker::sim {
namespace {

// Of a tensor or a filter. Empty until it is set.
using Dimensions = std::vector<int>;

struct ConvolutionSettings {
  std::vector<ConvolutionAxis> axes;
  int groups = 1;
  bool flipped = false;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

using TensorHandles = Handles<cudnnTensorDescriptor_t, Dimensions>;
using FilterHandles = Handles<cudnnFilterDescriptor_t, Dimensions>;
using SettingsHandles =
    Handles<cudnnConvolutionDescriptor_t, ConvolutionSettings>;

constexpr cudnnStatus_t kBadParameter = CUDNN_STATUS_BAD_PARAM;
constexpr cudnnStatus_t kUnsupported = CUDNN_STATUS_NOT_SUPPORTED;

cudnnStatus_t SetDimensions(Call& call, Dimensions* out, cudnnDataType_t type,
                            int rank, const int* sizes) {
  if (out == nullptr) return kBadParameter;
  if (rank < 3 || rank > CUDNN_DIM_MAX) {
    return call.Refuse(kUnsupported, "the rank is not 3 to 8");
  }
  if (type != CUDNN_DATA_FLOAT) {
    return call.Refuse(kUnsupported, "only float is simulated");
  }
  int64_t count = 1;
  for (int i = 0; i < rank; ++i) {
    if (sizes[i] <= 0) return call.Refuse(kBadParameter, "a size is below 1");
    count *= sizes[i];
    if (count > std::numeric_limits<int>::max()) {
      return call.Refuse(kUnsupported, "there are 2^31 elements or more");
    }
  }
  out->assign(sizes, sizes + rank);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t StatusOfRemoval(bool found) {
  return found ? CUDNN_STATUS_SUCCESS : kBadParameter;
}

}  // namespace

cudnnStatus_t ReadConvolution(Call& call, const ConvolutionDescriptors& handles,
                              Convolution& result) {
  const auto x = TensorHandles::Find(call, handles.x);
  const auto w = FilterHandles::Find(call, handles.w);
  const auto y = TensorHandles::Find(call, handles.y);
  const auto settings = SettingsHandles::Find(call, handles.convolution);
  if (!x || !w || !y || !settings) return kBadParameter;
  const size_t rank = settings->axes.size() + 2;
  if (x->size() != rank || w->size() != rank || y->size() != rank) {
    return call.Refuse(kBadParameter, "the descriptors' ranks differ");
  }
  if (rank != 4 && rank != 5) {
    return call.Refuse(kUnsupported, "there must be 2 or 3 spatial axes");
  }
  // Every type of math but CUDNN_FMA_MATH allows TF32.
  result = {.samples = (*x)[0],
            .channels = (*x)[1],
            .filters = (*w)[0],
            .groups = settings->groups,
            .flipped = settings->flipped,
            .tf32 = settings->math != CUDNN_FMA_MATH,
            .tensor_cores = settings->math == CUDNN_TENSOR_OP_MATH};
  if (result.channels != (*w)[1] * result.groups ||
      result.filters % result.groups != 0) {
    return call.Refuse(kBadParameter, "channels, filter and groups disagree");
  }
  bool fits = (*y)[0] == result.samples && (*y)[1] == result.filters;
  for (size_t i = 2; i < rank; ++i) {
    ConvolutionAxis& axis = result.axes[i - 2] = settings->axes[i - 2];
    axis.input = (*x)[i];
    axis.filter = (*w)[i];
    axis.output = (*y)[i];
    const int64_t room =
        axis.input + 2 * axis.pad - ((axis.filter - 1) * axis.dilation + 1);
    fits = fits && room >= 0 && axis.output == room / axis.stride + 1;
  }
  if (!fits) return call.Refuse(kBadParameter, "the output's shape is wrong");
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  Call call(__func__);
  if (call.CheckDevice() != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = DnnHandles::Add(std::make_shared<Dnn>(Dnn{ThisThread().device}));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  Call call(__func__);
  return StatusOfRemoval(DnnHandles::Remove(call, handle) != nullptr);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  Call call(__func__);
  const auto dnn = DnnHandles::Find(call, handle);
  if (!dnn) return kBadParameter;
  dnn->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_SUCCESS:
      return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_NOT_INITIALIZED:
      return "CUDNN_STATUS_NOT_INITIALIZED";
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED:
      return "CUDNN_STATUS_EXECUTION_FAILED";
    default:
      return "a status that the simulation never gives";
  }
}

void cudnnGetLastErrorString(char* message, size_t bytes) {
  std::snprintf(message, bytes, "%s", std::exchange(last_dnn_message, ""));
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* handle) {
  const Call call(__func__);
  *handle = TensorHandles::Add(std::make_shared<Dimensions>());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t handle) {
  Call call(__func__);
  return StatusOfRemoval(TensorHandles::Remove(call, handle) != nullptr);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t handle,
                                         cudnnDataType_t type, int rank,
                                         const int sizes[],
                                         const int strides[]) {
  Call call(__func__);
  const cudnnStatus_t status = SetDimensions(
      call, TensorHandles::Find(call, handle).get(), type, rank, sizes);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  for (int i = rank - 1, packed = 1; i >= 0; packed *= sizes[i--]) {
    if (strides[i] <= 0 || (sizes[i] > 1 && strides[i] != packed)) {
      return call.Refuse(kUnsupported, "only packed tensors are simulated");
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* handle) {
  const Call call(__func__);
  *handle = FilterHandles::Add(std::make_shared<Dimensions>());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t handle) {
  Call call(__func__);
  return StatusOfRemoval(FilterHandles::Remove(call, handle) != nullptr);
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t handle,
                                         cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank,
                                         const int sizes[]) {
  Call call(__func__);
  if (format != CUDNN_TENSOR_NCHW) {
    return call.Refuse(kUnsupported, "only NCHW is simulated");
  }
  return SetDimensions(call, FilterHandles::Find(call, handle).get(), type,
                       rank, sizes);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(
    cudnnConvolutionDescriptor_t* handle) {
  const Call call(__func__);
  *handle = SettingsHandles::Add(std::make_shared<ConvolutionSettings>());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(
    cudnnConvolutionDescriptor_t handle) {
  Call call(__func__);
  return StatusOfRemoval(SettingsHandles::Remove(call, handle) != nullptr);
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(
    cudnnConvolutionDescriptor_t handle, int axes, const int pads[],
    const int strides[], const int dilations[], cudnnConvolutionMode_t mode,
    cudnnDataType_t type) {
  Call call(__func__);
  const auto settings = SettingsHandles::Find(call, handle);
  if (!settings) return kBadParameter;
  if (type != CUDNN_DATA_FLOAT) {
    return call.Refuse(kUnsupported, "only float is simulated");
  }
  settings->axes.clear();
  for (int i = 0; i < axes; ++i) {
    if (pads[i] < 0 || strides[i] < 1 || dilations[i] < 1) {
      return call.Refuse(kBadParameter, "a pad, stride or dilation is too low");
    }
    settings->axes.push_back(
        {.pad = pads[i], .stride = strides[i], .dilation = dilations[i]});
  }
  settings->flipped = mode == CUDNN_CONVOLUTION;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t handle,
                                            int groups) {
  Call call(__func__);
  const auto settings = SettingsHandles::Find(call, handle);
  if (!settings) return kBadParameter;
  if (groups < 1) return call.Refuse(kBadParameter, "there is no group");
  settings->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t handle,
                                          cudnnMathType_t math) {
  Call call(__func__);
  const auto settings = SettingsHandles::Find(call, handle);
  if (!settings) return kBadParameter;
  settings->math = math;
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace stoker::sim
