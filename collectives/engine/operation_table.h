// The operations that one rank has submitted.

#ifndef STOKER_COLLECTIVES_ENGINE_OPERATION_TABLE_H_
#define STOKER_COLLECTIVES_ENGINE_OPERATION_TABLE_H_

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include "collectives/engine/operation.h"
#include "collectives/engine/request.h"

namespace stoker::internal {

// Owns a rank's operations, and reuses them so that a steady step allocates
// nothing. An operation comes from the pool by Acquire, is pending from Add to
// Finish, and goes back by Recycle once its handle is gone. A pending operation
// counts as unsent until a cycle's message has announced it.
//
// Not thread-safe: the engine's mutex guards it.
class OperationTable {
 public:
  explicit OperationTable(int rank) : rank_(rank) {}

  CollectiveOperation& Acquire();
  void Recycle(CollectiveOperation& operation) { free_.push_back(&operation); }

  // Fails if `call` has no usable name, or the rank waits in a join. The other
  // ranks never hear of such a call, since they could not match it.
  absl::Status CheckCanAdd(const CollectiveCall& call) const;
  // Fills `operation` in from `call`. `refusal` is from FindRefusal.
  void Add(CollectiveOperation& operation, const CollectiveCall& call,
           std::string_view refusal);

  // Gives a pending operation its outcome, and marks it as done.
  void Finish(CollectiveOperation& operation, const absl::Status& status);
  void FinishAll(const absl::Status& status);

  // Returns an operation on a device that has finished after its handle went,
  // or null. The caller must release it as the handle would have.
  CollectiveOperation* TakeAbandonedOnDevice();

  std::span<CollectiveOperation* const> unsent() const { return unsent_; }
  void MarkAllSent() { unsent_.clear(); }

  bool has_pending() const { return !by_name_.empty() || join_ != nullptr; }
  // An operation of this name must be pending.
  CollectiveOperation& Find(std::string_view name) const;
  // The pending join, or null.
  CollectiveOperation* join() const { return join_; }
  // The pending operation that has waited longest, or null.
  CollectiveOperation* Oldest() const;

 private:
  const int rank_;
  std::vector<std::unique_ptr<CollectiveOperation>> all_;
  std::vector<CollectiveOperation*> free_;
  // All pending operations but the join. The keys point into the values.
  absl::flat_hash_map<absl::string_view, CollectiveOperation*> by_name_;
  CollectiveOperation* join_ = nullptr;
  std::vector<CollectiveOperation*> unsent_;
  std::vector<CollectiveOperation*> abandoned_on_device_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_OPERATION_TABLE_H_
