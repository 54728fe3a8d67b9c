// The footers of a source's Parquet or Arrow files.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_FOOTERS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_FOOTERS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "data_workers/readers/formats/columnar/columnar_file.h"
#include "data_workers/readers/storage/file_set.h"
#include "stoker/mutex.h"

namespace stoker::internal {

struct FileSchema {
  // Returns null if there is no such field.
  const StoredField* Find(const std::string& name) const;

  std::vector<StoredField> fields;
  absl::flat_hash_map<std::string, size_t> numbers;  // By the fields' names.
};

// Keeps every file's schema and row groups. A parsed footer takes far more
// memory, so only the latest ones are kept. Once ReadAll has returned, it is
// safe for several threads. Errors name the file.
class Footers {
 public:
  // `entry` names the module's function that opens a file.
  Footers(FileSetPtr files, const char* entry);

  absl::Status ReadAll();

  const FileSet& files() const { return *files_; }
  // Files with equal schemas share one object.
  const FileSchema& schema(int file) const { return *schemas_[file]; }
  const std::vector<RowGroup>& groups(int file) const { return groups_[file]; }

  // Reads the footer again if it was not kept.
  absl::StatusOr<ColumnarFilePtr> Open(int file) const;
  // Returns null if it was not kept.
  ColumnarFilePtr Kept(int file) const;
  // Starts to fetch what Open would read.
  Prefetched Prefetch(int file) const;

 private:
  const FileSetPtr files_;
  const char* const entry_;
  OpenColumnarEntry* open_ = nullptr;
  std::vector<std::shared_ptr<const FileSchema>> schemas_;
  std::vector<std::vector<RowGroup>> groups_;
  std::vector<int64_t> footer_bytes_;

  mutable Mutex mutex_;
  mutable std::vector<ColumnarFilePtr> kept_ ABSL_GUARDED_BY(mutex_);
  mutable std::deque<int> oldest_first_ ABSL_GUARDED_BY(mutex_);
  mutable int64_t kept_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_FOOTERS_H_
