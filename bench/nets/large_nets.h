// Models with thousands of small operators, in several shapes of graph.

#ifndef STOKER_BENCH_NETS_LARGE_NETS_H_
#define STOKER_BENCH_NETS_LARGE_NETS_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>

#include "stoker/net_builder.h"
#include "stoker/random.h"

namespace stoker::bench {

enum class GraphShape {
  kChain,
  kResidual,
  kWide,          // Branches side by side, which one operator joins.
  kSharedWeight,  // An unrolled RNN.
  kManyInputs,
  kMixedWidths,  // Layers of many sizes, with skips over random distances.
  kSizedByData,  // Sizes that only a run can tell.
};
inline constexpr const char* kGraphShapeNames[] = {
    "chain",       "residual",     "wide",         "shared_weight",
    "many_inputs", "mixed_widths", "sized_by_data"};

struct LargeNet {
  Model model;
  // The blobs of the queue "train", and a batch of them.
  std::vector<std::string> blobs;
  std::vector<Tensor> batch;
};

// Has about `nodes` operators in its forward pass.
inline LargeNet MakeLargeNet(GraphShape shape, int64_t nodes) {
  using enum GraphShape;
  constexpr int64_t kSamples = 4;
  constexpr int64_t kWidth = 24;
  const int64_t blocks = nodes / 3;
  NetBuilder net;
  LargeNet large;
  Rng rng(1);
  for (int64_t i = 0; i < (shape == kManyInputs ? blocks : 1); ++i) {
    large.blobs.push_back(net.Declare(absl::StrCat("x", i),
                                      BatchOf(DataType::kFloat32, {kWidth})));
    large.batch.push_back(
        Tensor::Zeros(DataType::kFloat32, {kSamples, kWidth}));
    for (float& value : large.batch.back().MutableSpan<float>()) {
      value = static_cast<float>(rng.Normal());
    }
  }
  large.blobs.push_back(net.Declare("label", BatchOf(DataType::kInt64, {})));
  large.batch.push_back(Tensor::FromValues<int64_t>({kSamples}, {0, 1, 2, 1}));
  net.Dequeue("train", large.blobs);

  const std::string shared = net.Parameter("w", {kWidth, kWidth}, -0.2, 0.2);
  const std::string first = net.Apply("MatMul", {"x0", shared});
  std::vector<std::string> ends = {first};
  for (int64_t i = 0; i < blocks; ++i) {
    const std::string x = ends.back();
    std::string y;
    if (shape == kChain) {
      y = net.Tanh(net.FC(net.FC(x, kWidth), kWidth));
    } else if (shape == kResidual) {
      y = net.Apply("Add", {x, net.FC(net.Tanh(x), kWidth)});
    } else if (shape == kWide || shape == kManyInputs) {
      const std::string& from = shape == kWide ? first : large.blobs[i];
      y = net.FC(net.Tanh(net.FC(from, kWidth)), kWidth);
    } else if (shape == kSharedWeight) {
      y = net.Tanh(net.Apply("Add", {net.Apply("MatMul", {x, shared}), "x0"}));
    } else if (shape == kMixedWidths) {
      const std::string& skip = ends[rng.Below(ends.size())];
      const auto width = static_cast<int64_t>(1 + rng.Below(200));
      y = net.FC(net.FC(net.Apply("Add", {x, skip}), width), kWidth);
    } else {
      net.Keep(net.Apply("Size", {net.Apply("NonZero", {x})}));
      y = net.Tanh(x);
    }
    ends.push_back(y);
  }
  std::string last = ends.back();
  if (shape == kWide) last = net.Apply("Mean", ends);
  if (shape == kManyInputs) last = net.Apply("Concat", ends, {{"axis", 1}});
  net.SoftmaxCrossEntropy(net.FC(last, 3), "label");
  large.model = ValueOrThrow(net.Build());
  return large;
}

}  // namespace stoker::bench

#endif  // STOKER_BENCH_NETS_LARGE_NETS_H_
