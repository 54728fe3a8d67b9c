#include "data_workers/readers/storage/libarchive_streams.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <cstdio>
#include <memory>
#include <utility>

#include <absl/strings/match.h>

#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Owns a libarchive reader, and gives it the bytes that a subclass fetches.
class ArchiveHandle {
 public:
  // `kind` names the data in errors.
  explicit ArchiveHandle(const char* kind) : kind_(kind) {}
  ArchiveHandle(const ArchiveHandle&) = delete;
  ArchiveHandle& operator=(const ArchiveHandle&) = delete;
  virtual ~ArchiveHandle() { archive_read_free(archive_); }

  // Reads from the current entry, as ByteStream::ReadSome does.
  absl::StatusOr<size_t> ReadData(std::span<char> out) {
    const StageTimer timer(Stage::kDecompress);
    const la_ssize_t count =
        archive_read_data(archive_, out.data(), out.size());
    if (count < 0) return Fault();
    CountStageBytes(Stage::kDecompress, count);
    return count;
  }

 protected:
  archive* get() const { return archive_; }
  // Replaces `bytes` by the next input, of which there is none at the end.
  virtual absl::Status Fetch(std::string& bytes) = 0;

  absl::Status Open() {
    const auto read = [](archive*, void* data, const void** out) -> la_ssize_t {
      auto& self = *static_cast<ArchiveHandle*>(data);
      self.input_error_.Update(
          CallCatching([&] { return self.Fetch(self.input_); }));
      *out = self.input_.data();
      return self.input_error_.ok() ? std::ssize(self.input_) : ARCHIVE_FATAL;
    };
    archive_read_set_read_callback(archive_, read);
    archive_read_set_callback_data(archive_, this);
    return archive_read_open1(archive_) == ARCHIVE_OK ? input_error_ : Fault();
  }

  // The error of the input, if it had one, and otherwise libarchive's.
  absl::Status Fault() const {
    STOKER_RETURN_IF_ERROR(input_error_);
    if (archive_errno(archive_) == ENOMEM) {
      return SystemError(ENOMEM, "cannot decompress it");
    }
    const char* const cause = archive_error_string(archive_);
    return absl::DataLossError(
        Cat("the ", kind_, " data is cut short or damaged",
            cause != nullptr ? Cat(" (", cause, ")") : ""));
  }

 private:
  const char* const kind_;
  archive* const archive_ = archive_read_new();
  std::string input_;
  absl::Status input_error_;
};

struct LibarchiveFilter {
  const char* name;
  int (*enable)(archive*);
};

class FilteredBytes : public ByteStream, private ArchiveHandle {
 public:
  FilteredBytes(ByteStreamPtr source, LibarchiveFilter filter)
      : ArchiveHandle(filter.name),
        source_(std::move(source)),
        filter_(filter) {}

 private:
  absl::Status Fetch(std::string& bytes) override {
    bytes.clear();
    absl::Status status = source_->ReadUpTo(kStreamStepBytes, bytes);
    fetched_ += std::ssize(bytes);
    return status;
  }

  // Returns whether there is any content.
  absl::StatusOr<bool> Start() {
    const StageTimer timer(Stage::kDecompress);
    if (get() == nullptr) return SystemError(ENOMEM, "cannot decompress it");
    // A warning means that libarchive would start another program.
    if (filter_.enable(get()) != ARCHIVE_OK) {
      return absl::UnimplementedError(
          Cat("this libarchive was built without ", filter_.name));
    }
    archive_read_support_format_raw(get());
    archive_read_support_format_empty(get());
    STOKER_RETURN_IF_ERROR(Open());
    // Bytes that are too few for the filter's header pass by it.
    if (archive_filter_count(get()) < 2) return Fault();
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(get(), &entry);
    if (result != ARCHIVE_OK && result != ARCHIVE_EOF) return Fault();
    return result == ARCHIVE_OK;
  }

  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    if (!std::exchange(has_started_, true)) {
      STOKER_ASSIGN_OR_RETURN(has_content_, Start());
    }
    if (has_content_) {
      STOKER_ASSIGN_OR_RETURN(const size_t count, ReadData(out));
      if (count > 0) return count;
      has_content_ = false;
    }
    // libarchive ends quietly at bytes that start no further stream, which may
    // be all that is left of one.
    std::string rest;
    STOKER_RETURN_IF_ERROR(Fetch(rest));
    if (archive_filter_bytes(get(), -1) == fetched_) return 0;
    return absl::DataLossError(
        Cat("the ", filter_.name,
            " data is cut short, or followed by other bytes"));
  }

  const ByteStreamPtr source_;
  const LibarchiveFilter filter_;
  int64_t fetched_ = 0;
  bool has_started_ = false;
  bool has_content_ = false;
};

