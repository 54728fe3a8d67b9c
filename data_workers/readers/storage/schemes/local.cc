// The files of this host: paths without a scheme, and file:///PATH.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "data_workers/readers/storage/scheme.h"
#include "stoker/file_system.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"

namespace stoker {
namespace {

using internal::SystemError;

uint64_t KeyOfTime(const timespec& time) {
  return CombineKeys({static_cast<uint64_t>(time.tv_sec),
                      static_cast<uint64_t>(time.tv_nsec)});
}

FileInfo InfoOfLocalFile(const struct stat& about) {
  return {.is_folder = S_ISDIR(about.st_mode),
          .size = about.st_size,
          .version = KeyOfTime(about.st_mtim),
          .change_time = KeyOfTime(about.st_ctim),
          .inode = about.st_ino,
          .attributes = CombineKeys(
              {about.st_mode, about.st_uid, about.st_gid, about.st_nlink})};
}

class LocalFile : public File {
 public:
  explicit LocalFile(internal::FileDescriptor file) : file_(std::move(file)) {}

  absl::StatusOr<size_t> Read(int64_t offset,
                              std::span<char> out) const override {
    while (true) {
      const ssize_t count = pread(file_.get(), out.data(), out.size(), offset);
      if (count >= 0) return count;
      if (errno != EINTR) return SystemError(errno, "cannot read it");
    }
  }

  absl::StatusOr<Buffer> Map(int64_t size) const override {
    void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, file_.get(), 0);
    if (data == MAP_FAILED) return SystemError(errno, "cannot map it");
    return Buffer::Wrap(data, size, {}, [data, size] { munmap(data, size); });
  }

  absl::StatusOr<FileInfo> Stat() const override {
    struct stat about = {};
    if (fstat(file_.get(), &about) != 0) {
      return SystemError(errno, "cannot look at it");
    }
    return InfoOfLocalFile(about);
  }

 private:
  const internal::FileDescriptor file_;
};

// What follows "file://" is an absolute path, in which no escape is decoded.
absl::StatusOr<std::string> WithoutFileScheme(const std::string& path) {
  constexpr std::string_view kStart = "file://";
  if (internal::SchemeOf(path) != "file") return path;
  if (path.compare(kStart.size(), 1, "/") == 0)
    return path.substr(kStart.size());
  return internal::InvalidArgument(
      "an absolute path must follow file://, as in file:///data/a.csv");
}

class LocalFiles : public FileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(const std::string local, WithoutFileScheme(path));
    struct stat about = {};
    if (stat(local.c_str(), &about) != 0) {
      return SystemError(errno == ENOTDIR ? ENOENT : errno, "cannot open it");
    }
    if (!S_ISDIR(about.st_mode) && !S_ISREG(about.st_mode)) {
      return internal::InvalidArgument(
          "it is a pipe or a device, and readers need a regular file");
    }
    return InfoOfLocalFile(about);
  }

  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    STOKER_ASSIGN_OR_RETURN(const std::string local, WithoutFileScheme(folder));
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(local, error), end;
         !error && entry != end; entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return SystemError(error.value(), "cannot list it");
    return names;
  }

  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(const std::string local, WithoutFileScheme(path));
    STOKER_ASSIGN_OR_RETURN(
        internal::FileDescriptor file,
        internal::OpenRegularFile(local, O_RDONLY, "cannot open it"));
    return std::make_unique<LocalFile>(std::move(file));
  }

  bool IsLocal(const std::string& /*path*/) const override { return true; }
};

}  // namespace

std::shared_ptr<const FileSystem> LocalFileSystem() {
  return std::make_shared<LocalFiles>();
}

namespace internal {

std::vector<Scheme> LocalSchemes() {
  return {{.name = "file", .make = LocalFileSystem}};
}

}  // namespace internal
}  // namespace stoker
