// The layers of ResNet-50, BERT and their like, for which cuDNN and cuBLAS pick
// other engines than for small ones.

#include "tests/gpu/real_size/real_size.h"
#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

using GpuRealSizeLayers = GpuRealSizeTest;

// Winograd's algorithm and the Fourier transform lose some digits.
constexpr double kTransformTolerance = 1e-3;
constexpr double kTf32Tolerance = 1e-2;

struct ConvLayer {
  int64_t channels;
  int64_t side;
  int64_t filters;
  int64_t size;
  int64_t stride = 1;
  int64_t groups = 1;
  int64_t dilation = 1;
};

class GpuRealSizeConvolutions : public GpuRealSizeTest {
 protected:
  Case BothWays(const ConvLayer& layer) const {
    return [=, samples = batch()](Side& side) {
      const int64_t pad = layer.size / 2 * layer.dilation;
      const WindowAxis axis{layer.size, layer.stride, layer.dilation, pad, pad};
      const int64_t y_side = (layer.side - 1) / layer.stride + 1;
      const Shape y = {samples, layer.filters, y_side, y_side};
      const ConvArgs args{
          Noise(side, {samples, layer.channels, layer.side, layer.side}),
          Noise(side, {layer.filters, layer.channels / layer.groups, layer.size,
                       layer.size}),
          {axis, axis},
          layer.groups};
      const Tensor& bias = Noise(side, {layer.filters});
      STOKER_RETURN_IF_ERROR(side->Conv(args, &bias, true, side.Out(y)));
      const Tensor& dy = Noise(side, y);
      return side->ConvGradient(
          args, dy,
          {&side.Out(args.x.shape()), &side.Out(args.weights.shape()),
           &side.Out({layer.filters})});
    };
  }

  void ExpectLayers(std::initializer_list<ConvLayer> layers, double tolerance) {
    for (const ConvLayer& layer : layers) {
      SCOPED_TRACE(internal::Cat(layer.channels, " channels of ", layer.side,
                                 " to ", layer.filters, ", size ", layer.size,
                                 ", stride ", layer.stride));
      ExpectClose(BothWays(layer), tolerance);
    }
  }
};

TEST_F(GpuRealSizeConvolutions, OfResNet50) {
  ExpectLayers({{3, 224, 64, 7, 2},
                {64, 56, 64, 3},
                {128, 56, 128, 3, 2},
                {128, 28, 512, 1},
                {512, 28, 1024, 1, 2},
                {256, 14, 256, 3},
                {512, 7, 512, 3},
                {2048, 7, 512, 1}},
               kTransformTolerance);
}

TEST_F(GpuRealSizeConvolutions, GroupedDilatedAndThoseOfTheExample) {
  ExpectLayers({{144, 28, 144, 3, 1, 144},
                {256, 28, 256, 3, 1, 32},
                {128, 28, 128, 3, 1, 1, 2},
                {1, 28, 16, 5},
                {16, 14, 32, 5}},
               kTransformTolerance);
}

TEST_F(GpuRealSizeConvolutions, InTf32) {
  OpenGpu({.tf32 = true});
  ExpectLayers({{128, 28, 128, 3}, {1024, 14, 256, 1}}, kTf32Tolerance);
}

// The later parts start at odd addresses, and add to the weights' gradient.
TEST_F(GpuRealSizeConvolutions, InPartsAndWithLittleScratchMemory) {
  OpenGpu({.max_convolved_values = 3 * 63 * 55 * 55});
  ExpectLayers({{63, 55, 63, 3}}, kTransformTolerance);
  OpenGpu({.max_convolution_scratch_bytes = 16 << 20});
  ExpectLayers({{64, 56, 64, 3}}, kTransformTolerance);
}

TEST_F(GpuRealSizeLayers, MultipliesAsBertDoes) {
  const int64_t tokens = batch() * 128;
  const Case products = [&](Side& side) {
    const Tensor& x = Noise(side, {tokens, 768});
    const Tensor& weights = Noise(side, {3072, 768});
    const Tensor& dy = Noise(side, {tokens, 3072});
    const Tensor& bias = Noise(side, {3072});
    STOKER_RETURN_IF_ERROR(side->MatMul({x, weights, false, true, 1, &bias},
                                        side.Out(dy.shape())));
    STOKER_RETURN_IF_ERROR(side->MatMul({dy, weights}, side.Out(x.shape())));
    STOKER_RETURN_IF_ERROR(
        side->MatMul({dy, x, true}, side.Out(weights.shape())));
    const Tensor& queries = Noise(side, {batch(), 12, 128, 64});
    const Tensor& keys = Noise(side, queries.shape());
    return side->MatMul({queries, keys, false, true},
                        side.Out({batch(), 12, 128, 128}));
  };
  ExpectClose(products);
  OpenGpu({.tf32 = true});
  ExpectClose(products, kTf32Tolerance);
}

TEST_F(GpuRealSizeLayers, NormalisesBatchesAsResNet50Does) {
  for (const Shape& shape :
       {Shape{batch(), 64, 56, 56}, Shape{batch(), 2048, 7, 7},
        Shape{2, ThreeRounds(256), 33, 33}}) {
    SCOPED_TRACE(ShapeToString(shape));
    const Shape channels = {shape[1]};
    ExpectClose([&](Side& side) {
      const BatchNormArgs args{Noise(side, shape, 2), Noise(side, channels),
                               nullptr, nullptr, shape[0]};
      const Tensor& bias = Noise(side, channels);
      const RunningStatistics running{&Noise(side, channels),
                                      &Noise(side, channels, 2)};
      STOKER_RETURN_IF_ERROR(
          side->BatchNorm(args, bias, running, side.Out(shape)));
      const Tensor& dy = Noise(side, shape);
      return side->BatchNormGradient(
          args, dy,
          {&side.Out(shape), &side.Out(channels), &side.Out(channels)});
    });
  }
}

TEST_F(GpuRealSizeLayers, PoolsAsResNet50Does) {
  const WindowAxis axis{3, 2, 1, 1, 1};
  const Shape y = {batch(), 64, 56, 56};
  for (const PoolMode mode : {PoolMode::kMax, PoolMode::kAverage}) {
    ExpectClose([&](Side& side) {
      const PoolArgs args{
          Noise(side, {batch(), 64, 112, 112}), {axis, axis}, mode};
      STOKER_RETURN_IF_ERROR(side->Pool(args, side.Out(y)));
      const Tensor& dy = Noise(side, y);
      return side->PoolGradient(args, dy, false, side.Out(args.x.shape()));
    });
  }
}

}  // namespace
}  // namespace stoker::test
