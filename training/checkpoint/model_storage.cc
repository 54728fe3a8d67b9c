#include "training/checkpoint/model_storage.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <system_error>
#include <utility>

#include "data_workers/readers/storage/paths.h"
#include "data_workers/readers/storage/remote/retries.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "data_workers/readers/storage/scheme.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"
#include "workspace/base/text.h"
#include "workspace/tensor/safetensors_bytes.h"

namespace stoker::internal {
namespace {

// Reads a remote file in requests of a moderate size, so that a run of small
// tensors shares one, and a failure wastes little.
class RemoteModelFile {
 public:
  RemoteModelFile(std::unique_ptr<File> file, const FileInfo& info)
      : file_(std::move(file)), info_(info) {}

  absl::Status Read(int64_t offset, std::span<char> out) {
    while (!out.empty()) {
      if (offset < start_ || offset >= start_ + std::ssize(window_)) {
        STOKER_RETURN_IF_ERROR(MoveWindowTo(offset));
      }
      const size_t count =
          window_.copy(out.data(), out.size(), offset - start_);
      out = out.subspan(count);
      offset += static_cast<int64_t>(count);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status MoveWindowTo(int64_t offset) {
    // The first request is small, since it may be for a header alone.
    const int64_t wanted = window_.empty() ? 1 << 20 : 16 << 20;
    std::string bytes = std::exchange(window_, {});
    bytes.resize(std::clamp<int64_t>(info_.size - offset, 0, wanted));
    STOKER_ASSIGN_OR_RETURN(const size_t count, file_->Read(offset, bytes));
    STOKER_RETURN_IF_ERROR(CheckUnchanged());
    if (count == 0) {
      return absl::DataLossError(Cat("the file ends before byte ", offset));
    }
    bytes.resize(count);
    window_ = std::move(bytes);
    start_ = offset;
    return absl::OkStatus();
  }

  absl::Status CheckUnchanged() const {
    const absl::StatusOr<FileInfo> now = file_->Stat();
    if (absl::IsUnimplemented(now.status())) return absl::OkStatus();
    STOKER_RETURN_IF_ERROR(now.status());
    if (now->size == info_.size && now->version == info_.version &&
        (info_.inode == 0 || now->inode == info_.inode)) {
      return absl::OkStatus();
    }
    return FailedPrecondition("it was replaced while it was read");
  }

  const std::unique_ptr<File> file_;
  const FileInfo info_;
  std::string window_;
  int64_t start_ = 0;  // The offset of `window_` in the file.
};

absl::StatusOr<ByteSource> OpenRemoteModelFile(const FileSystem& storage,
                                               const std::string& url) {
  STOKER_ASSIGN_OR_RETURN(const FileInfo info, storage.Stat(url));
  if (info.is_folder) return InvalidArgument("it is a folder");
  STOKER_ASSIGN_OR_RETURN(std::unique_ptr<File> file,
                          storage.OpenListed(url, info));
  const auto reader = std::make_shared<RemoteModelFile>(std::move(file), info);
  return ByteSource{info.size, [reader](int64_t offset, std::span<char> out) {
                      return reader->Read(offset, out);
                    }};
}

// The URL of a file in the same folder. A web address keeps its query, which
// may sign for the whole folder.
std::string UrlBeside(std::string_view url, std::string_view location) {
  const size_t query = SchemeOf(url).starts_with("http")
                           ? std::min(url.find('?'), url.size())
                           : url.size();
  return Cat(FolderOf(url.substr(0, query)), location, url.substr(query));
}

std::string Cannot(std::string_view verb, std::string_view path) {
  return Cat("cannot ", verb, " ", QuotedPath(path));
}

}  // namespace

std::optional<std::string> OnLocalDisk(const std::string& path) {
  const std::string scheme = SchemeOf(path);
  if (scheme.empty()) return path;
  std::string rest = path.substr(scheme.size() + 3);
  if (scheme == "file" && rest.starts_with('/')) return rest;
  return std::nullopt;
}

std::string QuotedPath(std::string_view path) {
  return Quoted(WithoutSecrets(path));
}

ModelStorage::ModelStorage(std::shared_ptr<const FileSystem> file_system,
                           std::shared_ptr<Context> context) {
  if (file_system == nullptr) file_system = FileSystemByScheme();
  if (context == nullptr) {
    context = Context::Create({.timeline_from_environment = false});
  }
  remote_ = WithRetries(std::move(file_system), std::move(context));
}

absl::StatusOr<bool> ModelStorage::IsFolder(const std::string& path) const {
  if (const auto local = OnLocalDisk(path)) {
    std::error_code ignored;
    return std::filesystem::is_directory(*local, ignored);
  }
  const absl::StatusOr<FileInfo> info = remote_->Stat(path);
  if (!info.ok()) return Annotate(info.status(), Cannot("read", path));
  return info->is_folder;
}

absl::StatusOr<std::vector<std::string>> ModelStorage::List(
    const std::string& folder) const {
  const std::optional<std::string> local = OnLocalDisk(folder);
  if (!local) {
    auto names = remote_->List(folder);
    if (names.ok()) return names;
    return Annotate(names.status(), Cannot("list", folder));
  }
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(*local, error), end;
       !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return SystemError(error.value(), Cannot("list", folder));
  return names;
}

absl::StatusOr<std::string> ModelStorage::Read(const std::string& path,
                                               size_t max_bytes) const {
  if (const auto local = OnLocalDisk(path)) return ReadFile(*local, max_bytes);
  std::string bytes;
  const absl::Status status = CallCatching([&] {
    STOKER_ASSIGN_OR_RETURN(const ByteSource file,
                            OpenRemoteModelFile(*remote_, path));
    if (std::cmp_greater(file.size, max_bytes)) {
      return absl::ResourceExhaustedError(Cat(
          "it is larger than ", FormatBytes(static_cast<double>(max_bytes))));
    }
    bytes.resize(file.size);
    return file.read(0, bytes);
  });
  if (!status.ok()) return Annotate(status, Cannot("read", path));
  return bytes;
}

absl::Status ModelStorage::Write(
    const std::string& path, std::span<const std::string_view> pieces) const {
  if (const auto local = OnLocalDisk(path)) {
    return WritePiecesAtomically(*local, pieces);
  }
  return Annotate(remote_->Write(path, pieces), Cannot("write", path));
}

absl::Status ModelStorage::Remove(const std::string& path) const {
  const std::string what = Cannot("remove", path);
  if (const auto local = OnLocalDisk(path)) {
    return unlink(local->c_str()) == 0 ? absl::OkStatus()
                                       : SystemError(errno, what);
  }
  // An attempt whose answer was lost may have removed it.
  const absl::Status status = remote_->Remove(path);
  return absl::IsNotFound(status) ? absl::OkStatus() : Annotate(status, what);
}

absl::StatusOr<Safetensors> ModelStorage::ReadTensors(const std::string& path,
                                                      MemoryPool* pool,
                                                      bool with_tensors) const {
  const std::string what = Cannot("read", path);
  const std::optional<std::string> local = OnLocalDisk(path);
  const absl::StatusOr<ByteSource> file =
      local ? OpenByteSource(*local, O_RDONLY, what)
            : OpenRemoteModelFile(*remote_, path);
  if (!file.ok()) return local ? file.status() : Annotate(file.status(), what);
  auto contents = ParseSafetensors(*file, pool, with_tensors);
  if (!contents.ok()) return Annotate(contents.status(), what);
  return contents;
}

absl::Status ModelStorage::WriteTensors(const std::string& path,
                                        const Safetensors& contents) const {
  std::string header;
  const auto pieces = SafetensorsPieces(contents, header);
  if (!pieces.ok()) return Annotate(pieces.status(), Cannot("write", path));
  return Write(path, *pieces);
}

absl::StatusOr<ModelFiles> ModelStorage::ReadOnnx(
    const std::string& path) const {
  const std::optional<std::string> local = OnLocalDisk(path);
  ModelFiles files = {.path = local.value_or(WithoutSecrets(path))};
  STOKER_ASSIGN_OR_RETURN(files.bytes, Read(path, kMaxOnnxBytes));
  if (!local) {
    files.open_external = [remote = remote_,
                           path](const std::string& location) {
      return OpenRemoteModelFile(*remote, UrlBeside(path, location));
    };
  }
  return files;
}

absl::StatusOr<Model> ModelStorage::LoadOnnx(const std::string& path,
                                             const OnnxOptions& options) const {
  STOKER_ASSIGN_OR_RETURN(ModelFiles files, ReadOnnx(path));
  return LoadOnnxFiles(std::move(files), options);
}

}  // namespace stoker::internal
