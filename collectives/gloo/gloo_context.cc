#include "collectives/gloo/gloo_context.h"

#include <sys/epoll.h>

#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include <gloo/transport/context.h>
#include <gloo/transport/tcp/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/tcp/pair.h>

#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

using GlooDevice = gloo::transport::tcp::Device;

// NOLINTBEGIN(readability-identifier-naming): Gloo's names.

// A pair on a connection that is already made. Gloo's event loop catches no
// exceptions, so a peer that resets its connection, or sends nonsense, would
// abort the process. This pair catches them.
class GuardedPair final : public gloo::transport::tcp::Pair {
 public:
  GuardedPair(gloo::transport::tcp::Context* context, GlooDevice* device,
              int rank, PrivateSocket connection)
      : Pair(context, device, rank, context->getTimeout()),
        connection_(std::move(connection)) {
    const std::lock_guard lock(m_);
    Pair::changeState(CLOSED);  // Closes the port that Gloo may have opened.
    ex_ = nullptr;
    peer_ = gloo::transport::tcp::Address::fromPeerName(connection_.get());
    device_->registerDescriptor(connection_.get(), EPOLLIN, this);
    fd_ = connection_.get();
    Pair::changeState(CONNECTED);
  }
  // The event loop must drop the pair before this subclass is destroyed. Unlike
  // close(), this resets no connection.
  ~GuardedPair() override {
    const std::lock_guard lock(m_);
    changeState(CLOSED);
  }

 private:
  void handleReadWrite(int events) override {
    try {
      Pair::handleReadWrite(events);
    } catch (const std::exception& exception) {
      if (state_ != CLOSED) signalException(exception.what());
    }
  }

  // The only state that can follow is CLOSED. The socket must be closed by its
  // owner, and not by Gloo.
  void changeState(state next) noexcept override {
    if (fd_ >= 0) device_->unregisterDescriptor(std::exchange(fd_, -1), this);
    connection_ = {};
    state_ = next;
    cv_.notify_all();
  }

  PrivateSocket connection_;
};

class GuardedContext final : public gloo::transport::tcp::Context {
 public:
  using Context::Context;

  void AddPair(int other, PrivateSocket connection) {
    pairs_[other] = std::make_unique<GuardedPair>(this, device_.get(), other,
                                                  std::move(connection));
  }
};

// NOLINTEND(readability-identifier-naming)

}  // namespace

absl::StatusOr<std::shared_ptr<gloo::transport::Context>> CreateGlooContext(
    int rank, std::vector<PrivateSocket> connections,
    std::chrono::milliseconds timeout) {
  const int size = static_cast<int>(connections.size());
  std::shared_ptr<GuardedContext> context;
  absl::Status status;
  // The event loop inherits the signal mask of the thread that starts it.
  const auto create = [&] {
    status = CallCatching([&] {
      gloo::transport::tcp::attr attributes;
      // No rank calls Gloo's own ports.
      attributes.hostname = "127.0.0.1";
      const auto device = gloo::transport::tcp::CreateDevice(attributes);
      context = std::make_shared<GuardedContext>(
          std::static_pointer_cast<GlooDevice>(device), rank, size);
      context->setTimeout(timeout);
      for (int other = 0; other < size; ++other) {
        if (other != rank)
          context->AddPair(other, std::move(connections[other]));
      }
      return absl::OkStatus();
    });
  };
  STOKER_ASSIGN_OR_RETURN(std::thread thread, StartThread("gloo", create));
  thread.join();
  STOKER_RETURN_IF_ERROR(Annotate(status, "its thread and sockets"));
  return context;
}

}  // namespace stoker::internal
