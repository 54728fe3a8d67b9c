// Rank 0's end of the channel between processes.

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>
#include <map>
#include <random>
#include <utility>

#include "collectives/engine/request.h"
#include "collectives/store/store_channel.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Connections not yet admitted, beyond one for each rank. The oldest make room.
constexpr size_t kMostStrangers = 64;

// Takes as long wherever the two differ.
bool TokensMatch(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  int difference = 0;
  for (size_t i = 0; i < left.size(); ++i) difference |= left[i] ^ right[i];
  return difference == 0;
}

class StoreServer final : public StoreChannel {
 public:
  StoreServer(const ProcessRank& place, const CollectiveSettings& settings,
              Rendezvous rendezvous)
      : StoreChannel(place, settings),
        rendezvous_(std::move(rendezvous)),
        token_(place.job_token),
        may_span_hosts_(place.local_size != place.size),
        hosts_(place.size) {
    hosts_[0] = HostName();
  }
  ~StoreServer() override {
    Close();
    StopListening();
  }

  absl::Status Open() {
    std::random_device device;
    nonce_ = (uint64_t{device()} << 32) | device() | 1;
    STOKER_ASSIGN_OR_RETURN(listener_, rendezvous_.Listen(nonce_));
    return Start();
  }

 private:
  void Post(std::optional<int> rank, std::string_view message) override {
    Relay(0, rank, message);
  }

  void Relay(int sender, std::optional<int> receiver,
             std::string_view message) {
    StartFrame(StoreFrame::kMessage, frame_).Number(sender).Text(message);
    if (receiver) return members_[*receiver].socket.Send(frame_);
    for (int rank = 1; rank < place_.size; ++rank) {
      if (rank != sender) members_[rank].socket.Send(frame_);
    }
  }

  bool OnFrame(int rank, StoreFrame type, WireReader& fields) override {
    if (type == StoreFrame::kHeartbeat) return true;
    if (type != StoreFrame::kMessage || !started_) return false;
    std::optional<int> receiver;
    if (const int to = fields.Int(place_.size); to > 0) receiver = to - 1;
    const std::string_view message = fields.Text();
    if (!fields.finished() || receiver == rank) return false;
    Relay(rank, receiver, message);
    if (receiver.value_or(0) == 0) Deliver(rank, message);
    return true;
  }

  void Warn(std::string text) override {
    StartFrame(StoreFrame::kWarning, frame_).Text(text);
    for (Member& member : members_) {
      // The silent one would read it only when it is no longer true.
      if (member.reported_silence == absl::ZeroDuration()) {
        member.socket.Send(frame_);
      }
    }
    StoreChannel::Warn(std::move(text));
  }

  void AddPollEntries(std::vector<pollfd>& entries) const override {
    entries.push_back({listener_.get(), POLLIN, 0});
    for (const FrameSocket& stranger : strangers_) {
      entries.push_back(stranger.poll_entry());
    }
  }

  absl::Duration UntilNextChore() const override {
    if (!end_reason_.ok()) return heartbeat_period_;
    return heartbeat_period_ - absl::FromChrono(RealNow() - last_heartbeat_);
  }

  void OnWakeup() override {
    if (!end_reason_.ok()) return StopListening();
    if (!started_) {
      Accept();
      for (FrameSocket& stranger : strangers_) HearStranger(stranger);
      strangers_.remove_if(
          [](const auto& socket) { return !socket.is_open(); });
      if (end_reason_.ok() && Absent().empty()) StartJob();
    }
    if (UntilNextChore() <= absl::ZeroDuration()) {
      last_heartbeat_ = RealNow();
      StartFrame(StoreFrame::kHeartbeat, frame_).Text(DescribeSilentMembers());
      SendToMembers(frame_);
    }
  }

