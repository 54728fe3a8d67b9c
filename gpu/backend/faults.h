// Bringing the bad values that kernels meet back to the host.

#ifndef STOKER_GPU_BACKEND_FAULTS_H_
#define STOKER_GPU_BACKEND_FAULTS_H_

#include <mutex>

#include <absl/status/status.h>

#include "gpu/kernels/queue.h"
#include "gpu/runtime/stream.h"
#include "stoker/memory.h"

namespace stoker::internal::gpu {

// Owns a stream's Fault. Each fault is reported once, and then cleared. Safe
// for several threads.
class FaultWatch {
 public:
  explicit FaultWatch(Stream& stream) : stream_(stream) {}
  absl::Status Start(MemoryPool& device_pool, MemoryPool& pinned_pool);

  kernels::Fault* on_device() const {
    return static_cast<kernels::Fault*>(on_device_.data());
  }
  // Call it after the launch of a kernel that checks values.
  void Expect();
  // Never waits: it looks at the last copy, and starts the next.
  absl::Status Poll();
  // Covers all kernels so far. It waits only if one of them checks values.
  absl::Status Flush();

 private:
  absl::Status Fetch();
  absl::Status Inspect();

  Stream& stream_;
  Buffer on_device_;
  Buffer on_host_;
  std::mutex mutex_;
  bool expected_ = false;  // Since the last copy began.
  bool fetching_ = false;
  Event fetched_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_FAULTS_H_
