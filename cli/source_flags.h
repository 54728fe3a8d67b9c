// The flags that name a source and say how to read it, for `cat` and `profile`.

#ifndef STOKER_CLI_SOURCE_FLAGS_H_
#define STOKER_CLI_SOURCE_FLAGS_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "cli/command.h"
#include "stoker/data_workers.h"
#include "workspace/base/files.h"

namespace stoker::cli {

class SourceFlags {
 public:
  // kSamplesFirst overrides the option `time_major`.
  enum class Layout { kAsAsked, kSamplesFirst };

  explicit SourceFlags(int64_t default_batch_size = 1)
      : batch_size_(default_batch_size) {}

  // The arguments' targets point into this object.
  std::vector<Argument> Arguments();
  // For Command::MoreHelp: the options of the format, or else the formats.
  std::string MoreHelp() const;

  // Opens the source and adds it, without starting it.
  absl::StatusOr<Coordinator*> AddTo(DataWorkers& workers,
                                     Layout layout = Layout::kAsAsked);
  // The most batches to take.
  int64_t batches() const { return batches_; }
  // Call it when all went well, with the last batch that was used, if any.
  // Saves the state if that was asked for, and tells of skipped records.
  // `ended_early` says that something but --batches has ended the reading.
  absl::Status Finish(const Coordinator& source, const Batch& last,
                      bool ended_early = false);
  // Call it in place of Finish when `cause` has cut the run short. It returns
  // the command's outcome.
  absl::Status Abandon(const absl::Status& cause) const;

 private:
  static constexpr int64_t kAllBatches = std::numeric_limits<int64_t>::max();

  absl::StatusOr<SamplingOptions> Sampling() const;
  absl::StatusOr<int> Threads() const;
  absl::StatusOr<DataSource> Open() const;

  std::vector<std::string> paths_;
  std::string format_;
  std::string plugin_;
  std::vector<std::string> options_;
  std::string threads_;
  int64_t batch_size_;
  bool shuffle_ = false;
  int64_t seed_ = 0;
  int64_t epochs_ = 1;
  std::optional<int64_t> rank_;
  std::optional<int64_t> world_size_;
  int64_t batches_ = kAllBatches;
  std::string save_state_;
  std::string load_state_;
  std::optional<internal::AtomicFile> state_file_;
};

}  // namespace stoker::cli

#endif  // STOKER_CLI_SOURCE_FLAGS_H_
