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
  // Both are null on the CPU.
  std::shared_ptr<AcceleratorDevice> device;
  std::shared_ptr<DeviceFeed> feed;
};

enum class StepOutcome {
  kStepped,
  // These two occur only if the source is not indexed. The ends of an indexed
  // source follow from its size.
  kEndOfEpoch,
  kEndOfData,
  // The ranks have agreed to stop, or a stop has ended a lone rank's wait.
  kStopped,
};

// Owns a source, its data workers and the net that dequeues from it. Call
// AddSource, CreateNet, and then Step for each batch. All ranks make the same
// calls, and get the same outcomes.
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
  // This rank's counts of an epoch that has ended.
  EpochCounts CountsOfEpoch(int64_t epoch) const;
  absl::StatusOr<EpochCounts> SumOnAllRanks(const EpochCounts& own);
  // Stops the data workers. A fetcher that does not return in time is left
  // behind, with a warning.
  void StopSource();

  const Batch& batch() const { return net_->last_batch(); }
  // What this rank has left out in the epoch, up to its latest step. The
  // source's own counts run ahead of that.
  const EpochCounts& counts_so_far() const { return counts_so_far_; }
  // The mean loss of the batch, on the net's device.
  const Tensor& loss() const { return *loss_; }
  const Coordinator& source() const { return *source_; }

 private:
  RankTools& tools_;
  Workspace workspace_;
  DataWorkers workers_;
  std::string queue_name_;
  bool is_indexed_ = true;
  std::shared_ptr<StepAgreement> agreement_;  // Null if none is needed.
  // The epoch of the next batch, if the source is not indexed.
  int64_t epoch_ = 0;
  Coordinator* source_ = nullptr;
  std::shared_ptr<BlobsQueue> queue_;
  std::unique_ptr<Net> net_;
  std::shared_ptr<Tensor> loss_;
  EpochCounts counts_so_far_;
  bool started_ = false;
  bool stopped_ = false;
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_FED_NET_H_
