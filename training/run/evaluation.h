// One pass over the evaluation data, shared among the ranks.

#ifndef STOKER_TRAINING_RUN_EVALUATION_H_
#define STOKER_TRAINING_RUN_EVALUATION_H_

#include <optional>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/trainer.h"
#include "stoker/workspace.h"
#include "training/run/fed_net.h"
#include "training/run/step_results.h"

namespace stoker::internal {

// Each pass has a source of its own, so it reads the same bytes however many
// passes came before it. After a failure, abort the communicator before
// destroying the pass, whose fetchers may be slow to stop.
class EvaluationPass {
 public:
  using BatchReader =
      absl::FunctionRef<absl::Status(const Batch&, const Workspace&)>;

  EvaluationPass(RankTools& tools, const Workspace& weights);

  // Builds the source and the net. Fails if they do not fit each other, as far
  // as that shows without reading data.
  absl::Status Create();
  // All ranks call it, and get the same result: nothing if they were stopped.
  absl::StatusOr<std::optional<Evaluation>> Run(BatchReader after_batch);

 private:
  RankTools& tools_;
  Workspace workspace_;
  FedNet net_;
  StepBlobs blobs_;  // They are `workspace_`'s.
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_EVALUATION_H_
