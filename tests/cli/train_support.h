// Running `stoker train` on the made-up job, and reading what it gives.

#ifndef STOKER_TESTS_CLI_TRAIN_SUPPORT_H_
#define STOKER_TESTS_CLI_TRAIN_SUPPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/cli/process.h"
#include "tests/training/made_up_job.h"

namespace stoker::test {

// Settings for a run that only a signal ends.
inline constexpr char kEndless[] = "epochs=1000000";

// The JSON on the last line of stdout.
struct TrainReport {
  // Throws unless the command gave `status` and that line has every key.
  static TrainReport Of(const Outcome& outcome, int status = 0);

  int64_t steps = 0;
  int64_t samples = 0;
  double samples_per_s = 0;
  std::optional<double> eval_loss;
  std::optional<double> eval_accuracy;
  int64_t eval_samples = 0;
  std::string weights_digest;
  double training_s = 0;
  int ranks = 0;
  bool stopped = false;
};

// `stoker train JOB --json` and `more`, with "--set" before each KEY=VALUE.
std::vector<std::string> TrainCommand(const std::string& job,
                                      const std::vector<std::string>& more);

inline Outcome RunTrain(const std::string& job,
                        const std::vector<std::string>& more = {}) {
  return Process(TrainCommand(job, more)).Wait();
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_CLI_TRAIN_SUPPORT_H_
