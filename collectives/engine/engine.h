// One rank behind a Communicator: takes its operations, runs cycles when there
// is something to say, and watches the waits.
//
// One thread at a time drives the cycles. That is the engine's own, or, if the
// transport allows it, a caller who would otherwise only wait. A rank with no
// operation of its own lets a cycle wait a little, since nothing can run
// without it anyway: in a steady step it is about to submit, and its answer and
// its operation then travel in one message.

#ifndef STOKER_COLLECTIVES_ENGINE_ENGINE_H_
#define STOKER_COLLECTIVES_ENGINE_ENGINE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "collectives/engine/executor.h"
#include "collectives/engine/negotiator.h"
#include "collectives/engine/operation.h"
#include "collectives/engine/settings.h"
#include "collectives/engine/spin.h"
#include "collectives/transport/channel.h"
#include "collectives/transport/device_transport.h"
#include "collectives/transport/transport.h"
#include "stoker/communicator.h"
#include "workspace/base/export.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Safe for several threads.
class STOKER_EXPORT CollectiveEngine final
    : public std::enable_shared_from_this<CollectiveEngine>,
      private Channel::Listener {
 public:
  static absl::StatusOr<std::unique_ptr<Communicator>> Start(
      RankPlace place, CollectiveSettings settings,
      std::unique_ptr<Channel> channel, std::unique_ptr<Transport> transport);

  CollectiveEngine(RankPlace place, CollectiveSettings settings,
                   std::unique_ptr<Channel> channel,
                   std::unique_ptr<Transport> transport);

  PendingCollective Submit(const CollectiveCall& call) {
    return Enqueue(call, /*wake_driver=*/true);
  }
  // For a caller who waits at once, and so may need no other thread.
  PendingCollective SubmitToWait(const CollectiveCall& call) {
    return Enqueue(call, /*wake_driver=*/!callers_drive_);
  }
  absl::Status Wait(CollectiveOperation& operation, absl::Duration patience);
  // For the handle of `operation`, when it goes.
  void Release(CollectiveOperation* operation);
  absl::StatusOr<int> Join();
  // Ends the group on all ranks, unless it has ended.
  void End(const absl::Status& reason, EndCause cause);
  // Ends the group once the others have finished what this rank has, and stops
  // the threads. Must be called before the engine goes.
  void Leave();

  // For the module that brings a device's transport. Attach it once, on all
  // ranks, before any submits an operation on that device.
  static CollectiveEngine& Of(Communicator& world) { return *world.engine_; }
  void Attach(std::unique_ptr<DeviceTransport> transport);
  DeviceTransport* device_transport() const { return device_transport_; }
  Transport& host_transport() const { return *transport_; }
  const CollectiveSettings& settings() const { return settings_; }

  const RankPlace& place() const { return place_; }
  const std::shared_ptr<Context>& context() const { return settings_.context; }
  absl::Status status() const;
  Communicator::Stats stats() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  // A message that came before its cycle.
  struct EarlyMessage {
    bool present = false;
    std::string bytes;
  };

  // engine.cc: operations and the threads that wait for them.
  std::string Refusal(const CollectiveCall& call) const;
  absl::Status Admit(const CollectiveCall& call) const;
  PendingCollective Enqueue(const CollectiveCall& call, bool wake_driver);
  void Finish(CollectiveOperation* operation, const absl::Status& status);
  void NoteFailure();
  void FailPending();
  void WakeWaiters();
  void WakeDriver();
  void WakeThreadBy(TimePoint time);
  void RunThread();
  void OnEnd(const absl::Status& reason) override;

  // engine_cycle.cc: cycles. What takes a Lock may release it for a while.
  void OnMessage(int sender, std::string_view message) override;
  void Hear(int sender, std::string_view message);
  bool ShouldSend() const;
  bool CanStep() const;
  void Step(Lock& lock);
  void Send(Lock& lock);
  void Execute(Lock& lock);
  void EndForLeaveOf(int rank);
  void NoteProtocolError(int sender, const absl::Status& error);
  void EndUnlocked(Lock& lock, const absl::Status& reason, EndCause cause);
  // In a catch block, with or without the lock. Returns with it.
  void EndForException(Lock& lock);

  // engine_device.cc: operations on a device.
  bool Reaches(Device device) const;
  void MarkInputs(CollectiveOperation& operation);
  // For the handle of an operation that is done. Returns its outcome.
  static absl::Status Conclude(CollectiveOperation& operation);
  void ReleaseAbandoned(Lock& lock);

  // engine_stalls.cc: reports and the timeout.
  void StartWatching(CollectiveOperation& operation);
  void CheckStalls(Lock& lock);
  void AwaitLeave(Lock& lock);
  std::string DescribeStall(const CollectiveOperation& operation,
                            TimePoint now) const;
  std::string DescribeCycle() const;

  const RankPlace place_;
  const CollectiveSettings settings_;
  Clock& clock_;
  const std::unique_ptr<Channel> channel_;
  const std::unique_ptr<Transport> transport_;
  std::unique_ptr<DeviceTransport> owned_device_transport_;
  std::atomic<DeviceTransport*> device_transport_{nullptr};
  const bool callers_drive_;
  PeerSpinner spinner_;

  // Never held while calling the channel, the transport or a log sink.
  mutable std::mutex mutex_;
  absl::Status ended_;
  bool report_end_ = false;  // No caller is waiting to hear the news.
  bool failure_noted_ = false;
  absl::Status protocol_error_;  // For the driver to end the group with.
  int protocol_error_sender_ = 0;
  Communicator::Stats stats_;

  std::vector<std::unique_ptr<CollectiveOperation>> all_operations_;
  std::vector<CollectiveOperation*> free_operations_;
  // Those not yet done, a join apart. Keys point into the values.
  absl::flat_hash_map<absl::string_view, CollectiveOperation*> pending_;
  CollectiveOperation* join_ = nullptr;
  std::vector<CollectiveOperation*> unsent_;
  std::vector<CollectiveOperation*> abandoned_on_device_;  // And done.

  Negotiator negotiator_;
  std::vector<EarlyMessage> early_;  // By sender.
  bool driving_ = false;
  bool executing_ = false;
  bool leaving_ = false;
  TimePoint answer_time_ = TimePoint::max();  // When an idle rank answers.
  bool answer_due_ = false;
  TimePoint next_stall_check_ = TimePoint::max();

  // The driver's own.
  CollectiveExecutor executor_;
  std::string message_;
  std::vector<CollectiveTask> tasks_;

  std::condition_variable waiters_wakeup_;
  std::atomic<uint64_t> waiters_news_{0};  // Counts wakeups, for spinning.
  int waiters_ = 0;                        // Those that will drive.
  int callers_in_wait_ = 0;                // Those, and the impatient.
  std::condition_variable thread_wakeup_;
  TimePoint thread_alarm_ = TimePoint::min();  // min() while it is awake.
  std::thread thread_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_ENGINE_H_
