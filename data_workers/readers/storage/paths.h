// From the paths that a user gives to files.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_PATHS_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_PATHS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/environment.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Runs of digits compare as numbers, so "9" comes before "10". A total order.
bool NaturalLess(std::string_view left, std::string_view right);

std::string_view BaseName(std::string_view path);

// Whether a name is hidden, or one that systems leave behind.
bool IsSystemLitter(std::string_view name);

// What "a{1..3}" and "{x,y}" stand for. Other braces are text.
absl::StatusOr<std::vector<std::string>> ExpandBraces(std::string_view text);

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

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_PATHS_H_
