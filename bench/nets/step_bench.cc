// One training step at batch 128, from a queue of uint8 images: dequeue,
// normalise, forward, backward, and SGD with momentum.
//
// With `avx2:1` the built-in kernels do without AVX-512. For oneDNN to do the
// same, set DNNL_MAX_CPU_ISA=AVX2.

#include <array>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>
#include <hwy/targets.h>

#include "bench/support.h"
#include "stoker/blobs_queue.h"
#include "stoker/net.h"
#include "stoker/net_builder.h"
#include "stoker/random.h"

namespace stoker {
namespace {

using bench::Check;

constexpr int64_t kBatchSize = 128;

Model ImageModel(bool convolutional) {
  NetBuilder net;
  net.Declare("data", BatchOf(DataType::kUint8, {1, 28, 28}));
  net.Dequeue("train", {"data", "label"});
  std::string x = net.Rescale("data", 1 / 128.0, -1);
  if (convolutional) {
    for (const int64_t filters : {16, 32}) {
      x = net.MaxPool(net.Relu(net.Conv(x, filters, 5, {.padding = 2})), 2);
    }
  } else {
    x = net.Relu(net.FC(x, 256));
  }
  net.SoftmaxCrossEntropy(net.FC(x, 10), "label");
  return ValueOrThrow(net.Build());
}

// More than the inner caches hold, as a data set would be.
std::vector<std::array<Tensor, 2>> RandomBatches() {
  std::vector<std::array<Tensor, 2>> batches(64);
  Rng rng(1);
  for (auto& [data, label] : batches) {
    data = Tensor::Zeros(DataType::kUint8, {kBatchSize, 1, 28, 28});
    label = Tensor::Zeros(DataType::kUint8, {kBatchSize});
    for (uint8_t& pixel : data.MutableSpan<uint8_t>()) pixel = rng() % 256;
    for (uint8_t& kind : label.MutableSpan<uint8_t>()) kind = rng.Below(10);
  }
  return batches;
}

void TrainingStep(benchmark::State& state, bool convolutional) {
  hwy::DisableTargets(state.range(2) != 0 ? HWY_AVX3 | HWY_AVX3_DL : 0);
  Workspace ws;
  const auto queue = ValueOrThrow(
      BlobsQueue::Create(ws.context(), {"train", {"data", "label"}}));
  Check(ws.Add("train", queue));
  const NetOptions options{ValueOrThrow(CreateCpuBackend(
      ws.context(), {static_cast<int>(state.range(0)),
                     state.range(1) != 0 ? MatrixProduct::kOneDnn
                                         : MatrixProduct::kBuiltIn}))};
  const TrainingNets nets = ValueOrThrow(MakeTrainingNets(
      ImageModel(convolutional), {.schedule = {0.02}, .momentum = 0.9}));
  Check(Net::RunOnce(nets.init, ws, options));
  const auto net = ValueOrThrow(Net::Create(nets.train, ws, options));
  const auto batches = RandomBatches();
  size_t next = 0;
  const auto step = [&] {
    Check(queue->Enqueue(batches[next++ % batches.size()]));
    Check(net->Run());
  };
  step();
  for ([[maybe_unused]] auto iteration : state) step();
  state.SetItemsProcessed(state.iterations() * kBatchSize);
}

void Settings(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"threads", "onednn", "avx2"})
      ->ArgsProduct({{1, 2}, {0, 1}, {0, 1}})
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(TrainingStep, mlp, false)->Apply(Settings);
BENCHMARK_CAPTURE(TrainingStep, cnn, true)->Apply(Settings);

}  // namespace
}  // namespace stoker
