// What a format returns when it has opened a source's files. record_format.h
// and arrays.h implement it for the two common kinds of format.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_OPENED_FILES_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_OPENED_FILES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/options/options.h"
#include "data_workers/readers/storage/file_set.h"
#include "stoker/dataset.h"
#include "stoker/stream.h"

namespace stoker::internal {

inline constexpr Option kMaxOpenFilesOption = {
    .key = "max_open_files",
    .type = OptionType::kInteger,
    .help =
        "How many files stay open. The default is 64, or an eighth of `ulimit "
        "-n` if that is less.",
    .max = 1 << 20,
    .effect = OptionEffect::kNone};
inline constexpr Option kInMemoryOption = {
    .key = "in_memory",
    .type = OptionType::kFlag,
    .default_value = "false",
    .help =
        "Holds the files' content, so that compressed ones can be indexed. It "
        "chooses an index.",
    .effect = OptionEffect::kNone};
inline constexpr Option kIndexCacheOption = {
    .key = "index_cache",
    .type = OptionType::kPath,
    .help = "A local folder that keeps the index. It chooses an index.",
    .effect = OptionEffect::kNone};

struct FormatInput {
  ReaderEnvironment environment;
  std::vector<FoundFile> files;  // There is at least one.
  bool is_zipped = false;  // Its records are paired with those of other files.
};

// Files whose headers have been read. OpenReader looks at all the parts of a
// source, and then calls either Index or Stream on each.
class OpenedFiles {
 public:
  virtual ~OpenedFiles() = default;

  virtual absl::StatusOr<DatasetPtr> Index(KeyValueOptions& options) const = 0;
  // If this returns null, OpenReader reads the result of Index in sequence.
  virtual absl::StatusOr<StreamPtr> Stream(KeyValueOptions& /*options*/) const {
    return StreamPtr();
  }

  // How many files Index must read from start to end. It is empty if the format
  // has random access without a scan.
  virtual std::optional<int> files_to_scan() const { return std::nullopt; }
  // The path of a compressed file that keeps Index from working, or else empty.
  virtual absl::StatusOr<std::string> FindUnindexable(
      KeyValueOptions& /*options*/) const {
    return "";
  }

  std::vector<std::string> classes;  // For DataSource::classes.
  bool holds_images = false;  // If so, images are decoded without any option.
  std::vector<std::string> image_blobs;  // The same, for just these blobs.
  int64_t passed_over = 0;  // Files that turned out not to be data.
};

using OpenedFilesPtr = std::unique_ptr<OpenedFiles>;

// Makes a FileSet of the input's files, which keeps at most `max_open_files`
// open.
inline FileSetPtr MakeFileSet(FormatInput input, KeyValueOptions& options) {
  const auto stated = static_cast<int>(options.Integer(kMaxOpenFilesOption));
  return std::make_shared<const FileSet>(
      std::move(input.environment), std::move(input.files),
      stated > 0 ? stated : DefaultMaxOpenFiles());
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_OPENED_FILES_H_
