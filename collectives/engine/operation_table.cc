#include "collectives/engine/operation_table.h"

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kLongestCollectiveName = 4096;

}  // namespace

CollectiveOperation& OperationTable::Acquire() {
  if (free_.empty()) {
    all_.push_back(std::make_unique<CollectiveOperation>());
    free_.push_back(all_.back().get());
  }
  CollectiveOperation& operation = *free_.back();
  free_.pop_back();
  operation.abandoned = false;
  return operation;
}

absl::Status OperationTable::CheckCanAdd(const CollectiveCall& call) const {
  const std::string_view kind = WordsFor(call.kind).plain;
  if (join_ != nullptr) {
    return FailedPrecondition("rank ", rank_, " cannot start a new ", kind,
                              " while it waits in a join");
  }
  if (call.kind == CollectiveKind::kJoin) return absl::OkStatus();
  if (call.name.empty() || call.name.size() > kLongestCollectiveName) {
    return InvalidArgument(kind, " on rank ", rank_, " needs a name of 1 to ",
                           kLongestCollectiveName, " bytes, not ",
                           call.name.size());
  }
  if (by_name_.contains(ToAbsl(call.name))) {
    return FailedPrecondition(kind, " ", Quoted(call.name), " on rank ", rank_,
                              ": an operation of that name is still under way");
  }
  return absl::OkStatus();
}

void OperationTable::Add(CollectiveOperation& operation,
                         const CollectiveCall& call, std::string_view refusal) {
  operation.kind = call.kind;
  operation.name = call.name;
  operation.rows = RowsOf(call);
  operation.tensors.assign(call.tensors.begin(), call.tensors.end());
  EncodeRequest(call, refusal, operation.request);
  if (call.kind == CollectiveKind::kJoin) {
    join_ = &operation;
  } else {
    by_name_.emplace(operation.name, &operation);
  }
  unsent_.push_back(&operation);
}

void OperationTable::Finish(CollectiveOperation& operation,
                            const absl::Status& status) {
  if (&operation == join_) {
    join_ = nullptr;
  } else {
    by_name_.erase(operation.name);
  }
  operation.status = status;
  // An abandoned operation that still holds tensors stays out of the pool,
  // since releasing them may run the user's code under the engine's lock.
  if (operation.abandoned && operation.on_device) {
    abandoned_on_device_.push_back(&operation);
  } else if (operation.abandoned && operation.tensors.empty()) {
    operation.gathered = Tensor();
    Recycle(operation);
  }
  operation.done.store(true, std::memory_order_release);
}

void OperationTable::FinishAll(const absl::Status& status) {
  while (!by_name_.empty()) Finish(*by_name_.begin()->second, status);
  if (join_ != nullptr) Finish(*join_, status);
  unsent_.clear();
}

CollectiveOperation* OperationTable::TakeAbandonedOnDevice() {
  if (abandoned_on_device_.empty()) return nullptr;
  CollectiveOperation* operation = abandoned_on_device_.back();
  abandoned_on_device_.pop_back();
  return operation;
}

CollectiveOperation& OperationTable::Find(std::string_view name) const {
  return *by_name_.at(ToAbsl(name));
}

CollectiveOperation* OperationTable::Oldest() const {
  CollectiveOperation* oldest = join_;
  for (const auto& [name, operation] : by_name_) {
    if (oldest == nullptr || operation->waiting_since < oldest->waiting_since) {
      oldest = operation;
    }
  }
  return oldest;
}

}  // namespace stoker::internal
