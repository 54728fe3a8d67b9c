#include "data_workers/coordinator/replica_queues.h"

#include <algorithm>

#include "workspace/base/text.h"

namespace stoker::internal {

QueueOptions QueueOptionsOf(const SourceOptions& options, int replica) {
  return {.name = options.num_replicas == 1 ? options.name
                                            : Cat(options.name, "/", replica),
          .blobs = options.blobs,
          .max_batches = options.max_buffered_batches,
          .max_bytes = options.max_buffered_bytes,
          .timeout = options.timeout,
          .feed = options.feeds.empty() ? nullptr : options.feeds[replica]};
}

std::vector<std::shared_ptr<BatchRing>> MakeReplicaRings(
    const std::shared_ptr<Context>& context, const SourceOptions& options,
    const std::string& label) {
  std::vector<std::shared_ptr<BatchRing>> rings;
  rings.reserve(options.num_replicas);
  for (int replica = 0; replica < options.num_replicas; ++replica) {
    rings.push_back(MakeSharedInProcess<BatchRing>(
        context, QueueOptionsOf(options, replica),
        options.num_replicas == 1 ? label
                                  : Cat("replica ", replica, " of ", label)));
  }
  return rings;
}

void ReplicaQueues::Refresh() {
  for (const auto& ring : rings_) ring->Refresh();
}

void ReplicaQueues::RequestWakeup() {
  for (const auto& ring : rings_) ring->RequestWakeup();
}

void ReplicaQueues::Close(const absl::Status& error) {
  for (const auto& ring : rings_) ring->Close(error);
}

int64_t ReplicaQueues::held_slots() const {
  int64_t slots = 0;
  for (const auto& ring : rings_) slots += ring->held_slots();
  return slots;
}

int64_t ReplicaQueues::held_bytes() const {
  int64_t bytes = 0;
  for (const auto& ring : rings_) bytes += ring->held_bytes();
  return bytes;
}

bool ReplicaQueues::can_mark_epoch() const {
  return std::all_of(rings_.begin(), rings_.end(),
                     [](const auto& ring) { return ring->can_mark_epoch(); });
}

void ReplicaQueues::MarkEndOfEpoch() {
  for (const auto& ring : rings_) ring->MarkEndOfEpoch();
}

int64_t ReplicaQueues::taken_slots() const {
  int64_t slots = 0;
  for (const auto& ring : rings_) slots += ring->taken_slots();
  return slots;
}

std::string ReplicaQueues::DescribeFullQueues() {
  std::string lines;
  Refresh();
  for (size_t replica = 0; rings_.size() > 1 && replica < rings_.size();
       ++replica) {
    if (rings_[replica]->has_room()) continue;
    absl::StrAppend(&lines, "\n  the queue of replica ", replica,
                    " is full, and replicas are served in turn");
  }
  return lines;
}

}  // namespace stoker::internal
