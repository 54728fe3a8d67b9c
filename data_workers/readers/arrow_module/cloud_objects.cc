#include "data_workers/readers/arrow_module/cloud_objects.h"

#include <arrow/io/interfaces.h>
#include <arrow/util/io_util.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <tuple>
#include <utility>

#include <absl/strings/match.h>
#include <absl/time/time.h>

#include "stoker/random.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// A listing may give fractions of a second, but a header does not.
FileInfo InfoOfListed(const arrow::fs::FileInfo& listed) {
  if (listed.IsDirectory()) return {.is_folder = true};
  const auto time = std::chrono::floor<std::chrono::seconds>(listed.mtime());
  return {.size = listed.size(),
          .version = static_cast<uint64_t>(time.time_since_epoch().count())};
}

// Destroying an open stream would publish the part that it has.
void KeepUnpublished(std::shared_ptr<arrow::io::OutputStream> stream) {
  static auto& mutex = *new std::mutex();
  static auto& kept =
      *new std::vector<std::shared_ptr<arrow::io::OutputStream>>();
  const std::lock_guard lock(mutex);
  kept.push_back(std::move(stream));
}

arrow::Status SendPieces(arrow::io::OutputStream& stream,
                         std::span<const std::string_view> pieces) {
  // Arrow copies the parts that it uploads in the background, so a flush after
  // this many bytes bounds the memory.
  constexpr size_t kBytesInFlight = 80 << 20;
  size_t unflushed = 0;
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const std::string_view some = piece.substr(0, kBytesInFlight - unflushed);
      ARROW_RETURN_NOT_OK(stream.Write(some));
      piece.remove_prefix(some.size());
      unflushed = (unflushed + some.size()) % kBytesInFlight;
      if (unflushed == 0) ARROW_RETURN_NOT_OK(stream.Flush());
    }
  }
  return stream.Close();
}

arrow::Status UploadPieces(arrow::fs::FileSystem& client,
                           const std::string& path,
                           std::span<const std::string_view> pieces) {
  ARROW_ASSIGN_OR_RAISE(auto stream, client.OpenOutputStream(path));
  arrow::Status status;
  try {
    status = SendPieces(*stream, pieces);
  } catch (const std::exception& error) {
    status = arrow::Status::UnknownError(error.what());
  }
  if (!stream->closed() && !stream->Abort().ok())
    KeepUnpublished(std::move(stream));
  return status;
}

}  // namespace

arrow::Result<FileInfo> StatObject(arrow::fs::FileSystem& client,
                                   const std::string& path) {
  ARROW_ASSIGN_OR_RAISE(const auto file, client.OpenInputFile(path));
  ARROW_ASSIGN_OR_RAISE(const auto metadata, file->ReadMetadata());
  FileInfo info;
  ARROW_ASSIGN_OR_RAISE(info.size, file->GetSize());
  // Cloud Storage lists an object with the time of its creation.
  const char* time_key =
      client.type_name() == "gcs" ? "timeCreated" : "Last-Modified";
  for (int64_t i = 0; metadata != nullptr && i < metadata->size(); ++i) {
    const std::string& value = metadata->value(i);
    if (absl::EqualsIgnoreCase(metadata->key(i), "ETag"))
      info.inode = HashBytes(value);
    if (absl::Time time;
        metadata->key(i) == time_key &&
        absl::ParseTime(absl::RFC3339_full, value, &time, nullptr)) {
      info.version = absl::ToUnixSeconds(time);
    }
  }
  return info;
}

arrow::Result<FileInfo> StatObjectOrFolder(arrow::fs::FileSystem& client,
                                           const std::string& path) {
  // The right to list a bucket does not include the right to look it up.
  if (path.find('/') == std::string::npos) return FileInfo{.is_folder = true};
  arrow::Result<FileInfo> object = StatObject(client, path);
  const bool may_be_folder =
      object.ok()
          ? object->size == 0
          : arrow::internal::ErrnoFromStatus(object.status()) == ENOENT ||
                object.status().message().starts_with("Not a regular file");
  if (!may_be_folder) return object;
  ARROW_ASSIGN_OR_RAISE(const arrow::fs::FileInfo found,
                        client.GetFileInfo(path));
  if (found.IsDirectory()) return FileInfo{.is_folder = true};
  return object;
}

arrow::Result<std::vector<FolderEntry>> ListObjects(
    arrow::fs::FileSystem& client, const std::string& folder) {
  arrow::fs::FileSelector selector;
  selector.base_dir = folder;
  // Otherwise Arrow leaves out those of its folders that have no marker.
  selector.recursive = client.type_name() == "gcs";
  ARROW_ASSIGN_OR_RAISE(const auto listing, client.GetFileInfo(selector));
  std::map<std::string, FileInfo> by_name;
  for (const arrow::fs::FileInfo& listed : listing) {
    const std::string below =
        listed.path().substr(std::min(folder.size() + 1, listed.path().size()));
    const std::string name = below.substr(0, below.find('/'));
    if (name.empty() || name == "." || name == "..") {
      return arrow::Status::Invalid(
          "a key in it has nothing, \".\" or \"..\" between two slashes, "
          "and so cannot be read");
    }
    const FileInfo info =
        name == below ? InfoOfListed(listed) : FileInfo{.is_folder = true};
    if (info.size == 0 && name.ends_with("_$folder$")) continue;
    const auto [entry, is_new] = by_name.emplace(name, info);
    if (!is_new && info.size + entry->second.size > 0) {
      return arrow::Status::Invalid(Quoted(name),
                                    " is both an object and a folder in it");
    }
    if (info.is_folder) entry->second = info;
  }
  std::vector<FolderEntry> entries;
  entries.reserve(by_name.size());
  for (const auto& [name, info] : by_name) entries.push_back({name, info});
  return entries;
}

arrow::Result<int64_t> ReadObject(arrow::fs::FileSystem& client,
                                  const std::string& path, int64_t offset,
                                  std::span<char> out) {
  // Given a size, Arrow opens an object without a request.
  arrow::fs::FileInfo object(path, arrow::fs::FileType::File);
  object.set_size(offset + std::ssize(out));
  ARROW_ASSIGN_OR_RAISE(const auto file, client.OpenInputFile(object));
  return file->ReadAt(offset, std::ssize(out), out.data());
}

arrow::Status WriteObject(arrow::fs::FileSystem& client,
                          const std::string& path,
                          std::span<const std::string_view> pieces) {
  if (client.type_name() != "abfs") return UploadPieces(client, path, pieces);
  // Arrow begins a blob by emptying it, and only some accounts can rename one.
  // The hidden name has the form that AtomicFile gives it.
  const size_t name = path.rfind('/') + 1;
  const std::string hidden =
      Cat(path.substr(0, name), ".", path.substr(name), ".",
          absl::Hex(std::random_device()()), ".tmp");
  arrow::Status status = UploadPieces(client, hidden, pieces);
  if (status.ok()) status = client.CopyFile(hidden, path);
  std::ignore = client.DeleteFile(hidden);
  return status;
}

}  // namespace stoker::internal
