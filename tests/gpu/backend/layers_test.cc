// Products, windows, normalisation, losses and optimizers, against the CPU's.

#include <cmath>

#include "tests/gpu/parity.h"
#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

using GpuLayersTest = GpuParityTest;

Shape Transposed(Shape shape, bool transpose) {
  if (transpose) std::swap(shape[shape.size() - 2], shape.back());
  return shape;
}

TEST_F(GpuLayersTest, MultipliesMatrices) {
  for (const std::vector<Shape>& shapes : std::vector<std::vector<Shape>>{
           {{5, 7}, {7, 3}, {5, 3}},
           {{1, 1}, {1, 1}, {1, 1}},
           {{4, 0}, {0, 3}, {4, 3}},
           {{0, 2}, {2, 3}, {0, 3}},
           {{3, 2, 4}, {4, 5}, {3, 2, 5}},
           {{2, 4}, {3, 4, 5}, {3, 2, 5}},
           {{2, 3, 2, 4}, {2, 3, 4, 5}, {2, 3, 2, 5}},
           {{2, 1, 2, 4}, {3, 4, 5}, {2, 3, 2, 5}},
           {{3, 2, 4}, {2, 1, 4, 5}, {2, 3, 2, 5}}}) {
    SCOPED_TRACE(ShapeToString(shapes[0]) + ShapeToString(shapes[1]));
    ExpectParity([&](Side& side) {
      const Tensor& bias = side.Random({shapes[2].back()});
      for (int flips = 0; flips < 4; ++flips) {
        const bool flip_a = flips % 2 == 1;
        const bool flip_b = flips >= 2;
        MatMulArgs args{side.Random(Transposed(shapes[0], flip_a)),
                        side.Random(Transposed(shapes[1], flip_b)), flip_a,
                        flip_b};
        STOKER_RETURN_IF_ERROR(side->MatMul(args, side.Out(shapes[2])));
        args.alpha = -0.5F;
        args.bias = flip_a ? nullptr : &bias;
        args.accumulate = true;
        args.relu = flip_b;
        STOKER_RETURN_IF_ERROR(side->MatMul(args, side.Random(shapes[2])));
      }
      return absl::OkStatus();
    });
  }
}

Shape WindowedShape(const Shape& x, int64_t channels, const Window& window) {
  Shape y = {x[0], channels};
  for (int i = 0; i < 2; ++i) {
    const WindowAxis& axis = window[i];
    const int64_t padded = x[2 + i] + axis.pad_begin + axis.pad_end;
    y.push_back((padded - (axis.size - 1) * axis.dilation - 1) / axis.stride +
                1);
  }
  return y;
}

// Size, stride, dilation and padding, for images of 7 by 6.
const std::vector<Window>& TestWindows() {
  static const std::vector<Window> windows = {
      {{{1}, {1}}},
      {{{2, 2}, {2, 2}}},
      {{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}},
      {{{3, 2, 1, 1, 0}, {2, 1, 2, 0, 2}}},  // Uneven padding.
      {{{2, 3, 2, 4, 0}, {3, 2, 1, 0, 5}}},  // Windows of padding only.
      {{{2, 4, 1, 3, 3}, {7, 1, 1, 0, 1}}}};
  return windows;
}

absl::Status ConvolveBothWays(Side& side, const Shape& x, const Window& window,
                              int64_t groups) {
  constexpr int64_t kFilters = 4;
  const ConvArgs args{
      side.Random(x),
      side.Random({kFilters, x[1] / groups, window[0].size, window[1].size}),
      window, groups};
  const Shape y = WindowedShape(x, kFilters, window);
  STOKER_RETURN_IF_ERROR(side->Conv(args, nullptr, groups == 2, side.Out(y)));
  const Tensor& bias = side.Random({kFilters});
  STOKER_RETURN_IF_ERROR(side->Conv(args, &bias, groups == 1, side.Out(y)));
  const Tensor& dy = side.Random(y);
  return side->ConvGradient(
      args, dy,
      {&side.Out(x), &side.Out(args.weights.shape()), &side.Out({kFilters})});
}

// cuDNN may transform its inputs, as Winograd's algorithm does.
constexpr double kConvTolerance = 1e-4;

TEST_F(GpuLayersTest, Convolves) {
  for (size_t i = 0; i < TestWindows().size(); ++i) {
    for (const int64_t groups : {1, 2, 4}) {
      SCOPED_TRACE(internal::Cat("window ", i, ", groups ", groups));
      ExpectParity(
          [&](Side& side) {
            return ConvolveBothWays(side, {2, 4, 7, 6}, TestWindows()[i],
                                    groups);
          },
          kConvTolerance);
    }
  }
  ExpectParity([](Side& side) {
    return ConvolveBothWays(side, {0, 4, 7, 6}, TestWindows()[2], 1);
  });
}

