// The other ranks' end of the channel between processes.

#include <unistd.h>

#include <algorithm>
#include <utility>

#include <absl/time/clock.h>

#include "collectives/store/store_channel.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// A program that sends no greeting within this time is not taken for a store.
constexpr absl::Duration kGreetingPatience = absl::Seconds(3);

// Finds the store and asks to be admitted. From then on it sends all messages
// through the store, and answers its heartbeats.
class StoreClient final : public StoreChannel {
 public:
  StoreClient(const ProcessRank& place, const CollectiveSettings& settings,
              Rendezvous rendezvous)
      : StoreChannel(place, settings),
        rendezvous_(std::move(rendezvous)),
        applicant_(place) {}
  ~StoreClient() override { Close(); }

  // Tries until rank 0 admits this rank. A wrong note or a wrong program at
  // the port is no error, since it may be left from an earlier run.
  absl::Status Open(StartWatch& watch) {
    absl::Duration pause = absl::Milliseconds(2);
    for (;;) {
      const auto location = rendezvous_.Locate();
      if (!location.ok()) {
        last_failure_ = FromAbsl(location.status().message());
      } else {
        for (const Endpoint& endpoint : location->endpoints) {
          STOKER_RETURN_IF_ERROR(TryEndpoint(endpoint, location->nonce, watch));
          if (IsAdmitted()) return Start();
        }
      }
      STOKER_RETURN_IF_ERROR(CheckWatch(watch));
      absl::SleepFor(pause);
      pause = std::min(2 * pause, StartWatch::kPeriod);
    }
  }

 private:
  bool IsAdmitted() const {
    const MutexLock lock(mutex_);
    return members_[0].socket.is_open();
  }

  absl::Status CheckWatch(StartWatch& watch) const {
    return watch.Check(
        Cat("rank 0 to arrive at ", rendezvous_.description(),
            last_failure_.empty() ? "" : Cat(" (", last_failure_, ")")));
  }

  // Notes why this attempt failed. Returns OK, since another may follow.
  absl::Status TryAgain(const Endpoint& endpoint, std::string_view why) {
    last_failure_ = Cat(endpoint.ToString(), ": ", why);
    return absl::OkStatus();
  }

  // Makes one attempt, after which IsAdmitted may hold. An error means that no
  // further attempt can succeed.
  absl::Status TryEndpoint(const Endpoint& endpoint, uint64_t nonce,
                           StartWatch& watch) {
    // Beyond loopback a secret is due, whatever the greeting may say.
    STOKER_ASSIGN_OR_RETURN(key_,
                            JobKey::Of(applicant_, !endpoint.is_loopback()));
    absl::StatusOr<PrivateSocket> dialled = endpoint.Dial();
    if (!dialled.ok()) {
      return TryAgain(endpoint, FromAbsl(dialled.status().message()));
    }
    FrameSocket socket(*std::move(dialled), kLongestApplicantFrame);
    const TimePoint greeting_deadline = After(RealNow(), kGreetingPatience);
    for (bool greeted = false;;) {
      const auto frame = socket.Receive();
      if (!frame.ok()) {
        return TryAgain(endpoint, FromAbsl(frame.status().message()));
      }
      if (frame->has_value()) {
        if (greeted) return TakeAnswer(endpoint, socket, **frame);
        const auto greeting = StoreGreeting::From(**frame);
        if (!greeting) return TryAgain(endpoint, "some other program answers");
        if (nonce != 0 && greeting->nonce != nonce) {
          return TryAgain(endpoint, "another job answers");
        }
        if (greeting->version != kStoreVersion) {
          socket.Send(StoreGreeting().ToFrame());
          return OtherRelease(greeting->version);
        }
        greeted = true;
        if (greeting->needs_secret && endpoint.is_loopback()) {
          STOKER_ASSIGN_OR_RETURN(key_, JobKey::Of(applicant_, true));
        }
        SayHello(socket, greeting->challenge);
        continue;
      }
      // Once the hello is out, to hang up would look like this rank's death.
      if (!greeted && RealNow() >= greeting_deadline) {
        return TryAgain(endpoint, "no answer");
      }
      STOKER_RETURN_IF_ERROR(CheckWatch(watch));
      std::vector<pollfd> entries = {socket.poll_entry()};
      PollFor(entries, StartWatch::kPeriod);
      socket.Flush();
    }
  }

