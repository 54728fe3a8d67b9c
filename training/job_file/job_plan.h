// All that a job file says, checked before any data is read so that a slip
// shows at once.

#ifndef STOKER_TRAINING_JOB_FILE_JOB_PLAN_H_
#define STOKER_TRAINING_JOB_FILE_JOB_PLAN_H_

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/training_job.h"
#include "training/job_file/net_plan.h"
#include "training/job_file/sources.h"

namespace stoker::internal {

// What [evaluation] asks for: data, a split of the training data, or neither.
struct EvaluationPlan {
  std::optional<DataPlan> data;
  std::optional<SplitOptions> split;
  std::string split_place;
};

struct JobPlan {
  TrainingJob job;  // Without its model and its data.
  NetPlan net;
  DataPlan train;
  EvaluationPlan evaluation;
  std::string schedule_place;
};

absl::StatusOr<JobPlan> ReadJobPlan(const std::string& path,
                                    const std::vector<std::string>& overrides);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_JOB_PLAN_H_
