#include "data_workers/readers/storage/content_digest.h"

#include <isa-l/crc64.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "data_workers/readers/storage/file_set.h"
#include "data_workers/readers/storage/in_parallel.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr int64_t kDigestedBytes = 64 << 20;  // Of all files together.
constexpr int64_t kDigestStepBytes = 1 << 20;

// Unlike HashBytes, a CRC does not depend on where the bytes were cut.
uint64_t ExtendCrc(uint64_t crc, std::span<const char> bytes) {
  return crc64_ecma_refl(
      crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

// How many of `count` files that are a record each are read for their digest.
int64_t CountOfDigestedFiles(int64_t count,
                             absl::FunctionRef<FoundFile(int64_t)> file_at) {
  constexpr int64_t kSampledFiles = 4096;
  constexpr int64_t kLeastCost = 1 << 10;  // Opening a file takes time too.
  int64_t total = 0;
  for (int64_t i = 0; i < count && total <= kDigestedBytes; ++i) {
    total += std::max(file_at(i).info.size, kLeastCost);
  }
  return total <= kDigestedBytes ? count : std::min(count, kSampledFiles);
}

}  // namespace

bool IsDigestAffordable(const ReaderEnvironment& environment, int64_t files,
                        int64_t total) {
  return !environment.has_remote() || (files <= 16 && total <= 1 << 20);
}

Coverage AffordableCoverage(int64_t size, int64_t files, int64_t total) {
  constexpr int64_t kBlocksOfAll = 512;
  constexpr int64_t kBlockBytes = 16 << 10;
  const int64_t share = std::max(kDigestedBytes / files, kBlockBytes);
  if (total <= kDigestedBytes || size <= share) return {};
  const int64_t blocks = std::clamp<int64_t>(kBlocksOfAll / files, 3, 128);
  return {static_cast<int32_t>(blocks),
          static_cast<int32_t>(std::min(share / blocks, kBlockBytes))};
}

absl::Status RunningDigest::Add(const File& file, int64_t offset,
                                std::span<const char> bytes) {
  STOKER_RETURN_IF_ERROR(ReadUpTo(file, offset));
  bytes = bytes.subspan(std::min(end_ - offset, std::ssize(bytes)));
  crc_ = ExtendCrc(crc_, bytes);
  end_ += std::ssize(bytes);
  return absl::OkStatus();
}

absl::Status RunningDigest::ReadUpTo(const File& file, int64_t size) {
  std::string bytes;
  while (end_ < size) {
    bytes.resize(std::min(size - end_, kDigestStepBytes));
    STOKER_RETURN_IF_ERROR(ReadExactly(file, end_, bytes));
    crc_ = ExtendCrc(crc_, bytes);
    end_ += std::ssize(bytes);
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> DigestOfFile(const File& file, int64_t size,
                                      Coverage coverage) {
  const bool is_whole = coverage.is_whole();
  const int64_t piece = is_whole ? kDigestStepBytes : coverage.block_bytes;
  const int64_t pieces =
      is_whole ? (size + piece - 1) / piece : coverage.blocks;
  const int64_t total = is_whole ? size : pieces * piece;
  const auto offset_of = [&](int64_t i) {
    if (is_whole) return i * piece;
    const int64_t last = size - piece;
    return i + 1 < pieces ? i * (last / (pieces - 1)) : last;
  };
  std::string bytes;
  uint64_t crc = 0;
  for (int64_t i = 0; i < pieces; ++i) {
    bytes.resize(std::min(piece, total - i * piece));
    STOKER_RETURN_IF_ERROR(ReadExactly(file, offset_of(i), bytes));
    crc = ExtendCrc(crc, bytes);
  }
  return crc;
}

absl::StatusOr<uint64_t> DigestOfRecordFiles(
    const ReaderEnvironment& environment, int64_t count,
    absl::FunctionRef<FoundFile(int64_t)> file_at) {
  const auto picks = static_cast<int>(CountOfDigestedFiles(count, file_at));
  std::vector<FoundFile> picked(picks);
  int64_t total = 0;
  for (int i = 0; i < picks; ++i) {
    picked[i] = file_at(i * count / picks);
    total += picked[i].info.size;
  }
  if (!IsDigestAffordable(environment, picks, total)) return 0;
  std::vector<uint64_t> digests(picks);
  const int reads = std::min(ReadsAtOnce(), DefaultMaxOpenFiles());
  STOKER_RETURN_IF_ERROR(RunInParallel(picks, reads, [&](int i) {
    const int64_t size = picked[i].info.size;
    const absl::StatusOr<std::unique_ptr<File>> opened =
        environment.file_system->OpenListed(picked[i].path, picked[i].info);
    const absl::StatusOr<uint64_t> digest =
        opened.ok() ? DigestOfFile(**opened, size,
                                   AffordableCoverage(size, picks, total))
                    : opened.status();
    digests[i] = digest.value_or(0);
    // A file that cannot be read is a bad record when its turn comes.
    return IsFaultOfRecord(digest.status())
               ? absl::OkStatus()
               : Annotate(digest.status(), picked[i].path);
  }));
  uint64_t all = 0;
  for (const uint64_t digest : digests) all = CombineKeys({all, digest});
  return all;
}

}  // namespace stoker::internal
