// One rank's slices of a source, and the net that takes them.

#ifndef STOKER_TRAINING_RUN_FED_NET_H_
#define STOKER_TRAINING_RUN_FED_NET_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/communicator.h"
#include "stoker/data_workers.h"
#include "stoker/net.h"
#include "stoker/training_job.h"
#include "stoker/workspace.h"
#include "training/run/step_agreement.h"
#include "training/run/stop.h"

namespace stoker::internal {

// What training and evaluation share on one rank.
struct RankTools {
  const TrainingJob& job;  // With its default thread counts filled in.
  Communicator& world;
  StopVote& vote;
  RankWatch& watch;
  NetOptions net_options;
  // Both null on the CPU.
  std::shared_ptr<AcceleratorDevice> device;
  std::shared_ptr<DeviceFeed> feed;
};

enum class StepOutcome {
  kStepped,
  // Only if the source is not indexed. One that is tells its ends by its size.
  kEndOfEpoch,
  kEndOfData,
  // The ranks have agreed to stop, or a stop has ended a lone rank's wait.
  kStopped,
};

// All ranks make the same calls, and get the same outcomes.
class FedNet {
 public:
  struct Input {
    std::string queue;
    DataSource source;
    int64_t epochs = 1;
    bool shuffle = false;
    std::optional<DataState> resume;
    Surplus surplus = Surplus::kKeep;
  };

  FedNet(RankTools& tools, Workspace workspace);
  FedNet(const FedNet&) = delete;
  FedNet& operator=(const FedNet&) = delete;
  ~FedNet();

  absl::Status AddSource(const Input& input);
  absl::Status CreateNet(NetDef def);

  // Runs the net on the next batch. The first call starts the fetchers.
  absl::StatusOr<StepOutcome> Step();
  absl::StatusOr<EpochCounts> CountOnAllRanks(int64_t epoch);
  // Leaves a fetcher behind, with a warning, rather than hang on it.
  void StopSource();

  const Batch& batch() const { return net_->last_batch(); }
  // The batch's mean, on the net's device.
  const Tensor& loss() const { return *loss_; }
  const Coordinator& source() const { return *source_; }

 private:
  RankTools& tools_;
  Workspace workspace_;
  DataWorkers workers_;
  std::string queue_name_;
  bool is_indexed_ = true;
  std::shared_ptr<StepAgreement> agreement_;  // Null if none is needed.
  int64_t epoch_ = 0;  // The next batch's, if the source is not indexed.
  Coordinator* source_ = nullptr;
  std::shared_ptr<BlobsQueue> queue_;
  std::unique_ptr<Net> net_;
  std::shared_ptr<Tensor> loss_;
  bool started_ = false;
  bool stopped_ = false;
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_FED_NET_H_
