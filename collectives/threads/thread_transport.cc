#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <utility>

#include "collectives/engine/spin.h"
#include "collectives/threads/thread_group.h"
#include "collectives/transport/reduce.h"
#include "stoker/mutex.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Lets the ranks of a transfer use each other's memory. Each rank publishes its
// addresses in its slot, and may use all slots between Enter and Exit, which
// are barriers. Safe for several threads.
class SharedSlots {
 public:
  struct alignas(kAlignment) Slot {
    std::span<const TransferSegment> segments;
    const void* source = nullptr;
  };

  explicit SharedSlots(int size) : slots_(size), spinners_(size) {
    const bool has_cores = size <= AvailableCores();
    for (PeerSpinner& spinner : spinners_) spinner.set_enabled(has_cores);
  }

  int size() const { return static_cast<int>(slots_.size()); }
  const Slot& slot(int rank) const { return slots_[rank]; }

  // Waits for all ranks. Either all of them get through, or none. The engine
  // watches this wait, and ends it through Interrupt.
  absl::Status Enter(int rank, const Slot& slot) {
    slots_[rank] = slot;
    spinners_[(rank + 1) % size()].NoteAwaitedThread();
    return Barrier(rank, /*interruptible=*/true);
  }
  // Waits until no other rank uses this rank's memory. All ranks are past Enter
  // and only computing, so the wait ends by itself. Cutting it short is unsafe.
  void Exit(int rank) { Barrier(rank, /*interruptible=*/false).IgnoreError(); }

  void Interrupt(const absl::Status& reason) {
    const MutexLock lock(mutex_);
    interruption_.Update(reason);
    wakeup_.notify_all();
  }

 private:
  absl::Status Barrier(int rank, bool interruptible) {
    SpinningLock lock(mutex_);
    const auto interrupted = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return interruptible && !interruption_.ok();
    };
    if (interrupted()) return interruption_;
    const uint64_t generation = generation_.load(std::memory_order_relaxed);
    if (++arrived_ == size()) {
      arrived_ = 0;
      generation_.store(generation + 1, std::memory_order_release);
      wakeup_.notify_all();
      return absl::OkStatus();
    }
    const auto all_came = [&] {
      return generation_.load(std::memory_order_acquire) != generation;
    };
    if (spinners_[rank].is_worthwhile()) {
      lock.Unlock();
      if (PeerSpinner::Until(all_came)) return absl::OkStatus();
      lock.Lock();
    }
    while (!all_came() && !interrupted()) wakeup_.wait(lock);
    return all_came() ? absl::OkStatus() : interruption_;
  }

  std::vector<Slot> slots_;
  // By rank. Each follows the thread of the rank before its own.
  std::vector<PeerSpinner> spinners_;
  Mutex mutex_;
  std::condition_variable wakeup_;
  int arrived_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status interruption_ ABSL_GUARDED_BY(mutex_);
  // Counts the barriers that all ranks have passed.
  alignas(kAlignment) std::atomic<uint64_t> generation_{0};
};

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(std::shared_ptr<SharedSlots> shared, int rank)
      : shared_(std::move(shared)), rank_(rank) {}

  bool RunsOnCallers() const override { return true; }

  // Think of the segments as lying end to end. Each rank reduces one slice of
  // that range, reading from all ranks' tensors and writing to all of them.
  absl::Status Allreduce(const AllreduceTransfer& transfer,
                         TransferSteps& steps) override {
    steps.Begin("THREAD_ALLREDUCE");
    const size_t value_size = DataTypeSize(transfer.type);
    size_t total = 0;
    for (const TransferSegment& segment : transfer.segments) {
      total += segment.count;
    }
    // Slices are whole cache lines.
    const size_t line = kAlignment / value_size;
    const size_t slice = (total / line / shared_->size() + 1) * line;
    const size_t slice_begin = slice * rank_;
    // Nothing may fail between Enter and Exit, so this comes first.
    addresses_.resize(slice_begin < total ? transfer.contributors.size() : 0);
    const std::span<void*> addresses = addresses_;

    STOKER_RETURN_IF_ERROR(shared_->Enter(rank_, {transfer.segments}));
    size_t offset = 0;
    for (size_t i = 0; i < transfer.segments.size(); ++i) {
      const size_t next = offset + transfer.segments[i].count;
      const size_t begin = std::max(offset, slice_begin);
      const size_t end = std::min(next, slice_begin + slice);
      if (begin < end) {
        for (size_t k = 0; k < addresses.size(); ++k) {
          void* data = shared_->slot(transfer.contributors[k]).segments[i].data;
          addresses[k] =
              static_cast<char*>(data) + (begin - offset) * value_size;
        }
        ReduceInOrder(transfer.type, transfer.op, addresses, addresses,
                      end - begin);
      }
      offset = next;
    }
    shared_->Exit(rank_);
    return absl::OkStatus();
  }

  absl::Status Broadcast(const BroadcastTransfer& transfer,
                         TransferSteps& steps) override {
    steps.Begin("THREAD_BCAST");
    STOKER_RETURN_IF_ERROR(shared_->Enter(rank_, {.source = transfer.data}));
    const void* source = shared_->slot(transfer.root).source;
    if (transfer.data != nullptr && transfer.data != source) {
      std::memcpy(transfer.data, source, transfer.bytes);
    }
    shared_->Exit(rank_);
    return absl::OkStatus();
  }

  absl::Status Allgather(const AllgatherTransfer& transfer,
                         TransferSteps& steps) override {
    steps.Begin("THREAD_ALLGATHER");
    STOKER_RETURN_IF_ERROR(shared_->Enter(rank_, {.source = transfer.input}));
    auto* output = static_cast<char*>(transfer.output);
    for (int rank = 0; output != nullptr && rank < shared_->size(); ++rank) {
      if (transfer.bytes[rank] == 0) continue;
      std::memcpy(output, shared_->slot(rank).source, transfer.bytes[rank]);
      output += transfer.bytes[rank];
    }
    shared_->Exit(rank_);
    return absl::OkStatus();
  }

  void Interrupt(const absl::Status& reason) override {
    shared_->Interrupt(reason);
  }

 private:
  const std::shared_ptr<SharedSlots> shared_;
  const int rank_;
  std::vector<void*> addresses_;
};

}  // namespace

std::vector<std::unique_ptr<Transport>> MakeThreadTransports(int size) {
  const auto shared = std::make_shared<SharedSlots>(size);
  std::vector<std::unique_ptr<Transport>> transports(size);
  for (int rank = 0; rank < size; ++rank) {
    transports[rank] = std::make_unique<ThreadTransport>(shared, rank);
  }
  return transports;
}

}  // namespace stoker::internal
