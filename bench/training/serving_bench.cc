// Requests of one image each to the 784-256-10 MLP, computed on one thread.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <vector>

#include <benchmark/benchmark.h>

#include "stoker/net_builder.h"
#include "stoker/predictor.h"
#include "stoker/request_batcher.h"

namespace stoker {
namespace {

using Stopwatch = std::chrono::steady_clock;

std::shared_ptr<Predictor> MlpPredictor() {
  NetBuilder net;
  const std::string x = net.Rescale(
      net.Declare("data", BatchOf(DataType::kUint8, {784})), 1 / 90.0, -0.8);
  net.Keep(net.FC(net.Relu(net.FC(x, 256)), 10));
  return ValueOrThrow(Predictor::Create(ValueOrThrow(net.Build()), {},
                                        {.cpu = {.num_threads = 1}}));
}

void ReportLatencies(benchmark::State& state,
                     std::vector<Stopwatch::duration> latencies) {
  std::ranges::sort(latencies);
  for (const size_t percent : {50, 99}) {
    state.counters["p" + std::to_string(percent) + "_us"] =
        std::chrono::duration<double, std::micro>(
            latencies[latencies.size() * percent / 100])
            .count();
  }
  state.counters["requests/s"] = benchmark::Counter(
      static_cast<double>(state.iterations()), benchmark::Counter::kIsRate);
}

// The caller runs each request itself.
void ServeOneByOne(benchmark::State& state) {
  const std::shared_ptr<Predictor> predictor = MlpPredictor();
  const NamedTensors request = {
      {"data", Tensor::Zeros(DataType::kUint8, {1, 784})}};
  NamedTensors outputs;
  std::vector<Stopwatch::duration> latencies;
  for ([[maybe_unused]] auto step : state) {
    const auto start = Stopwatch::now();
    const absl::Status status = predictor->Run(0, request, outputs);
    if (!status.ok()) throw Error(status);
    latencies.push_back(Stopwatch::now() - start);
  }
  ReportLatencies(state, std::move(latencies));
}
BENCHMARK(ServeOneByOne)->UseRealTime();

// One thread keeps so many requests in flight, and waits for the oldest.
void ServeBatched(benchmark::State& state) {
  const auto batcher = ValueOrThrow(
      RequestBatcher::Create({.inputs = {{"data", DataType::kUint8, {784}}},
                              .max_batch_size = state.range(1)},
                             MlpPredictor()->AsFunction()));
  const NamedTensors request = {
      {"data", Tensor::Zeros(DataType::kUint8, {1, 784})}};
  struct InFlight {
    Stopwatch::time_point start;
    std::future<Response> response;
  };
  std::vector<InFlight> flights(state.range(0));
  for (InFlight& flight : flights)
    flight = {Stopwatch::now(), batcher->Submit(request)};
  std::vector<Stopwatch::duration> latencies;
  for ([[maybe_unused]] auto step : state) {
    InFlight& oldest = flights[latencies.size() % flights.size()];
    ValueOrThrow(oldest.response.get());
    latencies.push_back(Stopwatch::now() - oldest.start);
    oldest = {Stopwatch::now(), batcher->Submit(request)};
  }
  ReportLatencies(state, std::move(latencies));
}
BENCHMARK(ServeBatched)
    ->ArgNames({"in_flight", "max_batch"})
    ->Args({64, 1})
    ->ArgsProduct({{1, 4, 16, 64, 256}, {32}})
    ->UseRealTime();

}  // namespace
}  // namespace stoker
