#include "collectives/gloo/gloo_context.h"

#include <fcntl.h>
#include <unistd.h>

#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>

// Later versions of Gloo have one listener for all pairs. They connect in
// another way, and are used as they are.
#if !__has_include(<gloo/transport/tcp/listener.h>)
#define STOKER_GUARD_GLOO_PAIRS
#include <gloo/transport/tcp/context.h>
#include <gloo/transport/tcp/pair.h>
#endif

#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

#ifdef STOKER_GUARD_GLOO_PAIRS
using GlooDevice = gloo::transport::tcp::Device;

// NOLINTBEGIN(readability-identifier-naming): Gloo's names.

// Gloo's event loop catches no exceptions, so a peer that resets its connection
// at once, or sends nonsense, would abort the process. This pair catches them.
class GuardedPair final : public gloo::transport::tcp::Pair {
 public:
  GuardedPair(gloo::transport::tcp::Context* context, GlooDevice* device,
              int rank)
      : Pair(context, device, rank, context->getTimeout()) {
    const std::lock_guard lock(m_);
    CloseOnExec();
  }
  // The event loop must drop the pair before this subclass is destroyed. Unlike
  // close(), this resets no connection.
  ~GuardedPair() override {
    const std::lock_guard lock(m_);
    if (state_ != CLOSED) Pair::changeState(CLOSED);
  }

  void handleEvents(int events) override {
    // The lock's holder may be waiting for the event loop, so the loop must not
    // block here. It will deliver the events again.
    const std::unique_lock lock(m_, std::try_to_lock);
    if (!lock) return;
    try {
      if (state_ == CONNECTED) {
        handleReadWrite(events);
      } else if (state_ == LISTENING) {
        handleListening();
      } else if (state_ == CONNECTING) {
        handleConnecting();
      }
    } catch (const std::exception& exception) {
      // An accepted socket is not registered with the loop yet, so it must be
      // closed before Gloo tries to unregister it.
      if (state_ == LISTENING && fd_ >= 0) ::close(std::exchange(fd_, -1));
      if (state_ != CLOSED) signalException(exception.what());
    }
  }

 private:
  void changeState(state next) noexcept override {
    Pair::changeState(next);
    CloseOnExec();
  }

  void CloseOnExec() const {
    if (fd_ >= 0) fcntl(fd_, F_SETFD, FD_CLOEXEC);
  }
};

class GuardedContext final : public gloo::transport::tcp::Context {
 public:
  using Context::Context;

  std::unique_ptr<gloo::transport::Pair>& createPair(int other) override {
    return pairs_[other] =
               std::make_unique<GuardedPair>(this, device_.get(), other);
  }
};

// NOLINTEND(readability-identifier-naming)
#endif

}  // namespace

absl::StatusOr<std::shared_ptr<gloo::transport::Context>> CreateGlooContext(
    int rank, int size, const std::string& host) {
  std::shared_ptr<gloo::transport::Context> context;
  absl::Status status;
  // The event loop inherits the signal mask of the thread that starts it.
  const auto create = [&] {
    status = CallCatching([&] {
      gloo::transport::tcp::attr attributes;
      attributes.hostname = host;
      const auto device = gloo::transport::tcp::CreateDevice(attributes);
#ifdef STOKER_GUARD_GLOO_PAIRS
      context = std::make_shared<GuardedContext>(
          std::static_pointer_cast<GlooDevice>(device), rank, size);
#else
      context = device->createContext(rank, size);
#endif
      return absl::OkStatus();
    });
  };
  STOKER_ASSIGN_OR_RETURN(std::thread thread, StartThread("gloo", create));
  thread.join();
  STOKER_RETURN_IF_ERROR(
      Annotate(status, Cat("its thread and sockets for ", host)));
  return context;
}

}  // namespace stoker::internal
