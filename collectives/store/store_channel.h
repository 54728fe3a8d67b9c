// The channel between processes. Rank 0 keeps a small TCP store, which admits
// the other ranks, passes their messages and aborts on, and checks their
// heartbeats. This class is what its two ends have in common.

#ifndef STOKER_COLLECTIVES_STORE_STORE_CHANNEL_H_
#define STOKER_COLLECTIVES_STORE_STORE_CHANNEL_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "collectives/engine/settings.h"
#include "collectives/store/job_key.h"
#include "collectives/store/rendezvous.h"
#include "collectives/store/socket.h"
#include "collectives/store/start_watch.h"
#include "collectives/store/store_protocol.h"
#include "collectives/transport/channel.h"
#include "stoker/mutex.h"
#include "workspace/base/stall_schedule.h"

namespace stoker::internal {

// A thread of the channel's own polls the sockets, hands the messages to the
// listener and keeps track of each member's silence. Any thread may send.
class StoreChannel : public Channel {
 public:
  // Blocks until all ranks have arrived.
  static absl::StatusOr<std::unique_ptr<StoreChannel>> Open(
      const ProcessRank& place, const CollectiveSettings& settings,
      StartWatch& watch);

  // The local rank and size in it come from comparing the hosts' names.
  const RankPlace& place() const { return place_; }
  // The address at which the other ranks reach this host.
  const std::string& own_address() const { return own_address_; }
  // The key that all ranks have proved to know.
  const JobKey& key() const { return *key_; }
  // OK, or why the group has ended.
  absl::Status status() const;
  static std::string HostName();

  // Serves the start-up, before there is a listener. It waits for one message
  // from each other rank. If it fails, the group has ended.
  absl::StatusOr<std::vector<std::string>> Collect(StartWatch& watch,
                                                   std::string_view purpose);

  void Listen(Listener* listener) final;
  void Send(std::string_view message) final;
  absl::Status End(const absl::Status& reason, EndCause cause) final;
  void Close() final;
  std::string DescribeSilence() const final;

 protected:
  // The time since a rank's last frame.
  struct Silence {
    absl::Duration length;
    bool reported = false;
    // CheckSilence decides when the first report is due, and this the others.
    StallSchedule reports{absl::ZeroDuration()};
  };

  // The rank at the far end of a connection.
  struct Member {
    FrameSocket socket;
    std::string label;  // `rank 2 (process 4711 on "node7")`.
    Silence silence;
  };

  StoreChannel(const ProcessRank& place, CollectiveSettings settings);

  static std::string Label(int rank, std::string_view host, uint64_t process);
  // Starts the thread, which the subclass's destructor stops with Close.
  absl::Status Start();

  // Sends `message` to all other ranks.
  virtual void Post(std::string_view message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // Handles a frame from a member. Returns false if it makes no sense.
  virtual bool OnFrame(int rank, StoreFrame type, VarintReader& fields)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  virtual void Warn(std::string text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    warnings_.push_back(std::move(text));
  }
  // A subclass adds sockets of its own to each poll, and is called before each
  // poll. No poll lasts longer than PollTimeout.
  virtual void AddPollEntries(std::vector<pollfd>& /*entries*/) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {}
  virtual void OnWakeup() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {}
  virtual absl::Duration PollTimeout() const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return heartbeat_period_;
  }
  // Names the ranks that have not arrived, in words that follow "has waited
  // for".
  virtual std::string DescribeAbsent() const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;

  void ReadFrom(int rank) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendToMembers(std::string_view frame)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deliver(int sender, std::string_view message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndLocked(const absl::Status& reason, EndCause cause)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::string DescribeSilentMembers() const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const CollectiveSettings settings_;
  // The local rank, the local size and the address are written under the mutex
  // until `started_` is set. From then on they are constant, and need no lock.
  RankPlace place_;
  std::string own_address_;
  std::optional<JobKey> key_;  // Set before the thread starts.

  // The channel's thread holds it except while it polls or logs.
  mutable Mutex mutex_;
  std::condition_variable changed_;
  absl::Duration heartbeat_period_ ABSL_GUARDED_BY(mutex_);
  // By rank. A rank other than 0 has one member, rank 0.
  std::vector<Member> members_ ABSL_GUARDED_BY(mutex_);
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status end_reason_ ABSL_GUARDED_BY(mutex_);
  // The silent ranks, as the store's last heartbeat described them.
  std::string silence_elsewhere_ ABSL_GUARDED_BY(mutex_);
  std::string frame_ ABSL_GUARDED_BY(mutex_);  // A buffer for building frames.

 private:
  // Waits until `awaited`, which is called under the mutex and describes what
  // is missing, returns an empty text.
  absl::Status Await(StartWatch& watch,
                     absl::FunctionRef<std::string()> awaited);
  void Run();
  // Returns false if the frame makes no sense.
  bool OnEndFrame(VarintReader& fields) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndForLossOf(int rank, std::string_view how)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckSilence() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsDrained() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeIfBacklogged() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeThread() const;

  Listener* listener_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // By sender, the messages that came while there was no listener.
  std::vector<std::deque<std::string>> unheard_ ABSL_GUARDED_BY(mutex_);
  // The thread logs these once it has released the mutex.
  std::vector<std::string> warnings_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  FileDescriptor wakeup_;
  std::thread thread_;
};

// These return the two ends with their threads running. The client waits until
// rank 0 has admitted it.
absl::StatusOr<std::unique_ptr<StoreChannel>> OpenStoreServer(
    const ProcessRank& place, const CollectiveSettings& settings,
    const Rendezvous& rendezvous);
absl::StatusOr<std::unique_ptr<StoreChannel>> OpenStoreClient(
    const ProcessRank& place, const CollectiveSettings& settings,
    const Rendezvous& rendezvous, StartWatch& watch);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_STORE_CHANNEL_H_
