// Reads through libarchive: files that are compressed with xz, bzip2 or lz4,
// and the members of zip files.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_LIBARCHIVE_STREAMS_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_LIBARCHIVE_STREAMS_H_

#include <cstdint>
#include <optional>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "data_workers/readers/storage/byte_stream.h"

namespace stoker::internal {

enum class LibarchiveCodec { kXz, kBzip2, kLz4 };

// Decompresses one or more streams that lie end to end.
ByteStreamPtr DecompressedByLibarchive(ByteStreamPtr stored,
                                       LibarchiveCodec codec);

struct ZipMember {
  std::string name;
  int64_t size = 0;  // Its size when it is decompressed.
  // Where its bytes lie in the file, unless they are compressed.
  std::optional<int64_t> offset;
};

// Calls `visit` for each file in a zip archive, in the order in which they lie.
// The stream has the member's content, and verifies its checksum at the end.
// The archive is read in steps of `step` bytes. The caller adds its name to an
// error.
absl::Status VisitZipMembers(
    const FileSet& files, int file, size_t step,
    absl::FunctionRef<absl::Status(const ZipMember&, ByteStream&)> visit);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_LIBARCHIVE_STREAMS_H_
