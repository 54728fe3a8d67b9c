#include "stoker/stage_timer.h"

#include <utility>

#include "data_workers/workers/call.h"

namespace stoker {
namespace {

thread_local internal::Call* timed_call = nullptr;

// Charges the time since the last switch to the current stage, enters `stage`,
// and returns the stage that it has left.
int SwitchStage(internal::Call& call, int stage) {
  internal::StageLog& log = call.stages;
  const TimePoint now = call.context->clock().Now();
  if (log.current != internal::StageLog::kNoStage) {
    log.time[log.current] += now - log.since;
  }
  log.since = now;
  log.is_blank = false;
  return std::exchange(log.current, stage);
}

}  // namespace

void internal::TimeStagesFor(Call* call) { timed_call = call; }

internal::Call* internal::CurrentCall() { return timed_call; }

StageTimer::StageTimer(Stage stage) {
  if (timed_call != nullptr) {
    outer_ = SwitchStage(*timed_call, static_cast<int>(stage));
  }
}

StageTimer::~StageTimer() {
  if (timed_call != nullptr) SwitchStage(*timed_call, outer_);
}

void CountStageBytes(Stage stage, int64_t bytes) {
  if (timed_call == nullptr) return;
  timed_call->stages.bytes[static_cast<size_t>(stage)] += bytes;
  timed_call->stages.is_blank = false;
}

}  // namespace stoker