TEST_F(GpuLayersTest, ConvolvesALargeBatchInParts) {
  OpenGpu({.max_convolved_values = 400});
  ExpectParity(
      [](Side& side) {
        return ConvolveBothWays(side, {5, 2, 7, 6}, TestWindows()[2], 1);
      },
      kConvTolerance);
  Side side(*gpu_, /*misaligned=*/false);
  EXPECT_TRUE(
      FailsWith(ConvolveBothWays(side, {1, 2, 20, 20}, TestWindows()[2], 1),
                {"at most 400 values in one image"}));
}

TEST_F(GpuLayersTest, Pools) {
  // It has ties, and a NaN.
  Tensor images = RandomTensor({2, 2, 7, 6}, 1, -3, 3);
  for (float& value : images.MutableSpan<float>()) value = std::round(value);
  images.MutableSpan<float>()[50] = std::nanf("");
  for (const PoolMode mode :
       {PoolMode::kMax, PoolMode::kAverage, PoolMode::kAverageWithPadding}) {
    for (const Tensor& values : {images, RandomTensor({0, 2, 7, 6}, 1)}) {
      SCOPED_TRACE(static_cast<int>(mode));
      ExpectParity([&](Side& side) {
        const Tensor& x = side.In(values);
        for (const Window& window : TestWindows()) {
          Shape y = WindowedShape(x.shape(), 2, window);
          // As when sizes are rounded up: the last window hangs over.
          if (window[0].size == 2 && window[0].stride == 2) ++y[2];
          STOKER_RETURN_IF_ERROR(side->Pool({x, window, mode}, side.Out(y)));
          const Tensor& dy = side.Random(y);
          for (const bool relu : {false, true}) {
            STOKER_RETURN_IF_ERROR(side->PoolGradient(
                {x, window, mode}, dy, relu, side.Out(x.shape())));
          }
        }
        return absl::OkStatus();
      });
    }
  }
}

TEST_F(GpuLayersTest, NormalisesBatches) {
  for (const Shape& shape :
       {Shape{5, 3}, Shape{2, 2}, Shape{1, 2, 3}, Shape{4, 3, 3, 5},
        Shape{3, 2, 1100}, Shape{0, 2, 4}}) {
    SCOPED_TRACE(ShapeToString(shape));
    const Shape channels = {shape[1]};
    ExpectParity(
        [&](Side& side) {
          BatchNormArgs args{side.Random(shape, 1, 5), side.Random(channels)};
          const Tensor& bias = side.Random(channels);
          const Tensor& dy = side.Random(shape);
          for (int variant = 0; variant < 3; ++variant) {
            args.real_samples = std::max<int64_t>(shape[0] - variant % 2, 0);
            RunningStatistics running{&side.Random(channels),
                                      &side.Random(channels, 1, 2), 0.8F,
                                      variant == 1};
            if (variant == 2) {
              args.mean = std::exchange(running.mean, nullptr);
              args.variance = std::exchange(running.variance, nullptr);
            }
            STOKER_RETURN_IF_ERROR(
                side->BatchNorm(args, bias, running, side.Out(shape)));
            STOKER_RETURN_IF_ERROR(side->BatchNormGradient(
                args, dy,
                {&side.Out(shape), &side.Out(channels), &side.Out(channels)}));
          }
          return side->BatchNormGradient(args, dy,
                                         {.bias = &side.Out(channels)});
        },
        /*tolerance=*/1e-4);
  }
}

TEST_F(GpuLayersTest, NormalisesRows) {
  for (const Shape& shape :
       {Shape{3, 5}, Shape{9, 70}, Shape{2, 2100}, Shape{0, 4}}) {
    SCOPED_TRACE(ShapeToString(shape));
    ExpectParity([&](Side& side) {
      const Tensor& x = side.Random(shape, 1, 5);
      const Tensor& dy = side.Random(shape);
      Tensor& mean = side.Out({shape[0]});
      Tensor& inverse = side.Out({shape[0]});
      STOKER_RETURN_IF_ERROR(
          side->RowNorm({x}, side.Out(shape), &mean, &inverse));
      STOKER_RETURN_IF_ERROR(side->RowNormGradient({x}, dy, side.Out(shape)));
      const RowNormArgs uncentred{x, 0.1F, false};
      STOKER_RETURN_IF_ERROR(
          side->RowNorm(uncentred, side.Out(shape), nullptr, nullptr));
      return side->RowNormGradient(uncentred, dy, side.Out(shape));
    });
  }
}

TEST_F(GpuLayersTest, TakesSoftmaxes) {
  for (const Shape& shape : {Shape{3, 10}, Shape{2, 40, 3}, Shape{2, 2100},
                             Shape{2, 0}, Shape{0, 3}}) {
    SCOPED_TRACE(ShapeToString(shape));
    ExpectParity([&](Side& side) {
      // exp would overflow on these.
      const Tensor& x = side.Random(shape, 100, 110);
      STOKER_RETURN_IF_ERROR(side->Softmax(x, 1, false, side.Out(shape)));
      STOKER_RETURN_IF_ERROR(side->Softmax(x, 0, false, side.Out(shape)));
      return side->Softmax(x, 1, true, side.Out(shape));
    });
  }
}

