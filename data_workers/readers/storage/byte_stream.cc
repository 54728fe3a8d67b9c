#include "data_workers/readers/storage/byte_stream.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kStreamStepBytes = 128 << 10;

class StoredBytes : public ByteStream {
 public:
  StoredBytes(const FileSet& files, int file) : files_(files), file_(file) {}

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
    STOKER_RETURN_IF_ERROR(files_.Read(file_, offset_, out.first(count)));
    offset_ += count;
    return count;
  }

  const FileSet& files_;
  const int file_;
  int64_t offset_ = 0;
};

class ConvertedBytes : public ByteStream {
 public:
  ConvertedBytes(ByteStreamPtr source, std::string encoding, iconv_t converter)
      : input_(std::move(source)),
        encoding_(std::move(encoding)),
        converter_(converter) {}
  ~ConvertedBytes() override { iconv_close(converter_); }

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    while (given_ == text_.size()) {
      constexpr size_t kLongestCharacter = 16;
      STOKER_RETURN_IF_ERROR(input_.Want(kLongestCharacter));
      const bool at_end = input_.bytes().empty();
      STOKER_RETURN_IF_ERROR(Convert());
      if (at_end && text_.empty()) return 0;
    }
    const size_t count = text_.copy(out.data(), out.size(), given_);
    given_ += count;
    return count;
  }

  // At the end it flushes, since some encodings hold a letter back until they
  // see whether an accent follows.
  absl::Status Convert() {
    text_.resize(kStreamStepBytes);
    char* from = input_.bytes().data();
    size_t unread = input_.bytes().size();
    char* to = text_.data();
    size_t room = text_.size();
    const bool at_end = unread == 0;
    iconv(converter_, at_end ? nullptr : &from, &unread, &to, &room);
    const bool incomplete = errno == EINVAL;
    const size_t used = input_.bytes().size() - unread;
    text_.resize(text_.size() - room);
    given_ = 0;
    input_.Consume(used);
    offset_ += used;
    if (used > 0 || at_end) return absl::OkStatus();
    return absl::DataLossError(
        incomplete ? Cat("the ", encoding_, " text is cut short")
                   : Cat("byte ", offset_, " is not valid ", encoding_));
  }

  InputWindow input_;
  const std::string encoding_;
  iconv_t converter_;
  size_t offset_ = 0;
  std::string text_;
  size_t given_ = 0;
};

}  // namespace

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

absl::StatusOr<ByteStreamPtr> ConvertedToUtf8(ByteStreamPtr text,
                                              const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return InvalidArgument("the encoding ", Quoted(encoding),
                           " is unknown; `iconv -l` lists the known ones");
  }
  return std::make_unique<ConvertedBytes>(std::move(text), encoding, converter);
}

absl::StatusOr<ByteStreamPtr> OpenBytes(const FileSet& files, int file,
                                        const std::string& encoding) {
  constexpr size_t kTellingBytes = 1024;
  std::string head;
  STOKER_RETURN_IF_ERROR(
      StoredBytes(files, file).ReadUpTo(kTellingBytes, head));
  STOKER_ASSIGN_OR_RETURN(
      ByteStreamPtr bytes,
      Decompressed(std::make_unique<StoredBytes>(files, file), head));
  if (encoding.empty()) return bytes;
  return ConvertedToUtf8(std::move(bytes), encoding);
}

}  // namespace stoker::internal
