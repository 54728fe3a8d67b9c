// A small job file with IDX files beside it, for the tests of the library and
// of the command.

#ifndef STOKER_TESTS_TRAINING_MADE_UP_JOB_H_
#define STOKER_TESTS_TRAINING_MADE_UP_JOB_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "stoker/random.h"
#include "stoker/tensor.h"
#include "tests/test_support.h"

namespace stoker::test {

// Tests refer to its lines by number. 100 samples make 7 steps an epoch, the
// last of them with 4.
inline constexpr char kMadeUpJob[] = R"(version = 1
epochs = 3
batch_size = 16
seed = 5
layers = [
  { type = "normalize", mean = 100, std = 60 },
  { type = "fc", units = 12 },
  { type = "relu" },
  { type = "fc", units = 3 },
]
[train]
data = "train-data.idx"
labels = "train-labels.idx"
[evaluation]
data = "test-data.idx"
labels = "test-labels.idx"
[optimizer]
learning_rate = 0.05
momentum = 0.9
[schedule]
type = "cosine"
)";

// For `--set`: a net with every kind of state and of randomness.
inline constexpr char kStatefulLayers[] = R"(layers=[
  {type="normalize", mean=100, std=60}, {type="reshape", shape=[1, 6, 6]},
  {type="conv", filters=4, size=3, padding=1}, {type="batch_norm"},
  {type="relu"}, {type="max_pool", size=2}, {type="dropout", ratio=0.2},
  {type="fc", units=3}])";

inline std::string IdxOfBytes(const std::vector<int>& shape,
                              const std::string& values) {
  std::string bytes = {0, 0, 8, static_cast<char>(shape.size())};
  for (const int size : shape) {
    for (const int shift : {24, 16, 8, 0}) {
      bytes += static_cast<char>(size >> shift);
    }
  }
  return bytes + values;
}

class MadeUpJob : public TempDir {
 public:
  MadeUpJob() {
    WriteSamples("train", 100, /*seed=*/1);
    WriteSamples("test", 50, /*seed=*/2);
    Write("job.toml", kMadeUpJob);
  }

  std::string file() const { return Path("job.toml"); }
  std::string checkpoints() const { return Path("checkpoints"); }

  // Noisy 6x6 images, in which the label says which third is bright.
  void WriteSamples(const std::string& name, int count, uint64_t seed) const {
    Rng rng(seed);
    std::string pixels;
    std::string labels;
    for (int sample = 0; sample < count; ++sample) {
      const uint64_t label = rng.Below(3);
      labels += static_cast<char>(label);
      for (uint64_t pixel = 0; pixel < 36; ++pixel) {
        pixels +=
            static_cast<char>(rng.Below(160) + (pixel / 12 == label ? 90 : 0));
      }
    }
    Write(name + "-data.idx", IdxOfBytes({count, 6, 6}, pixels));
    Write(name + "-labels.idx", IdxOfBytes({count}, labels));
  }
};

// The mean, for float32 scores of [samples, classes].
inline double CrossEntropyOf(const Tensor& scores,
                             std::span<const int64_t> labels) {
  EXPECT_EQ(scores.dim(0), std::ssize(labels));
  double loss = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    const std::span<const float> row =
        scores.Span<float>().subspan(i * scores.dim(1), scores.dim(1));
    double sum = 0;
    for (const float score : row) sum += std::exp(score - row[labels[i]]);
    loss += std::log(sum);
  }
  return loss / static_cast<double>(labels.size());
}

// Infinite if a value is not a number.
inline double LargestDifference(const NamedTensors& left,
                                const NamedTensors& right) {
  EXPECT_EQ(left.size(), right.size());
  EXPECT_FALSE(left.empty());
  double largest = 0;
  for (const auto& [name, tensor] : left) {
    const std::span<const float> a = tensor.Span<float>();
    const std::span<const float> b = right.at(name).Span<float>();
    if (a.size() != b.size()) return INFINITY;
    for (size_t i = 0; i < a.size(); ++i) {
      if (std::isnan(a[i] - b[i])) return INFINITY;
      largest = std::max<double>(largest, std::abs(a[i] - b[i]));
    }
  }
  return largest;
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_TRAINING_MADE_UP_JOB_H_
