// Whole epochs of the Fashion-MNIST examples, through the data workers.

#include <cstdint>
#include <string>

#include "bench/support.h"
#include "stoker/trainer.h"

namespace stoker::bench {
namespace {

// Each iteration trains a new net for one epoch, timed as `stoker train` does.
void Train(benchmark::State& state, const std::string& example) {
  absl::StatusOr<TrainingJob> job = LoadJobFile(
      STOKER_EXAMPLES_DIR "/fashion_mnist/" + example, {"epochs=1"});
  if (!job.ok()) return state.SkipWithError(job.status().ToString().c_str());
  job->evaluation = {};
  const int ranks = static_cast<int>(state.range(0));
  job->num_threads = static_cast<int>(state.range(1));
  job->cpu.num_threads = static_cast<int>(state.range(2));

  absl::Duration waited;
  const auto note_wait = [&waited](const TrainingProgress& progress) {
    if (progress.rank == 0 && progress.epoch_ended) {
      waited += progress.source->metrics().consumer_wait;
    }
    return absl::OkStatus();
  };
  const Trainer trainer(*job, {.on_step = note_wait});
  int64_t samples = 0;
  absl::Duration time;
  for ([[maybe_unused]] auto iteration : state) {
    const absl::StatusOr<TrainingResult> result = trainer.RunOnThreads(ranks);
    if (!result.ok()) {
      return state.SkipWithError(result.status().ToString().c_str());
    }
    state.SetIterationTime(absl::ToDoubleSeconds(result->training_time));
    samples += result->samples;
    time += result->training_time;
  }
  ReportRate(state, "samples/s", static_cast<double>(samples));
  state.counters["data_wait_%"] = 100 * absl::FDivDuration(waited, time);
}

// 0 threads is the default: a rank's share of the cores.
void Configure(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"ranks", "fetchers", "compute"})
      ->Args({1, 0, 0})
      ->Args({1, 1, 0})
      ->Args({1, 1, 1})
      ->Args({2, 0, 0})
      ->UseManualTime()
      ->MeasureProcessCPUTime()
      ->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(Train, mlp, "mlp.toml")->Apply(Configure);
BENCHMARK_CAPTURE(Train, cnn, "cnn.toml")->Apply(Configure);

}  // namespace
}  // namespace stoker::bench
