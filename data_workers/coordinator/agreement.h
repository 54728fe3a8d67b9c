// How the ranks of a stream decide each step together.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_AGREEMENT_H_
#define STOKER_DATA_WORKERS_COORDINATOR_AGREEMENT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/workers/call.h"
#include "stoker/dataset.h"

namespace stoker::internal {

// What this rank brings to a round.
struct RoundOffer {
  int64_t epoch = 0;
  int64_t samples = 0;  // In its next batch.
  // A digest that is the same on ranks that are at one step of one stream.
  uint64_t place = 0;
};

struct AgreedStep {
  int64_t before = 0;  // The step's samples on the lower ranks.
  int64_t total = 0;
  bool some_rank_has_none = false;
};

// Carries out the rounds of the agreement. A round is one call of the user's
// `agree` function, which sums a vector over the ranks. Each rank writes only
// its own element, so all learn every rank's vote. Every rank takes part in
// every round, until one in which all learn that there will be no other, so no
// round is left waiting. For one thread at a time.
class Agreement {
 public:
  Agreement(const SamplingOptions& sampling, Context& context);

  // Holds a round. After an error, no other round may follow.
  absl::StatusOr<AgreedStep> Step(const RoundOffer& offer);
  // Holds the last round of a rank that has failed or, if `error` is OK, was
  // stopped.
  void Leave(const absl::Status& error);
  // Makes FetchContext::cancelled true from now on. Any thread may call this.
  void Cancel() { call_.cancelled = true; }
  // Destroys the user's function.
  void Release() { agree_ = nullptr; }

 private:
  absl::Status Exchange();
  // Returns the message of the first rank that has failed. `own` is this
  // rank's.
  absl::StatusOr<std::string> ShareCause(std::string_view own);
  // Returns an error if some rank has failed or was stopped in this round.
  absl::Status CheckVotes();

  AgreeFunction agree_;
  Call call_;
  // A vote for each rank, the sum of their places, and the text of an error.
  std::vector<int64_t> values_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_AGREEMENT_H_
