#include "data_workers/readers/storage/byte_stream.h"

#include <algorithm>
#include <utility>

#include "data_workers/readers/storage/encoding.h"
#include "data_workers/readers/storage/remote/read_ahead.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class StoredBytes : public ByteStream {
 public:
  StoredBytes(const FileSet& files, int file)
      : files_(files), file_(file), ahead_(files, file) {}

  bool is_plain() const override { return true; }
  absl::Status Skip(int64_t count) override {
    if (count > left()) return ByteStream::Skip(count);
    offset_ += count;
    return absl::OkStatus();
  }

 private:
  int64_t left() const { return files_.info(file_).size - offset_; }

  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    const int64_t count = std::min(std::ssize(out), left());
    ahead_.Expect(offset_, count);
    STOKER_RETURN_IF_ERROR(files_.Read(file_, offset_, out.first(count)));
    offset_ += count;
    return count;
  }

  const FileSet& files_;
  const int file_;
  ReadAhead ahead_;
  int64_t offset_ = 0;
};

class BytesInMemory : public ByteStream {
 public:
  explicit BytesInMemory(std::string_view bytes) : rest_(bytes) {}

  bool is_plain() const override { return true; }

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    const size_t count = rest_.copy(out.data(), out.size());
    rest_.remove_prefix(count);
    return count;
  }

  std::string_view rest_;
};

}  // namespace

ByteStreamPtr StreamOfBytes(std::string_view bytes) {
  return std::make_unique<BytesInMemory>(bytes);
}

absl::StatusOr<size_t> ByteStream::Read(std::span<char> out) {
  size_t done = 0;
  while (done < out.size() && failure_.ok()) {
    const absl::StatusOr<size_t> count = ReadSome(out.subspan(done));
    failure_ = count.status();
    if (!count.ok() || *count == 0) break;
    done += *count;
  }
  if (done == 0 && !failure_.ok()) return failure_;
  return done;
}

absl::Status ByteStream::ReadUpTo(size_t size, std::string& bytes) {
  while (bytes.size() < size) {
    const size_t had = bytes.size();
    bytes.resize(std::min(size, had + kStreamStepBytes));
    const absl::StatusOr<size_t> count = Read(std::span(bytes).subspan(had));
    bytes.resize(had + count.value_or(0));
    if (bytes.size() == had) return count.status();
  }
  return absl::OkStatus();
}

absl::Status ByteStream::Skip(int64_t count) {
  std::string unwanted;
  while (count > 0) {
    unwanted.resize(std::min<int64_t>(count, kStreamStepBytes));
    STOKER_ASSIGN_OR_RETURN(const size_t passed, Read(unwanted));
    if (passed == 0) return absl::DataLossError("the file is cut short");
    count -= static_cast<int64_t>(passed);
  }
  return absl::OkStatus();
}

absl::Status InputWindow::Want(size_t wanted) {
  if (bytes().size() >= wanted) return absl::OkStatus();
  const size_t kept = std::min<size_t>(used_, 8);
  buffer_.erase(0, std::exchange(used_, kept) - kept);
  return source_->ReadUpTo(wanted + kStreamStepBytes, buffer_);
}

absl::StatusOr<ByteStreamPtr> OpenBytes(const FileSet& files, int file,
                                        const std::string& encoding) {
  constexpr size_t kProbeBytes = 1024;
  std::string head;
  STOKER_RETURN_IF_ERROR(StoredBytes(files, file).ReadUpTo(kProbeBytes, head));
  ByteStreamPtr bytes = std::make_unique<StoredBytes>(files, file);
  const auto is_uncompressed = files.environment().is_uncompressed;
  if (is_uncompressed == nullptr || !is_uncompressed(head)) {
    STOKER_ASSIGN_OR_RETURN(bytes, Decompressed(std::move(bytes), head));
  }
  if (encoding.empty()) return bytes;
  return ConvertedToUtf8(std::move(bytes), encoding);
}

}  // namespace stoker::internal
