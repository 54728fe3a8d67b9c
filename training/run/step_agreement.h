// How the sources of several ranks agree on their steps.

#ifndef STOKER_TRAINING_RUN_STEP_AGREEMENT_H_
#define STOKER_TRAINING_RUN_STEP_AGREEMENT_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <span>
#include <string>

#include <absl/status/status.h>

#include "stoker/communicator.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// Implements SamplingOptions::agree by an allreduce for each round. It is
// shared with a source's threads, one of which may outlive the run. Safe for
// several threads.
class StepAgreement {
 public:
  StepAgreement(Communicator& world, const std::string& source, int64_t epoch);

  // Runs one round, which sums `values` over all ranks in place.
  absl::Status Sum(int64_t epoch, std::span<int64_t> values);

  // Lets the rounds of epochs up to `epoch` start, and holds back later ones.
  // Otherwise a round could stay half done during an evaluation between two
  // epochs, and time the communicator out.
  void AllowUpTo(int64_t epoch);
  // Lets go of the communicator. Later rounds fail.
  void Close();

  // Whether this rank has done its part of a round, and waits for another's.
  bool awaits_others() const { return awaits_others_.load(); }

 private:
  const std::string name_;
  std::atomic<bool> awaits_others_{false};

  Mutex mutex_;
  std::condition_variable changed_;
  Communicator* world_ ABSL_GUARDED_BY(mutex_);
  int64_t allowed_epoch_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_STEP_AGREEMENT_H_
