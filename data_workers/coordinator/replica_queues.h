// The queues of a source, which take its batches in turn.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_REPLICA_QUEUES_H_
#define STOKER_DATA_WORKERS_COORDINATOR_REPLICA_QUEUES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stoker/source_options.h"
#include "workspace/queue/batch_ring.h"

namespace stoker::internal {

// The producers' side of a source's queues. Batch k goes to the queue of
// replica k mod the number of replicas. Needs the source's lock, except for
// taken_slots.
class ReplicaQueues {
 public:
  explicit ReplicaQueues(std::vector<std::shared_ptr<BatchRing>> rings)
      : rings_(std::move(rings)) {}

  BatchRing& RingFor(int64_t batch_index) const {
    return *rings_[rings_.size() == 1 ? 0 : batch_index % rings_.size()];
  }

  // These do what BatchRing's methods of the same names do, for all the queues
  // together.
  void Refresh();
  void RequestWakeup();
  void Close(const absl::Status& error);
  int64_t held_slots() const;
  int64_t held_bytes() const;
  bool can_mark_epoch() const;
  // Needs can_mark_epoch().
  void MarkEndOfEpoch();
  int64_t taken_slots() const;

  // A line for each full queue, if there are several queues.
  std::string DescribeFullQueues();

 private:
  std::vector<std::shared_ptr<BatchRing>> rings_;
};

// The options of the queue of one replica.
QueueOptions QueueOptionsOf(const SourceOptions& options, int replica);

// Makes the queue of each replica. `label` names the source in messages.
std::vector<std::shared_ptr<BatchRing>> MakeReplicaRings(
    const std::shared_ptr<Context>& context, const SourceOptions& options,
    const std::string& label);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_REPLICA_QUEUES_H_