  absl::Status OtherRelease(uint64_t version) const {
    return FailedPrecondition(
        "rank 0 at ", rendezvous_.description(), " has version ", version,
        " of Stoker's protocol, and rank ", place_.rank, " has version ",
        kStoreVersion, ": run the same release on all ranks");
  }

  void SayHello(FrameSocket& socket, std::string_view store_challenge) {
    challenge_ = RandomChallenge();
    const MutexLock lock(mutex_);
    StartFrame(StoreFrame::kHello, frame_)
        .Text(challenge_)
        .Number(place_.rank)
        .Number(place_.size)
        .Text(HostName())
        .Number(getpid())
        .Number(absl::ToInt64Milliseconds(heartbeat_period_));
    socket.Send(HelloKey(*key_, store_challenge).Sign(frame_));
  }

  absl::Status TakeAnswer(const Endpoint& endpoint, FrameSocket& socket,
                          std::string_view frame) {
    const auto answer = AnswerKey(*key_, challenge_).Verify(frame);
    // This store may be left from a killed run that is about to end.
    if (!answer) return TryAgain(endpoint, kTokensDiffer);
    VarintReader fields(*answer);
    const StoreFrame type = fields.Choice(StoreFrame::kEnd);
    if (type == StoreFrame::kRefusal) {
      return FailedPrecondition("rank 0 refused rank ", place_.rank, ": ",
                                fields.Text());
    }
    const std::string_view host = fields.Text();
    std::string label = Label(0, host, fields.Number());
    if (type != StoreFrame::kWelcome || !fields.finished()) {
      return TryAgain(endpoint, "its answer makes no sense");
    }
    const MutexLock lock(mutex_);
    const Endpoint own = Endpoint::LocalEndOf(socket.descriptor());
    // Other hosts reach a rank on rank 0's host as they reach rank 0.
    if (!own.is_loopback()) own_address_ = own.host();
    socket.set_longest_frame(kLongestMemberFrame);
    members_[0] = {std::move(socket), std::move(label)};
    return absl::OkStatus();
  }

  void Post(std::string_view message) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    StartFrame(StoreFrame::kMessage, frame_).Text(message);
    SendToMembers(frame_);
  }

  bool OnFrame(int /*rank*/, StoreFrame type, VarintReader& fields) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    switch (type) {
      case StoreFrame::kAbsent:
        absent_ = fields.Text();
        break;
      case StoreFrame::kStart:
        if (started_) return false;
        place_.local_rank = fields.Int(place_.size - 1);
        place_.local_size = fields.Int(place_.size);
        if (place_.local_rank >= place_.local_size) return false;
        if (const std::string_view address = fields.Text();
            own_address_.empty()) {
          own_address_ = address;
        }
        started_ = fields.finished();
        changed_.notify_all();
        break;
      case StoreFrame::kHeartbeat:
        silence_elsewhere_ = fields.Text();
        StartFrame(StoreFrame::kHeartbeat, frame_);
        SendToMembers(frame_);
        break;
      case StoreFrame::kWarning:
        Warn(std::string(fields.Text()));
        break;
      case StoreFrame::kMessage: {
        const int sender = fields.Int(place_.size - 1);
        const std::string_view message = fields.Text();
        if (!started_ || !fields.finished() || sender == place_.rank)
          return false;
        Deliver(sender, message);
        break;
      }
      default:
        return false;
    }
    return fields.finished();
  }

  // Longer than the store's period, so that its heartbeat is the only wakeup.
  absl::Duration PollTimeout() const override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return heartbeat_period_ * 1.5;
  }

  std::string DescribeAbsent() const override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return Cat(absent_, " to arrive at ", rendezvous_.description());
  }

  const Rendezvous rendezvous_;
  const ProcessRank applicant_;
  std::string challenge_;     // The one in the last hello.
  std::string last_failure_;  // Why the last attempt failed.
  std::string absent_ ABSL_GUARDED_BY(mutex_) = "the others";
};

}  // namespace

absl::StatusOr<std::unique_ptr<StoreChannel>> OpenStoreClient(
    const ProcessRank& place, const CollectiveSettings& settings,
    const Rendezvous& rendezvous, StartWatch& watch) {
  auto client = std::make_unique<StoreClient>(place, settings, rendezvous);
  STOKER_RETURN_IF_ERROR(client->Open(watch));
  return client;
}

}  // namespace stoker::internal
