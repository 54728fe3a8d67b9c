#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <utility>

#include "collectives/engine/spin.h"
#include "collectives/threads/thread_group.h"
#include "collectives/transport/reduce.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Where the ranks of a transfer show each other their memory.
class SharedTable {
 public:
  struct alignas(kAlignment) Seat {
    std::span<const TransferSegment> segments;
    const void* source = nullptr;
  };

  explicit SharedTable(int size) : seats_(size), spinners_(size) {
    const bool has_cores = size <= AvailableCores();
    for (PeerSpinner& spinner : spinners_) spinner.set_enabled(has_cores);
  }

  int size() const { return static_cast<int>(seats_.size()); }
  const Seat& seat(int rank) const { return seats_[rank]; }

  // Waits for all ranks. Either all of them get through, or none. The engine
  // watches this wait, and ends it through Interrupt.
  absl::Status Enter(int rank, const Seat& seat) {
    seats_[rank] = seat;
    spinners_[(rank + 1) % size()].NoteAwaitedThread();
    return Meet(rank, /*interruptible=*/true);
  }
  // Waits until no rank touches this one's memory. All are past Enter and only
  // computing, so this ends by itself, and it would be unsafe to cut it short.
  void Exit(int rank) { Meet(rank, /*interruptible=*/false).IgnoreError(); }

  void Interrupt(const absl::Status& reason) {
    const std::lock_guard lock(mutex_);
    interruption_.Update(reason);
    wakeup_.notify_all();
  }

 private:
  absl::Status Meet(int rank, bool interruptible) {
    std::unique_lock lock = LockSoon(mutex_);
    const auto interrupted = [&] {
      return interruptible && !interruption_.ok();
    };
    if (interrupted()) return interruption_;
    const uint64_t meeting = meetings_.load(std::memory_order_relaxed);
    if (++arrived_ == size()) {
      arrived_ = 0;
      meetings_.store(meeting + 1, std::memory_order_release);
      wakeup_.notify_all();
      return absl::OkStatus();
    }
    const auto all_came = [&] {
      return meetings_.load(std::memory_order_acquire) != meeting;
    };
    if (spinners_[rank].is_worthwhile()) {
      lock.unlock();
      if (PeerSpinner::Until(all_came)) return absl::OkStatus();
      lock.lock();
    }
    wakeup_.wait(lock, [&] { return all_came() || interrupted(); });
    return all_came() ? absl::OkStatus() : interruption_;
  }

  std::vector<Seat> seats_;
  std::vector<PeerSpinner> spinners_;  // Each watches the rank before its own.
  std::mutex mutex_;
  std::condition_variable wakeup_;
  int arrived_ = 0;
  absl::Status interruption_;
  alignas(kAlignment) std::atomic<uint64_t> meetings_{0};
};

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(std::shared_ptr<SharedTable> table, int rank)
      : table_(std::move(table)), rank_(rank), addresses_(table_->size()) {}

  bool RunsOnCallers() const override { return true; }

  // Think of the segments as lying end to end. Each rank reduces one slice of
  // that, from all ranks' tensors and into all of them.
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
    const size_t slice = (total / line / table_->size() + 1) * line;
    const size_t slice_begin = slice * rank_;
    const std::span<void*> addresses(addresses_.data(),
                                     transfer.contributors.size());

    STOKER_RETURN_IF_ERROR(table_->Enter(rank_, {transfer.segments}));
    size_t offset = 0;
    for (size_t i = 0; i < transfer.segments.size(); ++i) {
      const size_t next = offset + transfer.segments[i].count;
      const size_t begin = std::max(offset, slice_begin);
      const size_t end = std::min(next, slice_begin + slice);
      if (begin < end) {
        for (size_t k = 0; k < addresses.size(); ++k) {
          void* data = table_->seat(transfer.contributors[k]).segments[i].data;
          addresses[k] =
              static_cast<char*>(data) + (begin - offset) * value_size;
        }
        ReduceInOrder(transfer.type, transfer.op, addresses, addresses,
                      end - begin);
      }
      offset = next;
    }
    table_->Exit(rank_);
    return absl::OkStatus();
  }

  absl::Status Broadcast(const BroadcastTransfer& transfer,
                         TransferSteps& steps) override {
    steps.Begin("THREAD_BCAST");
    STOKER_RETURN_IF_ERROR(table_->Enter(rank_, {.source = transfer.data}));
    const void* source = table_->seat(transfer.root).source;
    if (transfer.data != nullptr && transfer.data != source) {
      std::memcpy(transfer.data, source, transfer.bytes);
    }
    table_->Exit(rank_);
    return absl::OkStatus();
  }

  absl::Status Allgather(const AllgatherTransfer& transfer,
                         TransferSteps& steps) override {
    steps.Begin("THREAD_ALLGATHER");
    STOKER_RETURN_IF_ERROR(table_->Enter(rank_, {.source = transfer.input}));
    auto* output = static_cast<char*>(transfer.output);
    for (int rank = 0; output != nullptr && rank < table_->size(); ++rank) {
      if (transfer.bytes[rank] == 0) continue;
      std::memcpy(output, table_->seat(rank).source, transfer.bytes[rank]);
      output += transfer.bytes[rank];
    }
    table_->Exit(rank_);
    return absl::OkStatus();
  }

  void Interrupt(const absl::Status& reason) override {
    table_->Interrupt(reason);
  }

 private:
  const std::shared_ptr<SharedTable> table_;
  const int rank_;
  std::vector<void*> addresses_;
};

}  // namespace

std::vector<std::unique_ptr<Transport>> MakeThreadTransports(int size) {
  const auto table = std::make_shared<SharedTable>(size);
  std::vector<std::unique_ptr<Transport>> transports(size);
  for (int rank = 0; rank < size; ++rank) {
    transports[rank] = std::make_unique<ThreadTransport>(table, rank);
  }
  return transports;
}

}  // namespace stoker::internal
