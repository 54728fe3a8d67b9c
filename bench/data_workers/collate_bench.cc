// How fast samples are copied into batches of 64.

#include <algorithm>
#include <cstring>
#include <span>

#include "bench/support.h"

namespace stoker::bench {
namespace {

constexpr int64_t kCollatedSamples = 64;
constexpr int64_t kPoolSamples = 512;
constexpr int64_t kImageFloats = 3 * 224 * 224;

// 308 MB, which no cache holds.
const Tensor& SamplePool() {
  static const Tensor pool = [] {
    Tensor ones = ValueOrThrow(
        Tensor::Allocate(DataType::kFloat32, {kPoolSamples, 3, 224, 224}));
    std::ranges::fill(ones.MutableSpan<float>(), 1);
    return ones;
  }();
  return pool;
}

double CountGigabytes(const Batch& batch) {
  return static_cast<double>(batch.tensors()[0].num_bytes()) * 1e-9;
}

void Collate(benchmark::State& state) {
  static const DatasetPtr dataset =
      ValueOrThrow(DatasetFromTensors({{"data", SamplePool()}}));
  DataWorkers workers{Workspace()};
  Coordinator* source = ValueOrThrow(
      workers.AddSource({.name = "bench",
                         .batch_size = kCollatedSamples,
                         .num_threads = static_cast<int>(state.range(0)),
                         .epochs = kEndlessEpochs},
                        dataset, {.shuffle = true}));
  Consume(state, workers, source->queue(), "GB/s", CountGigabytes);
}
BENCHMARK(Collate)->ArgName("threads")->Arg(1)->Arg(2)->UseRealTime();

// The same copies with no loader: each thread fills one buffer again and again.
void CollateByMemcpy(benchmark::State& state) {
  const float* pool = SamplePool().Span<float>().data();
  Tensor memory =
      Tensor::Zeros(DataType::kFloat32, {kCollatedSamples, kImageFloats});
  const std::span<float> batch = memory.MutableSpan<float>();
  Rng rng(state.thread_index());
  for ([[maybe_unused]] auto step : state) {
    for (int64_t sample = 0; sample < kCollatedSamples; ++sample) {
      std::memcpy(&batch[sample * kImageFloats],
                  pool + rng.Below(kPoolSamples) * kImageFloats,
                  kImageFloats * sizeof(float));
    }
    benchmark::ClobberMemory();
  }
  ReportRate(state, "GB/s",
             static_cast<double>(state.iterations() * batch.size()) * 4e-9);
}
BENCHMARK(CollateByMemcpy)->Threads(1)->Threads(2)->UseRealTime();

// Ready chunks of one size become batches, so each sample is copied once.
void Rebatch(benchmark::State& state) {
  Tensor data =
      Tensor::Zeros(DataType::kFloat32, {state.range(0), state.range(1)});
  std::ranges::fill(data.MutableSpan<float>(), 1);
  DataWorkers workers{Workspace()};
  Coordinator* source =
      ValueOrThrow(workers.AddSource({.name = "bench",
                                      .blobs = {"data"},
                                      .batch_size = kCollatedSamples,
                                      .num_threads = 2},
                                     [&](FetchContext& /*ctx*/, Chunk& out) {
                                       return out.TryAddTensor("data", data);
                                     }));
  Consume(state, workers, source->queue(), "GB/s", CountGigabytes);
}
BENCHMARK(Rebatch)
    ->ArgNames({"chunk", "floats"})
    ->ArgsProduct({{1, 48, 200}, {784, kImageFloats}})
    ->UseRealTime();

}  // namespace
}  // namespace stoker::bench