class ZipMemberBytes : public ByteStream {
 public:
  explicit ZipMemberBytes(ArchiveHandle& zip) : zip_(zip) {}

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    return zip_.ReadData(out);
  }

  ArchiveHandle& zip_;
};

class ZipArchive : public ArchiveHandle {
 public:
  ZipArchive(const FileSet& files, int file, size_t step)
      : ArchiveHandle("zip"), files_(files), file_(file), step_(step) {}

  absl::Status Start() {
    if (get() == nullptr) return SystemError(ENOMEM, "cannot unpack it");
    // This reader goes by the directory at the end, so it notices a cut.
    archive_read_support_format_zip_seekable(get());
    archive_read_set_seek_callback(
        get(), [](archive*, void* data, la_int64_t offset, int whence) {
          return Self(data).Seek(offset, whence);
        });
    archive_read_set_skip_callback(
        get(), [](archive*, void* data, la_int64_t count) {
          const int64_t before = Self(data).offset_;
          return Self(data).Seek(count, SEEK_CUR) - before;
        });
    return Open();
  }

  // Moves to the next file in the archive. Returns nothing at the end.
  absl::StatusOr<std::optional<ZipMember>> Next() {
    // libarchive converts names to the thread's locale.
    static locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    archive_entry* entry = nullptr;
    const char* name = nullptr;
    do {
      locale_t host = uselocale(utf8);
      const int result = archive_read_next_header(get(), &entry);
      name = result == ARCHIVE_OK ? archive_entry_pathname(entry) : nullptr;
      uselocale(host);
      if (result == ARCHIVE_EOF) return std::nullopt;
      if (name == nullptr) return Fault();
    } while (archive_entry_filetype(entry) != AE_IFREG);
    ZipMember member{name, archive_entry_size(entry)};
    if (absl::StrContains(archive_format_name(get()), "(uncompressed)")) {
      member.offset = archive_filter_bytes(get(), 0);
      if (member.size > size() - *member.offset) return Fault();
    }
    return member;
  }

 private:
  static ZipArchive& Self(void* data) {
    return static_cast<ZipArchive&>(*static_cast<ArchiveHandle*>(data));
  }
  int64_t size() const { return files_.info(file_).size; }

  int64_t Seek(int64_t offset, int whence) {
    const int64_t from = whence == SEEK_SET   ? 0
                         : whence == SEEK_CUR ? offset_
                                              : size();
    return offset_ = from + std::clamp(offset, -from, size() - from);
  }

  absl::Status Fetch(std::string& bytes) override {
    bytes.resize(std::min<size_t>(step_, size() - offset_));
    return files_.Read(
        file_, std::exchange(offset_, offset_ + std::ssize(bytes)), bytes);
  }

  const FileSet& files_;
  const int file_;
  const size_t step_;
  int64_t offset_ = 0;
};

}  // namespace

ByteStreamPtr DecompressedByLibarchive(ByteStreamPtr stored,
                                       LibarchiveCodec codec) {
  const LibarchiveFilter filters[] = {
      {"xz", archive_read_support_filter_xz},
      {"bzip2", archive_read_support_filter_bzip2},
      {"lz4", archive_read_support_filter_lz4}};
  return std::make_unique<FilteredBytes>(std::move(stored),
                                         filters[static_cast<int>(codec)]);
}

absl::Status VisitZipMembers(
    const FileSet& files, int file, size_t step,
    absl::FunctionRef<absl::Status(const ZipMember&, ByteStream&)> visit) {
  ZipArchive zip(files, file, step);
  STOKER_RETURN_IF_ERROR(zip.Start());
  while (true) {
    STOKER_ASSIGN_OR_RETURN(const std::optional<ZipMember> member, zip.Next());
    if (!member) return absl::OkStatus();
    ZipMemberBytes bytes(zip);
    STOKER_RETURN_IF_ERROR(visit(*member, bytes));
  }
}

}  // namespace stoker::internal
