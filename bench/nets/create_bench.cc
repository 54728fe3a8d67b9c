// The time from nothing to the end of a large net's first step, at one and at
// ten times the size. The counters are each stage's seconds on the CPU.

#include <ctime>
#include <utility>

#include <benchmark/benchmark.h>

#include "bench/nets/large_nets.h"
#include "bench/support.h"
#include "stoker/blobs_queue.h"
#include "stoker/cost.h"
#include "stoker/data_parallel.h"
#include "stoker/net.h"

namespace stoker {
namespace {

void CreateTrainingNet(benchmark::State& state) {
  state.SetLabel(bench::kGraphShapeNames[state.range(0)]);
  for ([[maybe_unused]] auto iteration : state) {
    std::clock_t since = std::clock();
    const auto finish = [&](const char* stage) {
      const std::clock_t began = std::exchange(since, std::clock());
      state.counters[stage] =
          static_cast<double>(since - began) / CLOCKS_PER_SEC;
    };
    const bench::LargeNet large = bench::MakeLargeNet(
        static_cast<bench::GraphShape>(state.range(0)), state.range(1));
    finish("build");
    const TrainingNets nets = ValueOrThrow(
        MakeTrainingNets(large.model, {.kind = OptimizerKind::kAdamW}));
    finish("gradients");
    bench::Check(MakeDataParallel(nets, 2).status());
    finish("parallel");
    benchmark::DoNotOptimize(ValueOrThrow(AnalyzeCost(nets)).ToText());
    finish("cost");

    Workspace ws;
    const auto queue =
        ValueOrThrow(BlobsQueue::Create(ws.context(), {"train", large.blobs}));
    bench::Check(ws.Add("train", queue));
    const NetOptions options{
        ValueOrThrow(CreateCpuBackend(ws.context(), {.num_threads = 1}))};
    bench::Check(Net::RunOnce(nets.init, ws, options));
    const auto net = ValueOrThrow(Net::Create(nets.train, ws, options));
    finish("create");
    for (const char* stage : {"first_step", "next_step"}) {
      bench::Check(queue->Enqueue(large.batch));
      bench::Check(net->Run());
      finish(stage);
    }
  }
}

BENCHMARK(CreateTrainingNet)
    ->ArgNames({"shape", "nodes"})
    ->ArgsProduct({benchmark::CreateDenseRange(
                       0, std::size(bench::kGraphShapeNames) - 1, 1),
                   {3'000, 30'000}})
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace stoker
