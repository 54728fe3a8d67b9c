// The folder that one run's checkpoints go to.

#ifndef STOKER_TRAINING_CHECKPOINT_CHECKPOINT_FOLDER_H_
#define STOKER_TRAINING_CHECKPOINT_CHECKPOINT_FOLDER_H_

#include <cstdint>
#include <map>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/training_job.h"
#include "workspace/base/files.h"

namespace stoker::internal {

// The settings that a resume from `dir` would find. It reads no weights, and
// gives none if anything is wrong, which the Trainer then reports.
std::map<std::string, std::string> SettingsOfNewestCheckpoint(
    const std::string& dir);

// Names the checkpoints of a run and removes the old ones. It holds a lock on
// the folder while it lives, so that two runs cannot write there at once.
class CheckpointFolder {
 public:
  // Creates the folder, locks it against other runs, removes what a killed
  // write left, and checks that it can be written. It waits up to `patience`
  // for the lock, since the run that has it may be just ending.
  static absl::StatusOr<CheckpointFolder> Open(const CheckpointOptions& options,
                                               absl::Duration patience);

  CheckpointFolder(CheckpointFolder&&) = default;
  CheckpointFolder& operator=(CheckpointFolder&&) = default;
  ~CheckpointFolder();

  std::string PathOf(int64_t step) const;
  // Removes all but the newest checkpoints, and nothing else.
  absl::Status Prune() const;

 private:
  CheckpointFolder(CheckpointOptions options, FileDescriptor lock);

  CheckpointOptions options_;
  FileDescriptor lock_;
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_CHECKPOINT_CHECKPOINT_FOLDER_H_
