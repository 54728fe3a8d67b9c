#include "workspace/base/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

absl::Status CheckPathText(const std::string& path, std::string_view what) {
  if (path.find('\0') == std::string::npos) return absl::OkStatus();
  return InvalidArgument(what, ": the path contains a zero byte");
}

// The name through which linkat reaches a file that has no name of its own.
std::string DescriptorPath(const FileDescriptor& file) {
  return Cat("/proc/self/fd/", file.get());
}

}  // namespace

void FileDescriptor::Reset(int number) {
  if (is_open()) close(number_);
  number_ = number;
}

absl::StatusOr<FileDescriptor> OpenRegularFile(const std::string& path,
                                               int flags,
                                               std::string_view what) {
  STOKER_RETURN_IF_ERROR(CheckPathText(path, what));
  FileDescriptor file(
      open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666));
  struct stat info;
  if (!file.is_open() || fstat(file.get(), &info) != 0) {
    return SystemError(errno, what);
  }
  if (S_ISDIR(info.st_mode)) return SystemError(EISDIR, what);
  if (!S_ISREG(info.st_mode)) {
    return InvalidArgument(what, ": it is not a regular file");
  }
  return file;
}

int WriteFully(int file, int64_t offset, std::string_view bytes) {
  rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
      offset + bytes.size() > limit.rlim_cur) {
    return EFBIG;
  }
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return written < 0 ? errno : EIO;
    bytes.remove_prefix(written);
    offset += written;
  }
  return 0;
}

absl::Status ReadFully(int file, int64_t offset, std::span<char> out) {
  while (!out.empty()) {
    const ssize_t size = pread(file, out.data(), out.size(), offset);
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) {
      const int error_number = errno;
      return SystemError(error_number, Cat("at byte ", offset));
    }
    if (size == 0) {
      return absl::DataLossError(Cat("the file ends before byte ", offset));
    }
    out = out.subspan(size);
    offset += size;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes) {
  const std::string what = Cat("cannot read ", Quoted(path));
  const auto too_large = [&] {
    return absl::ResourceExhaustedError(
        Cat(what, ": it is larger than ",
            FormatBytes(static_cast<double>(max_bytes))));
  };
  STOKER_RETURN_IF_ERROR(CheckPathText(path, what));
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info;
  if (!file.is_open() || fstat(file.get(), &info) != 0) {
    return SystemError(errno, what);
  }
  if (S_ISDIR(info.st_mode)) return SystemError(EISDIR, what);
  if (static_cast<size_t>(info.st_size) > max_bytes) return too_large();
  try {
    std::string contents;
    contents.reserve(info.st_size);  // A hint: pipes and /proc give no size.
    char piece[1 << 15];
    while (true) {
      const ssize_t size = read(file.get(), piece, sizeof(piece));
      if (size == 0) return contents;
      if (size < 0 && errno == EINTR) continue;
      if (size < 0) return SystemError(errno, what);
      if (contents.size() + size > max_bytes) return too_large();
      contents.append(piece, size);
    }
  } catch (const std::bad_alloc&) {
    return SystemError(ENOMEM, what);
  }
}

absl::StatusOr<AtomicFile> AtomicFile::Create(const std::string& path) {
  const std::string what = Cat("cannot write ", Quoted(path));
  STOKER_RETURN_IF_ERROR(CheckPathText(path, what));
  struct stat old;
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && S_ISDIR(old.st_mode)) return SystemError(EISDIR, what);
  if (exists && !S_ISREG(old.st_mode)) {
    return InvalidArgument(what, ": it is not a regular file");
  }
  std::error_code error;
  const std::filesystem::path target =
      exists ? std::filesystem::canonical(path, error)
             : std::filesystem::path(path);
  if (error) return SystemError(error.value(), what);
  if (!target.has_filename()) return SystemError(ENOENT, what);

  AtomicFile result;
  result.path_ = path;
  result.name_ = target.filename();
  const std::filesystem::path folder =
      target.has_parent_path() ? target.parent_path() : ".";
  result.folder_.Reset(
      open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!result.folder_.is_open()) return SystemError(errno, what);
  // A file without a name leaves nothing behind if the process is killed. Not
  // every file system has them.
  result.file_.Reset(openat(result.folder_.get(), ".",
                            O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (!result.file_.is_open() ||
      access(DescriptorPath(result.file_).c_str(), F_OK) != 0) {
    result.file_.Reset();
    result.temporary_name_ = result.NextTemporaryName();
    result.file_.Reset(openat(result.folder_.get(),
                              result.temporary_name_.c_str(),
                              O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    if (!result.file_.is_open()) return SystemError(errno, what);
  }
  // A failure is ignored: a file system that cannot set permissions gives all
  // files the same ones.
  if (exists) fchmod(result.file_.get(), old.st_mode & 0777);
  return result;
}

AtomicFile::~AtomicFile() {
  if (file_.is_open() && !temporary_name_.empty()) {
    unlinkat(folder_.get(), temporary_name_.c_str(), 0);
  }
}

absl::Status AtomicFile::WriteAt(int64_t offset, std::string_view bytes) {
  STOKER_RETURN_IF_ERROR(status_);
  const int error_number = WriteFully(file_.get(), offset, bytes);
  if (error_number != 0) return Fail(error_number);
  size_ = std::max(size_, offset + std::ssize(bytes));
  return absl::OkStatus();
}

absl::Status AtomicFile::Commit() {
  STOKER_RETURN_IF_ERROR(status_);
  if (fsync(file_.get()) != 0) return Fail(errno);
  if (temporary_name_.empty()) {
    std::string name = NextTemporaryName();
    const std::string source = DescriptorPath(file_);
    if (linkat(AT_FDCWD, source.c_str(), folder_.get(), name.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
      return Fail(errno);
    }
    temporary_name_ = std::move(name);
  }
  if (renameat(folder_.get(), temporary_name_.c_str(), folder_.get(),
               name_.c_str()) != 0) {
    return Fail(errno);
  }
  file_.Reset();
  // EINVAL: this file system does not sync folders.
  if (fsync(folder_.get()) != 0 && errno != EINVAL) return Fail(errno);
  return absl::OkStatus();
}

absl::Status AtomicFile::Fail(int error_number) {
  status_ = SystemError(error_number, Cat("cannot write ", Quoted(path_)));
  return status_;
}

std::string AtomicFile::NextTemporaryName() const {
  constexpr size_t kMaxStem = 200;  // A name has at most 255 bytes.
  std::random_device random;
  return Cat(".", name_.substr(0, kMaxStem), ".", absl::Hex(random()),
             absl::Hex(random()), ".tmp");
}

absl::Status WriteFileAtomically(const std::string& path,
                                 std::string_view bytes) {
  STOKER_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  STOKER_RETURN_IF_ERROR(file.Append(bytes));
  return file.Commit();
}

}  // namespace stoker::internal
