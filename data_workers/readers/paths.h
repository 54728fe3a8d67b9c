// From the paths that a user gives to files.

#ifndef STOKER_DATA_WORKERS_READERS_PATHS_H_
#define STOKER_DATA_WORKERS_READERS_PATHS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/format.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Runs of digits compare as numbers, so "9" comes before "10". A total order.
bool NaturalLess(std::string_view left, std::string_view right);

std::string_view BaseName(std::string_view path);

// Whether a name is hidden, or one that systems leave behind.
bool IsSystemLitter(std::string_view name);

// The files and folders that the patterns name: the patterns in their order,
// and a glob's matches in natural order. One that names nothing is an error.
absl::StatusOr<std::vector<FoundFile>> ExpandPatterns(
    const FileSystem& file_system, const std::vector<std::string>& patterns);

// All files at any depth below a folder, in natural order. Hidden files and
// folders, and what systems leave behind (Thumbs.db, __MACOSX), only add to
// `passed_over`. A link to a folder above it is an error.
absl::StatusOr<std::vector<FoundFile>> WalkFolder(const FileSystem& file_system,
                                                  const std::string& folder,
                                                  int64_t& passed_over);

// A whole file, inflated if it is compressed. More than `max_bytes` is an
// error. Errors name the file.
absl::StatusOr<std::string> ReadWholeFile(const ReaderEnvironment& environment,
                                          const std::string& path,
                                          int64_t max_bytes);

// The same for text in UTF-8, UTF-16 or UTF-32. The result is UTF-8 without a
// byte-order mark, and has the file's own line ends.
absl::StatusOr<std::string> ReadWholeText(const ReaderEnvironment& environment,
                                          const std::string& path,
                                          int64_t max_bytes);

// Fills `out` from `offset` on, and counts the bytes and the time. A file that
// ends sooner has shrunk, which is an error. The caller names the file.
absl::Status ReadExactly(const File& file, int64_t offset, std::span<char> out);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_PATHS_H_
