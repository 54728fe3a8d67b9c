// Reads a file's content from start to end, decompressed and converted to
// UTF-8.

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

// A sequential reader of bytes. Streams are stacked: the stored bytes, then a
// decompressor, then a converter. The FileSet must outlive a stream. The caller
// adds the file's name to an error.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Fills `out`, and returns the count, which is less only at the end or before
  // an error. That error comes from the next call. Compressed data that is cut
  // short or damaged is an error.
  absl::StatusOr<size_t> Read(std::span<char> out);
  // Appends to `bytes` until it has `size` bytes or the stream ends. The string
  // grows only as data arrives, so `size` may come from a damaged header.
  absl::Status ReadUpTo(size_t size, std::string& bytes);
  // Skips `count` bytes. It is an error if the stream ends sooner.
  virtual absl::Status Skip(int64_t count);

  // Whether the bytes are those in the file, at the same offsets.
  virtual bool is_plain() const { return false; }

 protected:
  // Reads at least one byte and returns the count, or returns 0 at the end.
  virtual absl::StatusOr<size_t> ReadSome(std::span<char> out) = 0;

 private:
  absl::Status failure_;
};

using ByteStreamPtr = std::unique_ptr<ByteStream>;

// Opens a file's content. It recognises a compression by the first bytes.
// `encoding` is iconv's name for the text's encoding, or empty to leave the
// bytes alone.
absl::StatusOr<ByteStreamPtr> OpenBytes(const FileSet& files, int file,
                                        const std::string& encoding = "");

// Reads `bytes`, which must outlive the stream.
ByteStreamPtr StreamOfBytes(std::string_view bytes);

// Wraps `stored` in a decompressor if `head`, its first bytes, shows a
// compression, and otherwise returns it. A known kind of archive that Stoker
// cannot read is an error.
absl::StatusOr<ByteStreamPtr> Decompressed(ByteStreamPtr stored,
                                           std::string_view head);

// Buffers the input of a stream that decompresses or converts another.
class InputWindow {
 public:
  explicit InputWindow(ByteStreamPtr source) : source_(std::move(source)) {}

  // Reads more if fewer than `wanted` bytes are buffered. At the end of the
  // source, fewer may remain.
  absl::Status Want(size_t wanted);
  std::span<char> bytes() { return std::span(buffer_).subspan(used_); }
  void Consume(size_t count) { used_ += count; }
  // Puts back up to 8 bytes that were consumed.
  void Unconsume(size_t count) { used_ -= count; }

 private:
  const ByteStreamPtr source_;
  std::string buffer_;
  size_t used_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_BYTE_STREAM_H_
