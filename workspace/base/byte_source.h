// Models and checkpoints as bytes, whatever storage they are on.

#ifndef STOKER_WORKSPACE_BASE_BYTE_SOURCE_H_
#define STOKER_WORKSPACE_BASE_BYTE_SOURCE_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// For one thread at a time.
struct ByteSource {
  int64_t size = 0;
  // Fills `out` from `offset` on. A file that ends too soon is an error.
  std::function<absl::Status(int64_t offset, std::span<char> out)> read;
};

// Opens a local file, with the arguments of OpenRegularFile.
absl::StatusOr<ByteSource> OpenByteSource(const std::string& path, int flags,
                                          std::string_view what);

// As WriteFileAtomically, for a local file of `pieces`, end to end.
absl::Status WritePiecesAtomically(const std::string& path,
                                   std::span<const std::string_view> pieces);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_BYTE_SOURCE_H_
