// Reporting on the host the bad values that kernels meet, such as a label or an
// index that is out of range.

#ifndef STOKER_GPU_BACKEND_FAULTS_H_
#define STOKER_GPU_BACKEND_FAULTS_H_

#include <absl/status/status.h>

#include "gpu/kernels/queue.h"
#include "gpu/runtime/stream.h"
#include "stoker/memory.h"
#include "stoker/mutex.h"

namespace stoker::internal::gpu {

// Owns the Fault in device memory to which a stream's kernels write, and copies
// it to the host to check it. Each fault is reported once, and then cleared.
// Safe for several threads.
class FaultWatch {
 public:
  explicit FaultWatch(Stream& stream) : stream_(stream) {}
  absl::Status Start(MemoryPool& device_pool, MemoryPool& pinned_pool);

  kernels::Fault* on_device() const {
    return static_cast<kernels::Fault*>(on_device_.data());
  }
  // Call it after the launch of a kernel that checks values.
  void Expect();
  // Returns any fault that the last copy found, or else starts the next copy.
  // Never waits.
  absl::Status Poll();
  // Returns any fault of the kernels launched so far. It waits for the device
  // only if one of them checks values and has not been inspected yet.
  absl::Status Flush();

 private:
  // Starts a copy of the Fault to the host.
  absl::Status Fetch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the fault in the finished copy, if any, and clears the device's.
  absl::Status Inspect() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Stream& stream_;
  Buffer on_device_;
  Buffer on_host_;

  Mutex mutex_;
  // Whether Expect has been called since the last copy began.
  bool expected_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether a copy has begun and is not inspected yet, and the event after it.
  bool fetching_ ABSL_GUARDED_BY(mutex_) = false;
  Event fetched_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_FAULTS_H_
