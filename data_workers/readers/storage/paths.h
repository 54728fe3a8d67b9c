// Expands the paths that a user gives, with their braces, globs and folders,
// into files.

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

// A total order in which runs of digits compare as numbers, so "9" comes before
// "10".
bool NaturalLess(std::string_view left, std::string_view right);

std::string_view BaseName(std::string_view path);

// Whether a name is hidden, or is one that an operating system or an office
// program leaves behind, such as Thumbs.db.
bool IsHiddenOrJunk(std::string_view name);

// Expands ranges such as "a{1..3}" and lists such as "{x,y}". Other braces are
// text.
absl::StatusOr<std::vector<std::string>> ExpandBraces(std::string_view text);

// Returns the files and folders that the patterns name. Patterns keep their
// order, and a glob's matches come in natural order. A pattern that names
// nothing is an error.
absl::StatusOr<std::vector<FoundFile>> ExpandPatterns(
    const FileSystem& file_system, const std::vector<std::string>& patterns);

// Returns all files at any depth below a folder, in natural order. Names for
// which IsHiddenOrJunk holds are only counted in `passed_over`. A link to a
// folder above it is an error.
absl::StatusOr<std::vector<FoundFile>> WalkFolder(const FileSystem& file_system,
                                                  const std::string& folder,
                                                  int64_t& passed_over);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_PATHS_H_
