// Choosing among cuDNN's algorithms, and giving them what they need.

#ifndef STOKER_GPU_BACKEND_DNN_H_
#define STOKER_GPU_BACKEND_DNN_H_

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "gpu/backend/cudnn_convolution.h"
#include "gpu/backend/library.h"
#include "gpu/runtime/stream.h"
#include "stoker/memory.h"
#include "workspace/base/mutex.h"

namespace stoker::internal::gpu {

// Takes the best algorithm that gives the same bits each time, by cuDNN's
// heuristics and never by timing. It goes on to the next, with a warning the
// first time, only if cuDNN refuses one or if even one image would need too
// much scratch memory. Safe for several threads.
class Dnn {
 public:
  // `pool` belongs to the stream.
  Dnn(Stream& stream, MemoryPool& pool, bool tf32, size_t most_scratch_bytes);
  Dnn(const Dnn&) = delete;
  Dnn& operator=(const Dnn&) = delete;
  ~Dnn();

  // The operands may have any alignment. False, with nothing done, if the batch
  // must go in smaller parts.
  absl::StatusOr<bool> Convolve(const ConvProblem& problem,
                                const ConvOperands& operands);
  // cudnnDestroy waits for the device, so after a hang the handle is lost.
  void Abandon() {
    const MutexLock lock(mutex_);
    handle_ = nullptr;
  }

 private:
  struct Plan {
    std::unique_ptr<CudnnConvolution> convolution;
    // Those that are left, the best first. None: the batch goes in parts.
    std::vector<ConvAlgorithm> algorithms;
    std::optional<size_t> scratch_bytes;  // Of the first, once it is chosen.
    absl::Status obstacle;  // Why the latest algorithm was passed over.
    LoadedKernels loaded;
  };

  absl::StatusOr<Plan*> FindPlan(const ConvProblem& problem)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status ChooseAlgorithm(Plan& plan)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckScratchOfOneImage(const Plan& plan) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static void PassOver(Plan& plan, absl::Status obstacle);
  absl::Status LaunchAligned(Plan& plan, const ConvOperands& operands)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WarnOfSlowerAlgorithm(const Plan& plan)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Stream& stream_;
  MemoryPool& pool_;
  const bool tf32_;
  const size_t most_scratch_bytes_;

  Mutex mutex_;
  // Created at the first convolution.
  cudnnHandle_t handle_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // A cache of plans, the most recently used first.
  std::list<Plan> plans_ ABSL_GUARDED_BY(mutex_);
  // All plans share this workspace, which grows to the largest need so far.
  Buffer scratch_ ABSL_GUARDED_BY(mutex_);
  bool has_warned_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_DNN_H_
