// The keeper is a process between the launcher and its ranks. It adopts what
// they leave behind, and outlives a killed launcher for long enough to kill all
// of it. It has a session of its own, so a terminal's signals reach the ranks
// only through the launcher.

#ifndef STOKER_COLLECTIVES_LAUNCH_KEEPER_H_
#define STOKER_COLLECTIVES_LAUNCH_KEEPER_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "workspace/base/files.h"

namespace stoker::internal {

struct RankPlan {
  std::vector<std::string> environment;
  FileDescriptor output;  // Becomes its stdout.
  FileDescriptor errors;  // Becomes its stderr.
};

struct KeeperPlan {
  std::vector<std::string> command;
  std::vector<RankPlan> ranks;
  std::string folder;  // If set, removed with its files at the end.
};

struct KeeperReport {
  enum class Kind { kStartFailed, kRankEnded, kKeeperEnded };
  Kind kind = Kind::kKeeperEnded;
  int index = 0;  // Among the plan's ranks.
  int value = 0;  // An errno value, or a status from waitpid.
};

// The launcher's end of the keeper.
class Keeper {
 public:
  static absl::StatusOr<Keeper> Start(KeeperPlan plan);
  Keeper(Keeper&&) = default;
  Keeper& operator=(Keeper&&) = delete;
  // Makes the keeper kill all its descendants, and waits for a short time for
  // the keeper to end.
  ~Keeper();

  // The descriptor is readable when there is a report.
  int descriptor() const { return socket_.get(); }
  // Does not block. The keeper ends once it has no descendants.
  std::optional<KeeperReport> Receive();

  // Signals the process group of each rank, and of all that has been adopted. A
  // group gets SIGTERM only once. SIGKILL goes on until nothing is left.
  void Signal(int signal);

 private:
  Keeper(pid_t pid, FileDescriptor socket)
      : pid_(pid), socket_(std::move(socket)) {}

  pid_t pid_;
  FileDescriptor socket_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_LAUNCH_KEEPER_H_
