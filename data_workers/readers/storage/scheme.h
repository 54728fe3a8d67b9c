// The table of storage: which FileSystem serves the paths of each scheme. Each
// file or folder NAME in schemes/ defines `std::vector<Scheme> NameSchemes()`,
// and the build collects them.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SCHEME_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SCHEME_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/file_system.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

struct Scheme {
  std::string_view name;  // In lower case, without "://".
  // Called when a source first meets the scheme. The file system gets whole
  // paths, with the scheme.
  std::shared_ptr<const FileSystem> (*make)();
};

// Returns the scheme in lower case, such as "s3" for "S3://bucket/name", or an
// empty string if the path has none.
std::string SchemeOf(std::string_view path);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SCHEME_H_
