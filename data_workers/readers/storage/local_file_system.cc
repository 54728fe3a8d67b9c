#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "stoker/file_system.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"

namespace stoker {
namespace {

using internal::SystemError;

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

 private:
  const internal::FileDescriptor file_;
};

class LocalFiles : public FileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    struct stat about = {};
    if (stat(path.c_str(), &about) != 0) {
      return SystemError(errno == ENOTDIR ? ENOENT : errno, "cannot open it");
    }
    if (!S_ISDIR(about.st_mode) && !S_ISREG(about.st_mode)) {
      return internal::InvalidArgument(
          "it is a pipe or a device, and readers need a regular file");
    }
    return FileInfo{
        S_ISDIR(about.st_mode), about.st_size,
        CombineKeys({static_cast<uint64_t>(about.st_mtim.tv_sec),
                     static_cast<uint64_t>(about.st_mtim.tv_nsec)})};
  }

  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end;
         !error && entry != end; entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return SystemError(error.value(), "cannot list it");
    return names;
  }

  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(
        internal::FileDescriptor file,
        internal::OpenRegularFile(path, O_RDONLY, "cannot open it"));
    return std::make_unique<LocalFile>(std::move(file));
  }
};

}  // namespace

std::shared_ptr<const FileSystem> LocalFileSystem() {
  return std::make_shared<LocalFiles>();
}

}  // namespace stoker
