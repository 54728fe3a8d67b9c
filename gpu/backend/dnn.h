// Choosing a cuDNN algorithm for each convolution, and running it.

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
#include "stoker/mutex.h"

namespace stoker::internal::gpu {

// Runs convolutions on one stream. It uses the best deterministic algorithm by
// cuDNN's heuristics, never by timing, and caches the choice as a Plan. It
// falls back to the next algorithm only if cuDNN refuses one, or if even one
// image would need too much scratch memory. The first fallback logs a warning.
// Safe for several threads.
class Dnn {
 public:
  // `pool` belongs to the stream.
  Dnn(Stream& stream, MemoryPool& pool, bool tf32, size_t most_scratch_bytes);
  Dnn(const Dnn&) = delete;
  Dnn& operator=(const Dnn&) = delete;
  ~Dnn();

  // Queues the convolution, whose operands may have any alignment. Returns
  // false, with nothing done, if the caller must split the batch into smaller
  // parts.
  absl::StatusOr<bool> Convolve(const ConvProblem& problem,
                                const ConvOperands& operands);
  // Leaks the handle. Call it after a hang, since cudnnDestroy would wait for
  // the device.
  void Abandon() {
    const MutexLock lock(mutex_);
    handle_ = nullptr;
  }

 private:
  struct Plan {
    std::unique_ptr<CudnnConvolution> convolution;
    // The algorithms that are not ruled out, the best first. If it is empty,
    // the batch must be split.
    std::vector<ConvAlgorithm> algorithms;
    // The scratch memory of the first algorithm, set once that is accepted.
    std::optional<size_t> scratch_bytes;
    absl::Status skip_reason;  // Why the last algorithm was skipped.
    LoadedKernels loaded;
  };

  absl::StatusOr<Plan*> FindPlan(const ConvProblem& problem)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status ChooseAlgorithm(Plan& plan)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckScratchOfOneImage(const Plan& plan) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static void SkipAlgorithm(Plan& plan, absl::Status skip_reason);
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
