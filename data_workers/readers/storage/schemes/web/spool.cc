#include "data_workers/readers/storage/schemes/web/spool.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>

#include <absl/strings/numbers.h>

#include "stoker/file_system.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The default is not /tmp, which is often kept in memory.
std::string SpoolFolder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/var/tmp";
}

// Its code marks it as a fault of the host, and not of a record.
absl::Status CannotSpool(int error_number) {
  return absl::ResourceExhaustedError(
      SystemError(error_number,
                  Cat("the server sends only whole files, and this one cannot "
                      "be kept in ",
                      SpoolFolder(), " (TMPDIR)"))
          .message());
}

}  // namespace

Spool::Spool(std::unique_ptr<HttpTransfer> response, uint64_t version,
             FileDescriptor file)
    : version_(version),
      file_(std::move(file)),
      response_(std::move(response)) {
  if (!absl::SimpleAtoi(response_->Header("content-length"), &length_)) {
    length_ = -1;
  }
}

absl::StatusOr<size_t> Spool::Read(int64_t offset, std::span<char> out) {
  STOKER_ASSIGN_OR_RETURN(const int64_t filled,
                          FillTo(offset + std::ssize(out)));
  out = out.first(std::clamp<int64_t>(filled - offset, 0, std::ssize(out)));
  STOKER_RETURN_IF_ERROR(ReadFully(file_.get(), offset, out));
  return out.size();
}

absl::StatusOr<int64_t> Spool::Size() {
  return length_ >= 0 ? length_ : FillTo(INT64_MAX);
}

int64_t Spool::bytes_on_disk() const {
  const MutexLock lock(mutex_);
  return filled_;
}

bool Spool::has_failed() const {
  const MutexLock lock(mutex_);
  return !failure_.ok();
}

absl::StatusOr<int64_t> Spool::FillTo(int64_t end) {
  MutexLock lock(mutex_);
  while (filled_ < end && !is_whole_) {
    STOKER_RETURN_IF_ERROR(failure_);
    if (StorageCallCancelled()) return absl::CancelledError("it was cancelled");
    if (is_filling_) {
      filled_more_.wait_for(lock, std::chrono::milliseconds(50));
      continue;
    }
    is_filling_ = true;
    const int64_t offset = filled_;
    lock.Unlock();
    const absl::StatusOr<size_t> count = CopyPiece(offset);
    lock.Lock();
    is_filling_ = false;
    if (count.ok()) {
      filled_ += *count;
      is_whole_ = *count == 0 || filled_ == length_;
    } else if (!absl::IsCancelled(count.status())) {
      failure_ = count.status();  // After a cancel, another call can go on.
    }
    if (is_whole_ || !failure_.ok()) response_.reset();
    filled_more_.notify_all();
  }
  return filled_;
}

absl::StatusOr<size_t> Spool::CopyPiece(int64_t offset) {
  char piece[1 << 16];
  STOKER_ASSIGN_OR_RETURN(const size_t count, response_->Read(piece));
  const int error_number = WriteFully(file_.get(), offset, {piece, count});
  if (error_number != 0) return CannotSpool(error_number);
  return count;
}

std::shared_ptr<Spool> Spools::Find(const std::string& url) {
  const MutexLock lock(mutex_);
  return MoveToFront(url);
}

absl::StatusOr<std::shared_ptr<Spool>> Spools::Add(
    const std::string& url, std::unique_ptr<HttpTransfer> response,
    uint64_t version) {
  constexpr size_t kMostSpools = 64;
  const MutexLock lock(mutex_);
  if (std::shared_ptr<Spool> spool = MoveToFront(url)) {
    if (spool->version() == version) return spool;
    recent_.pop_front();
  }
  std::string path = SpoolFolder() + "/stoker-XXXXXX";
  FileDescriptor file(mkostemp(path.data(), O_CLOEXEC));
  struct statvfs disk = {};
  if (!file.is_open() || unlink(path.c_str()) != 0 ||
      fstatvfs(file.get(), &disk) != 0) {
    return CannotSpool(errno);
  }
  // The older ones stay while they take less of the disk than is left free.
  auto room = static_cast<int64_t>(disk.f_bavail * disk.f_frsize);
  size_t count = 0;
  recent_.remove_if([&](const auto& entry) {
    room -= entry.second->bytes_on_disk();
    return ++count >= kMostSpools || room < 0;
  });
  recent_.emplace_front(url, std::make_shared<Spool>(std::move(response),
                                                     version, std::move(file)));
  return recent_.front().second;
}

std::shared_ptr<Spool> Spools::MoveToFront(const std::string& url) {
  const auto found = std::ranges::find_if(
      recent_, [&](const auto& entry) { return entry.first == url; });
  if (found == recent_.end()) return nullptr;
  if (found->second->has_failed()) {
    recent_.erase(found);
    return nullptr;
  }
  recent_.splice(recent_.begin(), recent_, found);
  return found->second;
}

}  // namespace stoker::internal
