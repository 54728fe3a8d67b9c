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
#include "stoker/net.h"
#include "stoker/tensor.h"
#include "stoker/workspace.h"

namespace stoker::internal {

// Collects the weights and optimizer state for a checkpoint, on the host. Blobs
// that are on the host already are shared, not copied. A value that is not
// finite is an error.
absl::StatusOr<Checkpoint> CaptureState(const TrainingNets& nets,
                                        const Workspace& workspace,
                                        Backend& backend);

// About the size of a checkpoint of these blobs.
int64_t CheckpointBytes(const TrainingNets& nets, const Workspace& workspace);

// Replaces the blobs that the init net made by the checkpoint's. If names,
// types or shapes differ, it fails before it replaces any.
absl::Status RestoreState(const Checkpoint& checkpoint,
                          const TrainingNets& nets, Workspace workspace,
                          Backend& backend);

// Runs `init` ahead of RestoreState. It takes from the checkpoint what that has
// in the right type and shape, so that no such blob is held twice. `options`
// needs a registry.
absl::Status InitForRestoring(const Checkpoint& checkpoint, const NetDef& init,
                              Workspace workspace, const NetOptions& options);

// Starts the names of optimizer state in a checkpoint. Weights have no prefix,
// so that PyTorch can load them as a state dict.
inline constexpr std::string_view kOptimizerPrefix = "optimizer/";

// An error unless a checkpoint can hold a weight of this name.
absl::Status CheckWeightName(const std::string& name);

// A digest of names, types, shapes and values. It never changes between
// releases.
uint64_t DigestOf(const NamedTensors& tensors);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_CHECKPOINT_STATE_H_
