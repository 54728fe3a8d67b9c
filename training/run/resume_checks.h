// Whether a checkpoint's weights still mean the same to a job.

#ifndef STOKER_TRAINING_RUN_RESUME_CHECKS_H_
#define STOKER_TRAINING_RUN_RESUME_CHECKS_H_

#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/checkpoint.h"
#include "stoker/model.h"
#include "stoker/operator.h"
#include "training/run/settings.h"

namespace stoker::internal {

// The setting by which a checkpoint of `weights` knows the model again.
Settings::value_type GraphSetting(const Model& model,
                                  const NamedTensors& weights,
                                  const OperatorRegistry& registry);

// An error if the checkpoint is another net's, going by the settings that state
// the net and by the graph.
absl::Status CheckSameNet(
    const Checkpoint& checkpoint, const Model& model, const Settings& present,
    const OperatorRegistry& registry = OperatorRegistry::Standard());

// Compares a checkpoint's settings with the job's. Other data, another reading
// of it or another order of samples is an error. Returns the other changes, in
// words.
absl::StatusOr<std::vector<std::string>> CompareForResume(
    const Settings& saved, const Settings& present);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_RESUME_CHECKS_H_
