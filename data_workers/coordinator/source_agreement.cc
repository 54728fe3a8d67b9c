// How a source stays in step with those of the other ranks.

#include "data_workers/coordinator/source.h"
#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

bool Source::DropsNextBatch() const {
  return rebatcher_.HasBatch() && (drops_surplus_ || rebatcher_.DropsNext());
}

// A round needs no room in the queue, so a rank whose queue is full does not
// keep the next batch from the others.
bool Source::NeedsAgreement() const {
  if (!agreement_is_open_ || epoch_end_is_agreed_ || agreed_step_) return false;
  return rebatcher_.HasBatch() ? !DropsNextBatch()
                               : rebatcher_.input_ended() && failure_.ok();
}

void Source::BeginAgreeing(Worker& worker) {
  is_agreeing_ = true;
  worker.hook = "the agreement with the other ranks";
  SetActivity(worker, Activity::kInHook);
  WakeOneIfUseful();
}

// An epoch ends with a round in which no rank has a batch.
void Source::AgreeOnStep(Lock& lock, Worker& worker) {
  const int64_t epoch = epoch_;
  const int64_t samples = rebatcher_.HasBatch() ? rebatcher_.NextSize() : 0;
  const uint64_t place =
      CombineKeys({plan_.start->fingerprint, plan_.start->seed, plan_.settings,
                   static_cast<uint64_t>(epoch),
                   static_cast<uint64_t>(rebatcher_.position())});
  BeginAgreeing(worker);
  lock.unlock();
  const absl::StatusOr<AgreedStep> step = [&] {
    const TimelineSpan span(context().timeline(), "AGREE",
                            {{"source", name()}});
    return agreement_->Step(epoch, samples, place);
  }();
  lock.lock();
  is_agreeing_ = false;

  if (!step.ok()) {
    agreement_is_open_ = false;
    if (!IsOver()) Finish(Annotate(step.status(), label()));
  } else if (step->total == 0) {
    epoch_end_is_agreed_ = true;
    agreement_is_open_ = agreement_is_open_ && epoch_has_samples_ &&
                         epoch_ + 1 != plan_.options.epochs;
  } else if (step->some_rank_has_none &&
             plan_.sampling.surplus == Surplus::kDrop) {
    drops_surplus_ = true;
  } else {
    agreed_step_ = *step;
  }
}

void Source::CutNextBatch(Cut& cut) {
  if (rebatcher_.HasBatch()) {
    rebatcher_.CutBatch(cut);
  } else {
    rebatcher_.CutEmptyBatch(cut);
  }
  if (drops_surplus_) rebatcher_.Drop(cut);
  if (agreed_step_) {
    rebatcher_.Place(cut.info, agreed_step_->before, agreed_step_->total);
    agreed_step_.reset();
  }
}

// A thread that is in a round comes here after it.
void Source::LeaveAgreement(Lock& lock, Worker& worker) {
  if (!agreement_is_open_ || is_agreeing_) return;
  agreement_is_open_ = false;
  BeginAgreeing(worker);
  const absl::Status error = end_status_;
  lock.unlock();
  agreement_->Leave(error);
  lock.lock();
}

}  // namespace stoker::internal