absl::Status ScoreEveryWay(Side& side, const LabelArgs& args) {
  for (const LossReduction reduction :
       {LossReduction::kNone, LossReduction::kSum, LossReduction::kMean}) {
    const Shape loss =
        reduction == LossReduction::kNone ? args.labels.shape() : Shape();
    Tensor& sum = side.Out({});
    STOKER_RETURN_IF_ERROR(
        side->CrossEntropy(args, reduction, side.Out(loss), &sum));
    const Tensor& dloss = side.Random(loss);
    STOKER_RETURN_IF_ERROR(side->CrossEntropyGradient(
        args, reduction, dloss, side.Out(args.scores.shape())));
  }
  Tensor& correct = side.Out({}, DataType::kInt64);
  return side->Accuracy(args, side.Out({}), &correct);
}

TEST_F(GpuLayersTest, ScoresLabels) {
  for (const Shape& shape : {Shape{6, 4}, Shape{3, 40, 2}, Shape{2, 2100},
                             Shape{1, 3}, Shape{0, 3}, Shape{2, 2, 2100}}) {
    SCOPED_TRACE(ShapeToString(shape));
    Shape each = shape;
    each.erase(each.begin() + 1);
    const bool many = each.size() == 2 && each[1] > 100;
    // Rounded, so that scores tie.
    Tensor scores = RandomTensor(shape, 1, -2, 2);
    for (float& score : scores.MutableSpan<float>()) score = std::round(score);
    ExpectParity([&](Side& side) {
      const Tensor& x = side.In(scores);
      STOKER_RETURN_IF_ERROR(ScoreEveryWay(
          side,
          {x, side.In(RandomOfType(DataType::kInt64, each, 2, 0, shape[1])),
           shape[0]}));
      if (many) return absl::OkStatus();
      // Weighted, with an ignored label, and the last sample padding.
      return ScoreEveryWay(
          side, {x, side.In(RandomOfType(DataType::kInt8, each, 3, -1.9, 2.9)),
                 std::max<int64_t>(shape[0] - 1, 0),
                 &side.Random({shape[1]}, 1, 2), -1});
    });
  }
  ExpectParity([](Side& side) {
    const float nan = std::nanf("");
    return ScoreEveryWay(
        side,
        {side.In(Tensor::FromValues<float>({3, 2}, {1, nan, nan, 0, 1, 0})),
         side.In(Tensor::Zeros(DataType::kUint8, {3})), 3});
  });
}

TEST_F(GpuLayersTest, FollowsEachSchedule) {
  ExpectParity([](Side& side) {
    Tensor& step = side.In(Tensor::Zeros(DataType::kInt64, {}));
    for (int i = 0; i < 9; ++i) {
      for (const ScheduleKind kind :
           {ScheduleKind::kConstant, ScheduleKind::kStep, ScheduleKind::kCosine,
            ScheduleKind::kLinear}) {
        STOKER_RETURN_IF_ERROR(side->ScheduleRate({3, kind, 2, 7, 0.5, 2, 0.3},
                                                  step, side.Out({})));
      }
      STOKER_RETURN_IF_ERROR(side->Increment(step));
    }
    return absl::OkStatus();
  });
}

TEST_F(GpuLayersTest, StepsEachOptimizer) {
  for (const OptimizerOptions& options : std::vector<OptimizerOptions>{
           {},
           {.weight_decay = 0.1, .momentum = 0.9},
           {.momentum = 0.5, .nesterov = true},
           {.kind = OptimizerKind::kAdamW, .weight_decay = 0.1}}) {
    const bool adam = options.kind == OptimizerKind::kAdamW;
    const bool plain = !adam && options.momentum == 0;
    // Plain SGD gets more tensors than one launch takes.
    std::vector<int64_t> sizes = {5, 0, 4099, 8, 0};
    for (int i = 0; plain && i < 80; ++i) sizes.push_back(i % 6);
    ExpectParity([&](Side& side) {
      std::vector<ParameterUpdate> updates;
      updates.reserve(sizes.size());
      for (const int64_t size : sizes) {
        updates.push_back({&side.Random({size}), &side.Random({size}),
                           plain ? nullptr : &side.Random({size}),
                           adam ? &side.Random({size}, 0.1, 1) : nullptr});
      }
      return side->OptimizerStep({options, side.Random({}, 0.1, 0.2),
                                  side.In(Tensor::FromValues<int64_t>({}, {3})),
                                  plain ? nullptr : &side.Random({}, 2, 4),
                                  updates});
    });
  }
}

}  // namespace
}  // namespace stoker::test
