#include "collectives/transport/private_socket.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <vector>

#include "stoker/mutex.h"

namespace stoker::internal {
namespace {

// A socket is opened and closed under the mutex, which a fork holds too. So the
// child's list is exact.
struct OpenSockets {
  Mutex mutex;
  std::vector<int> numbers ABSL_GUARDED_BY(mutex);
};

OpenSockets& AllOpenSockets() {
  static auto* const sockets = new OpenSockets();
  return *sockets;
}

void LockSocketsForFork() { AllOpenSockets().mutex.lock(); }
void UnlockSocketsAfterFork() { AllOpenSockets().mutex.unlock(); }

// Unlike shutdown, close leaves the parent's connections alone.
void CloseSocketsInChild() {
  OpenSockets& sockets = AllOpenSockets();
  sockets.mutex.AssertHeld();
  for (const int number : sockets.numbers) close(number);
  sockets.numbers.clear();
  UnlockSocketsAfterFork();
}

}  // namespace

PrivateSocket::PrivateSocket(absl::FunctionRef<int(int)> open) {
  OpenSockets& sockets = AllOpenSockets();
  [[maybe_unused]] static const int registered = pthread_atfork(
      LockSocketsForFork, UnlockSocketsAfterFork, CloseSocketsInChild);
  const MutexLock lock(sockets.mutex);
  descriptor_ = FileDescriptor(open(SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (is_open()) sockets.numbers.push_back(get());
}

PrivateSocket PrivateSocket::Create(int family) {
  return PrivateSocket(
      [&](int flags) { return socket(family, SOCK_STREAM | flags, 0); });
}

PrivateSocket PrivateSocket::Accept() const {
  return PrivateSocket(
      [&](int flags) { return accept4(get(), nullptr, nullptr, flags); });
}

PrivateSocket::~PrivateSocket() {
  if (!is_open()) return;
  OpenSockets& sockets = AllOpenSockets();
  const MutexLock lock(sockets.mutex);
  std::erase(sockets.numbers, get());
  descriptor_.Reset();
}

}  // namespace stoker::internal
