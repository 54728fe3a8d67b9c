// The folder that one run's checkpoints go to.

#ifndef STOKER_TRAINING_CHECKPOINT_CHECKPOINT_FOLDER_H_
#define STOKER_TRAINING_CHECKPOINT_CHECKPOINT_FOLDER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/checkpoint.h"
#include "stoker/training_job.h"
#include "training/checkpoint/model_storage.h"
#include "workspace/base/files.h"

namespace stoker::internal {

// These three are as in stoker/checkpoint.h, on the given storage.
absl::StatusOr<Checkpoint> ReadCheckpoint(const ModelStorage& storage,
                                          const std::string& path,
                                          MemoryPool* pool = nullptr);
absl::Status WriteCheckpoint(const ModelStorage& storage,
                             const std::string& path,
                             const Checkpoint& checkpoint);
absl::StatusOr<std::vector<std::string>> ListCheckpoints(
    const ModelStorage& storage, const std::string& dir);

// The settings that a resume from `dir` would find. It reads no weights. It
// fails if remote storage does not answer, and gives no settings if anything
// else is wrong, which the Trainer then reports.
absl::StatusOr<std::map<std::string, std::string>> SettingsOfNewestCheckpoint(
    const ModelStorage& storage, const std::string& dir);

// Names the checkpoints of a run, removes the old ones, and keeps two runs from
// writing there at once.
//
// A local folder is locked while this object lives. Remote storage has no lock
// that ends with its holder, so there the latest run wins: it stores a random
// token in the folder, and a run that finds another's token writes and removes
// nothing more.
class CheckpointFolder {
 public:
  // Creates a local folder, locks it against other runs, removes what a killed
  // write left, and checks that it can be written. It waits up to `patience`
  // for the lock, since the run that has it may be just ending. A remote folder
  // is only listed.
  static absl::StatusOr<CheckpointFolder> Open(const CheckpointOptions& options,
                                               std::shared_ptr<Context> context,
                                               absl::Duration patience);

  CheckpointFolder(CheckpointFolder&&) = default;
  CheckpointFolder& operator=(CheckpointFolder&&) = default;
  ~CheckpointFolder();

  const ModelStorage& storage() const { return storage_; }
  // The paths of the checkpoints that Open found, oldest first.
  const std::vector<std::string>& found() const { return found_; }
  std::string PathOf(int64_t step) const;

  // Takes over a remote folder, which also tests that it can be written. Call
  // it once the job has passed its checks, so that a job which is refused does
  // not end another run.
  absl::Status Claim();
  absl::Status Write(const Checkpoint& checkpoint) const;
  // Removes all but the newest checkpoints, and nothing else.
  absl::Status Prune() const;

 private:
  CheckpointFolder(CheckpointOptions options, std::shared_ptr<Context> context);

  absl::Status OpenLocal(const std::string& dir, absl::Duration patience);
  void RemoveUnfinished() const;
  absl::Status CheckStillOwner() const;

  CheckpointOptions options_;
  ModelStorage storage_;
  std::vector<std::string> found_;
  FileDescriptor lock_;  // Of a local folder.
  std::string token_;    // Of a remote folder, once it is claimed.
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_CHECKPOINT_CHECKPOINT_FOLDER_H_
