// The simulated cuBLAS and cuDNN, against small cases and the definitions.

#include <cublas_v2.h>
#include <cudnn.h>

#include <array>
#include <cmath>
#include <set>

#include "tests/gpu/sim/tests/fixtures.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {
namespace {

constexpr float kZero = 0;
constexpr float kOne = 1;
constexpr float kTwo = 2;
constexpr float kBeyondTf32 = 1 + 0x1p-15F;

class SimulatedCublas : public testing::Test {
 protected:
  SimulatedCublas() { Must(cublasCreate(&blas_)); }
  ~SimulatedCublas() override { Must(cublasDestroy(blas_)); }

  // Of a 2 by 3 and a 3 by 1 matrix.
  cublasStatus_t Multiply(cublasOperation_t op, const float* a, int lda,
                          const float* b, float* c, int ldc = 2) {
    return cublasSgemm_64(blas_, op, CUBLAS_OP_N, 2, 1, 3, &kOne, a, lda, b, 3,
                          &kZero, c, ldc);
  }

  cublasHandle_t blas_ = nullptr;
};

TEST_F(SimulatedCublas, MatricesAreColumnMajorWithLeadingDimensions) {
  const DeviceFloats a({1, 2, 3, 4, 5, 6, 7, 8});
  const DeviceFloats b({1, 10, 100});
  const DeviceFloats c({NAN, NAN});
  Must(Multiply(CUBLAS_OP_N, a.get(), 3, b.get(), c.get()));
  EXPECT_EQ(c.Read(), (Floats{741, 852}));
  Must(Multiply(CUBLAS_OP_T, a.get(), 4, b.get(), c.get()));
  EXPECT_EQ(c.Read(), (Floats{321, 765}));

  // Adds 2 * 1 * (3 4) and 2 * 10 * (3 4) to results that lie 3 apart.
  const DeviceFloats batch({1, 1, -1, 1, 1});
  Must(cublasSgemmStridedBatched_64(blas_, CUBLAS_OP_N, CUBLAS_OP_T, 1, 2, 1,
                                    &kTwo, b.get(), 1, 1, a.get() + 2, 2, 0,
                                    &kOne, batch.get(), 1, 3, 2));
  EXPECT_EQ(batch.Read(), (Floats{7, 9, -1, 61, 81}));
}

TEST_F(SimulatedCublas, RoundsToTf32OnlyIfAllowed) {
  const DeviceFloats a(Floats(6, kBeyondTf32));
  const DeviceFloats b({1, 0, 0});
  const DeviceFloats c({0, 0});
  Must(Multiply(CUBLAS_OP_N, a.get(), 2, b.get(), c.get()));
  EXPECT_EQ(c.Read()[0], kBeyondTf32);
  Must(cublasSetMathMode(blas_, CUBLAS_TF32_TENSOR_OP_MATH));
  Must(Multiply(CUBLAS_OP_N, a.get(), 2, b.get(), c.get()));
  EXPECT_EQ(c.Read()[0], 1);
}

TEST_F(SimulatedCublas, RefusesBadOperands) {
  const DeviceFloats a(Floats(6));
  const DeviceFloats c(Floats(6));
  const auto refused = [](cublasStatus_t status, const char* why) {
    ExpectRefusal(status, CUBLAS_STATUS_INVALID_VALUE, why);
  };
  refused(Multiply(CUBLAS_OP_T, a.get(), 2, a.get(), c.get()), "lda");
  refused(Multiply(CUBLAS_OP_N, a.get(), 2, a.get(), c.get(), 1), "ldc");
  refused(Multiply(CUBLAS_OP_N, a.get(), 3, a.get(), c.get()), "out of bounds");
  refused(Multiply(CUBLAS_OP_N, a.get(), 2, Floats(3).data(), c.get()),
          "B is pageable");
  refused(cublasSgemmStridedBatched_64(blas_, CUBLAS_OP_N, CUBLAS_OP_N, 2, 1, 1,
                                       &kOne, a.get(), 2, 0, a.get(), 1, 0,
                                       &kZero, c.get(), 2, 1, 2),
          "overlap");
  refused(cublasSetWorkspace(blas_, a.get() + 1, 4), "misaligned");
  Must(cudaSetDevice(1));
  const DeviceFloats elsewhere(Floats(2));
  refused(Multiply(CUBLAS_OP_N, a.get(), 2, a.get(), c.get()),
          "current device");
  Must(cudaSetDevice(0));
  refused(Multiply(CUBLAS_OP_N, a.get(), 2, a.get(), elsewhere.get()),
          "C is on another device");
}

// Two groups, with another pad, stride and dilation on each axis.
class SimulatedCudnn : public testing::Test {
 protected:
  using Sizes = std::array<int, 4>;
  static constexpr Sizes kX = {3, 4, 5, 6};
  static constexpr Sizes kW = {6, 2, 3, 2};
  static constexpr Sizes kY = {3, 6, 3, 4};
  static constexpr int kPads[] = {1, 0};
  static constexpr int kStrides[] = {2, 1};
  static constexpr int kDilations[] = {1, 2};

