// Changing local files, and counting what is read of them.

#ifndef STOKER_TESTS_READERS_CHANGING_FILES_H_
#define STOKER_TESTS_READERS_CHANGING_FILES_H_

#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "tests/local_storage.h"
#include "tests/test_support.h"

namespace stoker::test {

// Repeats `change` until `path` has another ctime than `like` had, since some
// kernels' clocks for files tick only every few milliseconds.
inline void ChangeVisibly(const std::string& like, const std::string& path,
                          const std::function<void()>& change) {
  const uint64_t before = Ok(LocalFileSystem()->Stat(like)).change_time;
  do {
    change();
  } while (Ok(LocalFileSystem()->Stat(path)).change_time == before);
}

// Writes `path` in place, and gives it the modification time that `like` had.
inline void RewriteKeepingTime(const std::string& like, const std::string& path,
                               const std::string& bytes) {
  const auto time = std::filesystem::last_write_time(like);
  ChangeVisibly(like, path, [&] {
    std::ofstream(path, std::ios::binary) << bytes;
    std::filesystem::last_write_time(path, time);
  });
}

// Overwrites some bytes of a file.
inline void PatchFile(const std::string& path, int64_t offset,
                      const std::string& bytes) {
  ChangeVisibly(path, path, [&] {
    std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
    file.seekp(offset) << bytes;
  });
}

// The header of an IDX file of bytes.
inline std::string IdxHeaderOfBytes(uint32_t rows, uint32_t width) {
  std::string header("\0\0\x08\2", 4);
  for (const uint32_t size : {rows, width}) {
    for (int shift = 24; shift >= 0; shift -= 8) {
      header += static_cast<char>(size >> shift);
    }
  }
  return header;
}

// Writes such a file of zeros, which takes no room on the disk.
inline std::string WriteSparseIdx(const TempDir& folder,
                                  const std::string& name, uint32_t rows,
                                  uint32_t width) {
  std::string path = folder.Write(name, IdxHeaderOfBytes(rows, width));
  std::filesystem::resize_file(path, 12 + int64_t{rows} * width);
  return path;
}

// Counts what is done with local files, which it does not map.
class CountingStorage : public LocalStorage {
 public:
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    ++opens;
    return std::make_unique<Counted>(Ok(LocalStorage::Open(path)), *this);
  }

  mutable std::atomic<int64_t> opens = 0;
  mutable std::atomic<int64_t> bytes = 0;
  mutable std::atomic<int64_t> checks = 0;
  std::function<void()> before_read;
  std::function<void()> after_read;

 private:
  class Counted : public File {
   public:
    Counted(std::unique_ptr<File> file, const CountingStorage& storage)
        : file_(std::move(file)), storage_(storage) {}
    absl::StatusOr<size_t> Read(int64_t offset,
                                std::span<char> out) const override {
      storage_.bytes += std::ssize(out);
      if (storage_.before_read) storage_.before_read();
      absl::StatusOr<size_t> count = file_->Read(offset, out);
      if (storage_.after_read) storage_.after_read();
      return count;
    }
    absl::StatusOr<FileInfo> Stat() const override {
      ++storage_.checks;
      return file_->Stat();
    }

   private:
    const std::unique_ptr<File> file_;
    const CountingStorage& storage_;
  };
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_CHANGING_FILES_H_
