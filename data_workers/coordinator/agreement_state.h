// Where a source stands in its agreement with the other ranks.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_AGREEMENT_STATE_H_
#define STOKER_DATA_WORKERS_COORDINATOR_AGREEMENT_STATE_H_

#include <optional>

#include "data_workers/coordinator/agreement.h"
#include "stoker/dataset.h"

namespace stoker::internal {

// The state machine of the agreement; Agreement carries out the rounds. Before
// each batch, the ranks hold a round in which each offers the size of its next
// batch. An epoch ends with a round in which no rank has a batch.
//
//   kIdle -- BeginRound --> kInRound -- EndRound --+--> kStepAgreed
//                                                  +--> kEpochEndAgreed
//                                                  +--> kIdle
//
// EndRound goes straight to kIdle if the rest of the epoch is to be dropped.
// TakeStep leads back from kStepAgreed, and BeginEpoch from kEpochEndAgreed.
// Apart from its phase, the agreement is open for as long as the other ranks
// expect this rank in another round. It is never open for a source that does
// not agree. Not safe for several threads.
class AgreementState {
 public:
  explicit AgreementState(const SamplingOptions& sampling)
      : is_used_(sampling.agree != nullptr),
        surplus_(sampling.surplus),
        is_open_(is_used_) {}

  bool is_used() const { return is_used_; }
  bool is_open() const { return is_open_; }
  bool is_in_round() const { return phase_ == Phase::kInRound; }
  // Whether the next batch is agreed. It must then be published, even if this
  // rank has no samples for it.
  bool has_step() const { return phase_ == Phase::kStepAgreed; }
  // Whether a rank has run out, so that this epoch's other batches are dropped.
  bool drops_surplus() const { return drops_surplus_; }
  bool may_begin_round() const { return is_open_ && phase_ == Phase::kIdle; }

  void BeginEpoch() {
    phase_ = Phase::kIdle;
    drops_surplus_ = false;
  }

  // Needs may_begin_round().
  void BeginRound() { phase_ = Phase::kInRound; }

  // `has_next_epoch` says whether the source goes on if this epoch ends here.
  void EndRound(const AgreedStep& step, bool has_next_epoch) {
    if (step.total == 0) {
      phase_ = Phase::kEpochEndAgreed;
      if (!has_next_epoch) Close();
    } else if (step.some_rank_has_none && surplus_ == Surplus::kDrop) {
      phase_ = Phase::kIdle;
      drops_surplus_ = true;
    } else {
      phase_ = Phase::kStepAgreed;
      step_ = step;
    }
  }

  // Ends a round that has failed. No other round may follow it.
  void FailRound() {
    phase_ = Phase::kIdle;
    Close();
  }

  // Returns the agreed step for the batch that is being cut, if there is one.
  std::optional<AgreedStep> TakeStep() {
    if (!has_step()) return std::nullopt;
    phase_ = Phase::kIdle;
    return step_;
  }

  // Records that the other ranks expect no further round.
  void Close() { is_open_ = false; }

  // Returns whether the caller must hold one last round, which tells the other
  // ranks that this source has ended early. If a round is under way, that duty
  // falls to the thread that holds it.
  bool BeginLastRound() {
    if (!is_open_ || is_in_round()) return false;
    Close();
    phase_ = Phase::kInRound;
    return true;
  }

 private:
  enum class Phase { kIdle, kInRound, kStepAgreed, kEpochEndAgreed };

  const bool is_used_;
  const Surplus surplus_;
  bool is_open_;
  bool drops_surplus_ = false;
  Phase phase_ = Phase::kIdle;
  AgreedStep step_;  // Valid in kStepAgreed.
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_AGREEMENT_STATE_H_
