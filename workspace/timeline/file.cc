#include "workspace/timeline/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

constexpr std::string_view kArrayOpening = "[\n";
constexpr std::string_view kArraySeparator = ",\n";
constexpr std::string_view kArrayClosing = "\n]\n";

// Swaps the "]" at offset `from` with the blank at `to`, so that a kill leaves
// both bytes changed or neither. Two writes would leave a gap between them.
// Instead one readv scatters both bytes into a mapping of the file; unlike a
// plain store, it cannot raise SIGBUS. False if the system cannot do this.
bool SwapBracketAtOnce(int file, int64_t from, int64_t to) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return false;
  const FileDescriptor source(ends[0]);
  const FileDescriptor sink(ends[1]);
  const int64_t first = std::min(from, to);
  const int64_t base = first - first % sysconf(_SC_PAGESIZE);
  const size_t length = std::max(from, to) + 1 - base;
  void* mapping =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, base);
  if (mapping == MAP_FAILED) return false;
  madvise(mapping, length, MADV_RANDOM);
  char* bytes = static_cast<char*>(mapping);
  const iovec places[] = {{bytes + (from - base), 1}, {bytes + (to - base), 1}};
  // The first readv changes nothing. It takes the page faults, during which a
  // kill could cut the second short.
  const bool swapped = write(sink.get(), "]  ]", 4) == 4 &&
                       readv(source.get(), places, 2) == 2 &&
                       readv(source.get(), places, 2) == 2;
  munmap(mapping, length);
  return swapped;
}

}  // namespace

absl::StatusOr<TimelineFile> TimelineFile::Lock(const std::string& path) {
  const std::string what = Cat("cannot write the timeline ", Quoted(path));
  STOKER_ASSIGN_OR_RETURN(FileDescriptor file,
                          OpenRegularFile(path, O_RDWR | O_CREAT, what));
  // A file system without locks is no reason to go without a timeline.
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::AlreadyExistsError(
        Cat(what, ": another timeline is writing it"));
  }
  return TimelineFile(path, std::move(file));
}

std::string TimelineFile::ReadFirstPage() const {
  std::string page(kPage, '\0');
  const ssize_t size = pread(file_.get(), page.data(), page.size(), 0);
  page.resize(std::max<ssize_t>(size, 0));
  return page;
}

absl::Status TimelineFile::Reset(std::string_view first_element,
                                 int64_t max_bytes,
                                 const DiskReserve& reserve) {
  if (ftruncate(file_.get(), 0) != 0) return Failure(errno);
  reserve_ = &reserve;
  least_free_bytes_ =
      std::min(FreeBytesBeside(file_.get()) / 2, int64_t{1} << 30);
  max_bytes_ = max_bytes;
  end_ = std::ssize(kArrayOpening) + std::ssize(first_element);
  bracket_ = end_ + 1;
  absl::Status status =
      WriteAt(0, Cat(kArrayOpening, first_element, kArrayClosing));
  if (!status.ok()) {
    // The file is removed, since what it holds is not valid JSON.
    std::error_code ignored;
    std::filesystem::remove(std::filesystem::canonical(path_, ignored),
                            ignored);
  }
  return status;
}

absl::Status TimelineFile::RewriteFirst(std::string_view element) {
  return WriteAt(std::ssize(kArrayOpening), element);
}

bool TimelineFile::Append(std::string_view element) {
  const int64_t start = end_ + std::ssize(queued_);
  const int64_t size = std::ssize(kArraySeparator) + std::ssize(element);
  const int64_t left_in_page = kPage - start % kPage;
  const int64_t padding = size > left_in_page ? left_in_page : 0;
  if (start + padding + size + std::ssize(kArrayClosing) > max_bytes_) {
    return false;
  }
  if (padding > 0) queued_.append(padding, ' ');
  queued_.append(kArraySeparator).append(element);
  return true;
}

absl::Status TimelineFile::Write() {
  constexpr int64_t kMaxSpare = int64_t{1} << 20;
  if (queued_.empty()) return absl::OkStatus();
  const int64_t end = end_ + std::ssize(queued_);
  absl::Status status;
  if (end >= bracket_) {
    const int64_t needed = end + std::ssize(kArrayClosing);
    status = GrowTo(std::min(needed + std::min(needed, kMaxSpare), max_bytes_));
    if (!status.ok()) status = GrowTo(needed);
  }
  if (status.ok()) status = WriteAt(end_, queued_);
  if (status.ok()) end_ = end;
  queued_.clear();
  return status;
}

absl::Status TimelineFile::GrowTo(int64_t size) {
  const int64_t old_size = bracket_ + 2;
  const int64_t keep =
      std::max(least_free_bytes_, reserve_->BytesBeside(file_.get()));
  if (FreeBytesBeside(file_.get()) - (size - old_size) < keep) {
    return absl::ResourceExhaustedError(
        Cat("the timeline ", Quoted(path_), " has stopped, to leave ",
            FormatBytes(static_cast<double>(keep)),
            " of its disk for checkpoints and other files"));
  }
  std::string blanks(size - old_size, ' ');
  blanks.back() = '\n';
  if (absl::Status status = WriteAt(old_size, blanks); !status.ok()) {
    // Give back what was written, since the program may need the last of the
    // disk.
    if (ftruncate(file_.get(), old_size) != 0) return Failure(errno);
    return status;
  }
  return MoveBracket(size - 2);
}

absl::Status TimelineFile::MoveBracket(int64_t offset) {
  if (offset == bracket_) return absl::OkStatus();
  if (!SwapBracketAtOnce(file_.get(), bracket_, offset)) {
    // Between these writes the array lacks its bracket, which Chrome's format
    // allows.
    STOKER_RETURN_IF_ERROR(WriteAt(bracket_, " "));
    STOKER_RETURN_IF_ERROR(WriteAt(offset, "]"));
  }
  bracket_ = offset;
  return absl::OkStatus();
}

absl::Status TimelineFile::Close() {
  absl::Status status = MoveBracket(end_ + 1);
  if (status.ok()) status = WriteAt(end_, kArrayClosing);
  if (status.ok() && ftruncate(file_.get(), bracket_ + 2) != 0) {
    status = Failure(errno);
  }
  // Closing is not enough while a forked child has a copy of the descriptor.
  flock(file_.get(), LOCK_UN);
  file_.Reset();
  return status;
}

absl::Status TimelineFile::WriteAt(int64_t offset, std::string_view bytes) {
  const int error_number = WriteFully(file_.get(), offset, bytes);
  return error_number == 0 ? absl::OkStatus() : Failure(error_number);
}

absl::Status TimelineFile::Failure(int error_number) const {
  return SystemError(error_number,
                     Cat("cannot write the timeline ", Quoted(path_)));
}

}  // namespace stoker::internal
