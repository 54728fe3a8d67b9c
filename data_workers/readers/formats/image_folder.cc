// The format images, in which each class has a folder of image files, or a
// table of metadata describes them.

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/formats/format_table.h"
#include "data_workers/readers/images/codecs/codec.h"
#include "data_workers/readers/images/folders/class_folders.h"
#include "data_workers/readers/images/folders/image_listing.h"
#include "data_workers/readers/images/folders/image_metadata.h"
#include "data_workers/readers/images/folders/image_paths.h"
#include "data_workers/readers/storage/environment.h"
#include "data_workers/readers/storage/file_set.h"
#include "data_workers/readers/storage/remote/remote_storage.h"
#include "data_workers/sampling/prefetch.h"
#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

struct LabelledFile {
  std::string path;
  FileInfo info;
  int64_t label = 0;
  uint64_t identity = 0;  // A hash of the path from the class's folder on.
};

// A data set with a record for each file. It gives the encoded bytes, which a
// transform decodes later.
class ImageFolders final : public Dataset {
 public:
  ImageFolders(ReaderEnvironment environment, std::vector<LabelledFile> files,
               uint64_t content_digest)
      : environment_(std::move(environment)),
        files_(std::move(files)),
        content_digest_(content_digest) {
    for (const LabelledFile& file : files_) {
      fingerprint_ = CombineKeys({fingerprint_, file.identity,
                                  static_cast<uint64_t>(file.info.size),
                                  static_cast<uint64_t>(file.label)});
    }
  }

  int64_t size() const override { return std::ssize(files_); }
  std::vector<std::string> blobs() const override { return {"image", "label"}; }
  uint64_t fingerprint() const override { return fingerprint_; }
  uint64_t content_digest() const override { return content_digest_; }
  uint64_t identity(int64_t record) const override {
    return files_[record].identity;
  }
  std::string Describe(int64_t record) const override {
    return files_[record].path;
  }

  Prefetched Prefetch(std::span<const int64_t> records) const override {
    if (!environment_.has_remote()) return nullptr;
    std::vector<Prefetched> images;
    for (const int64_t record : records) {
      const LabelledFile& file = files_[record];
      images.push_back(environment_.remote->Prefetch({file.path, file.info}, 0,
                                                     BytesToRead(file)));
    }
    return HoldTogether(std::move(images));
  }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    const StageTimer timer(Stage::kRead);
    const Prefetched prefetched = Prefetch(records);
    const int64_t count = std::ssize(records);
    int64_t total = 0;
    for (const int64_t record : records) total += BytesToRead(files_[record]);
    STOKER_ASSIGN_OR_RETURN(
        Tensor * images,
        out.TryAllocate("image", TensorLayout{.type = DataType::kBytes,
                                              .shape = {count},
                                              .string_bytes = total}));
    const std::span<int64_t> labels = out.Add<int64_t>("label", {count});
    const std::span<char> bytes(static_cast<char*>(images->mutable_data()),
                                total);
    const std::span<int64_t> offsets = images->mutable_string_offsets();
    offsets[0] = 0;
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (ctx.cancelled()) return ReadingStopped();
      const LabelledFile& file = files_[records[i]];
      ctx.SetNote(file.path);
      const absl::Status status =
          Load(file, bytes.subspan(offsets[kept], BytesToRead(file)));
      ctx.SetNote("");
      if (!status.ok()) {
        if (!IsFaultOfRecord(status)) return Annotate(status, file.path);
        STOKER_RETURN_IF_ERROR(
            ctx.SkipBadRecord(i, Annotate(status, file.path)));
        continue;
      }
      labels[kept] = file.label;
      offsets[kept + 1] = offsets[kept] + file.info.size;
      ++kept;
    }
    if (kept < count) {
      std::ranges::fill(offsets.subspan(kept + 1), total);
      out.Truncate(kept);
    }
    return absl::OkStatus();
  }

 private:
  // A file that is too large gets no room, since Load will refuse it.
  int64_t BytesToRead(const LabelledFile& file) const {
    return file.info.size <= environment_.max_record_bytes ? file.info.size : 0;
  }

  absl::Status Load(const LabelledFile& file, std::span<char> out) const {
    STOKER_RETURN_IF_ERROR(CheckImageFileSize(environment_, file.info));
    return ReadUnchanged(*environment_.file_system, file.path, file.info, out);
  }

  const ReaderEnvironment environment_;
  const std::vector<LabelledFile> files_;
  const uint64_t content_digest_;
  uint64_t fingerprint_ = 0;
};

