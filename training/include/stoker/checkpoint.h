// The state of a training run, as one safetensors file. A path may be a URL of
// the built-in storage.

#ifndef STOKER_CHECKPOINT_H_
#define STOKER_CHECKPOINT_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/dataset.h"
#include "stoker/memory.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

struct Checkpoint {
  int64_t step = 0;
  int64_t samples = 0;  // Trained on so far, by all ranks.
  // By blob name, so they can be fed to a Workspace as they are.
  NamedTensors weights;  // Parameters and running statistics.
  NamedTensors optimizer_state;
  DataState data_state;
  // What the job was, such as "seed" and "batch_size".
  std::map<std::string, std::string> settings;
};

// Gives all of a checkpoint, or an error that names the file: it is damaged, of
// a later version, or no checkpoint at all. The tensors' memory is from `pool`,
// or else from the heap. A net copies state that is not in its backend's pool.
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& path,
                                          MemoryPool* pool = nullptr);

// Atomic and synced: a crash or a full disk leaves `path` as it was.
absl::Status WriteCheckpoint(const std::string& path,
                             const Checkpoint& checkpoint);

// The paths of the checkpoints that a Trainer wrote to `dir`, oldest first.
absl::StatusOr<std::vector<std::string>> ListCheckpoints(
    const std::string& dir);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_CHECKPOINT_H_
