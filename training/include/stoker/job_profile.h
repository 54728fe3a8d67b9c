// A job's costs beside its measured times, and what limits it.

#ifndef STOKER_JOB_PROFILE_H_
#define STOKER_JOB_PROFILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/cost.h"
#include "stoker/training_job.h"

namespace stoker {
#pragma GCC visibility push(default)

// One operator as it runs, with what is fused into it, in a step of rank 0.
struct OperatorTiming {
  std::string name;  // Its first output's.
  std::string type;
  absl::Duration time;
  // Empty if the analysis leaves a symbol that no batch gives a value.
  std::optional<double> gflops_per_s;
  std::optional<double> gb_per_s;
};

struct JobProfile {
  int64_t steps = 0;  // That were timed.
  int num_ranks = 1;
  // Means over the steps.
  absl::Duration step_time;
  absl::Duration input_wait;    // On the rank that waited longest.
  absl::Duration compute_time;  // On the rank that computed longest.
  // On several ranks, all that is left of the step.
  absl::Duration allreduce_wait;
  // All ranks together. The source's is what its threads would deliver if they
  // never had to wait for room.
  double samples_per_s = 0;
  double source_samples_per_s = 0;
  std::vector<OperatorTiming> operators;

  // "input" if the net waits for data over a tenth of the time, or else the
  // longer of "compute" and "allreduce".
  std::string limit() const;
  std::string ToText() const;
  std::string ToJson() const;  // One object, on one line.
};

struct JobProfileOptions {
  int64_t steps = 50;  // After a warm-up, and at most what the job has.
  int num_ranks = 1;   // Threads.
  std::shared_ptr<Context> context;  // Null: a new one.
};

// The formulas for one training step of one rank.
absl::StatusOr<CostReport> AnalyzeCost(const TrainingJob& job);

// Trains from the start for a few steps, with no checkpoint and no evaluation.
// On a GPU it waits for each operator, which slows the step.
absl::StatusOr<JobProfile> ProfileJob(TrainingJob job,
                                      const JobProfileOptions& options = {});

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_JOB_PROFILE_H_
