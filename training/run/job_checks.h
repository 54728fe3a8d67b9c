// What a job must be like to run, and how long it runs.

#ifndef STOKER_TRAINING_RUN_JOB_CHECKS_H_
#define STOKER_TRAINING_RUN_JOB_CHECKS_H_

#include <cstdint>

#include <absl/status/status.h>

#include "stoker/training_job.h"

namespace stoker::internal {

absl::Status CheckJob(const TrainingJob& job);
// The part of CheckJob that refuses a schedule whose number of steps is
// unknown.
absl::Status CheckScheduleHasLength(const TrainingJob& job);

// Refuses batch normalisation that would have one value for each channel in a
// full step of some rank.
absl::Status CheckBatchNorm(const TrainingJob& job, const TrainingNets& nets,
                            int ranks, const OperatorRegistry& registry);

// Returns the step at which the last epoch ends, for a run that has reached
// `place` at `step`. Returns kUnknownStep if the data is not indexed, or the
// number is too large.
int64_t FinalStep(const TrainingJob& job, int64_t step, const DataState& place);

// Makes a schedule without a length end where the last epoch does. That depends
// on the steps so far, which may have had another batch size. A run that is
// shorter than its warm-up ends within it.
void FitSchedule(TrainingJob& job, int64_t step, const DataState& place);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_JOB_CHECKS_H_
