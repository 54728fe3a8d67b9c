#include "tests/gpu/sim/stream.h"

#include <pthread.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace stoker::sim {

std::shared_ptr<Stream> Stream::Create(int device, bool blocking) {
  auto stream = std::make_shared<Stream>(device, blocking);
  GetWorld().devices[device].streams.push_back(stream);
  for (const std::shared_ptr<HoldState>& hold : GetWorld().holds) {
    if (std::exchange(hold->takes_next_stream, false)) {
      hold->stream = stream.get();
    }
  }
  std::thread([self = stream.get()] {
    pthread_setname_np(pthread_self(), "sim stream");
    Call call("a stream");
    self->Serve(call);
    DeviceState& owner = GetWorld().devices[self->device_];
    owner.closed_streams.Release();
    std::erase_if(owner.streams,
                  [self](const auto& other) { return other.get() == self; });
    GetWorld().Changed();
  }).detach();
  return stream;
}

std::shared_ptr<Stream> Stream::Find(Call& call, cudaStream_t handle) {
  if (handle != nullptr && handle != cudaStreamLegacy) {
    return StreamHandles::Find(call, handle);
  }
  const int device = ThisThread().device;
  std::shared_ptr<Stream>& stream = GetWorld().devices[device].default_stream;
  if (!stream) stream = Create(device, true);
  return stream;
}

Stream::Stream(int device, bool blocking)
    : device_(device),
      blocking_(blocking),
      dice_(Dice(GetWorld().options.seed).Next() ^ ++GetWorld().streams_made),
      pace_(dice_.Below(3)) {}

bool Stream::IsQuiet() const {
  return blocked_until_ != nullptr && !(*blocked_until_)();
}

std::shared_ptr<Task> Stream::Enqueue(Call& call, std::optional<Work> work,
                                      std::function<void(Turn&)> body,
                                      std::shared_ptr<Task> after) {
  if (promised_collectives > 0) {
    call.Violate("the stream is used while an NCCL call on it is in progress");
  }
  if (GetWorld().captured.contains(this)) {
    call.Violate("the stream is being captured");
  }
  constexpr int kDriversQueue = 1024;
  if (queued_launches_++ >= kDriversQueue) {
    call.Violate("the driver's queue is full, so it blocks with no deadline");
  }
  auto task = std::make_shared<Task>();
  task->work = work;
  task->body = std::move(body);
  if (after) task->after.push_back(std::move(after));
  const DeviceState& device = GetWorld().devices[device_];
  const bool is_default = this == device.default_stream.get();
  for (const std::shared_ptr<Stream>& other : device.streams) {
    const bool takes_turns = is_default
                                 ? other->blocking_
                                 : blocking_ && other == device.default_stream;
    if (takes_turns && other->tail_) task->after.push_back(other->tail_);
  }
  task->enqueued.Release();
  queue_.push_back(task);
  tail_ = task;
  GetWorld().Changed();
  return task;
}

cudaError_t Stream::Launch(Call& call,
                           std::function<void(uint64_t random)> body,
                           int launches) {
  if (device_ != ThisThread().device) {
    return call.Refuse(cudaErrorInvalidResourceHandle,
                       "the stream is not the current device's");
  }
  World& world = GetWorld();
  if (world.Strikes(Fault::kLaunch, device_)) {
    return cudaErrorLaunchOutOfResources;
  }
  ++world.counters.kernels;
  const bool fails = world.Strikes(Fault::kExecution, device_);
  Enqueue(call, Work::kKernel, [fails, body = std::move(body)](Turn& turn) {
    if (fails) {
      GetWorld().devices[turn.stream.device()].sticky_error =
          cudaErrorLaunchFailure;
    } else {
      turn.call.Unlocked([&] { body(turn.random); });
    }
  })->launches = launches;
  queued_launches_ += launches - 1;
  return cudaSuccess;
}

void Stream::Block(Call& call, const std::function<bool()>& ready, bool poll) {
  blocked_until_ = &ready;
  call.Await(ready, poll);
  blocked_until_ = nullptr;
}

void Stream::Close() {
  closed_ = true;
  GetWorld().Changed();
}

void Stream::Serve(Call& call) {
  while (true) {
    Block(call, [this] { return closed_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const std::shared_ptr<Task> task = std::move(queue_.front());
    queue_.pop_front();
    queued_launches_ -= task->launches;
    Run(call, *task);
    task->body = nullptr;
    task->after.clear();
    task->end = std::chrono::steady_clock::now();
    task->finished.Release();
    task->done = true;
    GetWorld().Changed();
  }
}

void Stream::Run(Call& call, Task& task) {
  for (const std::shared_ptr<Task>& earlier : task.after) {
    Block(call, [&] { return earlier->done; });
    earlier->finished.Acquire();
  }
  task.enqueued.Acquire();
  if (task.work) Delay(call, *task.work);
  ObeyHolds(call, task);
  if (task.body && GetWorld().devices[device_].sticky_error == cudaSuccess) {
    Turn turn{call, *this, dice_.Next()};
    task.body(turn);
  }
}

// Some streams are slower than others. Kernels are many, so few are delayed.
void Stream::Delay(Call& call, Work work) {
  const uint64_t one_in = (work == Work::kKernel ? 8 : 1) << pace_;
  if (GetWorld().options.seed == 0 || dice_.Below(one_in) != 0) return;
  const std::chrono::microseconds delay(dice_.Below(400));
  call.Unlocked([delay] { std::this_thread::sleep_for(delay); });
}

void Stream::ObeyHolds(Call& call, const Task& task) {
  // A copy, since the list can change while this waits.
  const auto holds = GetWorld().holds;
  for (const std::shared_ptr<HoldState>& hold : holds) {
    if (hold->takes_next_stream) continue;
    const bool applies =
        hold->stream != nullptr
            ? hold->stream == this
            : task.work == hold->work &&
                  (hold->device == kAnyDevice || hold->device == device_);
    if (!applies || hold->skip-- > 0) continue;
    hold->reached = true;
    Block(call, [&] { return hold->released; });
  }
}

void AwaitTask(Call& call, std::shared_ptr<Task> task) {
  if (!task) return;
  call.Await([&] { return task->done; });
  task->finished.Acquire();
}

void AwaitDevice(Call& call, int device) {
  std::vector<std::shared_ptr<Task>> tails;
  for (const auto& stream : GetWorld().devices[device].streams) {
    tails.push_back(stream->tail());
  }
  for (const std::shared_ptr<Task>& tail : tails) AwaitTask(call, tail);
  GetWorld().devices[device].closed_streams.Acquire();
}

}  // namespace stoker::sim
