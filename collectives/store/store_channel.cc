#include "collectives/store/store_channel.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <new>
#include <utility>

#include "collectives/engine/request.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

// How long Close waits for the other ranks to read the end frame and hang up.
constexpr std::chrono::seconds kDrainPatience(1);
// A correct rank sends no more messages than this to one with no listener yet.
constexpr size_t kMostUnheardMessages = 4;
constexpr size_t kLongestEndMessage = 65536;
// A silence of fewer heartbeats than this is never reported.
constexpr int kMissedHeartbeats = 3;

}  // namespace

absl::StatusOr<std::unique_ptr<StoreChannel>> StoreChannel::Open(
    const ProcessRank& place, const CollectiveSettings& settings,
    StartWatch& watch) {
  STOKER_ASSIGN_OR_RETURN(const Rendezvous rendezvous,
                          Rendezvous::Parse(place));
  STOKER_ASSIGN_OR_RETURN(
      std::unique_ptr<StoreChannel> channel,
      place.rank == 0 ? OpenStoreServer(place, settings, rendezvous)
                      : OpenStoreClient(place, settings, rendezvous, watch));
  STOKER_RETURN_IF_ERROR(channel->Await(
      watch, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(channel->mutex_) {
        return channel->started_ ? "" : channel->DescribeAbsent();
      }));
  return channel;
}

StoreChannel::StoreChannel(const ProcessRank& place,
                           CollectiveSettings settings)
    : settings_(std::move(settings)),
      place_{place.rank, place.size},
      heartbeat_period_(std::clamp(
          std::min(settings_.stall_warning, settings_.silence_timeout) / 10,
          absl::Milliseconds(10), absl::Seconds(1))),
      members_(place.rank == 0 ? place.size : 1),
      unheard_(place.size) {}

std::string StoreChannel::HostName() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string StoreChannel::Label(int rank, std::string_view host,
                                uint64_t process) {
  return Cat("rank ", rank, " (process ", process, " on ", Quoted(host), ")");
}

absl::Status StoreChannel::Start() {
  wakeup_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wakeup_.is_open()) return SystemError(errno, "cannot open an eventfd");
  const auto run = [this] {
    try {
      Run();
    } catch (const std::bad_alloc&) {
      const MutexLock lock(mutex_);
      EndLocked(Annotate(CurrentExceptionStatus(),
                         Cat("rank ", place_.rank, " aborted")),
                EndCause::FailureOf(place_.rank));
      for (Member& member : members_) member.socket = {};
      changed_.notify_all();
    }
  };
  STOKER_ASSIGN_OR_RETURN(thread_, StartThread("rendezvous", run));
  return absl::OkStatus();
}

absl::Status StoreChannel::Await(StartWatch& watch,
                                 absl::FunctionRef<std::string()> awaited) {
  MutexLock lock(mutex_);
  const auto is_over = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return awaited().empty() || !end_reason_.ok();
  };
  while (!changed_.wait_for(
      lock, absl::ToChronoNanoseconds(StartWatch::kPeriod), is_over)) {
    const std::string text = awaited();
    lock.Unlock();
    const absl::Status status = watch.Check(text);
    if (!status.ok()) return End(status, EndCause::Unattributed());
    lock.Lock();
  }
  // If the group ended only after this wait was over, the next wait reports it.
  return awaited().empty() ? absl::OkStatus() : end_reason_;
}

absl::StatusOr<std::vector<std::string>> StoreChannel::Collect(
    StartWatch& watch, std::string_view purpose) {
  STOKER_RETURN_IF_ERROR(
      Await(watch, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        std::vector<int> missing;
        for (int rank = 0; rank < place_.size; ++rank) {
          if (rank != place_.rank && unheard_[rank].empty())
            missing.push_back(rank);
        }
        return missing.empty() ? "" : Cat(DescribeRanks(missing), " ", purpose);
      }));
  const MutexLock lock(mutex_);
  std::vector<std::string> messages(place_.size);
  for (int rank = 0; rank < place_.size; ++rank) {
    if (rank == place_.rank) continue;
    messages[rank] = std::move(unheard_[rank].front());
    unheard_[rank].pop_front();
  }
  return messages;
}