  SimulatedCudnn() {
    Must(cudnnCreate(&dnn_));
    Must(cudnnCreateTensorDescriptor(&x_));
    Must(cudnnCreateTensorDescriptor(&y_));
    Must(cudnnCreateFilterDescriptor(&w_));
    Must(cudnnCreateConvolutionDescriptor(&convolution_));
    Must(SetTensor(x_, kX));
    Must(SetTensor(y_, kY));
    Must(cudnnSetFilterNdDescriptor(w_, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 4,
                                    kW.data()));
    Must(cudnnSetConvolutionNdDescriptor(convolution_, 2, kPads, kStrides,
                                         kDilations, CUDNN_CROSS_CORRELATION,
                                         CUDNN_DATA_FLOAT));
    Must(cudnnSetConvolutionGroupCount(convolution_, 2));
    Must(cudnnSetConvolutionMathType(convolution_, CUDNN_FMA_MATH));
  }
  ~SimulatedCudnn() override {
    Must(cudnnDestroyConvolutionDescriptor(convolution_));
    Must(cudnnDestroyFilterDescriptor(w_));
    Must(cudnnDestroyTensorDescriptor(y_));
    Must(cudnnDestroyTensorDescriptor(x_));
    Must(cudnnDestroy(dnn_));
  }

  static cudnnStatus_t SetTensor(cudnnTensorDescriptor_t tensor, Sizes sizes) {
    const int strides[] = {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3],
                           sizes[3], 1};
    return cudnnSetTensorNdDescriptor(tensor, CUDNN_DATA_FLOAT, 4, sizes.data(),
                                      strides);
  }

  // Small whole numbers, divided by `divisor`.
  Floats Draw(Sizes sizes, float divisor = 1) {
    Floats values(sizes[0] * sizes[1] * sizes[2] * sizes[3]);
    for (float& value : values) value = (dice_.Below(9) - 4.0F) / divisor;
    return values;
  }

  cudnnStatus_t Forward(const DeviceFloats& x, const DeviceFloats& w,
                        const DeviceFloats& y, size_t workspace_bytes = 4000) {
    return cudnnConvolutionForward(
        dnn_, &kOne, x_, x.get(), w_, w.get(), convolution_,
        CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, workspace_.get(),
        workspace_bytes, &kZero, y_, y.get());
  }

  Floats FilterGradient(const DeviceFloats& x, const DeviceFloats& dy,
                        cudnnConvolutionBwdFilterAlgo_t algorithm) {
    const DeviceFloats dw(Draw(kW));
    Must(cudnnConvolutionBackwardFilter(
        dnn_, &kOne, x_, x.get(), y_, dy.get(), convolution_, algorithm,
        workspace_.get(), workspace_.bytes(), &kZero, w_, dw.get()));
    return dw.Read();
  }

  Dice dice_{1};
  const DeviceFloats workspace_{Floats(1000)};
  cudnnHandle_t dnn_ = nullptr;
  cudnnTensorDescriptor_t x_ = nullptr;
  cudnnTensorDescriptor_t y_ = nullptr;
  cudnnFilterDescriptor_t w_ = nullptr;
  cudnnConvolutionDescriptor_t convolution_ = nullptr;
};

