#include "collectives/launch/job.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "collectives/launch/notes.h"
#include "stoker/clock.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker {
namespace {

std::string DescribeSignal(int number) {
  const char* name = sigabbrev_np(number);
  return internal::Cat(
      "signal ", number,
      name != nullptr ? internal::Cat(" (SIG", name, ")") : "");
}

}  // namespace

std::string RankExit::Describe() const {
  return signal != 0 ? internal::Cat("rank ", rank, " was killed by ",
                                     DescribeSignal(signal))
                     : internal::Cat("rank ", rank, " exited with status ",
                                     exit_status);
}

namespace internal {
namespace {

// A killed rank's connections close before its death is reported, so survivors
// can be seen to fail first. This bounds how much later the death is reported.
constexpr absl::Duration kKillReportLag = absl::Seconds(1);
// A signal that repeats within this time is one signal that came by two ways,
// as `timeout` sends it to both its child and its group.
constexpr absl::Duration kSignalEchoTime = absl::Milliseconds(500);
// The time that processes left by the ranks, such as a `tee`, have to finish by
// themselves.
constexpr absl::Duration kLeftoverTime = absl::Seconds(1);
// This grace time is short, since a job that has lost a rank has no checkpoint
// to write.
constexpr absl::Duration kGraceAfterFailure = absl::Seconds(5);
constexpr absl::Duration kTimeToDie = absl::Seconds(30);
constexpr absl::Duration kTimeForLastOutput = absl::Seconds(1);

// A shell around the real program passes its signal on as a status, and so does
// a program that stops because of one.
int SignalBehind(const RankExit& exit) {
  return exit.signal != 0 ? exit.signal : exit.exit_status - 128;
}

// Whether something outside the job seems to have killed the rank. A rank that
// reacts to another's failure exits, aborts, or dies of a broken pipe.
bool LooksKilled(const RankExit& exit) {
  const int number = SignalBehind(exit);
  return number > 0 && number < NSIG && number != SIGABRT && number != SIGPIPE;
}

int PollTimeout(TimePoint now, TimePoint deadline) {
  if (deadline == TimePoint::max()) return -1;
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
}

// The launcher's poll loop. It relays output and signals, and collects the
// ranks' exits. Once a rank fails or all have ended, it sends what is left
// SIGTERM and then SIGKILL, each at a deadline, and decides which rank to
// blame.
class JobWatch {
 public:
  JobWatch(const LaunchOptions& options, Keeper& keeper, OutputRelay& output,
           SignalInbox& signals)
      : options_(options),
        keeper_(keeper),
        output_(output),
        signals_(signals) {}

  absl::StatusOr<LaunchResult> Run(const FileDescriptor& notes) {
    std::vector<pollfd> events;
    while (!keeper_ended_ || output_.has_unwritten()) {
      events = {
          {.fd = signals_.descriptor(), .events = POLLIN},
          {.fd = keeper_ended_ ? -1 : keeper_.descriptor(), .events = POLLIN}};
      output_.Watch(events);
      const TimePoint deadline =
          std::min({terminate_at_, kill_at_, give_up_at_, output_.deadline()});
      if (poll(events.data(), events.size(), PollTimeout(Now(), deadline)) <
              0 &&
          errno != EINTR) {
        return SystemError(errno, "cannot watch the ranks");
      }
      output_.Step(std::span(events).subspan(2), Now());
      if (events[1].revents != 0) ReadReports();
      if (events[0].revents != 0) ReadSignals();
      if (Now() >= terminate_at_) Terminate();
      if (Now() >= kill_at_) Kill();
      if (Now() >= give_up_at_) break;
    }
    STOKER_RETURN_IF_ERROR(start_status_);
    if (!AllRanksEnded()) {
      return absl::InternalError(
          keeper_ended_
              ? "lost track of the ranks: the process that kept them has ended"
              : Cat(DescribeRunningRanks(), " did not end, even on SIGKILL"));
    }
    PassOver(ReadSecondHandFailures(notes));
    NoteCommonStop();
    result_.status = Outcome();
    return std::move(result_);
  }

