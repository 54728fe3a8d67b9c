#include <chrono>
#include <optional>
#include <utility>

#include "bench/check.h"
#include "bench/gpu/measurements.h"
#include "stoker/cuda.h"
#include "stoker/trainer.h"

namespace stoker::bench {

JobSpeed MeasureJob(TrainingJob job, double seconds) {
  using Steady = std::chrono::steady_clock;
  job.accelerator = cuda::CreateAccelerator();
  job.evaluation = {};
  JobSpeed speed;
  // The first step loads kernels, and the later ones of the warm-up grow pools.
  enum { kFirstStep, kWarmUp, kTimed, kDone } phase = kFirstStep;
  Steady::time_point start;
  int64_t samples = 0;
  const auto elapsed = [&] {
    return std::chrono::duration<double>(Steady::now() - start).count();
  };
  std::optional<Trainer> trainer;
  const auto on_step = [&](const TrainingProgress& progress) {
    samples += progress.batch.size();
    if (phase == kDone || (phase == kWarmUp && elapsed() < seconds / 2) ||
        (phase == kTimed && elapsed() < seconds)) {
      return absl::OkStatus();
    }
    Check(progress.backend->Synchronize());
    if (phase == kFirstStep) {
      speed.first_loss = progress.loss;
      phase = kWarmUp;
    } else if (phase == kWarmUp) {
      phase = kTimed;
    } else {
      speed.samples_per_s = static_cast<double>(samples) / elapsed();
      phase = kDone;
      trainer->RequestStop();
    }
    speed.pageable_bytes = progress.feed->stats().pageable_bytes;
    start = Steady::now();
    samples = 0;
    return absl::OkStatus();
  };
  trainer.emplace(std::move(job), TrainerCallbacks{.on_step = on_step});
  Check(trainer->RunOnThreads().status());
  return speed;
}

}  // namespace stoker::bench
