// The state of one rank's current cycle of negotiation.

#ifndef STOKER_COLLECTIVES_ENGINE_CYCLE_H_
#define STOKER_COLLECTIVES_ENGINE_CYCLE_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "collectives/engine/executor.h"
#include "collectives/engine/negotiator.h"
#include "collectives/engine/operation_table.h"
#include "collectives/engine/settings.h"
#include "collectives/engine/wakeups.h"
#include "collectives/transport/channel.h"
#include "stoker/clock.h"

namespace stoker::internal {

// In a cycle, each rank sends one message and hears all the others', and then
// all run the operations that the Negotiator finds ready. This class collects
// the messages and says which step is due; the engine takes the steps:
//
//   kSend:     ComposeMessage, and give the result to the channel.
//   kExecute:  Conclude, BeginTransfers, run the tasks, EndTransfers, Advance.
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

  // The first message that broke the protocol.
  struct ProtocolError {
    absl::Status status;
    int sender = 0;
  };

  NegotiationCycle(const RankPlace& place, const CollectiveSettings& settings,
                   OperationTable& operations, EngineWakeups& wakeups);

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
  const ProtocolError& protocol_error() const { return protocol_error_; }

  // Announces the unsent operations. The result is valid until the next call.
  std::string_view ComposeMessage();

  // The result of either call is valid until Advance.
  const Negotiator::Conclusion& Conclude() { return negotiator_.Conclude(); }
  std::span<const CollectiveTask> BeginTransfers(
      const Negotiator::Conclusion& conclusion);
  void EndTransfers() { transferring_ = false; }
  // While this holds, the tasks' tensors are in use outside the lock.
  bool is_transferring() const { return transferring_; }
  // Starts the next cycle with the messages that have already come for it.
  void Advance();

  // For reports. Each line starts with a newline. The first gives the
  // operations that wait for some rank, and the second what holds the cycle up.
  std::string DescribeWaits() const { return negotiator_.DescribeWaits(); }
  std::string DescribeProgress() const;

 private:
  // A message that came before its cycle. The string keeps its capacity.
  struct EarlyMessage {
    bool present = false;
    std::string bytes;
  };

  void Hear(int sender, std::string_view message);
  void NoteProtocolError(int sender, const absl::Status& status);
  bool ShouldSend() const;

  const RankPlace place_;
  Clock& clock_;
  OperationTable& operations_;
  EngineWakeups& wakeups_;

  Negotiator negotiator_;
  std::vector<EarlyMessage> early_;  // By sender.
  ProtocolError protocol_error_;
  TimePoint answer_time_ = TimePoint::max();
  bool answer_due_ = false;
  bool leaving_ = false;
  bool transferring_ = false;
  std::string message_;
  std::vector<CollectiveTask> tasks_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_CYCLE_H_
