// Runs a command as the ranks of a job, as `stoker launch` does.

#ifndef STOKER_LAUNCH_H_
#define STOKER_LAUNCH_H_

#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace stoker {
#pragma GCC visibility push(default)

struct LaunchOptions {
  std::vector<std::string> command;  // The first word is looked up in PATH.
  int num_ranks = 1;                 // On this host.

  // A job over several hosts has a launcher on each, and sets these.
  std::optional<int> world_size;  // By default num_ranks.
  int first_rank = 0;
  // "file:FOLDER" or "tcp:HOST:PORT". Empty: a private folder, removed later.
  std::string rendezvous;
  // Empty: a random one, or on several hosts the one in ~/.stoker-job-token.
  std::string job_token;

  // Where the ranks' output goes, a line at a time.
  int stdout_descriptor = 1;
  int stderr_descriptor = 2;
  bool prefix_output = true;  // With "[RANK] ". Otherwise no byte is added.

  // Takes SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU and
  // SIGTSTP during the call, and passes them on. No handler is set: the calling
  // thread blocks them, and the program's other threads must do so too.
  bool forward_signals = false;
  // After a rank fails, the others have this long to say what they saw.
  absl::Duration report_time = absl::Seconds(5);
  // After a signal that asks them to end, ranks have this long before SIGKILL.
  absl::Duration grace_time = absl::Seconds(30);
};

struct RankExit {
  bool ok() const { return exit_status == 0 && signal == 0; }
  // "rank 1 exited with status 3", "rank 0 was killed by signal 9 (SIGKILL)".
  std::string Describe() const;

  int rank = 0;
  int exit_status = 0;
  int signal = 0;  // The one that killed it, or 0.
  // It was still running when the launcher began to end the job.
  bool ended_by_launcher = false;
};

struct LaunchResult {
  std::vector<RankExit> exits;  // In the order in which the ranks ended.
  // The likely cause of the other failures: the earliest, unless a rank turns
  // out to have been killed at about the same time, or to have ended the
  // communicator of the earliest. A rank that ends by a forwarded signal, or
  // exits with 128 plus its number, has not failed.
  std::optional<RankExit> first_failure;
  // The signal that ended the job: the first forwarded one, or the one for
  // which all ranks exited with 128 plus its number.
  int signal = 0;
  // OK if all ranks exited with 0 and no write error lost any of their output.
  // Cancelled, and with no `first_failure`, if `signal` cut the job short.
  absl::Status status;
};

// Blocks until the ranks and all that they started have ended. Those are killed
// if this process dies, even by SIGKILL. The first rank inherits stdin. Returns
// an error only if the job could not be started or watched.
absl::StatusOr<LaunchResult> Launch(const LaunchOptions& options);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_LAUNCH_H_
