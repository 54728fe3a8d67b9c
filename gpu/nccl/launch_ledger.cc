#include "gpu/nccl/launch_ledger.h"

#include <algorithm>
#include <utility>

namespace stoker::internal::gpu {

std::shared_ptr<LaunchLedger> LaunchLedger::Join(const std::string& id,
                                                 int rank) {
  // Ranks that are threads may have met through sockets and share no object, so
  // the ledgers are found in a table of the process.
  static Mutex mutex;  // Guards `ledgers`.
  static std::map<std::string, std::weak_ptr<LaunchLedger>> ledgers;
  const MutexLock lock(mutex);
  std::erase_if(ledgers,
                [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<LaunchLedger> ledger = ledgers[id].lock();
  if (ledger == nullptr)
    ledgers[id] = ledger = std::make_shared<LaunchLedger>();
  const MutexLock ledger_lock(ledger->mutex_);
  ledger->ranks_[rank] = {};
  return ledger;
}

void LaunchLedger::Begin(int rank, GrowthFence fence) {
  const MutexLock lock(mutex_);
  const auto own = ranks_.find(rank);
  if (own == ranks_.end()) return;
  ++own->second.begun;
  fence_ = std::move(fence);
}

void LaunchLedger::End(int rank) {
  const MutexLock lock(mutex_);
  const auto own = ranks_.find(rank);
  if (own != ranks_.end()) ++own->second.ended;
  DropFenceIfAllLaunched();
}

void LaunchLedger::Leave(int rank) {
  const MutexLock lock(mutex_);
  ranks_.erase(rank);
  DropFenceIfAllLaunched();
}

void LaunchLedger::DropFenceIfAllLaunched() {
  int64_t most = 0;
  for (const auto& entry : ranks_) most = std::max(most, entry.second.begun);
  if (std::ranges::all_of(ranks_, [&](const auto& entry) {
        return entry.second.ended == most;
      })) {
    fence_ = GrowthFence();
  }
}

}  // namespace stoker::internal::gpu
