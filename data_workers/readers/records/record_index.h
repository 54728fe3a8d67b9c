// Where each record of some files starts, which makes them a data set.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_INDEX_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_INDEX_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/records/record_format.h"
#include "stoker/dataset.h"

namespace stoker::internal {

inline constexpr int64_t kRecordsPerLineMark = 256;

struct FileIndex {
  std::vector<int64_t> offsets;
  // The line of every 256th record. A message finds the others from these.
  std::vector<int64_t> lines;
};

using RecordIndex = std::vector<FileIndex>;

inline std::string_view BytesOfWords(std::span<const int64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

// Reads all files, several at once.
absl::StatusOr<RecordIndex> BuildIndex(const RecordFormat& format);

// The same from a file in the local `folder`, which is written if it is absent
// or damaged. Of those who ask at once, one builds it and the rest wait.
absl::StatusOr<RecordIndex> CachedIndex(const RecordFormat& format,
                                        const std::string& folder);

struct IndexOptions {
  std::string cache_folder;  // Empty: none.
  // Holds every file's content. Text that needs converting is held anyway.
  bool in_memory = false;
};

// A file that is compressed, or -1. Such files need `in_memory`.
absl::StatusOr<int> FindCompressedFile(const FileSet& files);

absl::StatusOr<DatasetPtr> IndexRecords(RecordFormatPtr format,
                                        const IndexOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_INDEX_H_