void StoreChannel::Listen(Listener* listener) {
  const MutexLock lock(mutex_);
  listener_ = listener;
  if (listener == nullptr) return;
  for (int rank = 0; rank < place_.size; ++rank) {
    for (const std::string& message : unheard_[rank]) {
      listener->OnMessage(rank, message);
    }
    unheard_[rank].clear();
  }
  if (!end_reason_.ok()) listener->OnEnd(end_reason_);
}

absl::Status StoreChannel::status() const {
  const MutexLock lock(mutex_);
  return end_reason_;
}

void StoreChannel::Send(std::string_view message) {
  const MutexLock lock(mutex_);
  Post(message);
  WakeIfBacklogged();
}

absl::Status StoreChannel::End(const absl::Status& reason, EndCause cause) {
  const MutexLock lock(mutex_);
  EndLocked(reason, cause);
  WakeThread();
  return end_reason_;
}

void StoreChannel::Close() {
  if (!thread_.joinable()) return;
  End(absl::AbortedError(Cat("rank ", place_.rank, " gave up")),
      EndCause::FailureOf(place_.rank))
      .IgnoreError();
  {
    MutexLock lock(mutex_);
    changed_.wait_for(
        lock, kDrainPatience,
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return IsDrained(); });
    stopping_ = true;
    WakeThread();
  }
  thread_.join();
  const MutexLock lock(mutex_);
  for (Member& member : members_) member.socket = {};
}

std::string StoreChannel::DescribeSilence() const {
  const MutexLock lock(mutex_);
  const std::string seen_here = DescribeSilentMembers();
  return seen_here.empty() ? silence_elsewhere_ : seen_here;
}

std::string StoreChannel::DescribeSilentMembers() const {
  std::string text;
  for (const Member& member : members_) {
    if (member.socket.is_open() &&
        member.silence.length > kMissedHeartbeats * heartbeat_period_) {
      text += Cat("\n  no heartbeat from ", member.label, " for ",
                  FormatSeconds(member.silence.length));
    }
  }
  return text;
}

void StoreChannel::SendToMembers(std::string_view frame) {
  for (Member& member : members_) member.socket.Send(frame);
}

void StoreChannel::Deliver(int sender, std::string_view message) {
  if (listener_ != nullptr) {
    listener_->OnMessage(sender, message);
  } else if (unheard_[sender].size() < kMostUnheardMessages) {
    unheard_[sender].emplace_back(message);
    changed_.notify_all();
  } else {
    EndLocked(absl::DataLossError(Cat(
                  "rank ", sender, " is out of step with rank ", place_.rank)),
              EndCause::FailureOf(sender));
  }
}

void StoreChannel::EndLocked(const absl::Status& reason, EndCause cause) {
  if (!end_reason_.ok()) return;
  end_reason_ = WithEndCause(reason, cause);
  // Without memory for the reason, the members still see the connection end.
  CallCatching([&] {
    mutex_.AssertHeld();
    StartFrame(StoreFrame::kEnd, frame_)
        .Number(static_cast<uint64_t>(reason.code()))
        .Text(FromAbsl(reason.message()).substr(0, kLongestEndMessage))
        .Number(static_cast<uint64_t>(cause.kind))
        .Number(cause.rank + 1);
    SendToMembers(frame_);
    return absl::OkStatus();
  }).IgnoreError();
  // Reading goes on until the far end closes: to close with bytes unread would
  // reset the connection, and could cost it this last frame.
  for (Member& member : members_) member.socket.FinishSending();
  if (listener_ != nullptr) listener_->OnEnd(end_reason_);
  changed_.notify_all();
}

bool StoreChannel::OnEndFrame(VarintReader& fields) {
  const auto code = fields.Choice(absl::StatusCode::kUnauthenticated);
  const std::string_view message = fields.Text();
  const EndCause cause = {fields.Choice(EndCause::Kind::kLoss),
                          fields.Int(place_.size) - 1};
  if (code == absl::StatusCode::kOk || !fields.finished()) return false;
  EndLocked({code, ToAbsl(message)}, cause);
  return true;
}

void StoreChannel::EndForLossOf(int rank, std::string_view how) {
  EndLocked(
      absl::UnavailableError(Cat("lost ", members_[rank].label, ": ", how)),
      EndCause::LossOf(rank));
}

