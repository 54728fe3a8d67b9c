// Showing a training run on stderr: a bar on a terminal, else plain lines.

#ifndef STOKER_CLI_PROGRESS_H_
#define STOKER_CLI_PROGRESS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/time/time.h>

#include "stoker/context.h"
#include "stoker/mutex.h"
#include "stoker/trainer.h"

namespace stoker::cli {

// Shows the progress of a run. It is also the run's log sink, so that it can
// erase the bar before a message and redraw it afterwards.
class ProgressDisplay : public LogSink {
 public:
  ProgressDisplay();

  // Returns callbacks that show rank 0's progress. This object must outlive
  // them.
  TrainerCallbacks Callbacks(const TrainingJob& job);
  void Write(LogLevel level, std::string_view message) override;
  // Takes the bar off the screen.
  void Clear();

  // The path of the last checkpoint, or "" if none was written. Read it only
  // after the run.
  const std::string& last_checkpoint() const { return last_checkpoint_; }

 private:
  // The totals of the steps since `began`, which is measured in training time.
  struct Interval {
    absl::Duration began;
    // The source's total wait for data at `began`.
    absl::Duration waited_before;
    int64_t steps = 0;
    int64_t records = 0;  // Counted over all ranks.
    int64_t own_samples = 0;
    double own_loss_sum = 0;

    void Add(const TrainingProgress& progress);
    // Returns the loss, speed and data wait as text, and starts a new interval.
    std::string Close(const TrainingProgress& progress);
  };

  void ShowStep(const TrainingProgress& progress);
  // Prints the means over the steps since its previous line, if there are any.
  void ShowMeans(const TrainingProgress& progress);
  void ShowBar(const TrainingProgress& progress, const std::string& figures);
  void ShowLine(std::string_view line);
  std::string EpochText(const TrainingProgress& progress) const;
  std::string StepText(const TrainingProgress& progress) const;

  const bool on_terminal_;
  // Only rank 0's thread uses the fields from here to `last_checkpoint_`.
  int64_t epochs_ = 0;
  bool knows_length_ = true;
  Interval recent_;
  Interval epoch_;
  std::string last_checkpoint_;

  internal::Mutex mutex_;  // Also serialises this object's writes to stderr.
  // The text on the last line of the terminal.
  std::string bar_ ABSL_GUARDED_BY(mutex_);
};

// "loss 0.3512, accuracy 0.8740 over 10000 samples".
std::string DescribeEvaluation(const Evaluation& evaluation);

}  // namespace stoker::cli

#endif  // STOKER_CLI_PROGRESS_H_
