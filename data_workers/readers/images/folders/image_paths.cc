#include "data_workers/readers/images/folders/image_paths.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include <absl/strings/str_join.h>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/storage/remote/remote_storage.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "data_workers/readers/storage/scheme.h"
#include "stoker/stage_timer.h"
#include "stoker/transform.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// One image of one sample.
struct NamedImage {
  FoundFile file;
  Prefetched prefetched;
  std::string bytes;
  absl::Status status;
};

bool IsAbsolutePath(std::string_view path) {
  return path.starts_with('/') || !SchemeOf(path).empty();
}

std::string JoinImagePath(const std::string& folder, std::string name) {
  std::ranges::replace(name, '\\', '/');  // As a table from Windows has them.
  if (SchemeOf(folder).empty() || name.find("./") == std::string::npos) {
    return folder + name;
  }
  // Object stores take "." and ".." as names.
  const size_t root =
      std::min(folder.find('/', folder.find("://") + 3), folder.size());
  return folder.substr(0, root) +
         std::filesystem::path(folder.substr(root) + name)
             .lexically_normal()
             .string();
}

class ImagePathReader {
 public:
  ImagePathReader(ReaderEnvironment environment, ImagePaths blobs,
                  bool has_folder_blob)
      : environment_(std::move(environment)),
        blobs_(std::move(blobs)),
        has_folder_blob_(has_folder_blob) {}

  absl::Status operator()(FetchContext& ctx, const Samples& in,
                          Chunk& out) const {
    const StageTimer timer(Stage::kRead);
    const size_t columns = blobs_.paths.size();
    std::vector<NamedImage> images(in.size() * columns);
    for (size_t i = 0; i < images.size(); ++i) {
      STOKER_RETURN_IF_ERROR(
          Locate(in, i / columns, blobs_.paths[i % columns], images[i]));
    }
    STOKER_RETURN_IF_ERROR(LoadAll(ctx, images));
    std::vector<std::vector<std::string_view>> kept(columns);
    for (int64_t sample = 0; sample < in.size(); ++sample) {
      const auto own = std::span(images).subspan(sample * columns, columns);
      const auto bad = std::ranges::find_if(
          own, [](const NamedImage& image) { return !image.status.ok(); });
      if (bad != own.end()) {
        const absl::Status error = Annotate(bad->status, in.Describe(sample));
        STOKER_RETURN_IF_ERROR(
            IsFaultOfRecord(error) ? ctx.SkipBadRecord(sample, error) : error);
        continue;
      }
      for (size_t i = 0; i < columns; ++i) kept[i].push_back(own[i].bytes);
    }
    for (size_t i = 0; i < columns; ++i) {
      STOKER_RETURN_IF_ERROR(out.TryAddTensor(
          blobs_.images[i], Tensor::FromStrings(kept[i], &ctx.pool())));
    }
    return absl::OkStatus();
  }

 private:
  // Sets the image's path, or its status for a bad record. An error that is
  // returned lies in the options.
  absl::Status Locate(const Samples& in, int64_t sample,
                      const std::string& blob, NamedImage& image) const {
    constexpr size_t kLongestPath = 8192;
    const Tensor& paths = in[blob];
    if (paths.type() != DataType::kBytes || paths.is_ragged() ||
        paths.num_elements() != paths.dim(0)) {
      return InvalidArgument("blob ", Quoted(blob), " holds ", paths.Describe(),
                             ", not an image's path");
    }
    const std::string name(paths.String(sample));
    const std::string& folder =
        blobs_.folders[has_folder_blob_
                           ? in[kImageFolderBlob].Span<int32_t>()[sample]
                           : 0];
    if (name.empty() || name.size() > kLongestPath ||
        name.find('\0') != std::string::npos) {
      image.status = InvalidArgument("field ", Quoted(blob), " holds no path: ",
                                     QuotedStart(WithoutSecrets(name)));
    } else if (!IsAbsolutePath(name)) {
      if (blobs_.folders.size() > 1 && !has_folder_blob_) {
        return InvalidArgument(
            "the tables lie in several folders, so set option image_root to "
            "the one where paths such as ",
            Quoted(name), " start");
      }
      image.file.path = JoinImagePath(folder, name);
    } else if (environment_.remote->IsLocal(name) &&
               !environment_.remote->IsLocal(folder)) {
      return InvalidArgument(
          in.Describe(sample), ": a remote table names ", Quoted(name),
          " on this host; set option image_root to a local folder to allow it");
    } else {
      image.file.path = name;
    }
    return absl::OkStatus();
  }

