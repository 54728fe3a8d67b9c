// stoker launch: runs a command as the ranks of a job.

#include "stoker/launch.h"

#include <climits>
#include <cstdlib>
#include <memory>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stop_signals.h"
#include "workspace/base/text.h"

namespace stoker::cli {
namespace {

class LaunchCommand : public Command {
 public:
  Usage Describe() override {
    return {"launch",
            "Run a command as the ranks of a job",
            {{"-n,--ranks", &num_ranks_, "Processes to start on this host", "N",
              /*required=*/true, 1, INT_MAX},
             {"--world-size", &world_size_, "Ranks on all hosts together", "N",
              /*required=*/false, 1, INT_MAX},
             {"--first-rank", &first_rank_, "The lowest rank on this host", "R",
              /*required=*/false, 0, INT_MAX},
             {"--rendezvous", &options_.rendezvous,
              "file:FOLDER or tcp:HOST:PORT; the job's token is then taken "
              "from STOKER_JOB_TOKEN, if that is set",
              "WHERE"},
             {"--no-prefix", &no_prefix_, "Leave the rank off lines of output"},
             {"--report-time", &report_seconds_,
              "Time for the other ranks to report when one fails (default: 5)",
              "SECONDS", /*required=*/false, 0},
             {"--grace-time", &grace_seconds_,
              "Time between a forwarded signal and SIGKILL (default: 30)",
              "SECONDS",
              /*required=*/false, 0},
             {"COMMAND", &options_.command,
              "The program and its arguments, after --", "",
              /*required=*/true}},
            "Put -- before the command, as in: stoker launch -n 2 -- stoker "
            "train job.toml"};
  }

  absl::Status Run() override {
    options_.num_ranks = static_cast<int>(num_ranks_);
    options_.world_size = static_cast<int>(world_size_.value_or(num_ranks_));
    options_.first_rank = static_cast<int>(first_rank_);
    options_.prefix_output = !no_prefix_;
    options_.forward_signals = true;
    if (report_seconds_) options_.report_time = absl::Seconds(*report_seconds_);
    if (grace_seconds_) options_.grace_time = absl::Seconds(*grace_seconds_);
    // The token is not a flag, since every user of a host can read a command
    // line.
    const char* token = std::getenv("STOKER_JOB_TOKEN");
    if (token != nullptr && !options_.rendezvous.empty()) {
      options_.job_token = token;
    }
    const absl::StatusOr<LaunchResult> result = Launch(options_);
    if (absl::IsInvalidArgument(result.status())) {
      return UsageError(internal::FromAbsl(result.status().message()));
    }
    if (!result.ok()) return result.status();
    if (!absl::IsCancelled(result->status) || result->first_failure) {
      return result->status;
    }
    return StoppedBy(result->signal, result->status);
  }

 private:
  LaunchOptions options_;
  int64_t num_ranks_ = 0;
  std::optional<int64_t> world_size_;
  int64_t first_rank_ = 0;
  bool no_prefix_ = false;
  std::optional<int64_t> report_seconds_;
  std::optional<int64_t> grace_seconds_;
};

}  // namespace

std::unique_ptr<Command> MakeLaunchCommand() {
  return std::make_unique<LaunchCommand>();
}

}  // namespace stoker::cli