void StoreChannel::ReadFrom(int rank) {
  Member& member = members_[rank];
  while (member.socket.is_open()) {
    const auto frame = member.socket.Receive();
    if (!frame.ok()) {
      member.socket = {};
      EndForLossOf(rank, FromAbsl(frame.status().message()));
      changed_.notify_all();
      return;
    }
    if (!frame->has_value()) return;
    if (!end_reason_.ok()) continue;
    if (member.silence.reported) {
      Warn(Cat(member.label, " is back after ",
               FormatSeconds(member.silence.length)));
    }
    member.silence = {};

    VarintReader fields(**frame);
    const StoreFrame type = fields.Choice(StoreFrame::kEnd);
    const bool understood = type == StoreFrame::kEnd
                                ? OnEndFrame(fields)
                                : OnFrame(rank, type, fields);
    if (understood) continue;
    EndLocked(absl::DataLossError(Cat("rank ", place_.rank, " cannot make ",
                                      "sense of a frame from ", member.label)),
              EndCause::FailureOf(rank));
  }
}

void StoreChannel::Run() {
  std::vector<pollfd> entries;
  MutexLock lock(mutex_);
  for (size_t rank = 0; rank < members_.size(); ++rank) ReadFrom(rank);
  TimePoint last = RealNow();
  while (!stopping_) {
    OnWakeup();
    if (!end_reason_.ok() && IsDrained() && warnings_.empty()) break;
    entries.clear();
    for (const Member& member : members_) {
      entries.push_back(member.socket.poll_entry());
    }
    const size_t wakeup_entry = entries.size();
    entries.push_back({wakeup_.get(), POLLIN, 0});
    AddPollEntries(entries);
    const std::vector<std::string> warnings = std::exchange(warnings_, {});
    const absl::Duration period = heartbeat_period_;
    const absl::Duration timeout = PollTimeout();

    lock.Unlock();
    for (const std::string& warning : warnings) {
      settings_.context->Log(LogLevel::kWarning,
                             Cat("rank ", place_.rank, ": ", warning));
    }
    PollFor(entries, timeout);
    if (eventfd_t count = 0; entries[wakeup_entry].revents != 0) {
      eventfd_read(wakeup_.get(), &count);
    }
    lock.Lock();

    // If this process was itself suspended, that time must not count as the
    // members' silence.
    const TimePoint now = RealNow();
    const absl::Duration passed =
        std::min(absl::FromChrono(now - std::exchange(last, now)), 2 * period);
    for (size_t rank = 0; rank < members_.size(); ++rank) {
      Member& member = members_[rank];
      if (member.socket.is_open()) member.silence.length += passed;
      if (entries[rank].revents == 0) continue;
      member.socket.Flush();
      ReadFrom(rank);
    }
    CheckSilence();
  }
}

void StoreChannel::CheckSilence() {
  for (int rank = 0; rank < std::ssize(members_); ++rank) {
    Member& member = members_[rank];
    if (!member.socket.is_open() || !end_reason_.ok()) continue;
    if (member.silence.length >= settings_.silence_timeout) {
      EndForLossOf(
          rank, Cat("no heartbeat for ", FormatSeconds(member.silence.length),
                    ", so it is frozen or cut off"));
      member.socket = {};  // A frozen rank would never close its end.
    } else if (member.silence.length >=
                   std::max(settings_.stall_warning,
                            kMissedHeartbeats * heartbeat_period_) &&
               member.silence.reports.TakeReport(member.silence.length)) {
      member.silence.reported = true;
      Warn(Cat("no heartbeat from ", member.label, " for ",
               FormatSeconds(member.silence.length),
               ": it is frozen or cut off, and counts as lost at ",
               FormatSeconds(settings_.silence_timeout)));
    }
  }
}

bool StoreChannel::IsDrained() const {
  return std::none_of(
      members_.begin(), members_.end(),
      [](const Member& member) { return member.socket.is_open(); });
}

void StoreChannel::WakeIfBacklogged() {
  for (const Member& member : members_) {
    if ((member.socket.poll_entry().events & POLLOUT) != 0) return WakeThread();
  }
}

void StoreChannel::WakeThread() const { eventfd_write(wakeup_.get(), 1); }

}  // namespace stoker::internal
