#include "data_workers/readers/storage/content_digest.h"

#include <isa-l/crc64.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "data_workers/readers/storage/file_set.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Unlike HashBytes, a CRC does not depend on where the bytes were cut.
uint64_t ExtendCrc(uint64_t crc, std::span<const char> bytes) {
  return crc64_ecma_refl(
      crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

}  // namespace

Coverage AffordableCoverage(int64_t size, int64_t files, int64_t total) {
  constexpr int64_t kBytesOfAll = 64 << 20;
  constexpr int64_t kBlocksOfAll = 512;  // Remote storage is slow for each.
  constexpr int64_t kBlockBytes = 16 << 10;
  const int64_t share = std::max(kBytesOfAll / files, kBlockBytes);
  if (total <= kBytesOfAll || size <= share) return {};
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
  constexpr int64_t kStepBytes = 1 << 20;
  std::string bytes;
  while (end_ < size) {
    bytes.resize(std::min(size - end_, kStepBytes));
    STOKER_RETURN_IF_ERROR(ReadExactly(file, end_, bytes));
    crc_ = ExtendCrc(crc_, bytes);
    end_ += std::ssize(bytes);
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> DigestOfFile(const File& file, int64_t size,
                                      Coverage coverage) {
  if (coverage.is_whole()) {
    RunningDigest digest;
    STOKER_RETURN_IF_ERROR(digest.ReadUpTo(file, size));
    return digest.value();
  }
  std::string block(coverage.block_bytes, '\0');
  const int64_t last = size - coverage.block_bytes;
  const int64_t stride = last / (coverage.blocks - 1);
  uint64_t crc = 0;
  for (int i = 0; i < coverage.blocks; ++i) {
    const int64_t offset = i + 1 < coverage.blocks ? i * stride : last;
    STOKER_RETURN_IF_ERROR(ReadExactly(file, offset, block));
    crc = ExtendCrc(crc, block);
  }
  return crc;
}

absl::StatusOr<uint64_t> DigestOfRecordFiles(
    const FileSystem& storage, int64_t count,
    absl::FunctionRef<FoundFile(int64_t)> file_at) {
  constexpr int64_t kMostFiles = 4096;
  std::vector<FoundFile> picked(std::min(count, kMostFiles));
  int64_t total = 0;
  for (int64_t i = 0; i < std::ssize(picked); ++i) {
    picked[i] = file_at(i * count / std::ssize(picked));
    total += picked[i].info.size;
  }
  uint64_t all = 0;
  for (const FoundFile& file : picked) {
    const int64_t size = file.info.size;
    const Coverage coverage =
        AffordableCoverage(size, std::ssize(picked), total);
    const absl::StatusOr<std::unique_ptr<File>> opened =
        storage.Open(file.path);
    const absl::StatusOr<uint64_t> digest =
        opened.ok() ? DigestOfFile(**opened, size, coverage) : opened.status();
    // A file that cannot be read is a bad record when its turn comes.
    if (!digest.ok() && !IsFaultOfRecord(digest.status())) {
      return Annotate(digest.status(), file.path);
    }
    all = CombineKeys({all, digest.value_or(0)});
  }
  return all;
}

}  // namespace stoker::internal
