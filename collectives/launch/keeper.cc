#include "collectives/launch/keeper.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "collectives/launch/keeper_process.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

absl::StatusOr<Keeper> Keeper::Start(KeeperPlan plan) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return SystemError(errno, "cannot start the ranks");
  }
  FileDescriptor ours(ends[0]);
  const FileDescriptor theirs(ends[1]);
  KeeperProcess process(plan, theirs.get());

  // This program's signal handlers must never run in the forked process.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const pid_t pid = fork();
  if (pid == 0) process.Run();
  const int error_number = errno;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (pid < 0) return SystemError(error_number, "cannot start the ranks");
  return Keeper(pid, std::move(ours));
}

Keeper::~Keeper() {
  constexpr int kPatienceMilliseconds = 1000;
  if (!socket_.is_open()) return;
  Signal(SIGKILL);
  pollfd closed = {.fd = socket_.get(), .events = POLLRDHUP};
  int ready = 0;
  do {
    ready = poll(&closed, 1, kPatienceMilliseconds);
  } while (ready < 0 && errno == EINTR);
  // A keeper that is still at work is left to finish it.
  while (waitpid(pid_, nullptr, ready > 0 ? 0 : WNOHANG) < 0 &&
         errno == EINTR) {
  }
}

std::optional<KeeperReport> Keeper::Receive() {
  KeeperReport report;
  ssize_t size = 0;
  // A keeper that ends with a request unread resets the socket. The reset is
  // reported once, ahead of the reports that are still to be read.
  do {
    size = recv(socket_.get(), &report, sizeof(report), MSG_DONTWAIT);
  } while (size < 0 && errno == ECONNRESET);
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  return size == sizeof(report) ? report : KeeperReport();
}

void Keeper::Signal(int signal) {
  send(socket_.get(), &signal, sizeof(signal), MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace stoker::internal
