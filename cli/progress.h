// Showing a training run on stderr: a bar on a terminal, else plain lines.

#ifndef STOKER_CLI_PROGRESS_H_
#define STOKER_CLI_PROGRESS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/time/time.h>

#include "stoker/context.h"
#include "stoker/trainer.h"
#include "workspace/base/mutex.h"

namespace stoker::cli {

// It is the log sink too, so that messages do not tear the bar.
class ProgressDisplay : public LogSink {
 public:
  ProgressDisplay();

  // They show rank 0's progress, and refer to this object.
  TrainerCallbacks Callbacks(const TrainingJob& job);
  void Write(LogLevel level, std::string_view message) override;
  // Takes the bar off the screen.
  void Clear();

  // Empty if none was written. Read it after the run.
  const std::string& last_checkpoint() const { return last_checkpoint_; }

 private:
  // What has happened since `began`, in training time.
  struct Stretch {
    absl::Duration began;
    absl::Duration waited_before;
    int64_t steps = 0;
    int64_t records = 0;  // On all ranks.
    int64_t own_samples = 0;
    double own_loss_sum = 0;

    void Add(const TrainingProgress& progress);
    // Gives the figures, and starts the next stretch.
    std::string Close(const TrainingProgress& progress);
  };

  void ShowStep(const TrainingProgress& progress);
  // Of the epoch's steps that no such line has covered, if there are any.
  void ShowMeans(const TrainingProgress& progress);
  void ShowBar(const TrainingProgress& progress, const std::string& figures);
  void ShowLine(std::string_view line);
  std::string EpochText(const TrainingProgress& progress) const;
  std::string StepText(const TrainingProgress& progress) const;

  const bool on_terminal_;
  // For rank 0's thread.
  int64_t epochs_ = 0;
  bool knows_length_ = true;
  Stretch recent_;
  Stretch epoch_;
  std::string last_checkpoint_;

  internal::Mutex mutex_;  // Also serialises this object's writes to stderr.
  // The text on the last line of the terminal.
  std::string bar_ ABSL_GUARDED_BY(mutex_);
};

// "loss 0.3512, accuracy 0.8740 over 10000 samples".
std::string DescribeEvaluation(const Evaluation& evaluation);

}  // namespace stoker::cli

#endif  // STOKER_CLI_PROGRESS_H_
