// What the benchmarks share.

#ifndef STOKER_BENCH_SUPPORT_H_
#define STOKER_BENCH_SUPPORT_H_

#include <chrono>
#include <cstdint>

#include <benchmark/benchmark.h>

#include "bench/check.h"
#include "stoker/data_workers.h"

namespace stoker::bench {

inline void ReportRate(benchmark::State& state, const char* name,
                       double amount) {
  state.counters[name] =
      benchmark::Counter(amount, benchmark::Counter::kIsRate);
}

// Starts the workers and takes a batch in each iteration, after a warm-up that
// leaves nothing fetched ahead. `measure` says how much a batch counts towards
// the counter `rate`.
template <typename Measure>
void Consume(benchmark::State& state, DataWorkers& workers, BlobsQueue& queue,
             const char* rate, Measure measure) {
  Check(workers.Start());
  const auto warm =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  for (int64_t taken = 0;
       taken < queue.capacity() || std::chrono::steady_clock::now() < warm;
       ++taken) {
    Check(queue.Dequeue().status());
  }
  double amount = 0;
  for ([[maybe_unused]] auto step : state) {
    const Batch batch = ValueOrThrow(queue.Dequeue());
    benchmark::DoNotOptimize(batch.tensors()[0].data());
    amount += measure(batch);
  }
  ReportRate(state, rate, amount);
}

inline double CountOnce(const Batch& /*batch*/) { return 1; }
inline double CountSamples(const Batch& batch) {
  return static_cast<double>(batch.size());
}

}  // namespace stoker::bench

#endif  // STOKER_BENCH_SUPPORT_H_
