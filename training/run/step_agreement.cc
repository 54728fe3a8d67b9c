#include "training/run/step_agreement.h"

#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {

StepAgreement::StepAgreement(Communicator& world, const std::string& source,
                             int64_t epoch)
    : name_(Cat("trainer.agree.", source)),
      world_(&world),
      allowed_epoch_(epoch) {}

absl::Status StepAgreement::Sum(int64_t epoch, std::span<int64_t> values) {
  STOKER_ASSIGN_OR_RETURN(const Tensor sums,
                          Tensor::Wrap(values, {std::ssize(values)}));
  MutexLock lock(mutex_);
  while (world_ != nullptr && epoch > allowed_epoch_) changed_.wait(lock);
  if (world_ == nullptr) return absl::CancelledError("the run has ended");
  PendingCollective round = world_->AllreduceAsync(name_, sums);
  lock.Unlock();

  awaits_others_ = true;
  absl::Status status = round.Wait();
  awaits_others_ = false;
  return status;
}

void StepAgreement::AllowUpTo(int64_t epoch) {
  const MutexLock lock(mutex_);
  allowed_epoch_ = epoch;
  changed_.notify_all();
}

void StepAgreement::Close() {
  const MutexLock lock(mutex_);
  world_ = nullptr;
  changed_.notify_all();
}

}  // namespace stoker::internal
