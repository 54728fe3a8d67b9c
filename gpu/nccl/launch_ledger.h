// Keeps a GrowthFence up from one rank's launch of a collective until all ranks
// of this process have launched it.

#ifndef STOKER_GPU_NCCL_LAUNCH_LEDGER_H_
#define STOKER_GPU_NCCL_LAUNCH_LEDGER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "gpu/runtime/growth.h"

namespace stoker::internal::gpu {

// Safe for several threads.
class LaunchLedger {
 public:
  // The ledger of this process's ranks in the communicator that has `id`. They
  // all join before any launches.
  static std::shared_ptr<LaunchLedger> Join(const std::string& id, int rank);

  // Around each launch.
  void Begin(int rank, GrowthFence fence);
  void End(int rank);
  // The rank will launch no more.
  void Leave(int rank);

 private:
  struct Launches {
    int64_t begun = 0;
    int64_t ended = 0;
  };

  void DropFenceIfLevel();

  std::mutex mutex_;
  std::map<int, Launches> ranks_;
  GrowthFence fence_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_NCCL_LAUNCH_LEDGER_H_
