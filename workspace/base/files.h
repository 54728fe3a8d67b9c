// Reading files, and replacing them so that a crash leaves either the old
// contents or the new.

#ifndef STOKER_WORKSPACE_BASE_FILES_H_
#define STOKER_WORKSPACE_BASE_FILES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Closes a descriptor at the end of its life.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    Reset(std::exchange(other.number_, -1));
    return *this;
  }
  ~FileDescriptor() { Reset(); }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  void Reset(int number = -1);

 private:
  int number_ = -1;
};

// Opens a file, and refuses folders, pipes and devices without blocking on
// them. `flags` are those of open(2). An error starts with `what`.
absl::StatusOr<FileDescriptor> OpenRegularFile(const std::string& path,
                                               int flags,
                                               std::string_view what);

// Writes all of `bytes` at `offset`, and returns 0 or an errno value. Beyond
// the process's limit on file sizes that is EFBIG, and no SIGXFSZ is raised.
int WriteFully(int file, int64_t offset, std::string_view bytes);

// Fills `out` from `offset` on. A file that ends too soon is an error.
absl::Status ReadFully(int file, int64_t offset, std::span<char> out);

// The whole of a file or pipe. More than `max_bytes` is an error.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes = size_t{1} << 31);

// Writes a hidden file beside `path`, which takes its place on Commit. Until
// then the old file stays whole, and the destructor removes the new one. A
// symbolic link is followed, and the old file's permissions are kept.
class AtomicFile {
 public:
  static absl::StatusOr<AtomicFile> Create(const std::string& path);
  AtomicFile(AtomicFile&&) = default;
  AtomicFile& operator=(AtomicFile&&) = delete;
  ~AtomicFile();

  // Writes are not buffered. After one has failed, Commit fails too.
  absl::Status Append(std::string_view bytes) { return WriteAt(size_, bytes); }
  absl::Status WriteAt(int64_t offset, std::string_view bytes);
  // Syncs the file, renames it, and syncs its folder.
  absl::Status Commit();

 private:
  AtomicFile() = default;

  absl::Status Fail(int error_number);
  std::string NextTemporaryName() const;

  std::string path_;  // As given, for messages.
  FileDescriptor folder_;
  std::string name_;
  std::string temporary_name_;  // Empty while the new file has no name.
  FileDescriptor file_;
  int64_t size_ = 0;
  absl::Status status_;
};

absl::Status WriteFileAtomically(const std::string& path,
                                 std::string_view bytes);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_FILES_H_
