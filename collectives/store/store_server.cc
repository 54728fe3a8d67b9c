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

// An applicant is a connection that has not been admitted yet. Beyond one for
// each rank, this many are kept, and the oldest is dropped to make room.
constexpr size_t kMostApplicants = 64;

// Takes the same time wherever the tokens differ, so timing reveals nothing.
bool TokensMatch(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  int difference = 0;
  for (size_t i = 0; i < left.size(); ++i) difference |= left[i] ^ right[i];
  return difference == 0;
}

// Listens until all ranks have said hello with the job's token, and tells them
// to start. From then on it relays their messages and sends the heartbeats.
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
    const MutexLock lock(mutex_);
    StopListening();
  }

  absl::Status Open() {
    std::random_device device;
    const MutexLock lock(mutex_);
    nonce_ = (uint64_t{device()} << 32) | device() | 1;
    STOKER_ASSIGN_OR_RETURN(listening_socket_, rendezvous_.Listen(nonce_));
    return Start();
  }

 private:
  void Post(std::optional<int> rank, std::string_view message) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Relay(0, rank, message);
  }

  void Relay(int sender, std::optional<int> receiver, std::string_view message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    StartFrame(StoreFrame::kMessage, frame_).Number(sender).Text(message);
    if (receiver) return members_[*receiver].socket.Send(frame_);
    for (int rank = 1; rank < place_.size; ++rank) {
      if (rank != sender) members_[rank].socket.Send(frame_);
    }
  }

  bool OnFrame(int rank, StoreFrame type, VarintReader& fields) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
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

  void Warn(std::string text) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    StartFrame(StoreFrame::kWarning, frame_).Text(text);
    for (Member& member : members_) {
      // A silent rank would read the warning only when it is no longer true.
      if (!member.silence.reported) {
        member.socket.Send(frame_);
      }
    }
    StoreChannel::Warn(std::move(text));
  }

  void AddPollEntries(std::vector<pollfd>& entries) const override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    entries.push_back({listening_socket_.get(), POLLIN, 0});
    for (const FrameSocket& applicant : applicants_) {
      entries.push_back(applicant.poll_entry());
    }
  }

  absl::Duration PollTimeout() const override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!end_reason_.ok()) return heartbeat_period_;
    return heartbeat_period_ - absl::FromChrono(RealNow() - last_heartbeat_);
  }

  void OnWakeup() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!end_reason_.ok()) return StopListening();
    if (!started_) {
      Accept();
      for (FrameSocket& applicant : applicants_) HearApplicant(applicant);
      applicants_.remove_if(
          [](const auto& socket) { return !socket.is_open(); });
      if (end_reason_.ok() && Absent().empty()) StartJob();
    }
    if (PollTimeout() <= absl::ZeroDuration()) {
      last_heartbeat_ = RealNow();
      StartFrame(StoreFrame::kHeartbeat, frame_).Text(DescribeSilentMembers());
      SendToMembers(frame_);
    }
  }

  // Takes one connection at each wakeup, so that a flood of them cannot keep
  // the members waiting.
  void Accept() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    FileDescriptor socket(accept4(listening_socket_.get(), nullptr, nullptr,
                                  SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket.is_open()) {
      if (errno != EMFILE && errno != ENFILE) return;
      if (!applicants_.empty()) return applicants_.pop_front();
      return EndLocked(SystemError(errno, "rank 0 cannot take a connection"),
                       EndCause::FailureOf(0));
    }
    if (applicants_.size() >= kMostApplicants + place_.size) {
      applicants_.pop_front();
    }
    applicants_.emplace_back(std::move(socket), kLongestApplicantFrame)
        .Send(StoreGreeting{.nonce = nonce_}.ToFrame());
  }

  // Leaves `applicant` open only if it has not finished its hello.
  void HearApplicant(FrameSocket& applicant)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto frame = applicant.Receive();
    if (frame.ok() && !frame->has_value()) return;
    if (frame.ok()) AnswerHello(applicant, std::string(**frame));
    applicant = {};
  }

  void AnswerHello(FrameSocket& applicant, const std::string& hello)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // A greeting comes from a rank of another release. It has shown no token,
    // so it must not be able to end the job.
    if (const auto greeting = StoreGreeting::From(hello)) {
      last_refusal_ =
          Cat("; refused a rank of another release, with version ",
              greeting->version, " of Stoker's protocol, not ", kStoreVersion);
      return;
    }
    VarintReader fields(hello);
    const StoreFrame type = fields.Choice(StoreFrame::kEnd);
    const std::string_view token = fields.Text();
    const int rank = fields.Int();
    const int size = fields.Int();
    const std::string_view host = fields.Text();
    const uint64_t process = fields.Number();
    const absl::Duration period = absl::Milliseconds(fields.Int());
    if (type != StoreFrame::kHello || !fields.finished()) return;

    const auto refuse =
        [&](bool is_final,
            const std::string& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          StartFrame(StoreFrame::kRefusal, frame_).Number(is_final).Text(why);
          applicant.Send(frame_);
          last_refusal_ =
              Cat("; refused ", Label(rank, host, process), ": ", why);
        };
    // This refusal is not final, since this store may be left from a killed run
    // that is about to end.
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
    const Endpoint own = Endpoint::LocalEndOf(applicant.descriptor());
    if (own_address_.empty() || !own.is_loopback()) own_address_ = own.host();
    heartbeat_period_ =
        std::clamp(period, absl::Milliseconds(10), heartbeat_period_);
    hosts_[rank] = host;
    applicant.set_longest_frame(kLongestMemberFrame);
    StartFrame(StoreFrame::kWelcome, frame_).Text(hosts_[0]).Number(getpid());
    applicant.Send(frame_);
    members_[rank] = {std::move(applicant), Label(rank, host, process)};
    if (const std::vector<int> absent = Absent(); !absent.empty()) {
      StartFrame(StoreFrame::kAbsent, frame_).Text(DescribeRanks(absent));
      SendToMembers(frame_);
    }
  }

  std::vector<int> Absent() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::vector<int> absent;
    for (int rank = 1; rank < place_.size; ++rank) {
      if (members_[rank].label.empty()) absent.push_back(rank);
    }
    return absent;
  }

  std::string DescribeAbsent() const override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::string text = Cat(DescribeRanks(Absent()), " to arrive at ",
                           rendezvous_.description(), last_refusal_);
    if (may_span_hosts_ && listening_socket_.is_open() &&
        Endpoint::LocalEndOf(listening_socket_.get()).is_loopback()) {
      text +=
          "; rank 0 listens on loopback alone, so other hosts need "
          "STOKER_ADDRESS to be set for it";
    }
    return text;
  }

  void StartJob() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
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
  void StopListening() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!listening_socket_.is_open()) return;
    rendezvous_.Withdraw();
    listening_socket_.Reset();
    applicants_.clear();
  }

  const Rendezvous rendezvous_;
  const std::string token_;
  const bool may_span_hosts_;
  uint64_t nonce_ ABSL_GUARDED_BY(mutex_) = 0;
  FileDescriptor listening_socket_ ABSL_GUARDED_BY(mutex_);
  std::list<FrameSocket> applicants_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  std::vector<std::string> hosts_ ABSL_GUARDED_BY(mutex_);     // By rank.
  std::string last_refusal_ ABSL_GUARDED_BY(mutex_);
  TimePoint last_heartbeat_ ABSL_GUARDED_BY(mutex_) = RealNow();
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
