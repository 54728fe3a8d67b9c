// cuDNN's handle and descriptors, for float tensors with channels first.

#ifndef STOKER_TESTS_GPU_SIM_CUDNN_DESCRIPTORS_H_
#define STOKER_TESTS_GPU_SIM_CUDNN_DESCRIPTORS_H_

#include <cudnn.h>

#include "tests/gpu/sim/arithmetic.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {

struct Dnn {
  int device = 0;
  cudaStream_t stream = nullptr;
};

using DnnHandles = Handles<cudnnHandle_t, Dnn>;

// For cudnnGetLastErrorString.
inline thread_local const char* last_dnn_message = "";

struct ConvolutionDescriptors {
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t y;
};

// Checks that the descriptors agree.
cudnnStatus_t ReadConvolution(Call& call, const ConvolutionDescriptors& handles,
                              Convolution& result);

}  // namespace stoker::sim

#endif  // STOKER_TESTS_GPU_SIM_CUDNN_DESCRIPTORS_H_
