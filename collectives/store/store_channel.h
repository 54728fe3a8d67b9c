// The channel between processes. Rank 0 keeps a small TCP store, which admits
// the other ranks, passes their messages and aborts on, and checks their
// heartbeats. This class is what its two ends have in common.

#ifndef STOKER_COLLECTIVES_STORE_STORE_CHANNEL_H_
#define STOKER_COLLECTIVES_STORE_STORE_CHANNEL_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "collectives/engine/settings.h"
#include "collectives/store/rendezvous.h"
#include "collectives/store/socket.h"
#include "collectives/store/start_watch.h"
#include "collectives/store/store_protocol.h"
#include "collectives/transport/channel.h"

namespace stoker::internal {

class StoreChannel : public Channel {
 public:
  // Blocks until all ranks have arrived.
  static absl::StatusOr<std::unique_ptr<StoreChannel>> Open(
      const ProcessRank& place, const CollectiveSettings& settings,
      StartWatch& watch);

  // With the local rank and size that the hosts' names give.
  const RankPlace& place() const { return place_; }
  // This host's address on the way to the other ranks.
  const std::string& own_address() const { return own_address_; }

  // For a transport's set-up, before there is a listener. Collect gives one
  // message from each other rank, and its error ends the group.
  void SendTo(int rank, std::string_view message);
  absl::StatusOr<std::vector<std::string>> Collect(StartWatch& watch,
                                                   std::string_view purpose);

  void Listen(Listener* listener) final;
  void Send(std::string_view message) final;
  absl::Status End(const absl::Status& reason, EndCause cause) final;
  void Close() final;
  std::string DescribeSilence() const final;

 protected:
  // The rank at the far end of a connection.
  struct Member {
    FrameSocket socket;
    std::string label;  // `rank 2 (process 4711 on "node7")`.
    absl::Duration silence;
    absl::Duration reported_silence;
  };

  StoreChannel(const ProcessRank& place, CollectiveSettings settings);

  static std::string HostName();
  static std::string Label(int rank, std::string_view host, uint64_t process);
  // Starts the thread, which the subclass's destructor stops with Close.
  absl::Status Start();

  // All that follows needs `mutex_`, which the thread holds except in poll(2).

  // To one rank, or to all others.
  virtual void Post(std::optional<int> rank, std::string_view message) = 0;
  // False if the frame makes no sense.
  virtual bool OnFrame(int rank, StoreFrame type, WireReader& fields) = 0;
  virtual void Warn(std::string text) { warnings_.push_back(std::move(text)); }
  // For sockets other than the members', and other chores.
  virtual void AddPollEntries(std::vector<pollfd>& /*entries*/) const {}
  virtual void OnWakeup() {}
  virtual absl::Duration UntilNextChore() const { return heartbeat_period_; }
  // Follows "has waited for".
  virtual std::string DescribeAbsent() const = 0;

  void ReadFrom(int rank);
  void SendToMembers(std::string_view frame);
  void Deliver(int sender, std::string_view message);
  void EndLocked(const absl::Status& reason, EndCause cause);
  std::string DescribeSilentMembers() const;

  const CollectiveSettings settings_;
  RankPlace place_;
  std::string own_address_;
  absl::Duration heartbeat_period_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Member> members_;  // By rank. Off rank 0, only rank 0.
  bool started_ = false;
  absl::Status end_reason_;
  std::string silence_elsewhere_;  // As the store last told it.
  std::string frame_;              // For building frames in.

 private:
  // Waits until `awaited` gives no text.
  absl::Status Await(StartWatch& watch,
                     absl::FunctionRef<std::string()> awaited);
  void Run();
  // Returns false if the frame makes no sense.
  bool OnEndFrame(WireReader& fields);
  void EndForLossOf(int rank, std::string_view how);
  void CheckSilence();
  bool IsDrained() const;
  void WakeIfBacklogged();
  void WakeThread() const;

  Listener* listener_ = nullptr;
  std::vector<std::deque<std::string>> unheard_;  // By sender.
  std::vector<std::string> warnings_;             // To log without the lock.
  bool stopping_ = false;
  FileDescriptor wakeup_;
  std::thread thread_;
};

// The two ends, with their threads running. The client has been admitted.
absl::StatusOr<std::unique_ptr<StoreChannel>> OpenStoreServer(
    const ProcessRank& place, const CollectiveSettings& settings,
    const Rendezvous& rendezvous);
absl::StatusOr<std::unique_ptr<StoreChannel>> OpenStoreClient(
    const ProcessRank& place, const CollectiveSettings& settings,
    const Rendezvous& rendezvous, StartWatch& watch);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_STORE_CHANNEL_H_