  // One at a wakeup, so that a flood cannot keep the members waiting.
  void Accept() {
    FileDescriptor socket(accept4(listener_.get(), nullptr, nullptr,
                                  SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket.is_open()) {
      if (errno != EMFILE && errno != ENFILE) return;
      if (!strangers_.empty()) return strangers_.pop_front();
      return EndLocked(SystemError(errno, "rank 0 cannot take a connection"),
                       EndCause::FailureOf(0));
    }
    if (strangers_.size() >= kMostStrangers + place_.size) {
      strangers_.pop_front();
    }
    strangers_.emplace_back(std::move(socket), kLongestStrangerFrame)
        .Send(StoreGreeting{.nonce = nonce_}.ToFrame());
  }

  // Leaves `stranger` open only if it has not finished its hello.
  void HearStranger(FrameSocket& stranger) {
    const auto frame = stranger.Receive();
    if (frame.ok() && !frame->has_value()) return;
    if (frame.ok()) AnswerHello(stranger, std::string(**frame));
    stranger = {};
  }

  void AnswerHello(FrameSocket& stranger, const std::string& hello) {
    // It has shown no token, so it cannot end the job.
    if (const auto greeting = StoreGreeting::From(hello)) {
      last_refusal_ =
          Cat("; refused a rank of another release, with version ",
              greeting->version, " of Stoker's protocol, not ", kStoreVersion);
      return;
    }
    WireReader fields(hello);
    const StoreFrame type = fields.Choice(StoreFrame::kEnd);
    const std::string_view token = fields.Text();
    const int rank = fields.Int();
    const int size = fields.Int();
    const std::string_view host = fields.Text();
    const uint64_t process = fields.Number();
    const absl::Duration period = absl::Milliseconds(fields.Int());
    if (type != StoreFrame::kHello || !fields.finished()) return;

    const auto refuse = [&](bool is_final, const std::string& why) {
      StartFrame(StoreFrame::kRefusal, frame_).Number(is_final).Text(why);
      stranger.Send(frame_);
      last_refusal_ = Cat("; refused ", Label(rank, host, process), ": ", why);
    };
    // Not final: the other job may be a killed run that is about to go.
    if (!TokensMatch(token, token_)) {
      return refuse(false, "the job tokens differ");
    }
    if (size != place_.size) {
      return refuse(true, Cat("it counts ", size, " ranks, and rank 0 counts ",
                              place_.size));
    }
    if (rank == 0 || rank >= size) return;
    if (members_[rank].socket.is_open()) {
      return refuse(true, Cat(members_[rank].label, " has that rank already"));
    }

    // If rank 0 listens on all addresses, the one that matters is the one by
    // which other hosts reach it.
    const Endpoint own = Endpoint::LocalEndOf(stranger.descriptor());
    if (own_address_.empty() || !own.is_loopback()) own_address_ = own.host();
    heartbeat_period_ =
        std::clamp(period, absl::Milliseconds(10), heartbeat_period_);
    hosts_[rank] = host;
    stranger.set_longest_frame(kLongestMemberFrame);
    StartFrame(StoreFrame::kWelcome, frame_).Text(hosts_[0]).Number(getpid());
    stranger.Send(frame_);
    members_[rank] = {std::move(stranger), Label(rank, host, process)};
    if (const std::vector<int> absent = Absent(); !absent.empty()) {
      StartFrame(StoreFrame::kAbsent, frame_).Text(DescribeRanks(absent));
      SendToMembers(frame_);
    }
  }

  std::vector<int> Absent() const {
    std::vector<int> absent;
    for (int rank = 1; rank < place_.size; ++rank) {
      if (members_[rank].label.empty()) absent.push_back(rank);
    }
    return absent;
  }

  std::string DescribeAbsent() const override {
    std::string text = Cat(DescribeRanks(Absent()), " to arrive at ",
                           rendezvous_.description(), last_refusal_);
    if (may_span_hosts_ && listener_.is_open() &&
        Endpoint::LocalEndOf(listener_.get()).is_loopback()) {
      text +=
          "; rank 0 listens on loopback alone, so other hosts need "
          "STOKER_ADDRESS to be set for it";
    }
    return text;
  }

  void StartJob() {
    StopListening();
    std::map<std::string, int> ranks_on_host;
    std::vector<int> local_ranks;
    for (const std::string& host : hosts_) {
      local_ranks.push_back(ranks_on_host[host]++);
    }
    place_.local_size = ranks_on_host[hosts_[0]];
    for (int rank = 1; rank < place_.size; ++rank) {
      StartFrame(StoreFrame::kStart, frame_)
          .Number(local_ranks[rank])
          .Number(ranks_on_host[hosts_[rank]])
          .Text(own_address_);
      members_[rank].socket.Send(frame_);
    }
    started_ = true;
    changed_.notify_all();
  }

  // A running job has no open port and no note, so nothing can disturb it, and
  // the next communicator can meet at the same place.
  void StopListening() {
    if (!listener_.is_open()) return;
    rendezvous_.Withdraw();
    listener_.Reset();
    strangers_.clear();
  }

  const Rendezvous rendezvous_;
  const std::string token_;
  const bool may_span_hosts_;
  uint64_t nonce_ = 0;
  FileDescriptor listener_;
  std::list<FrameSocket> strangers_;  // Oldest first.
  std::vector<std::string> hosts_;    // By rank.
  std::string last_refusal_;
  TimePoint last_heartbeat_ = RealNow();
};

}  // namespace

absl::StatusOr<std::unique_ptr<StoreChannel>> OpenStoreServer(
    const ProcessRank& place, const CollectiveSettings& settings,
    const Rendezvous& rendezvous) {
  auto server = std::make_unique<StoreServer>(place, settings, rendezvous);
  STOKER_RETURN_IF_ERROR(Annotate(
      server->Open(),
      Cat("rank 0 cannot open the rendezvous at ", rendezvous.description())));
  return server;
}

}  // namespace stoker::internal
