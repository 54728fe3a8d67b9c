// Expands the paths that a user gives, with their braces, globs and folders,
// into files.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_PATHS_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_PATHS_H_

#include <cstdint>
#include <span>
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

// What comes before BaseName: nothing, or a folder and its slash.
std::string_view FolderOf(std::string_view path);

std::string JoinPath(const std::string& folder, std::string_view name);

// Whether a name is one of the marks and work folders that Hadoop and Spark put
// among their output, such as _temporary.
bool IsJobLeftover(std::string_view name);

// Whether a name is hidden, or is one that an operating system or a program
// leaves behind, such as Thumbs.db.
bool IsHiddenOrJunk(std::string_view name);

// Removes the first of `suffixes` that `path` ends with, in any case, and
// returns it. It returns nothing if there is none.
std::string_view TakeSuffix(std::string_view& path,
                            std::span<const std::string_view> suffixes);

// Removes the extension of a compression that the readers know, such as ".gz".
std::string_view WithoutCompression(std::string_view path);

// Expands ranges such as "a{1..3}" and lists such as "{x,y}". Other braces are
// text.
absl::StatusOr<std::vector<std::string>> ExpandBraces(std::string_view text);

using FileList = std::span<const FoundFile* const>;

// What one name stands for, once the braces are expanded.
struct NamedPath {
  std::string name;
  // The glob's matches in natural order, or else the one file or folder.
  std::vector<FoundFile> found;
  bool is_glob = false;
  bool is_repeat = false;  // An earlier name is spelt in the same way.
};

// Returns the files and folders that the patterns name, in their order. A
// pattern that names nothing is an error. A wildcard at the start of a name
// matches nothing for which IsHiddenOrJunk holds.
absl::StatusOr<std::vector<NamedPath>> ExpandPatterns(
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
