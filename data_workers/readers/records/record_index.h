// An index holds the offset of each record in some files, so that they can be
// read as a data set.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_INDEX_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_INDEX_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/records/record_format.h"
#include "data_workers/readers/records/word_array.h"
#include "stoker/dataset.h"

namespace stoker::internal {

inline constexpr int64_t kRecordsPerLineMark = 256;

struct FileIndex {
  WordArray offsets;
  // The line of every 256th record. An error counts lines on from the nearest
  // one.
  WordArray lines;
  uint64_t digest = 0;  // That of the whole file, from FileSet::DigestWhile.
};

using RecordIndex = std::vector<FileIndex>;

inline std::string_view BytesOfWords(std::span<const int64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

// Builds the index by reading all files, several at once.
absl::StatusOr<RecordIndex> BuildIndex(const RecordFormat& format);

// Loads the index from a file in the local `folder`, or builds and saves it if
// that file is absent or damaged, or the files may have changed since. Of the
// ranks that ask at once, one builds it and the rest wait. A fault of the
// folder is blamed on the option `key`.
absl::StatusOr<RecordIndex> CachedIndex(const RecordFormat& format,
                                        const std::string& folder,
                                        const std::string& key);

// Makes the data set. With `in_memory` it holds every file's content, which
// compressed files need. Text that is converted to UTF-8 is always held.
absl::StatusOr<DatasetPtr> IndexedDataset(RecordFormatPtr format,
                                          RecordIndex index, bool in_memory);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_INDEX_H_
