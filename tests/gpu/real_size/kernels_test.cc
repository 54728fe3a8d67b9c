// Stoker's own kernels, with more work than one grid holds.

#include <vector>

#include "tests/gpu/real_size/real_size.h"
#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

using GpuRealSizeElements = GpuRealSizeTest;
using GpuRealSizeRows = GpuRealSizeTest;

constexpr int kWarpTeam = 32;
constexpr int kBlockTeam = 256;

TEST_F(GpuRealSizeElements, MapsAndDrops) {
  // A thread takes four floats.
  const Shape shape = {ThreeRounds() / 33 + 1, 131};
  ExpectClose([&](Side& side) {
    const Tensor& x = Noise(side, shape);
    const Tensor& row = Noise(side, {shape[1]});
    STOKER_RETURN_IF_ERROR(side->Map({MapOp::kMul, &x, &row}, side.Out(shape)));
    STOKER_RETURN_IF_ERROR(side->Map({MapOp::kTanh, &x}, side.Out(shape)));
    STOKER_RETURN_IF_ERROR(
        side->Map({MapOp::kLess, &x, &row}, side.Out(shape, DataType::kBool)));
    return side->Dropout({x}, side.Out(shape), nullptr);
  });
}

TEST_F(GpuRealSizeElements, FillsConvertsAndTransposes) {
  const int64_t rows = ThreeRounds() / 16 + 1;
  const Shape shape = {rows, 257};
  ExpectClose([&](Side& side) {
    STOKER_RETURN_IF_ERROR(side->Iota(side.Out(shape, DataType::kInt64)));
    Tensor& levels = side.Out(shape);
    STOKER_RETURN_IF_ERROR(
        side->Rescale(Noise(side, shape, 1), 128, 0, levels));
    Tensor& pixels = side.Out(shape, DataType::kUint8);
    STOKER_RETURN_IF_ERROR(side->Cast(levels, pixels));
    Tensor& floats = side.Out(shape);
    STOKER_RETURN_IF_ERROR(side->Rescale(pixels, 0.5F, -3, floats));
    STOKER_RETURN_IF_ERROR(side->Fill(3, side.Out(shape, DataType::kInt16)));
    return side->CopyStrided({257, rows}, floats, {{1, 257}}, side.Out(shape),
                             {{rows, 1}});
  });
}

// BERT's vocabulary, with half of the tokens padding.
TEST_F(GpuRealSizeElements, LooksUpEmbeddingsAndAddsTheirGradients) {
  const Shape table = {1, 30522, batch() > 2 ? 768 : 128};
  const int64_t tokens = batch() * 192;
  Tensor ids =
      RandomOfType(DataType::kInt64, {1, tokens, 1, 1}, 1, 0, table[1]);
  for (int64_t i = 0; i < tokens; i += 2) ids.MutableSpan<int64_t>()[i] = 0;
  ExpectClose([&](Side& side) {
    const IndexArgs args{side.In(ids), table};
    Tensor& weights = Noise(side, table);
    Tensor& picked = side.Out({1, tokens, table[2]});
    STOKER_RETURN_IF_ERROR(side->Gather(args, weights, picked));
    return side->Scatter(args, picked, MapOp::kAdd, weights);
  });
}

TEST_F(GpuRealSizeElements, StepsAnOptimizerOverMillionsOfWeights) {
  // A block takes 4096 weights.
  const std::vector<int64_t> sizes = {ThreeRounds(kBlockTeam) * 4096 - 5, 768};
  const OptimizerOptions adam = {.kind = OptimizerKind::kAdamW,
                                 .weight_decay = 0.1};
  ExpectClose([&](Side& side) {
    std::vector<ParameterUpdate> updates;
    updates.reserve(sizes.size());
    for (const int64_t size : sizes) {
      updates.push_back({&Noise(side, {size}), &Noise(side, {size}),
                         &Noise(side, {size}), &Noise(side, {size}, 1.1F)});
    }
    return side->OptimizerStep({adam, side.Random({}, 0.1, 0.2),
                                side.In(Tensor::FromValues<int64_t>({}, {3})),
                                nullptr, updates});
  });
}

TEST_F(GpuRealSizeRows, SumsFoldsScansAndSorts) {
  for (const Shape& shape :
       {Shape{ThreeRounds(), 3, 1}, Shape{ThreeRounds(kWarpTeam), 70, 1},
        Shape{1, batch() * 128, 768}}) {
    SCOPED_TRACE(ShapeToString(shape));
    const Shape folded = {shape[0], 1, shape[2]};
    ExpectClose([&](Side& side) {
      const Tensor& x = Noise(side, shape);
      STOKER_RETURN_IF_ERROR(side->ReduceSum(x, folded, 1, side.Out(folded)));
      STOKER_RETURN_IF_ERROR(side->Reduce(FoldOp::kFirstMax, x,
                                          side.Out(folded, DataType::kInt64)));
      STOKER_RETURN_IF_ERROR(
          side->RunningSum(x, false, false, side.Out(shape)));
      return side->SortOrder(x, false, side.Out(shape, DataType::kInt64));
    });
  }
}

// Rows for a thread, a warp and a block, and those of a language model's
// scores.
TEST_F(GpuRealSizeRows, NormalisesRowsAndScoresLabels) {
  for (const Shape& shape :
       {Shape{ThreeRounds(), 10}, Shape{ThreeRounds(kWarpTeam), 128},
        Shape{ThreeRounds(kBlockTeam), 2100}, Shape{batch(), 30522}}) {
    SCOPED_TRACE(ShapeToString(shape));
    const Tensor labels =
        RandomOfType(DataType::kInt64, {shape[0]}, 1, 0, shape[1] - 0.5);
    ExpectClose([&](Side& side) {
      const Tensor& x = Noise(side, shape, 2);
      STOKER_RETURN_IF_ERROR(side->Softmax(x, 1, false, side.Out(shape)));
      STOKER_RETURN_IF_ERROR(
          side->RowNorm({x}, side.Out(shape), nullptr, nullptr));
      STOKER_RETURN_IF_ERROR(
          side->RowNormGradient({x}, Noise(side, shape), side.Out(shape)));
      const LabelArgs args{x, side.In(labels), shape[0]};
      STOKER_RETURN_IF_ERROR(side->CrossEntropy(args, LossReduction::kMean,
                                                side.Out({}), nullptr));
      STOKER_RETURN_IF_ERROR(side->CrossEntropyGradient(
          args, LossReduction::kMean, side.Random({}, 1, 2), side.Out(shape)));
      Tensor& correct = side.Out({}, DataType::kInt64);
      return side->Accuracy(args, side.Out({}), &correct);
    });
  }
}

}  // namespace
}  // namespace stoker::test
