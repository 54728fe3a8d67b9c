// An entry in the table of formats. Each file or folder NAME in this folder,
// but for the table, defines `std::vector<Format> NameFormats()`, and the build
// collects them. Nothing else knows a format's name.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_FORMAT_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_FORMAT_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/options/option.h"
#include "data_workers/readers/records/opened_files.h"

namespace stoker::internal {

// How sure a format is that some content is its own. The surest format wins.
enum class Likeness {
  kNone,
  kWeak,  // Other content can look so, such as a magic number of three bytes.
  kStrong,
  kCertain,  // No other format's content can, as where a checksum fits.
};

struct Format {
  std::string_view name;
  // Describes the format's blobs for the help, in Markdown.
  std::string_view blobs;
  // The extensions are in lower case, without the dot. In a file's name, a
  // compression's extension or a shard's number may follow them.
  std::vector<std::string_view> extensions;
  // Globs that match lower-case file names, for a format whose files have no
  // extension.
  std::vector<const char*> name_patterns;
  // The names of files that writers put beside the data. They are left out of a
  // folder or a glob that has files of this format.
  std::vector<std::string_view> notes;

  // Tests up to 512 bytes from the start of the decompressed content. A match
  // counts for more than the file's name. It may be null.
  Likeness (*probe)(std::string_view head) = nullptr;
  // Tests the first lines that are not blank, if neither a probe nor the name
  // has told the format. An empty file has no lines. It may be null.
  Likeness (*probe_text)(std::span<const std::string> lines) = nullptr;
  // A file starts with a length, or the like, which can look like the magic
  // number of a compression or an archive. So it is not decompressed if `probe`
  // accepts it as it is.
  bool starts_with_length = false;
  // `open` gets the folders that the user named, in place of the files in them.
  bool walks_folders = false;
  // It cannot hold images, so a blob that is to be decoded holds their paths.
  bool holds_only_text = false;
  // A folder that holds several splits is an error, and not just a warning.
  bool refuses_mixed_splits = false;
  // What to say of a file that OpenedFiles::FindUnindexable finds. More advice
  // follows it.
  std::string_view why_unindexable =
      "a compressed file cannot be indexed; decompress it,";
  // Advice that is appended to the error for zipped files of unequal length.
  std::string_view zip_advice;

  OptionList options;  // Every option that `open` and its result read.
  // Reads the options and the first records. Errors name the file.
  absl::StatusOr<OpenedFilesPtr> (*open)(FormatInput input,
                                         KeyValueOptions& options) = nullptr;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_FORMAT_H_
