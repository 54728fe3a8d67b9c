// What to train, on which data, and for how long.

#ifndef STOKER_TRAINING_JOB_H_
#define STOKER_TRAINING_JOB_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/accelerator.h"
#include "stoker/backend.h"
#include "stoker/context.h"
#include "stoker/data_source.h"
#include "stoker/model.h"
#include "stoker/operator.h"
#include "stoker/optimizer.h"
#include "stoker/source_options.h"

namespace stoker {
#pragma GCC visibility push(default)

class FileSystem;  // In stoker/file_system.h, of stoker::readers.

// The queue that a job's model dequeues from.
inline constexpr char kTrainQueue[] = "train";

struct CheckpointOptions {
  // A local folder, which is created if need be, or a URL. Empty: no
  // checkpoints. Only rank 0 uses the folder.
  std::string dir;
  // A checkpoint is also written at the end and on a stop. 0: only then.
  int64_t every_steps = 1000;
  int64_t keep = 3;  // The newest so many stay. 0: all.
  // Go on from the newest checkpoint, or start afresh if there is none. Without
  // this, a folder that holds checkpoints is an error.
  bool resume = false;
  // For a `dir` that is a URL. Null: FileSystemByScheme().
  std::shared_ptr<const FileSystem> file_system;
};

// Plain data. Copies share the data.
struct TrainingJob {
  // It has a loss, and dequeues from kTrainQueue. Evaluation reports accuracy
  // if it writes kCorrectBlob.
  Model model;
  // A schedule whose `total_steps` is 0 ends with the last epoch, or with its
  // warm-up if that is later. That needs training data that is indexed.
  OptimizerOptions optimizer;
  DataSource train;
  DataSource evaluation;  // Empty: no evaluation.

  int64_t epochs = 1;
  // Ends the run early, counting from step 0. It changes no schedule.
  std::optional<int64_t> max_steps;
  int64_t batch_size = 128;  // On all ranks together, in evaluation too.
  uint64_t seed = 0;         // For the order of samples, and their randomness.
  bool shuffle = true;
  // Epochs between evaluations. There is one at the end too. 0: only then.
  int64_t evaluate_every = 1;
  CheckpointOptions checkpoints;

  // Fetchers on each rank, or kAutoThreads. 0, here and in `cpu`: an equal
  // share of the cores for each rank on this host. Results have the same bits
  // for any number.
  int num_threads = 0;
  CpuOptions cpu;
  absl::Duration timeout = absl::Minutes(10);  // For each wait for a batch.
  // How long a stop waits for a held-up rank, beyond the time of a few steps.
  absl::Duration stop_patience = absl::Seconds(5);
  std::optional<OperatorRegistry> registry;  // Empty: the standard operators.

  // Null: the CPU. Otherwise each rank takes the device of its local rank, or
  // the only one that its process sees.
  std::shared_ptr<Accelerator> accelerator;
  DeviceOptions device;
  FeedOptions feed;  // For each rank.

  // For training data that is not indexed, once one rank has run out of it.
  Surplus surplus = Surplus::kKeep;

  // How the model was stated, as LoadJobFile fills it in. Checkpoints keep it.
  // A resume refuses another value under a key that starts with "net.", and
  // reports any other change. It also refuses another graph, unless
  // "same_graph" has its digest. Other keys of your own start with "user.".
  std::map<std::string, std::string> settings;
};

// Reads a TOML job file and opens its data. Each of `overrides` is KEY=VALUE,
// as for `stoker train --set`. An error names the line, or the override, that
// is at fault. Warnings go to the log of `context`, or else to stderr. The data
// and its vocabularies are read from `file_system`, as in ReaderOptions. It
// also serves a `model` or a `checkpoint_dir` that is a URL.
absl::StatusOr<TrainingJob> LoadJobFile(
    const std::string& path, const std::vector<std::string>& overrides = {},
    std::shared_ptr<Context> context = nullptr,
    const std::shared_ptr<const FileSystem>& file_system = nullptr);

struct TrainedModel {
  Model model;
  NamedTensors weights;
  std::vector<std::string> classes;  // Of image folders, or the label's tokens.
};

// A job file's net with a checkpoint's weights, for Predictor::Create. It opens
// no data. `checkpoint` is a file, or a folder whose newest is taken; if it is
// empty, the job's `checkpoint_dir` serves. Another net, or another graph in
// its ONNX file, is an error. URLs are read from `file_system`.
absl::StatusOr<TrainedModel> LoadTrainedModel(
    const std::string& job_path, const std::string& checkpoint = "",
    const std::vector<std::string>& overrides = {},
    std::shared_ptr<Context> context = nullptr,
    const std::shared_ptr<const FileSystem>& file_system = nullptr);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_TRAINING_JOB_H_
