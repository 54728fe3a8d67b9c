// The state of one rank's current cycle of negotiation.

#ifndef STOKER_COLLECTIVES_ENGINE_CYCLE_H_
#define STOKER_COLLECTIVES_ENGINE_CYCLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/engine/board.h"
#include "collectives/engine/executor.h"
#include "collectives/engine/negotiator.h"
#include "collectives/engine/operation_table.h"
#include "collectives/engine/wakeups.h"
#include "stoker/clock.h"

namespace stoker::internal {

// In a cycle, each rank sends one message and hears all the others', and then
// all run the operations that the Negotiator finds ready. This class follows
// the NegotiationBoard and says which step is due; the engine takes the steps:
//
//   kSend:     Announce.
//   kExecute:  BeginTransfers, run the tasks, EndTransfers, Advance.
//
// Announce and Advance may return a message, which the engine gives to the
// channel. Between ranks that share a board it is empty, and only makes them
// look at the board.
//
// A cycle starts only when some rank has something to say. A rank with no
// pending operation delays its answer a little, since nothing can run without
// it anyway. In a steady step it is about to submit, and its answer and its
// operation then travel in one message.
//
// Not thread-safe: the engine's mutex guards it.
class NegotiationCycle {
 public:
  enum class Step { kNone, kSend, kExecute, kFail };

  NegotiationCycle(int rank, std::shared_ptr<NegotiationBoard> board,
                   Clock& clock, OperationTable& operations,
                   EngineWakeups& wakeups);

  // Takes another rank's message, which may belong to the next cycle.
  void Receive(int sender, std::string_view message);
  // Makes this rank's next message say that it leaves the group.
  void AnnounceLeave() { leaving_ = true; }

  // When an idle rank must answer at the latest. The background thread is woken
  // by then, and calls CheckAnswerTime.
  TimePoint answer_time() const { return answer_time_; }
  void CheckAnswerTime(TimePoint now);

  Step NextStep() const;
  // Why the step is kFail.
  NegotiationBoard::ProtocolError protocol_error() const {
    return board_->protocol_error();
  }

  // Announces the unsent operations. The result is valid until the next call.
  std::optional<std::string_view> Announce();

  // The result of either call is valid until Advance.
  const Negotiator::Conclusion& conclusion() const {
    return board_->conclusion();
  }
  std::span<const CollectiveTask> BeginTransfers(
      const Negotiator::Conclusion& conclusion);
  void EndTransfers() { transferring_ = false; }
  // While this holds, the tasks' tensors are in use outside the lock.
  bool is_transferring() const { return transferring_; }
  // Goes on to the next cycle.
  std::optional<std::string_view> Advance();

  // For reports. Each line starts with a newline. The first gives the
  // operations that wait for some rank, and the second what holds the cycle up.
  std::string DescribeWaits() const { return board_->DescribeWaits(); }
  std::string DescribeProgress() const;

 private:
  // Takes in what has changed on the board.
  void Look();
  bool ShouldSend() const;

  const int rank_;
  const std::shared_ptr<NegotiationBoard> board_;
  Clock& clock_;
  OperationTable& operations_;
  EngineWakeups& wakeups_;

  uint32_t number_ = 0;  // Of this rank's cycle. The board may be one behind.
  NegotiationBoard::State seen_;
  bool sent_ = false;
  TimePoint answer_time_ = TimePoint::max();
  bool answer_due_ = false;
  bool leaving_ = false;
  bool transferring_ = false;
  std::string message_;
  std::vector<CollectiveTask> tasks_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_CYCLE_H_
