// A file's content from start to end: decompressed, and converted to UTF-8.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_BYTE_STREAM_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_BYTE_STREAM_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/file_set.h"

namespace stoker::internal {

// How much a stream reads or converts at a time.
inline constexpr size_t kStreamStepBytes = 128 << 10;

// The FileSet must outlive a stream. Errors leave it to the caller to name the
// file.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Fills `out`, and returns the count, which is less only at the end or before
  // an error. That error comes from the next call. Compressed data that is cut
  // short or damaged is an error.
  absl::StatusOr<size_t> Read(std::span<char> out);
  // Appends until `bytes` has `size` of them or the stream ends. It grows with
  // what arrives, so `size` may come from a header that lies.
  absl::Status ReadUpTo(size_t size, std::string& bytes);
  // Passes over bytes that the stream must have.
  virtual absl::Status Skip(int64_t count);

  // Whether the bytes are those in the file, at the same offsets.
  virtual bool is_plain() const { return false; }

 protected:
  // Some bytes, or 0 at the end.
  virtual absl::StatusOr<size_t> ReadSome(std::span<char> out) = 0;

 private:
  absl::Status failure_;
};

using ByteStreamPtr = std::unique_ptr<ByteStream>;

// Tells gzip, zlib and zstd by content. `encoding` is iconv's name for the
// text's encoding, or empty to leave the bytes alone.
absl::StatusOr<ByteStreamPtr> OpenBytes(const FileSet& files, int file,
                                        const std::string& encoding = "");

// Gives `stored` itself unless `head`, its start, shows a compression.
absl::StatusOr<ByteStreamPtr> Decompressed(ByteStreamPtr stored,
                                           std::string_view head);

// The unread input of a stream that decompresses or converts another.
class InputWindow {
 public:
  explicit InputWindow(ByteStreamPtr source) : source_(std::move(source)) {}

  // Reads on if fewer than `wanted` bytes are at hand, and there are more.
  absl::Status Want(size_t wanted);
  std::span<char> bytes() { return std::span(buffer_).subspan(used_); }
  void Consume(size_t count) { used_ += count; }
  // Takes back up to 8 bytes.
  void Unconsume(size_t count) { used_ -= count; }

 private:
  const ByteStreamPtr source_;
  std::string buffer_;
  size_t used_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_BYTE_STREAM_H_
