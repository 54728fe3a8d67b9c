// A stream: a queue of tasks, and the thread that runs them. All of it needs
// the world's lock.

#ifndef STOKER_TESTS_GPU_SIM_STREAM_H_
#define STOKER_TESTS_GPU_SIM_STREAM_H_

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tests/gpu/sim/world.h"

namespace stoker::sim {

// What a task's body gets. It runs on the stream's thread, with the lock.
struct Turn {
  Call& call;
  Stream& stream;
  uint64_t random;  // Follows the seed.
};

struct Task {
  std::optional<Work> work;  // None for the recording or awaiting of an event.
  std::function<void(Turn&)> body;
  std::vector<std::shared_ptr<Task>> after;  // In other streams.
  int launches = 1;  // Its places in the driver's queue.
  bool done = false;
  std::chrono::steady_clock::time_point end;
  Edge enqueued;
  Edge finished;
};

class Stream {
 public:
  // A `blocking` stream takes turns with the default stream.
  static std::shared_ptr<Stream> Create(int device, bool blocking);
  // Null after a violation. The null handle is the current device's default.
  static std::shared_ptr<Stream> Find(Call& call, cudaStream_t handle);

  Stream(int device, bool blocking);

  int device() const { return device_; }
  // The newest task, if there has been one.
  const std::shared_ptr<Task>& tail() const { return tail_; }
  // Whether its thread cannot go on.
  bool IsQuiet() const;

  std::shared_ptr<Task> Enqueue(Call& call, std::optional<Work> work,
                                std::function<void(Turn&)> body,
                                std::shared_ptr<Task> after = nullptr);
  // Enqueues a kernel, whose `body` runs without the lock, or fails as planned.
  // A library's call stands for several `launches` in the driver's queue.
  cudaError_t Launch(Call& call, std::function<void(uint64_t random)> body,
                     int launches = 1);
  // For a task's body.
  void Block(Call& call, const std::function<bool()>& ready, bool poll = false);
  // Its thread ends after the tasks that it has.
  void Close();

  // Collectives that NCCL has accepted for it and not yet enqueued.
  int promised_collectives = 0;

 private:
  void Serve(Call& call);
  void Run(Call& call, Task& task);
  void Delay(Call& call, Work work);
  void ObeyHolds(Call& call, const Task& task);

  const int device_;
  const bool blocking_;
  Dice dice_;
  const uint64_t pace_;
  std::deque<std::shared_ptr<Task>> queue_;
  int queued_launches_ = 0;
  std::shared_ptr<Task> tail_;
  const std::function<bool()>* blocked_until_ = nullptr;
  bool closed_ = false;
};

using StreamHandles = Handles<cudaStream_t, Stream>;

// Makes the host wait for `task`, which may be null.
void AwaitTask(Call& call, std::shared_ptr<Task> task);
// The same for all that the device has been given so far.
void AwaitDevice(Call& call, int device);

}  // namespace stoker::sim

#endif  // STOKER_TESTS_GPU_SIM_STREAM_H_
