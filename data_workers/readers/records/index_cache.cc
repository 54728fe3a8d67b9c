// Saves and loads record indexes. docs/file-formats.md has the format.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <thread>
#include <utility>

#include "data_workers/readers/records/record_index.h"
#include "data_workers/readers/storage/opening_watch.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"

namespace stoker::internal {
namespace {

constexpr int64_t kIndexMagic = 0x5844'4e49'4b4f'5453;  // "STOKINDX".
constexpr int64_t kIndexVersion = 1;
constexpr absl::Duration kLongestIndexWait = absl::Hours(6);

using IndexHeader = std::array<int64_t, 4>;

// A digest of all that decides where the records lie. It leaves out the paths,
// so files that are moved or mounted elsewhere keep their index.
absl::StatusOr<uint64_t> IndexStamp(const RecordFormat& format) {
  const FileSet& files = format.files();
  STOKER_ASSIGN_OR_RETURN(const uint64_t content, files.Fingerprint());
  uint64_t stamp = HashBytes(
      Cat(format.IndexKey(), " ", files.environment().max_record_bytes),
      content);
  for (int file = 0; file < files.count(); ++file) {
    STOKER_ASSIGN_OR_RETURN(const FileParser* parser, format.Parser(file));
    stamp = CombineKeys({stamp, files.info(file).version,
                         static_cast<uint64_t>(parser->start.offset)});
  }
  return stamp;
}

// The name includes the stamp, so that copies of the data with other
// modification times can share a cache folder.
std::string IndexName(const FileSet& files, uint64_t stamp) {
  constexpr size_t kLongestStem = 64;
  return Cat(BaseName(files.path(0)).substr(0, kLongestStem), "-",
             absl::Hex(stamp, absl::kZeroPad16), ".stoker-index");
}

// Whether the offsets rise and all values are in range. A correct checksum does
// not prove that, since another program may have written the file.
bool IsInOrder(const FileIndex& index) {
  const auto is_in_range = [](int64_t word) {
    return word >= 0 && word < int64_t{1} << 62;
  };
  return std::ranges::all_of(index.offsets, is_in_range) &&
         std::ranges::all_of(index.lines, is_in_range) &&
         std::ranges::adjacent_find(index.offsets, std::greater_equal()) ==
             index.offsets.end();
}

// Returns nothing if the file is absent, damaged or of another version.
std::optional<RecordIndex> LoadIndex(const std::string& path,
                                     const IndexHeader& wanted) {
  const absl::StatusOr<FileDescriptor> file =
      OpenRegularFile(path, O_RDONLY, "");
  struct stat about = {};
  if (!file.ok() || fstat(file->get(), &about) != 0) return std::nullopt;
  int64_t offset = 0;
  uint64_t checksum = 0;
  const auto read = [&](int64_t count, std::vector<int64_t>& words) {
    if (count < 0 || count > (about.st_size - offset) / 8) return false;
    words.resize(count);
    const std::span bytes(reinterpret_cast<char*>(words.data()), count * 8);
    if (!ReadFully(file->get(), offset, bytes).ok()) return false;
    offset += count * 8;
    checksum = HashBytes(BytesOfWords(words), checksum);
    return true;
  };
  std::vector<int64_t> words;
  if (!read(wanted.size(), words) || !std::ranges::equal(words, wanted) ||
      !read(wanted.back(), words)) {
    return std::nullopt;
  }
  RecordIndex index(words.size());
  for (size_t i = 0; i < index.size(); ++i) {
    if (!read(words[i], index[i].offsets) ||
        !read((words[i] + kRecordsPerLineMark - 1) / kRecordsPerLineMark,
              index[i].lines) ||
        !IsInOrder(index[i])) {
      return std::nullopt;
    }
  }
  const auto expected = static_cast<int64_t>(checksum);
  if (!read(1, words) || words[0] != expected) return std::nullopt;
  return index;
}

absl::Status SaveIndex(const std::string& path, const IndexHeader& header,
                       const RecordIndex& index) {
  STOKER_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  uint64_t checksum = 0;
  // Append's errors can be ignored, since Commit then fails too.
  const auto write = [&](std::span<const int64_t> words) {
    checksum = HashBytes(BytesOfWords(words), checksum);
    file.Append(BytesOfWords(words)).IgnoreError();
  };
  std::vector<int64_t> counts;
  counts.reserve(index.size());
  for (const FileIndex& part : index)
    counts.push_back(std::ssize(part.offsets));
  write(header);
  write(counts);
  for (const FileIndex& part : index) {
    write(part.offsets);
    write(part.lines);
  }
  write(std::array{static_cast<int64_t>(checksum)});
  return file.Commit();
}

// The lock lasts until the result is closed, or its process ends.
absl::StatusOr<FileDescriptor> LockIndex(const std::string& path,
                                         const ReaderEnvironment& environment) {
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file.is_open()) return SystemError(errno, Cat("cannot create ", path));
  const TimeoutGuard guard(
      environment.context,
      Cat("waiting for the rank that holds ", path, " to build the index"),
      kLongestIndexWait);
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    // On storage without locks, each rank builds the index for itself.
    if (errno != EWOULDBLOCK && errno != EINTR) break;
    STOKER_RETURN_IF_ERROR(guard.status());
    STOKER_RETURN_IF_ERROR(environment.opening->status());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return file;
}

}  // namespace

absl::StatusOr<RecordIndex> CachedIndex(const RecordFormat& format,
                                        const std::string& folder,
                                        const std::string& key) {
  STOKER_ASSIGN_OR_RETURN(const uint64_t stamp, IndexStamp(format));
  const IndexHeader header = {kIndexMagic, kIndexVersion,
                              static_cast<int64_t>(stamp),
                              format.files().count()};
  const std::string path = Cat(folder, "/", IndexName(format.files(), stamp));
  if (auto index = LoadIndex(path, header)) return *std::move(index);

  const OptionFault folder_fault = {key, /*in_file=*/true};
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return BlameOption(
        SystemError(error.value(), Cat("cannot create index_cache ", folder)),
        folder_fault);
  }
  const ReaderEnvironment& environment = format.files().environment();
  const absl::StatusOr<FileDescriptor> lock =
      LockIndex(path + ".lock", environment);
  STOKER_RETURN_IF_ERROR(BlameOption(lock.status(), folder_fault));
  if (auto index = LoadIndex(path, header)) return *std::move(index);
  if (std::filesystem::exists(path, error)) {
    environment.context->Log(
        LogLevel::kWarning,
        Cat(path, " is damaged or of another version; building it again"));
  }
  STOKER_ASSIGN_OR_RETURN(RecordIndex index, BuildIndex(format));
  STOKER_RETURN_IF_ERROR(
      BlameOption(SaveIndex(path, header, index), folder_fault));
  return index;
}

}  // namespace stoker::internal