Likeness ProbeImage(std::string_view head) {
  if (IsPng(head)) return Likeness::kStrong;
  return IsDecodableImage(head) ? Likeness::kWeak : Likeness::kNone;
}

class OpenedImages : public OpenedFiles {
 public:
  explicit OpenedImages(DatasetPtr dataset) : dataset_(std::move(dataset)) {}

  absl::StatusOr<DatasetPtr> Index(
      KeyValueOptions& /*options*/) const override {
    return dataset_;
  }

 private:
  const DatasetPtr dataset_;
};

absl::StatusOr<OpenedFilesPtr> OpenMetadataTable(FormatInput input,
                                                 KeyValueOptions& options) {
  const std::string& path = input.files[0].path;
  const Format* format = FormatOfExtension(path.substr(path.rfind('.') + 1));
  if (format == nullptr) {
    return InvalidArgument(path, ": no format has its extension");
  }
  return format->open(std::move(input), options);
}

absl::StatusOr<OpenedFilesPtr> OpenImageFolders(FormatInput input,
                                                KeyValueOptions& options) {
  STOKER_ASSIGN_OR_RETURN(ImageListing listing,
                          ListImages(input.environment, input.files, options));
  STOKER_ASSIGN_OR_RETURN(ImagesWithMetadata described,
                          OpenImageMetadata(input.environment, listing,
                                            OpenMetadataTable, options));
  if (described.dataset != nullptr) {
    auto opened = std::make_unique<OpenedImages>(std::move(described.dataset));
    opened->image_blobs = std::move(described.images);
    return opened;
  }
  std::erase_if(listing.roots, [](const ImageRoot& root) {
    return !root.is_folder && root.images.empty();  // It is unused metadata.
  });
  STOKER_ASSIGN_OR_RETURN(std::vector<ImageClass> found,
                          SortIntoClasses(listing, options));
  std::vector<std::string> classes;
  std::vector<LabelledFile> files;
  files.reserve(listing.images);
  for (ImageClass& one : found) {
    for (auto& [file, name_start] : one.members) {
      const uint64_t identity = HashBytes(
          std::string_view(file->path).substr(name_start), HashBytes(one.name));
      files.push_back({.path = std::move(file->path),
                       .info = file->info,
                       .label = std::ssize(classes),
                       .identity = identity});
    }
    classes.push_back(std::move(one.name));
  }
  STOKER_ASSIGN_OR_RETURN(
      const uint64_t content,
      DigestOfRecordFiles(input.environment, std::ssize(files), [&](int64_t i) {
        return FoundFile{files[i].path, files[i].info};
      }));
  auto opened = std::make_unique<OpenedImages>(std::make_shared<ImageFolders>(
      std::move(input.environment), std::move(files), content));
  opened->classes = std::move(classes);
  opened->holds_images = true;
  opened->passed_over = listing.passed_over;
  return opened;
}

}  // namespace

std::vector<Format> ImageFolderFormats() {
  return {{.name = "images",
           .blobs = "`image` and `label`, from a folder for each class; or "
                    "`image` and the columns of `metadata.csv`",
           .extensions = {kImageExtensions.begin(), kImageExtensions.end()},
           .notes = {kImageMetadataNames.begin(), kImageMetadataNames.end()},
           .probe = ProbeImage,
           .walks_folders = true,
           .options = {&kClassesOption, &kOtherImagesOption, &kMetadataOption,
                       &kColumnsOption, &kMissingOption},
           .open = OpenImageFolders}};
}

}  // namespace stoker::internal
