// Keeps a GrowthFence up from one rank's launch of a collective until all ranks
// of this process have launched it.

#ifndef STOKER_GPU_NCCL_LAUNCH_LEDGER_H_
#define STOKER_GPU_NCCL_LAUNCH_LEDGER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "gpu/runtime/growth.h"
#include "stoker/mutex.h"

namespace stoker::internal::gpu {

// Counts the launches that each rank has begun and ended, and holds the fence
// while the counts differ. Safe for several threads.
class LaunchLedger {
 public:
  // Returns the ledger that this process's ranks of the NCCL communicator `id`
  // share. All of them must join before any of them launches.
  static std::shared_ptr<LaunchLedger> Join(const std::string& id, int rank);

  // Call these before and after each launch.
  void Begin(int rank, GrowthFence fence);
  void End(int rank);
  // Says that the rank will launch no more.
  void Leave(int rank);

 private:
  struct Launches {
    int64_t begun = 0;
    int64_t ended = 0;
  };

  void DropFenceIfAllLaunched() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::map<int, Launches> ranks_ ABSL_GUARDED_BY(mutex_);
  GrowthFence fence_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_NCCL_LAUNCH_LEDGER_H_
