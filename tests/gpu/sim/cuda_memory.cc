// The runtime's allocations and copies.

#include <cuda_runtime_api.h>

#include <cstring>
#include <memory>
#include <vector>

#include "tests/gpu/sim/control.h"
#include "tests/gpu/sim/memory.h"
#include "tests/gpu/sim/stream.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {
namespace {

constexpr size_t kMaxPinnedBytes = size_t{1} << 36;
constexpr size_t kMaxStagedBytes = size_t{64} << 10;

cudaError_t AllocateCounted(Call& call, void** pointer, size_t bytes,
                            bool pinned) {
  call.CheckCaptures();
  if (bytes == 0) {
    *pointer = nullptr;
    return cudaSuccess;
  }
  World& world = GetWorld();
  const int device = ThisThread().device;
  int64_t& used = world.devices[device].used_bytes;
  const size_t room =
      pinned ? kMaxPinnedBytes
             : std::max<int64_t>(world.options.device_bytes - used, 0);
  const Fault fault =
      pinned ? Fault::kPinnedAllocation : Fault::kDeviceAllocation;
  if (world.Strikes(fault, device) || bytes > room) {
    return cudaErrorMemoryAllocation;
  }
  void* allocated = Allocate(bytes, device, pinned);
  if (allocated == nullptr) return cudaErrorMemoryAllocation;
  *pointer = allocated;
  Counters& counters = world.counters;
  ++(pinned ? counters.pinned_allocations : counters.device_allocations);
  (pinned ? counters.live_pinned_bytes : counters.live_device_bytes) += bytes;
  if (!pinned) used += bytes;
  return cudaSuccess;
}

// Waits for every device that could be using the memory.
cudaError_t FreeCounted(Call& call, void* pointer, bool pinned) {
  call.CheckCaptures();
  if (pointer == nullptr) return cudaSuccess;
  Allocation* allocation = FindAllocation(pointer);
  if (allocation == nullptr || allocation->freed ||
      allocation->pointer != pointer || allocation->pinned != pinned) {
    return call.Refuse(cudaErrorInvalidValue,
                       "not the start of a live allocation of this kind");
  }
  World& world = GetWorld();
  Counters& counters = world.counters;
  ++counters.frees;
  ++counters.host_synchronizations;
  for (int device = 0; device < kMaxDevices; ++device) {
    if (pinned || device == allocation->device) AwaitDevice(call, device);
  }
  (pinned ? counters.live_pinned_bytes : counters.live_device_bytes) -=
      allocation->bytes;
  if (!pinned)
    world.devices[allocation->device].used_bytes -= allocation->bytes;
  Free(*allocation);
  return cudaSuccess;
}

cudaMemcpyKind DirectionOf(const Place& from, const Place& to) {
  if (from.kind == Place::kDevice) {
    return to.kind == Place::kDevice ? cudaMemcpyDeviceToDevice
                                     : cudaMemcpyDeviceToHost;
  }
  return to.kind == Place::kDevice ? cudaMemcpyHostToDevice
                                   : cudaMemcpyHostToHost;
}

void CopyInSight(void* to, const void* from, size_t bytes) {
  const Visible visible;
  std::memcpy(to, from, bytes);
}

// A pageable source is staged before the call returns, and a large one only
// after the stream's earlier work. A pageable destination is waited for. Copies
// between devices never wait.
cudaError_t EnqueueCopy(Call& call, void* to_pointer, const void* from_pointer,
                        size_t bytes, cudaMemcpyKind kind, cudaStream_t handle,
                        bool synchronous) {
  const auto stream = Stream::Find(call, handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  if (bytes == 0) return cudaSuccess;
  const Place to = Locate(call, to_pointer, bytes, "the destination");
  Place from = Locate(call, from_pointer, bytes, "the source");
  if (to.kind == Place::kInvalid || from.kind == Place::kInvalid) {
    return cudaErrorInvalidValue;
  }
  const cudaMemcpyKind direction = DirectionOf(from, to);
  if (kind != cudaMemcpyDefault && kind != direction) {
    return call.Refuse(cudaErrorInvalidValue,
                       "the pointers do not fit the direction");
  }
  if (to.data < from.data + bytes && from.data < to.data + bytes) {
    return call.Refuse(cudaErrorInvalidValue, "the two sides overlap");
  }

  Counters& counters = GetWorld().counters;
  Work work = Work::kDeviceToDevice;
  bool waits = false;
  std::shared_ptr<std::vector<char>> staging;
  if (to.kind != Place::kDevice) {
    work = Work::kDeviceToHost;
    if (from.kind == Place::kDevice) counters.bytes_to_host += bytes;
    waits = synchronous || to.kind == Place::kPageable ||
            from.kind != Place::kDevice;
  } else if (from.kind != Place::kDevice) {
    work = Work::kHostToDevice;
    counters.bytes_to_device += bytes;
    waits = synchronous && from.kind == Place::kPinned;
    if (from.kind == Place::kPageable) {
      if (synchronous || bytes > kMaxStagedBytes) {
        ++counters.host_synchronizations;
        AwaitTask(call, stream->Enqueue(call, std::nullopt, nullptr));
      }
      NoteRead(from.data, bytes);
      staging =
          std::make_shared<std::vector<char>>(from.data, from.data + bytes);
      from.data = staging->data();
    }
  }
  if (to.kind == Place::kPageable || from.kind == Place::kPageable) {
    ++counters.pageable_copies;
  }
  const auto task =
      stream->Enqueue(call, work, [to, from, bytes, staging](Turn& turn) {
        turn.call.Unlocked([&] { CopyInSight(to.data, from.data, bytes); });
      });
  if (!waits) return cudaSuccess;
  ++counters.host_synchronizations;
  AwaitTask(call, task);
  return GetWorld().devices[stream->device()].sticky_error;
}

}  // namespace

void Peek(const void* on_device, void* on_host, size_t bytes) {
  Call call("Peek");
  const Place from = Locate(call, on_device, bytes, "the source");
  if (from.kind != Place::kInvalid) std::memcpy(on_host, from.data, bytes);
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return RuntimeCall(__func__, [&](Call& call) {
    return AllocateCounted(call, pointer, bytes, false);
  });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return RuntimeCall(__func__, [&](Call& call) {
    if (flags > (cudaHostAllocPortable | cudaHostAllocMapped |
                 cudaHostAllocWriteCombined)) {
      return call.Refuse(cudaErrorInvalidValue, "unknown flags");
    }
    return AllocateCounted(call, pointer, bytes, true);
  });
}

cudaError_t cudaFree(void* pointer) {
  return ReleasingCall(
      __func__, [&](Call& call) { return FreeCounted(call, pointer, false); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return ReleasingCall(
      __func__, [&](Call& call) { return FreeCounted(call, pointer, true); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                     const void* pointer) {
  return RuntimeCall(__func__, [&](Call&) {
    *attributes = {.type = cudaMemoryTypeUnregistered,
                   .device = cudaInvalidDeviceId};
    const Allocation* allocation = FindAllocation(pointer);
    if (allocation == nullptr || allocation->freed) return cudaSuccess;
    attributes->type =
        allocation->pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = allocation->device;
    attributes->devicePointer = const_cast<void*>(pointer);
    if (allocation->pinned) attributes->hostPointer = attributes->devicePointer;
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes,
                       cudaMemcpyKind kind) {
  return RuntimeCall(__func__, [&](Call& call) {
    return EnqueueCopy(call, to, from, bytes, kind, nullptr, true);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return RuntimeCall(__func__, [&](Call& call) {
    return EnqueueCopy(call, to, from, bytes, kind, stream, false);
  });
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t bytes,
                            cudaStream_t handle) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto stream = Stream::Find(call, handle);
    if (!stream) return cudaErrorInvalidResourceHandle;
    if (bytes == 0) return cudaSuccess;
    char* data = LocateOperand(call, pointer, bytes, 1, stream->device(),
                               "the destination");
    if (data == nullptr) return cudaErrorInvalidValue;
    stream->Enqueue(call, Work::kMemset, [=](Turn& turn) {
      turn.call.Unlocked([=] {
        const Visible visible;
        std::memset(data, value, bytes);
      });
    });
    return cudaSuccess;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace stoker::sim
