#include "collectives/launch/keeper_process.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <string>
#include <string_view>

namespace stoker::internal {
namespace {

std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Calls `visit(folder's descriptor, name)`. Unlike readdir, it takes no memory.
template <typename Visit>
void ForEachNameIn(const char* path, const Visit& visit) {
  const FileDescriptor folder(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) char entries[8192];
  ssize_t size = 0;
  while ((size = getdents64(folder.get(), entries, sizeof(entries))) > 0) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      visit(folder.get(), entry->d_name);
      at += entry->d_reclen;
    }
  }
}

// Returns 0 if `name` is not a number.
int NumberNamed(std::string_view name) {
  int number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return number;
}

bool IsOurChild(pid_t pid) {
  siginfo_t info;
  return pid > 0 && waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// Notes `group` if there is room, and returns whether it is new.
bool NoteGroup(std::vector<pid_t>& groups, pid_t group) {
  if (std::find(groups.begin(), groups.end(), group) != groups.end()) {
    return false;
  }
  if (groups.size() < groups.capacity()) groups.push_back(group);
  return true;
}

// Signals that the user had ignored, as with nohup, stay ignored.
void RestoreDefaultSignalActions() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) != 0) continue;
    if (action.sa_handler == SIG_IGN && number != SIGPIPE &&
        number != SIGCHLD) {
      continue;
    }
    action = {};
    action.sa_handler = SIG_DFL;
    sigaction(number, &action, nullptr);
  }
}

// Returns a descriptor that dup2 onto a standard stream cannot overwrite, even
// if the launching program had closed one of those streams.
int CopyAboveStandardStreams(int descriptor) {
  return descriptor < 0 || descriptor > STDERR_FILENO
             ? descriptor
             : fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

}  // namespace

KeeperProcess::KeeperProcess(KeeperPlan& plan, int socket)
    : plan_(plan),
      socket_(socket),
      arguments_(PointersTo(plan.command)),
      ranks_(plan.ranks.size()) {
  constexpr size_t kAdoptedGroups = 4096;
  for (RankPlan& rank : plan.ranks) {
    environments_.push_back(PointersTo(rank.environment));
  }
  signalled_.reserve(ranks_.size() + kAdoptedGroups);
  terminated_.reserve(ranks_.size() + kAdoptedGroups);
}

void KeeperProcess::Run() {
  setsid();
  // Whoever kills the launcher by its name should not hit the keeper.
  prctl(PR_SET_NAME, "rank-keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  RestoreDefaultSignalActions();
  int error_number = 0;
  size_t index = 0;
  for (; index < ranks_.size() && error_number == 0; ++index) {
    error_number = StartRank(index);
  }
  CloseHostDescriptors();
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  child_signals_ = signalfd(-1, &child, SFD_NONBLOCK);
  if (child_signals_ < 0) error_number = errno;
  if (error_number == 0) {
    Serve();
  } else {
    Report({KeeperReport::Kind::kStartFailed, static_cast<int>(index) - 1,
            error_number});
  }
  KillAll();
  RemoveFolder();
  _exit(0);
}

int KeeperProcess::StartRank(size_t index) {
  // The child writes its error here. A successful exec closes it instead.
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return errno;
  const FileDescriptor source(ends[0]);
  FileDescriptor sink(ends[1]);
  const pid_t keeper = getpid();
  const pid_t pid = fork();
  if (pid < 0) return errno;
  int error_number = 0;
  if (pid == 0) {
    const int errors = CopyAboveStandardStreams(sink.get());
    error_number = BecomeRank(index, keeper);
    _exit(write(errors, &error_number, sizeof(error_number)) > 0 ? 127 : 126);
  }
  ranks_[index] = pid;
  sink.Reset();
  if (read(source.get(), &error_number, sizeof(error_number)) < 0) return errno;
  return error_number;
}

int KeeperProcess::BecomeRank(size_t index, pid_t keeper) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) return ESRCH;
  const RankPlan& rank = plan_.ranks[index];
  const int output = CopyAboveStandardStreams(rank.output.get());
  const int errors = CopyAboveStandardStreams(rank.errors.get());
  if (index > 0) {
    const int nothing =
        CopyAboveStandardStreams(open("/dev/null", O_RDONLY | O_CLOEXEC));
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0) return errno;
  }
  if (dup2(output, STDOUT_FILENO) < 0 || dup2(errors, STDERR_FILENO) < 0) {
    return errno;
  }
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execvpe(arguments_[0], arguments_.data(), environments_[index].data());
  return errno;
}

// The descriptors that the fork copied would keep the launching program's pipes
// and locks open, and the launcher's end of the socket too.
void KeeperProcess::CloseHostDescriptors() {
  socket_ = dup2(socket_, 0);
  closefrom(1);
}

void KeeperProcess::Serve() {
  bool terminating = false;
  while (Reap()) {
    // This reaches the groups that have been adopted since the last SIGTERM.
    if (terminating) SignalGroups(SIGTERM);
    pollfd events[] = {{.fd = socket_, .events = POLLIN},
                       {.fd = child_signals_, .events = POLLIN}};
    if (poll(events, 2, -1) <= 0 || events[0].revents == 0) continue;
    int number = 0;
    if (recv(socket_, &number, sizeof(number), 0) <= 0 || number == SIGKILL) {
      return;
    }
    terminating = terminating || number == SIGTERM;
    SignalGroups(number);
  }
}

bool KeeperProcess::Reap() {
  signalfd_siginfo info;
  while (read(child_signals_, &info, sizeof(info)) > 0) {
  }
  while (true) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG);
    if (pid <= 0) return pid == 0;
    const auto rank = std::find(ranks_.begin(), ranks_.end(), pid);
    if (rank == ranks_.end()) continue;
    *rank = 0;
    Report({KeeperReport::Kind::kRankEnded,
            static_cast<int>(rank - ranks_.begin()), status});
  }
}

// The keeper adopts the children of the processes that one round kills, and
// kills them in the next round.
void KeeperProcess::KillAll() {
  constexpr int kRoundMilliseconds = 100;
  while (Reap() && SignalGroups(SIGKILL) > 0) {
    pollfd ended = {.fd = child_signals_, .events = POLLIN};
    poll(&ended, 1, kRoundMilliseconds);
  }
}

// Signals only groups that hold a child which is not yet reaped, since the id
// of such a group cannot have passed to an unrelated process.
int KeeperProcess::SignalGroups(int signal) {
  signalled_.clear();
  int count = 0;
  const auto signal_group_of = [&](pid_t child) {
    const pid_t group = getpgid(child);
    const pid_t target = group > 1 && group != getpgrp() ? -group : child;
    if (NoteGroup(signal == SIGTERM ? terminated_ : signalled_, target) &&
        kill(target, signal) == 0) {
      ++count;
    }
  };
  for (const pid_t rank : ranks_) {
    if (rank != 0) signal_group_of(rank);
  }
  ForEachNameIn("/proc", [&](int /*folder*/, const char* name) {
    const pid_t pid = NumberNamed(name);
    if (IsOurChild(pid)) signal_group_of(pid);
  });
  return count;
}

void KeeperProcess::RemoveFolder() const {
  if (plan_.folder.empty()) return;
  ForEachNameIn(plan_.folder.c_str(), [](int folder, const char* name) {
    unlinkat(folder, name, 0);
  });
  rmdir(plan_.folder.c_str());
}

void KeeperProcess::Report(const KeeperReport& report) const {
  send(socket_, &report, sizeof(report), MSG_NOSIGNAL);
}

}  // namespace stoker::internal
