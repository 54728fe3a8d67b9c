// Holding the embedding of a job's `layers` to the padding of its data.

#ifndef STOKER_TRAINING_JOB_FILE_EMBEDDING_PADDING_H_
#define STOKER_TRAINING_JOB_FILE_EMBEDDING_PADDING_H_

#include <absl/status/status.h>

#include "training/job_file/net_plan.h"
#include "training/job_file/reader_plan.h"

namespace stoker::internal {

// For a new run. An embedding that pools and states no `padding_id` gets the id
// that `reader` pads with. One that states another id is refused.
absl::Status ChooseEmbeddingPadding(const ReaderPlan& reader,
                                    const BlobSpecs& data, NetPlan& plan);

// Repeats the choice of the run whose checkpoint has the settings `saved`.
void RestoreEmbeddingPadding(const Settings& saved, NetPlan& plan);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_EMBEDDING_PADDING_H_