TEST_F(SimulatedCudnn, ConvolutionAndGradientsFollowTheDefinition) {
  const Floats x = Draw(kX);
  const Floats w = Draw(kW);
  const Floats dy = Draw(kY);
  Floats y(dy.size());
  Floats dx = x;  // Added to, with a beta of 1.
  Floats dw(w.size());
  for (size_t out = 0; out < y.size(); ++out) {
    const int sample = out / 72;
    const int filter = out / 12 % 6;
    for (int tap = 0; tap < 12; ++tap) {
      const int channel = filter / 3 * 2 + tap / 6;
      const int row = static_cast<int>(out / 4 % 3) * 2 - 1 + tap / 2 % 3;
      const int column = out % 4 + tap % 2 * 2;
      if (row < 0 || row >= 5) continue;
      const int in = ((sample * 4 + channel) * 5 + row) * 6 + column;
      y[out] += x[in] * w[filter * 12 + tap];
      dx[in] += 2 * dy[out] * w[filter * 12 + tap];
      dw[filter * 12 + tap] += dy[out] * x[in];
    }
  }
  const DeviceFloats device_x(x);
  const DeviceFloats device_w(w);
  const DeviceFloats device_dy(dy);
  const DeviceFloats device_y(Floats(y.size(), NAN));
  Must(Forward(device_x, device_w, device_y));
  EXPECT_EQ(device_y.Read(), y);
  EXPECT_EQ(
      FilterGradient(device_x, device_dy, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1),
      dw);
  Must(cudnnConvolutionBackwardData(dnn_, &kTwo, w_, device_w.get(), y_,
                                    device_dy.get(), convolution_,
                                    CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, nullptr,
                                    0, &kOne, x_, device_x.get()));
  EXPECT_EQ(device_x.Read(), dx);
}

TEST_F(SimulatedCudnn, DefaultsGiveUpPrecisionAndDeterminism) {
  const DeviceFloats x(Draw(kX, 7));
  const DeviceFloats dy(Draw(kY, 3));
  cudnnConvolutionBwdFilterAlgoPerf_t listed[2];
  int count = 0;
  Must(cudnnGetConvolutionBackwardFilterAlgorithm_v7(dnn_, x_, y_, convolution_,
                                                     w_, 2, &count, listed));
  ASSERT_EQ(count, 2);
  EXPECT_EQ(listed[0].determinism, CUDNN_NON_DETERMINISTIC);
  std::set<Floats> results[2];
  for (int i = 0; i < 20; ++i) {
    results[i % 2].insert(FilterGradient(x, dy, listed[i % 2].algo));
  }
  EXPECT_GT(results[0].size(), 1);
  EXPECT_EQ(results[1].size(), 1);
  Must(cudnnSetConvolutionMathType(convolution_, CUDNN_DEFAULT_MATH));
  EXPECT_NE(FilterGradient(x, dy, listed[1].algo), *results[1].begin());
}

TEST_F(SimulatedCudnn, RefusesBadOperands) {
  const DeviceFloats x(Draw(kX));
  const DeviceFloats w(Draw(kW));
  const DeviceFloats y(Draw(kY));
  const auto refused = [](cudnnStatus_t status, const char* why) {
    ExpectRefusal(status, CUDNN_STATUS_BAD_PARAM, why);
  };
  refused(Forward(x, w, y, 4), "workspace");
  refused(Forward(w, w, y), "x is out of bounds");
  refused(cudnnConvolutionForward(dnn_, &kOne, x_, workspace_.get() + 1, w_,
                                  w.get(), convolution_,
                                  CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                                  nullptr, 0, &kZero, y_, y.get()),
          "x is misaligned");
  refused(SetTensor(y_, {0, 6, 3, 4}), "below 1");
  Must(SetTensor(y_, {3, 6, 2, 4}));
  refused(Forward(x, w, y), "shape");
  Must(cudnnSetConvolutionGroupCount(convolution_, 1));
  refused(Forward(x, w, y), "groups");
}

}  // namespace
}  // namespace stoker::sim
