// The sources and worker loops of a DataWorkers, by name.

#ifndef STOKER_DATA_WORKERS_ROSTER_H_
#define STOKER_DATA_WORKERS_ROSTER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/class_labels.h"
#include "data_workers/workers/worker_group.h"
#include "stoker/data_workers.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// A source or a worker loop.
struct RosterMember {
  std::shared_ptr<WorkerGroup> group;
  std::unique_ptr<Coordinator> coordinator;  // Null for a worker loop.
  std::vector<std::shared_ptr<BlobsQueue>> queues;
  int64_t number = 0;  // In the order of their admission.
  // Start alone writes `start_result`, under its own lock.
  std::optional<absl::Status> start_result;
  std::atomic<bool> has_started = false;
  std::atomic<bool> stop_was_called = false;
  std::atomic<bool> is_replaced = false;  // A later member has its name.
};

// Owns the members, and keeps their queues in the Workspace. A member whose
// name is used again is kept for a while, since users may still point to it,
// and is then freed. Safe for several threads.
class Roster {
 public:
  using Members = std::vector<std::shared_ptr<RosterMember>>;

  explicit Roster(Workspace workspace) : workspace_(std::move(workspace)) {}
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  // Stops the members, as ~DataWorkers describes.
  ~Roster();

  absl::Status Admit(const std::shared_ptr<RosterMember>& member);
  // The latest member of that name.
  absl::StatusOr<std::shared_ptr<RosterMember>> Find(
      std::string_view name) const;
  // The members that are new or have failed to start, and are not stopped.
  Members ListUnstarted();
  // The members that a Stop of all must wait for.
  Members ListToStop() const;

  ClassLabels& class_labels() { return class_labels_; }

 private:
  void RemoveQueues(const RosterMember& member);
  void AwaitEnd(RosterMember& member);
  // Moves the oldest replaced member that has no thread left to `freed`.
  void TrimReplaced(std::shared_ptr<RosterMember>& freed)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Workspace workspace_;
  ClassLabels class_labels_;
  mutable Mutex mutex_;
  std::map<std::string, std::shared_ptr<RosterMember>, std::less<>> latest_
      ABSL_GUARDED_BY(mutex_);
  std::deque<std::shared_ptr<RosterMember>> replaced_ ABSL_GUARDED_BY(mutex_);
  Members unstarted_ ABSL_GUARDED_BY(mutex_);
  int64_t admitted_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_ROSTER_H_
