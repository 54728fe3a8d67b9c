#include "gpu/runtime/pools.h"

#include <atomic>
#include <cstdint>
#include <limits>
#include <utility>

#include "gpu/runtime/growth.h"
#include "gpu/runtime/runtime.h"
#include "stoker/status.h"

namespace stoker::internal::gpu {
namespace {

class DriverAllocator final : public Allocator {
 public:
  DriverAllocator(std::shared_ptr<Stream> stream, bool pinned)
      : stream_(std::move(stream)), pinned_(pinned) {}

  Device device() const override {
    return pinned_ ? Device() : stream_->device();
  }

  void* Allocate(size_t bytes) override {
    void* data = nullptr;
    const absl::Status status = Grow(*stream_, [&] {
      if (pinned_) {
        STOKER_CUDA_CALL(cudaHostAlloc, &data, bytes, cudaHostAllocPortable);
      } else {
        STOKER_CUDA_CALL(cudaMalloc, &data, bytes);
      }
      return absl::OkStatus();
    });
    if (status.ok()) return data;
    if (absl::IsResourceExhausted(status)) return nullptr;
    throw Error(status);  // The pool catches this and returns the status.
  }

  void Free(void* data, size_t /*bytes*/) override {
    // Freeing waits for the device. If the device hangs, the memory is leaked
    // so that this thread does not hang too.
    if (stuck_ || !stream_->DrainUnlessHung("the last use of freed memory"))
      return;
    const absl::Status status = Grow(*stream_, [&] {
      // Freeing fails only after an error that another call has reported.
      CudaStatus(pinned_ ? cudaFreeHost(data) : cudaFree(data), "cudaFree")
          .IgnoreError();
      return absl::OkStatus();
    });
    if (!absl::IsDeadlineExceeded(status)) return;
    stuck_ = true;
    stream_->context()->Log(LogLevel::kError,
                            Cat(status.message(), "; the memory is not freed"));
  }

 private:
  const std::shared_ptr<Stream> stream_;
  const bool pinned_;
  std::atomic<bool> stuck_{false};
};

std::shared_ptr<MemoryPool> CreateDriverPool(std::shared_ptr<Stream> stream,
                                             bool pinned) {
  return MemoryPool::Create(
      {.allocator =
           std::make_shared<DriverAllocator>(std::move(stream), pinned),
       .max_cached_bytes = std::numeric_limits<int64_t>::max()});
}

}  // namespace

std::shared_ptr<MemoryPool> CreateDevicePool(std::shared_ptr<Stream> stream) {
  return CreateDriverPool(std::move(stream), /*pinned=*/false);
}

std::shared_ptr<MemoryPool> CreatePinnedPool(std::shared_ptr<Stream> stream) {
  return CreateDriverPool(std::move(stream), /*pinned=*/true);
}

}  // namespace stoker::internal::gpu
