// The readers' options for sequences, padding and buckets.

#ifndef STOKER_DATA_WORKERS_READERS_SEQUENCES_SEQUENCE_OPTIONS_H_
#define STOKER_DATA_WORKERS_READERS_SEQUENCES_SEQUENCE_OPTIONS_H_

#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/readers/options/options.h"
#include "stoker/data_source.h"
#include "stoker/file_system.h"

namespace stoker::internal {

OptionList SequenceOptionList();  // In the order in which their steps run.
OptionList BucketOptionList();

// The blobs that the option `sequence` names.
std::vector<std::string> NamedSequences(KeyValueOptions options);

// Gives `source` the transforms, buckets and padding that the options ask for,
// if any. Vocabularies come from `file_system`.
absl::Status AddSequenceTransforms(
    KeyValueOptions& options,
    const std::shared_ptr<const FileSystem>& file_system, DataSource& source);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_SEQUENCES_SEQUENCE_OPTIONS_H_
