// Moving a net's state between a Workspace and checkpoints.

#ifndef STOKER_TRAINING_CHECKPOINT_STATE_H_
#define STOKER_TRAINING_CHECKPOINT_STATE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/backend.h"
#include "stoker/checkpoint.h"
#include "stoker/model.h"
#include "stoker/tensor.h"
#include "stoker/workspace.h"

namespace stoker::internal {

// The tensors of a checkpoint, on the host. Blobs that are there share their
// memory. A value that is not finite is an error.
absl::StatusOr<Checkpoint> CaptureState(const TrainingNets& nets,
                                        const Workspace& workspace,
                                        Backend& backend);

// Replaces the blobs that the init net made: all of them or, if the checkpoint
// has other names, types or shapes, none.
absl::Status RestoreState(const Checkpoint& checkpoint,
                          const TrainingNets& nets, Workspace workspace,
                          Backend& backend);

// Weights have no prefix in a checkpoint, so that they are a state dict.
inline constexpr std::string_view kOptimizerPrefix = "optimizer/";

// An error unless a checkpoint can hold a weight of this name.
absl::Status CheckWeightName(const std::string& name);

// Of names, types, shapes and bits. It never changes between releases.
uint64_t DigestOf(const NamedTensors& tensors);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_CHECKPOINT_STATE_H_
