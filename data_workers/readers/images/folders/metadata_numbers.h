// CSV has no types, but Hugging Face gives the columns of an image folder's
// metadata.csv those that their values show.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_METADATA_NUMBERS_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_METADATA_NUMBERS_H_

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/environment.h"
#include "stoker/dataset.h"

namespace stoker::internal {

// Reads all rows, and turns each of `blobs` from strings into int64, float64 or
// bool if all its values are such. A gap in it takes the value `missing`, or
// else makes a bad record.
absl::StatusOr<DatasetPtr> WithInferredNumbers(
    const ReaderEnvironment& environment, const DatasetPtr& rows,
    const std::vector<std::string>& blobs,
    const std::optional<std::string>& missing);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_METADATA_NUMBERS_H_
