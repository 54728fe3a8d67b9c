// One rank behind a Communicator.

#ifndef STOKER_COLLECTIVES_ENGINE_ENGINE_H_
#define STOKER_COLLECTIVES_ENGINE_ENGINE_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <thread>

#include <absl/status/statusor.h>

#include "collectives/engine/cycle.h"
#include "collectives/engine/device_operations.h"
#include "collectives/engine/executor.h"
#include "collectives/engine/operation.h"
#include "collectives/engine/operation_table.h"
#include "collectives/engine/settings.h"
#include "collectives/engine/spin.h"
#include "collectives/engine/stall_monitor.h"
#include "collectives/engine/wakeups.h"
#include "collectives/transport/channel.h"
#include "collectives/transport/device_transport.h"
#include "collectives/transport/transport.h"
#include "stoker/communicator.h"
#include "stoker/mutex.h"
#include "stoker/origin.h"

namespace stoker::internal {

// Takes a rank's operations from its callers, agrees on them with the other
// ranks through a Channel, and runs them through a Transport.
//
// A submitted operation waits in the OperationTable. The NegotiationCycle says
// when to announce it and when it is ready, the CollectiveExecutor moves its
// data, and the StallMonitor reports it if it waits too long. The engine holds
// the one mutex that guards this state, and makes the calls that must run
// without it: those to the channel, the transports and the log.
//
// One thread at a time, the driver, takes the cycle's steps. That is the
// engine's background thread or, if the transport allows it, a caller who would
// otherwise only wait. EngineWakeups decides which of them is woken.
//
// Safe for several threads. In a forked child nothing touches the mutex, and
// the engine is never destroyed.
class CollectiveEngine final
    : public std::enable_shared_from_this<CollectiveEngine>,
      private Channel::Listener {
 public:
  static absl::StatusOr<std::unique_ptr<Communicator>> Start(
      RankPlace place, CollectiveSettings settings,
      std::shared_ptr<NegotiationBoard> board, std::unique_ptr<Channel> channel,
      std::unique_ptr<Transport> transport);
  static CollectiveEngine& Of(Communicator& world) { return *world.engine_; }

  // Use Start, which also starts the background thread.
  CollectiveEngine(RankPlace place, CollectiveSettings settings,
                   std::shared_ptr<NegotiationBoard> board,
                   std::unique_ptr<Channel> channel,
                   std::unique_ptr<Transport> transport);

  PendingCollective Submit(const CollectiveCall& call) {
    return Enqueue(call, /*wake_driver=*/true);
  }
  // Like Submit, for a caller who waits at once. If callers may drive, it wakes
  // no other thread.
  PendingCollective SubmitToWait(const CollectiveCall& call) {
    return Enqueue(call, /*wake_driver=*/!callers_drive_);
  }
  absl::Status Wait(CollectiveOperation& operation, absl::Duration timeout);
  // Called when the handle of `operation` is destroyed.
  void Release(CollectiveOperation& operation);
  absl::StatusOr<int> Join();

  // Ends the group on all ranks, unless it has ended.
  void End(const absl::Status& reason, EndCause cause)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Ends the group once the other ranks have finished the operations that this
  // rank has finished, and stops the threads. Call it before the destructor.
  void Leave();

  void Attach(std::unique_ptr<DeviceTransport> transport);
  DeviceTransport* device_transport() const { return device_.transport(); }
  Transport& host_transport() const { return *transport_; }

  const RankPlace& place() const { return place_; }
  const CollectiveSettings& settings() const { return settings_; }
  bool inherited() const { return origin_.inherited(); }
  absl::Status status() const;
  Communicator::Stats stats() const;

 private:
  PendingCollective Enqueue(const CollectiveCall& call, bool wake_driver);
  void OnMessage(int sender, std::string_view message) override;
  void RunThread();

  bool CanStep() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeDriverIfNeeded() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Each of these five releases the mutex for a while.
  void Step() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Execute() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Send(std::optional<std::string_view> message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunBatch(std::span<const CollectiveTask> batch, size_t fusion_threshold)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckStalls() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void OnEnd(const absl::Status& reason) override;
  void EndForLeaveOf(int rank) ABSL_LOCKS_EXCLUDED(mutex_);
  // Call it in a catch block. It releases the mutex for a while.
  void EndForException() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FailPending() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Call it before an operation fails. If another rank has ended the group, it
  // calls the settings' `on_second_hand_failure`, once.
  void NoteFailure() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AnnounceLeaveAndWait() ABSL_LOCKS_EXCLUDED(mutex_);

  const Origin origin_;
  const RankPlace place_;
  const CollectiveSettings settings_;
  Clock& clock_;
  const std::unique_ptr<Channel> channel_;
  const std::unique_ptr<Transport> transport_;
  DeviceOperations device_;
  const bool callers_drive_;
  PeerSpinner spinner_;

  mutable Mutex mutex_;
  absl::Status ended_ ABSL_GUARDED_BY(mutex_);  // OK while the group lasts.
  // Whether the background thread logs `ended_`, which no caller waits to hear.
  bool log_end_ ABSL_GUARDED_BY(mutex_) = false;
  bool failure_noted_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_driver_ ABSL_GUARDED_BY(mutex_) = false;
  Communicator::Stats stats_ ABSL_GUARDED_BY(mutex_);
  OperationTable operations_ ABSL_GUARDED_BY(mutex_);
  EngineWakeups wakeups_ ABSL_GUARDED_BY(mutex_);
  NegotiationCycle cycle_ ABSL_GUARDED_BY(mutex_);
  StallMonitor stalls_ ABSL_GUARDED_BY(mutex_);

  CollectiveExecutor executor_;  // Only the driver uses it.
  std::thread thread_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_ENGINE_H_
