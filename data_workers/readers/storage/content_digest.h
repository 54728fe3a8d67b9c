// Digests of files' stored bytes, by which saved states and ranks know their
// data. States hold them, so which bytes count must never change. That depends
// on the sizes alone, so copies agree on any host and storage.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_CONTENT_DIGEST_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_CONTENT_DIGEST_H_

#include <cstdint>
#include <span>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/storage/environment.h"

namespace stoker::internal {

// Which bytes of a file count: blocks that are spread evenly from its start to
// its end, or all bytes if there are no blocks.
struct Coverage {
  int32_t blocks = 0;
  int32_t block_bytes = 0;

  bool is_whole() const { return blocks == 0; }
};

// Whether `files` files of `total` bytes may be read only for their digest.
// Every rank would download them, so remote files must be few and small.
bool IsDigestAffordable(const ReaderEnvironment& environment, int64_t files,
                        int64_t total);

// The coverage of a file of `size` bytes that is read only for its digest,
// among `files` such files of `total` bytes.
Coverage AffordableCoverage(int64_t size, int64_t files, int64_t total);

// The digest of all of a file, which grows with what others read of it.
class RunningDigest {
 public:
  // Takes bytes that were read at `offset`, and reads any gap before them.
  absl::Status Add(const File& file, int64_t offset,
                   std::span<const char> bytes);
  // Reads what is missing of the first `size` bytes.
  absl::Status ReadUpTo(const File& file, int64_t size);
  uint64_t value() const { return crc_; }

 private:
  uint64_t crc_ = 0;
  int64_t end_ = 0;
};

absl::StatusOr<uint64_t> DigestOfFile(const File& file, int64_t size,
                                      Coverage coverage);

// The digest of files that are a record each, such as images. It reads all of
// a small set, and otherwise 4,096 that are spread over it. It is 0 if that
// is not affordable. Errors name the file.
absl::StatusOr<uint64_t> DigestOfRecordFiles(
    const ReaderEnvironment& environment, int64_t count,
    absl::FunctionRef<FoundFile(int64_t)> file_at);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_CONTENT_DIGEST_H_
