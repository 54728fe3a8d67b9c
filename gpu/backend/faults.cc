#include "gpu/backend/faults.h"

#include <mutex>
#include <string>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal::gpu {
namespace {

std::string DescribeFault(const kernels::Fault& fault) {
  switch (fault.kind) {
    case kernels::kBadLabel:
      return Cat("sample ", fault.place, " of the batch has label ",
                 fault.value, ", but the scores are for classes 0 to ",
                 fault.limit - 1);
    case kernels::kBadIndex:
      return Cat("index ", fault.value, " is outside an axis of size ",
                 fault.limit);
    case kernels::kBadDropoutRatio:
      return Cat("Dropout's ratio is ", fault.real,
                 ", but must be at least 0 and below 1");
    default:
      return Cat("the step counter cannot be ", fault.value);
  }
}

}  // namespace

absl::Status FaultWatch::Start(MemoryPool& device_pool,
                               MemoryPool& pinned_pool) {
  STOKER_ASSIGN_OR_RETURN(on_device_,
                          device_pool.Allocate(sizeof(kernels::Fault)));
  STOKER_ASSIGN_OR_RETURN(on_host_,
                          pinned_pool.Allocate(sizeof(kernels::Fault)));
  return stream_.SetBytesAsync(on_device(), 0, sizeof(kernels::Fault));
}

void FaultWatch::Expect() {
  const MutexLock lock(mutex_);
  expected_ = true;
}

absl::Status FaultWatch::Poll() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  // Flush holds the lock while it waits for the device, and Poll must not wait.
  if (!lock.owns_lock()) return absl::OkStatus();
  mutex_.AssertHeld();  // The analysis does not follow std::try_to_lock.
  if (fetching_) {
    STOKER_ASSIGN_OR_RETURN(const bool done, fetched_.Done());
    if (!done) return absl::OkStatus();
    STOKER_RETURN_IF_ERROR(Inspect());
  }
  return expected_ ? Fetch() : absl::OkStatus();
}

absl::Status FaultWatch::Flush() {
  const MutexLock lock(mutex_);
  if (expected_) STOKER_RETURN_IF_ERROR(Fetch());
  if (!fetching_) return absl::OkStatus();
  STOKER_RETURN_IF_ERROR(stream_.Await(fetched_, "its operators"));
  return Inspect();
}

absl::Status FaultWatch::Fetch() {
  fetching_ = false;
  STOKER_RETURN_IF_ERROR(stream_.CopyAsync(on_host_.data(), on_device(),
                                           sizeof(kernels::Fault),
                                           cudaMemcpyDeviceToHost));
  STOKER_ASSIGN_OR_RETURN(fetched_, stream_.Record());
  fetching_ = true;
  expected_ = false;
  return absl::OkStatus();
}

absl::Status FaultWatch::Inspect() {
  fetching_ = false;
  const auto& fault = *static_cast<const kernels::Fault*>(on_host_.data());
  if (fault.kind == kernels::kNoFault) return absl::OkStatus();
  STOKER_RETURN_IF_ERROR(
      stream_.SetBytesAsync(on_device(), 0, sizeof(kernels::Fault)));
  return InvalidArgument("in an operator that ran earlier on ",
                         stream_.device().ToString(), ": ",
                         DescribeFault(fault));
}

}  // namespace stoker::internal::gpu
