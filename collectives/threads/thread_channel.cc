#include <utility>

#include "collectives/engine/spin.h"
#include "collectives/threads/thread_group.h"
#include "stoker/mutex.h"

namespace stoker::internal {
namespace {

// What the channels of all ranks share.
struct SharedChannelState {
  struct Receiver {
    Mutex mutex;  // Also held during each call to the listener.
    Channel::Listener* listener ABSL_GUARDED_BY(mutex) = nullptr;
  };

  explicit SharedChannelState(int size) : receivers(size) {}

  std::vector<Receiver> receivers;  // By rank.
  Mutex end_mutex;
  absl::Status end_reason ABSL_GUARDED_BY(end_mutex);
};

class ThreadChannel final : public Channel {
 public:
  ThreadChannel(std::shared_ptr<SharedChannelState> shared, int rank)
      : shared_(std::move(shared)), rank_(rank) {}

  void Listen(Listener* listener) override {
    SharedChannelState::Receiver& receiver = shared_->receivers[rank_];
    const MutexLock lock(receiver.mutex);
    receiver.listener = listener;
  }

  void Send(std::string_view message) override {
    TellOthers([&](Listener& other) { other.OnMessage(rank_, message); });
  }

  absl::Status End(const absl::Status& reason, EndCause cause) override {
    const MutexLock lock(shared_->end_mutex);
    if (shared_->end_reason.ok()) {
      const absl::Status marked = WithEndCause(reason, cause);
      shared_->end_reason = marked;
      TellOthers([&](Listener& other) { other.OnEnd(marked); });
    }
    return shared_->end_reason;
  }

 private:
  template <typename Tell>
  void TellOthers(const Tell& tell) {
    const size_t size = shared_->receivers.size();
    for (size_t step = 1; step < size; ++step) {
      SharedChannelState::Receiver& receiver =
          shared_->receivers[(rank_ + step) % size];
      const SpinningLock lock(receiver.mutex);
      if (receiver.listener != nullptr) tell(*receiver.listener);
    }
  }

  const std::shared_ptr<SharedChannelState> shared_;
  const int rank_;
};

}  // namespace

std::vector<std::unique_ptr<Channel>> MakeThreadChannels(int size) {
  const auto shared = std::make_shared<SharedChannelState>(size);
  std::vector<std::unique_ptr<Channel>> channels(size);
  for (int rank = 0; rank < size; ++rank) {
    channels[rank] = std::make_unique<ThreadChannel>(shared, rank);
  }
  return channels;
}

}  // namespace stoker::internal
