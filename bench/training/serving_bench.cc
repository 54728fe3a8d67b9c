// Requests of one image each to the 784-256-10 MLP, computed on one thread, and
// the batcher under overload.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <thread>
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

// Requests with a timeout of 50 ms come at a fixed rate, for a second, to a
// model that sleeps 5 ms for any batch and so serves up to 6,400 a second.
void ServeOverloaded(benchmark::State& state) {
  std::atomic<int64_t> run = 0;
  const auto batcher = ValueOrThrow(RequestBatcher::Create(
      {.inputs = {{"x", DataType::kUint8, {}}},
       .timeout = absl::Milliseconds(50)},
      [&](int /*runner*/, const Batch& batch, NamedTensors& outputs) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        run += batch.size();
        outputs["y"] = batch["x"];
        return absl::OkStatus();
      }));
  const NamedTensors request = {{"x", Tensor::Zeros(DataType::kUint8, {1})}};
  const int64_t rate = state.range(0);
  for ([[maybe_unused]] auto step : state) {
    const auto start = Stopwatch::now();
    for (int64_t sent = 0; sent < rate; ++sent) {
      std::this_thread::sleep_until(
          start + std::chrono::nanoseconds(1'000'000'000 * sent / rate));
      batcher->Submit(request, std::nullopt, [](const Response&) {})
          .IgnoreError();
    }
  }
  const auto in_time = static_cast<double>(batcher->metrics().succeeded);
  state.counters["in_time/s"] =
      benchmark::Counter(in_time, benchmark::Counter::kIsRate);
  state.counters["useful"] = in_time / static_cast<double>(run.load());
}
BENCHMARK(ServeOverloaded)
    ->ArgName("offered")
    ->Arg(7000)
    ->Arg(20'000)
    ->Arg(200'000)
    ->UseRealTime();

// So many requests wait before the first batch ends. The function does nothing.
void ServeBacklog(benchmark::State& state) {
  const int64_t backlog = state.range(0);
  const NamedTensors request = {{"x", Tensor::Zeros(DataType::kUint8, {1})}};
  for ([[maybe_unused]] auto step : state) {
    std::promise<void> all_queued;
    const auto batcher = ValueOrThrow(RequestBatcher::Create(
        {.inputs = {{"x", DataType::kUint8, {}}},
         .max_queued_samples = backlog},
        [start = all_queued.get_future().share()](
            int /*runner*/, const Batch& /*batch*/, NamedTensors& /*outputs*/) {
          start.wait();
          return absl::OkStatus();
        }));
    for (int64_t i = 0; i < backlog; ++i) batcher->Submit(request);
    all_queued.set_value();
  }
  state.SetItemsProcessed(state.iterations() * backlog);
}
BENCHMARK(ServeBacklog)->Arg(10'000)->Arg(100'000)->UseRealTime();

}  // namespace
}  // namespace stoker
