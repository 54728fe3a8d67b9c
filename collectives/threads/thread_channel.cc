#include <mutex>
#include <utility>

#include "collectives/engine/spin.h"
#include "collectives/threads/thread_group.h"

namespace stoker::internal {
namespace {

struct Switchboard {
  struct Line {
    std::mutex mutex;
    Channel::Listener* listener = nullptr;
  };

  explicit Switchboard(int size) : lines(size) {}

  std::vector<Line> lines;  // By rank.
  std::mutex end_mutex;
  absl::Status end_reason;
};

class ThreadChannel final : public Channel {
 public:
  ThreadChannel(std::shared_ptr<Switchboard> board, int rank)
      : board_(std::move(board)), rank_(rank) {}

  void Listen(Listener* listener) override {
    Switchboard::Line& line = board_->lines[rank_];
    const std::lock_guard lock(line.mutex);
    line.listener = listener;
  }

  void Send(std::string_view message) override {
    TellOthers([&](Listener& other) { other.OnMessage(rank_, message); });
  }

  absl::Status End(const absl::Status& reason, EndCause cause) override {
    const std::lock_guard lock(board_->end_mutex);
    if (board_->end_reason.ok()) {
      const absl::Status marked = WithEndCause(reason, cause);
      board_->end_reason = marked;
      TellOthers([&](Listener& other) { other.OnEnd(marked); });
    }
    return board_->end_reason;
  }

 private:
  template <typename Tell>
  void TellOthers(const Tell& tell) {
    const size_t size = board_->lines.size();
    for (size_t step = 1; step < size; ++step) {
      Switchboard::Line& line = board_->lines[(rank_ + step) % size];
      const auto lock = LockSoon(line.mutex);
      if (line.listener != nullptr) tell(*line.listener);
    }
  }

  const std::shared_ptr<Switchboard> board_;
  const int rank_;
};

}  // namespace

std::vector<std::unique_ptr<Channel>> MakeThreadChannels(int size) {
  const auto board = std::make_shared<Switchboard>(size);
  std::vector<std::unique_ptr<Channel>> channels(size);
  for (int rank = 0; rank < size; ++rank) {
    channels[rank] = std::make_unique<ThreadChannel>(board, rank);
  }
  return channels;
}

}  // namespace stoker::internal