 private:
  static TimePoint Now() { return std::chrono::steady_clock::now(); }
  static void BringForward(TimePoint& deadline, absl::Duration from_now) {
    deadline = std::min(deadline, After(Now(), from_now));
  }
  bool AllRanksEnded() const {
    return std::ssize(result_.exits) == options_.num_ranks;
  }

  void ReadReports() {
    while (const std::optional<KeeperReport> report = keeper_.Receive()) {
      const int rank = options_.first_rank + report->index;
      if (report->kind == KeeperReport::Kind::kRankEnded) {
        NoteExit(rank, report->value);
      } else if (report->kind == KeeperReport::Kind::kStartFailed) {
        start_status_ =
            SystemError(report->value,
                        Cat("cannot run ", Quoted(options_.command[0]),
                            report->index > 0 ? Cat(" as rank ", rank) : ""));
      } else {
        keeper_ended_ = true;
        output_.Finish();
        // Only output is left. Its reader may take as long as it likes, unless
        // the launcher has been asked to end.
        terminate_at_ = kill_at_ = give_up_at_ = TimePoint::max();
        if (result_.signal != 0) BringForward(give_up_at_, kTimeForLastOutput);
        return;
      }
    }
  }

  void NoteExit(int rank, int status) {
    const RankExit exit = {
        .rank = rank,
        .exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
        .ended_by_launcher = ending_};
    result_.exits.push_back(exit);
    if (IsStopped(exit)) NoteStop(exit);
    // What a signal has killed may be a shell, whose program still writes its
    // checkpoint. A further signal would cut that short.
    if (AllRanksEnded() && !first_signalled_) {
      BringForward(terminate_at_, kLeftoverTime);
    }
    if (exit.ok() || IsStopped(exit)) return;
    if (!result_.first_failure) {
      result_.first_failure = exit;
      blame_open_until_ = After(Now(), kKillReportLag);
      if (!ending_) BringForward(terminate_at_, options_.report_time);
    } else if (!ending_ && Now() < blame_open_until_ && LooksKilled(exit) &&
               !LooksKilled(*result_.first_failure)) {
      result_.first_failure = exit;
    }
  }

  // Whether the rank has ended because of a signal that it was passed.
  bool IsStopped(const RankExit& exit) const {
    return forwarded_.contains(SignalBehind(exit));
  }

  // SIGUSR1, SIGUSR2 and SIGXCPU end the job only once a rank takes them so.
  void NoteStop(const RankExit& exit) {
    if (exit.signal != 0 && !first_signalled_) first_signalled_ = exit;
    if (result_.signal != 0) return;
    result_.signal = SignalBehind(exit);
    ending_ = true;
    BringForward(kill_at_, options_.grace_time);
  }

  // Ranks also stop together for a signal that came to one of them, or to the
  // launcher of another host.
  void NoteCommonStop() {
    const int status = result_.exits[0].exit_status;
    const auto has_status = [&](const RankExit& exit) {
      return exit.exit_status == status;
    };
    for (const int number :
         {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU}) {
      if (status != 128 + number ||
          !std::ranges::all_of(result_.exits, has_status)) {
        continue;
      }
      result_.signal = number;
      result_.first_failure.reset();
    }
  }

  // If one of `ranks` is blamed, moves the blame to the first other rank that
  // failed by itself.
  void PassOver(const std::set<int>& ranks) {
    std::optional<RankExit>& blamed = result_.first_failure;
    for (const RankExit& exit : result_.exits) {
      if (blamed && ranks.contains(blamed->rank) && !exit.ok() &&
          !IsStopped(exit) && !exit.ended_by_launcher &&
          !ranks.contains(exit.rank)) {
        blamed = exit;
      }
    }
  }