  // It takes two round trips for all remote files: one for their sizes, and one
  // for their bytes.
  absl::Status LoadAll(FetchContext& ctx, std::span<NamedImage> images) const {
    const RemoteStorage& storage = *environment_.remote;
    std::vector<NamedImage*> located;
    std::vector<std::string> paths;
    for (NamedImage& image : images) {
      if (!image.status.ok()) continue;
      located.push_back(&image);
      paths.push_back(image.file.path);
    }
    const std::vector<absl::StatusOr<FileInfo>> found = storage.StatAll(paths);
    for (size_t i = 0; i < located.size(); ++i) {
      NamedImage& image = *located[i];
      image.status = CheckFound(paths[i], found[i]);
      if (!image.status.ok()) continue;
      image.file.info = *found[i];
      image.prefetched = storage.Prefetch(image.file, 0, found[i]->size);
    }
    for (NamedImage* image : located) {
      if (ctx.cancelled()) return ReadingStopped();
      const FoundFile& file = image->file;
      const std::string shown = WithoutSecrets(file.path);
      if (image->status.ok()) {
        ctx.SetNote(shown);
        image->bytes.resize(file.info.size);
        image->status = ReadUnchanged(*environment_.file_system, file.path,
                                      file.info, image->bytes);
        image->prefetched = nullptr;
        ctx.SetNote("");
      }
      image->status = Annotate(image->status, shown);
    }
    return absl::OkStatus();
  }

  absl::Status CheckFound(const std::string& path,
                          const absl::StatusOr<FileInfo>& info) const {
    if (!info.ok()) {
      // For a missing file the table is at fault, and not the storage.
      return absl::IsNotFound(info.status()) ||
                     environment_.remote->IsLocal(path)
                 ? info.status()
                 : AsFaultOfStorage(info.status());
    }
    if (info->is_folder) return InvalidArgument("it is a folder");
    return CheckImageFileSize(environment_, *info);
  }

  ReaderEnvironment environment_;
  ImagePaths blobs_;
  bool has_folder_blob_;
};

}  // namespace

absl::Status CheckImageFileSize(const ReaderEnvironment& environment,
                                const FileInfo& info) {
  if (info.size <= environment.max_record_bytes) return absl::OkStatus();
  return InvalidArgument("the file has ", info.size,
                         " bytes, which is more than max_record_bytes (",
                         environment.max_record_bytes, ")");
}

absl::StatusOr<DataSource> ReadImagePaths(DataSource source,
                                          const ReaderEnvironment& environment,
                                          ImagePaths blobs) {
  const bool has_folder_blob =
      std::ranges::count(source.blobs(), kImageFolderBlob) > 0;
  Transform transform = {
      .name = "image_paths",
      .inputs = blobs.paths,
      .outputs = blobs.images,
      .drop = blobs.paths,
      .fingerprint =
          HashBytes(absl::StrJoin(blobs.paths, ","), blobs.fingerprint)};
  if (has_folder_blob) transform.drop.emplace_back(kImageFolderBlob);
  transform.apply =
      ImagePathReader(environment, std::move(blobs), has_folder_blob);
  return Apply(std::move(source), std::move(transform));
}

}  // namespace stoker::internal
