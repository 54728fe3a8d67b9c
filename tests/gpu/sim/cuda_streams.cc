// The runtime's streams and events.

#include <cuda_runtime_api.h>

#include <chrono>
#include <memory>

#include "tests/gpu/sim/stream.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {
namespace {

struct Event {
  int device = 0;
  bool timed = false;
  std::shared_ptr<Task> record;  // The latest.
};

using EventHandles = Handles<cudaEvent_t, Event>;

constexpr cudaError_t kBadHandle = cudaErrorInvalidResourceHandle;

cudaError_t QueryTask(Call& call, int device,
                      const std::shared_ptr<Task>& task) {
  call.CheckCaptures();
  World& world = GetWorld();
  // An error that is reported has ended the work, whatever was left of it.
  const cudaError_t error = world.devices[device].sticky_error;
  if (task && !task->done && error == cudaSuccess) {
    ++world.counters.unready_queries;
    return cudaErrorNotReady;
  }
  if (task) task->finished.Acquire();
  return error;
}

cudaError_t SynchronizeTask(Call& call, int device,
                            std::shared_ptr<Task> task) {
  ++GetWorld().counters.host_synchronizations;
  AwaitTask(call, std::move(task));
  return GetWorld().devices[device].sticky_error;
}

// For the calls that ask whether a stream has finished.
std::shared_ptr<Stream> FindSettledStream(Call& call, cudaStream_t handle) {
  std::shared_ptr<Stream> stream = Stream::Find(call, handle);
  if (stream && stream->promised_collectives > 0) {
    call.Violate("the stream is used while an NCCL call on it is in progress");
  }
  return stream;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return RuntimeCall(__func__, [&](Call&) {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
    return cudaSuccess;
  });
}

// A priority is a hint, and the simulation ignores it.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags,
                                         int /*priority*/) {
  return RuntimeCall(__func__, [&](Call& call) {
    if (flags > cudaStreamNonBlocking) {
      return call.Refuse(cudaErrorInvalidValue, "unknown flags");
    }
    *stream = StreamHandles::Add(
        Stream::Create(ThisThread().device, flags == cudaStreamDefault));
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return ReleasingCall(__func__, [&](Call& call) {
    const auto stream = StreamHandles::Remove(call, handle);
    if (!stream) return kBadHandle;
    stream->Close();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamGetDevice(cudaStream_t handle, int* device) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto stream = Stream::Find(call, handle);
    if (!stream) return kBadHandle;
    *device = stream->device();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto stream = FindSettledStream(call, handle);
    return stream ? QueryTask(call, stream->device(), stream->tail())
                  : kBadHandle;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto stream = FindSettledStream(call, handle);
    if (!stream) return kBadHandle;
    return SynchronizeTask(call, stream->device(), stream->tail());
  });
}

// Waits for the event's latest record as of now, and for nothing without one.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream_handle,
                                cudaEvent_t event_handle, unsigned flags) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto stream = Stream::Find(call, stream_handle);
    const auto event = EventHandles::Find(call, event_handle);
    if (!stream || !event) return kBadHandle;
    if (flags != 0) return call.Refuse(cudaErrorInvalidValue, "unknown flags");
    stream->Enqueue(call, std::nullopt, nullptr, event->record);
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return RuntimeCall(__func__, [&](Call& call) {
    if (flags > (cudaEventBlockingSync | cudaEventDisableTiming)) {
      return call.Refuse(cudaErrorInvalidValue, "unknown flags");
    }
    *event = EventHandles::Add(std::make_shared<Event>(
        Event{ThisThread().device, (flags & cudaEventDisableTiming) == 0}));
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return ReleasingCall(__func__, [&](Call& call) {
    return EventHandles::Remove(call, handle) ? cudaSuccess : kBadHandle;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event_handle,
                            cudaStream_t stream_handle) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto event = EventHandles::Find(call, event_handle);
    const auto stream = Stream::Find(call, stream_handle);
    if (!event || !stream) return kBadHandle;
    if (event->device != stream->device()) {
      return call.Refuse(kBadHandle, "the event is another device's");
    }
    event->record = stream->Enqueue(call, std::nullopt, nullptr);
    return cudaSuccess;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto event = EventHandles::Find(call, handle);
    return event ? QueryTask(call, event->device, event->record) : kBadHandle;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto event = EventHandles::Find(call, handle);
    if (!event) return kBadHandle;
    return SynchronizeTask(call, event->device, event->record);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start_handle,
                                 cudaEvent_t end_handle) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto start = EventHandles::Find(call, start_handle);
    const auto end = EventHandles::Find(call, end_handle);
    if (!start || !end) return kBadHandle;
    if (!start->timed || !end->timed || !start->record || !end->record) {
      return call.Refuse(kBadHandle, "an event is untimed or unrecorded");
    }
    if (start->device != end->device) {
      return call.Refuse(kBadHandle, "the events are of two devices");
    }
    if (!start->record->done || !end->record->done) return cudaErrorNotReady;
    *milliseconds = std::chrono::duration<float, std::milli>(end->record->end -
                                                             start->record->end)
                        .count();
    return cudaSuccess;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace stoker::sim
