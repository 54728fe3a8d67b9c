// What runs inside the keeper; see keeper.h.

#ifndef STOKER_COLLECTIVES_LAUNCH_KEEPER_PROCESS_H_
#define STOKER_COLLECTIVES_LAUNCH_KEEPER_PROCESS_H_

#include <sys/types.h>

#include <cstddef>
#include <vector>

#include "collectives/launch/keeper.h"

namespace stoker::internal {

// The keeper is a fork of a program that may have threads, so it must not take
// a lock or allocate memory. The constructor, which runs before the fork,
// prepares all that it needs.
class KeeperProcess {
 public:
  KeeperProcess(KeeperPlan& plan, int socket);

  // Expects all signals to be blocked.
  [[noreturn]] void Run();

 private:
  // Each returns 0 or an errno value.
  int StartRank(size_t index);
  int BecomeRank(size_t index, pid_t keeper);
  void CloseHostDescriptors();
  // Returns when there is no child left, or when it is time to kill them.
  void Serve();
  // Returns whether there are children left.
  bool Reap();
  void KillAll();
  // Returns how many groups got the signal.
  int SignalGroups(int signal);
  void RemoveFolder() const;
  void Report(const KeeperReport& report) const;

  const KeeperPlan& plan_;
  int socket_;
  int child_signals_ = -1;
  std::vector<char*> arguments_;
  std::vector<std::vector<char*>> environments_;
  std::vector<pid_t> ranks_;  // 0 for a rank that is not running.
  // The process groups that have been signalled. They never grow beyond the
  // capacity that the constructor reserves.
  std::vector<pid_t> signalled_;   // In the current round.
  std::vector<pid_t> terminated_;  // With SIGTERM, in any round.
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_LAUNCH_KEEPER_PROCESS_H_
