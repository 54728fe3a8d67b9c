// Where a source's time goes.

#ifndef STOKER_STAGE_TIMER_H_
#define STOKER_STAGE_TIMER_H_

#include <cstddef>
#include <cstdint>

#include <absl/time/time.h>

namespace stoker {
#pragma GCC visibility push(default)

enum class Stage : uint8_t {
  kRead,        // The default in Stream::Open and ShardReader::Next.
  kDecompress,  // Only where a reader says so.
  kDecode,      // The default in Dataset::Read and Stream::Parse.
  kTransform,   // The default in transforms.
  kWait,        // For other threads that read the same stream.
};
inline constexpr size_t kNumStages = 5;

struct StageTotals {
  absl::Duration time;  // Summed over threads.
  int64_t bytes = 0;
};

// Counts its scope's time towards a stage in SourceMetrics, less that of timers
// within it. It reads the clock twice. Outside a source's call it does nothing.
class StageTimer {
 public:
  explicit StageTimer(Stage stage);
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer();

 private:
  int outer_ = -1;
};

// Counts bytes that a stage has produced: for kRead, those taken from storage.
// Only readers call it. Outside a source's call it does nothing.
void CountStageBytes(Stage stage, int64_t bytes);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_STAGE_TIMER_H_
