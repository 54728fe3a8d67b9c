// Finds samples of tar archives whose members do not lie side by side. Each of
// their parts would pass for a sample that lacks fields.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_SCATTERED_MEMBERS_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_SCATTERED_MEMBERS_H_

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/storage/file_set.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// Once its columns are set, it is safe for several threads.
class ScatteredMembers {
 public:
  // `files` must outlive this object.
  explicit ScatteredMembers(const FileSet& files)
      : files_(files), checks_(files.count()) {}

  void SetColumns(const std::vector<Column>& columns);
  size_t columns() const { return columns_; }

  // Call it for a record that lacks a field. The first call for a file scans
  // its headers, so archives with whole records cost nothing. The error is no
  // fault of one record, and cannot be skipped.
  absl::Status Check(int file, std::string_view root,
                     absl::FunctionRef<bool()> cancelled) const;

 private:
  struct FileCheck {
    Mutex mutex;  // Lets one thread scan while the others wait.
    std::atomic<bool> has_passed = false;
  };

  absl::Status ScanFile(int file, std::string_view root,
                        absl::FunctionRef<bool()> cancelled) const;
  // Finds fields that have archives of their own, by the first keys.
  absl::Status CompareFirstSamples(absl::FunctionRef<bool()> cancelled) const;

  const FileSet& files_;
  size_t columns_ = 0;
  absl::flat_hash_map<std::string, int> column_of_field_;
  mutable std::vector<FileCheck> checks_;
  mutable FileCheck across_files_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_SCATTERED_MEMBERS_H_