  void ReadSignals() {
    while (const int number = signals_.Take()) {
      if (number != SIGTSTP) forwarded_.insert(number);
      if (number == SIGUSR1 || number == SIGUSR2 || number == SIGXCPU) {
        keeper_.Signal(number);
      } else if (number == SIGTSTP) {
        keeper_.Signal(SIGSTOP);
        raise(SIGSTOP);
        keeper_.Signal(SIGCONT);
      } else {
        AskToEnd(number);
      }
    }
  }

  void AskToEnd(int number) {
    if (keeper_ended_) BringForward(give_up_at_, kTimeForLastOutput);
    if (result_.signal == 0) {
      result_.signal = number;
      echo_until_ = After(Now(), kSignalEchoTime);
      if (!AllRanksEnded()) terminate_at_ = TimePoint::max();
      BeginEnding(number, options_.grace_time);
    } else if (number == SIGTERM) {
      keeper_.Signal(SIGTERM);
    } else if (number != SIGHUP && Now() >= echo_until_) {
      Kill();  // A second Ctrl-C.
    }
  }

  void Terminate() {
    terminate_at_ = TimePoint::max();
    BeginEnding(SIGTERM, result_.signal != 0 ? options_.grace_time
                                             : std::min(options_.grace_time,
                                                        kGraceAfterFailure));
  }

  void BeginEnding(int number, absl::Duration grace) {
    ending_ = true;
    keeper_.Signal(number);
    keeper_.Signal(SIGCONT);  // A frozen rank could not act on it.
    BringForward(kill_at_, grace);
  }

  void Kill() {
    kill_at_ = TimePoint::max();
    keeper_.Signal(SIGKILL);
    BringForward(give_up_at_, kTimeToDie);
  }

  std::string DescribeRunningRanks() const {
    std::string text;
    for (int i = 0; i < options_.num_ranks; ++i) {
      const int rank = options_.first_rank + i;
      if (std::none_of(result_.exits.begin(), result_.exits.end(),
                       [&](const RankExit& e) { return e.rank == rank; })) {
        text += Cat(text.empty() ? "" : ", ", "rank ", rank);
      }
    }
    return text;
  }

  absl::Status Outcome() const {
    const auto stopped = [&](const std::optional<RankExit>& exit) {
      return absl::CancelledError(Cat("the job was stopped by ",
                                      DescribeSignal(result_.signal),
                                      exit ? ": " + exit->Describe() : ""));
    };
    if (!result_.first_failure) {
      return std::ranges::all_of(result_.exits, &RankExit::ok)
                 ? output_.status()
                 : stopped(first_signalled_);
    }
    const RankExit& first = *result_.first_failure;
    if (first.ended_by_launcher) return stopped(first);
    int failed = 0;
    int ended = 0;
    for (const RankExit& exit : result_.exits) {
      if (exit.rank == first.rank) continue;
      ended += exit.ended_by_launcher ? 1 : 0;
      failed += !exit.ended_by_launcher && !exit.ok() ? 1 : 0;
    }
    return absl::AbortedError(
        Cat(first.Describe(),
            failed > 0 ? Cat("; then ", failed, " more failed") : "",
            ended > 0 ? Cat("; ", ended, " had to be stopped") : ""));
  }

  const LaunchOptions& options_;
  Keeper& keeper_;
  OutputRelay& output_;
  SignalInbox& signals_;

  LaunchResult result_;
  absl::Status start_status_;
  std::set<int> forwarded_;
  // The first rank that a forwarded signal has killed.
  std::optional<RankExit> first_signalled_;
  bool ending_ = false;  // The ranks have been asked to end.
  bool keeper_ended_ = false;
  TimePoint terminate_at_ = TimePoint::max();
  TimePoint kill_at_ = TimePoint::max();
  TimePoint give_up_at_ = TimePoint::max();
  TimePoint blame_open_until_;
  TimePoint echo_until_;
};

}  // namespace

absl::StatusOr<LaunchResult> WatchJob(const LaunchOptions& options,
                                      Keeper& keeper, OutputRelay& output,
                                      SignalInbox& signals,
                                      const FileDescriptor& notes) {
  return JobWatch(options, keeper, output, signals).Run(notes);
}

}  // namespace internal
}  // namespace stoker
