// TransformSequence for several blobs at once.

#ifndef STOKER_DATA_WORKERS_READERS_SEQUENCES_SEQUENCE_TRANSFORM_H_
#define STOKER_DATA_WORKERS_READERS_SEQUENCES_SEQUENCE_TRANSFORM_H_

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/sequences.h"

namespace stoker::internal {

struct SequenceBlob {
  std::string name;
  SequenceOptions options;
};

// What to pad the blob with: its `pad_value`, or else its vocabulary's padding
// id. With neither a value nor a vocabulary, it gives nothing.
absl::StatusOr<std::optional<double>> ChoosePadValue(const SequenceBlob& blob);

// Gives the samples and the fingerprint of a TransformSequence for each blob in
// turn. It is one step, since each step passes on all the other blobs.
absl::StatusOr<DataSource> TransformSequences(DataSource source,
                                              std::vector<SequenceBlob> blobs);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_SEQUENCES_SEQUENCE_TRANSFORM_H_
