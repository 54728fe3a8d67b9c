// Rank 0's end of the channel between processes.

#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "collectives/engine/request.h"
#include "collectives/store/reception.h"
#include "collectives/store/store_channel.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Listens until all ranks have proved that they know the job's key, and tells
// them to start. From then on it relays their messages and sends the
// heartbeats.
class StoreServer final : public StoreChannel {
 public:
  StoreServer(const ProcessRank& place, const CollectiveSettings& settings,
              Rendezvous rendezvous)
      : StoreChannel(place, settings),
        rendezvous_(std::move(rendezvous)),
        may_span_hosts_(place.local_size != place.size),
        hosts_(place.size) {
    hosts_[0] = HostName();
  }
  ~StoreServer() override {
    Close();
    const MutexLock lock(mutex_);
    StopListening();
  }

  absl::Status Open(const ProcessRank& place) {
    std::random_device device;
    const MutexLock lock(mutex_);
    nonce_ = (uint64_t{device()} << 32) | device() | 1;
    STOKER_ASSIGN_OR_RETURN(PrivateSocket listener, rendezvous_.Listen(nonce_));
    reception_.emplace(std::move(listener), place.size);
    on_loopback_ = reception_->endpoint().is_loopback();
    STOKER_ASSIGN_OR_RETURN(key_, JobKey::Of(place, !on_loopback_));
    return Start();
  }

 private:
  void Post(std::string_view message) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Relay(0, message);
  }

  void Relay(int sender, std::string_view message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    StartFrame(StoreFrame::kMessage, frame_).Number(sender).Text(message);
    for (int rank = 1; rank < place_.size; ++rank) {
      if (rank != sender) members_[rank].socket.Send(frame_);
    }
  }

  bool OnFrame(int rank, StoreFrame type, VarintReader& fields) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (type == StoreFrame::kHeartbeat) return true;
    if (type != StoreFrame::kMessage || !started_) return false;
    const std::string_view message = fields.Text();
    if (!fields.finished()) return false;
    Relay(rank, message);
    Deliver(rank, message);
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
    if (reception_) reception_->AddPollEntries(entries);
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
      reception_->Hear(
          [&](Reception::Applicant& applicant, std::string_view hello) {
            mutex_.AssertHeld();
            AnswerHello(applicant.socket, applicant.challenge, hello);
          });
      if (end_reason_.ok() && Absent().empty()) StartJob();
    }
    if (PollTimeout() <= absl::ZeroDuration()) {
      last_heartbeat_ = RealNow();
      StartFrame(StoreFrame::kHeartbeat, frame_).Text(DescribeSilentMembers());
      SendToMembers(frame_);
    }
  }

  void Accept() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const absl::StatusOr<Reception::Applicant*> accepted = reception_->Accept();
    if (!accepted.ok()) {
      return EndLocked(Annotate(accepted.status(), "rank 0"),
                       EndCause::FailureOf(0));
    }
    if (*accepted == nullptr) return;
    Reception::Applicant& applicant = **accepted;
    applicant.challenge = RandomChallenge();
    applicant.socket.Send(StoreGreeting{.nonce = nonce_,
                                        .challenge = applicant.challenge,
                                        .needs_secret = !on_loopback_}
                              .ToFrame());
  }

  void AnswerHello(FrameSocket& applicant, std::string_view own_challenge,
                   std::string_view hello)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // A greeting comes from a rank of another release. It has proved nothing,
    // so it must not be able to end the job.
    if (const auto greeting = StoreGreeting::From(hello)) {
      last_refusal_ =
          Cat("; refused a rank of another release, with version ",
              greeting->version, " of Stoker's protocol, not ", kStoreVersion);
      return;
    }
    const auto proved = HelloKey(*key_, own_challenge).Verify(hello);
    if (!proved) {
      StartFrame(StoreFrame::kRefusal, frame_);
      applicant.Send(frame_);
      last_refusal_ = Cat("; refused a caller: ", kTokensDiffer);
      return;
    }
    VarintReader fields(*proved);
    const StoreFrame type = fields.Choice(StoreFrame::kEnd);
    const JobKey answer_key = AnswerKey(*key_, fields.Text());
    const int rank = fields.Int();
    const int size = fields.Int();
    const std::string_view host = fields.Text();
    const uint64_t process = fields.Number();
    const absl::Duration period = absl::Milliseconds(fields.Int());
    if (type != StoreFrame::kHello || !fields.finished()) return;

    const auto refuse =
        [&](const std::string& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          StartFrame(StoreFrame::kRefusal, frame_).Text(why);
          applicant.Send(answer_key.Sign(frame_));
          last_refusal_ =
              Cat("; refused ", Label(rank, host, process), ": ", why);
        };
    if (size != place_.size) {
      return refuse(
          Cat("it counts ", size, " ranks, and rank 0 counts ", place_.size));
    }
    if (rank == 0 || rank >= size) return;
    if (members_[rank].socket.is_open()) {
      return refuse(Cat(members_[rank].label, " has that rank already"));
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
    applicant.Send(answer_key.Sign(frame_));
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
    if (may_span_hosts_ && reception_ && on_loopback_) {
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
    if (!reception_) return;
    rendezvous_.Withdraw();
    reception_.reset();
  }

  const Rendezvous rendezvous_;
  const bool may_span_hosts_;
  uint64_t nonce_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Reception> reception_ ABSL_GUARDED_BY(mutex_);
  bool on_loopback_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::string> hosts_ ABSL_GUARDED_BY(mutex_);  // By rank.
  std::string last_refusal_ ABSL_GUARDED_BY(mutex_);
  TimePoint last_heartbeat_ ABSL_GUARDED_BY(mutex_) = RealNow();
};

}  // namespace

absl::StatusOr<std::unique_ptr<StoreChannel>> OpenStoreServer(
    const ProcessRank& place, const CollectiveSettings& settings,
    const Rendezvous& rendezvous) {
  auto server = std::make_unique<StoreServer>(place, settings, rendezvous);
  STOKER_RETURN_IF_ERROR(Annotate(
      server->Open(place),
      Cat("rank 0 cannot open the rendezvous at ", rendezvous.description())));
  return server;
}

}  // namespace stoker::internal
