#include "data_workers/readers/images/folders/image_listing.h"

#include <algorithm>
#include <memory>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>

#include "data_workers/readers/images/codecs/codec.h"
#include "data_workers/readers/storage/duplicate_files.h"
#include "data_workers/readers/storage/file_set.h"
#include "data_workers/readers/storage/in_parallel.h"
#include "data_workers/readers/storage/paths.h"
#include "data_workers/readers/storage/stand_ins.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr std::string_view kOtherImageExtensions[] = {
    "ppm", "pgm", "pbm", "avif", "heic", "heif", "jxl", "jp2"};

bool HasExtensionIn(std::string_view path,
                    std::span<const std::string_view> extensions) {
  const std::string_view own = path.substr(path.rfind('.') + 1);
  return own.size() < path.size() &&
         std::ranges::any_of(extensions, [&](std::string_view extension) {
           return absl::EqualsIgnoreCase(ToAbsl(own), ToAbsl(extension));
         });
}

bool IsImageMetadata(const FoundFile& file) {
  return std::ranges::count(kImageMetadataNames, BaseName(file.path)) > 0;
}

// A file that is named like an image counts as one, so that a broken one is an
// error. A TIFF needs its name, since cameras' raw files start like one.
absl::StatusOr<bool> IsImageFile(const FileSystem& file_system,
                                 const FoundFile& file, bool only_jpeg_or_png) {
  const std::span<const std::string_view> extensions = kImageExtensions;
  if (HasExtensionIn(file.path,
                     only_jpeg_or_png ? extensions.first(5) : extensions)) {
    return true;
  }
  STOKER_RETURN_IF_ERROR(CheckPulledByDvc(file_system, file.path));
  std::string start(std::min<int64_t>(file.info.size, kImageSignatureBytes),
                    '\0');
  const absl::StatusOr<std::unique_ptr<File>> opened =
      file_system.OpenListed(file.path, file.info);
  STOKER_RETURN_IF_ERROR(
      Annotate(opened.ok() ? ReadExactly(**opened, 0, start) : opened.status(),
               file.path));
  return only_jpeg_or_png ? IsPng(start) || IsJpeg(start)
                          : IsDecodableImage(start) && !IsTiff(start);
}

absl::StatusOr<std::vector<std::string>> ListFolders(
    const FileSystem& file_system, const ImageRoot& root) {
  absl::flat_hash_set<std::string_view> filled;
  for (const FoundFile& image : root.images) {
    filled.insert(root.FolderHolding(image));
  }
  filled.erase(std::string_view());
  if (filled.empty()) return std::vector<std::string>();
  absl::StatusOr<std::vector<std::string>> names = file_system.List(root.path);
  STOKER_RETURN_IF_ERROR(Annotate(names.status(), root.path));
  std::erase_if(*names, [&](const std::string& name) {
    return !filled.contains(name) &&
           (IsHiddenOrJunk(name) || !file_system.Stat(Cat(root.path, "/", name))
                                         .value_or(FileInfo())
                                         .is_folder);
  });
  std::ranges::sort(*names, NaturalLess);
  return names;
}

// An image that has a decodable one of its name beside it is not lost.
absl::Status CheckNoImageIsLost(const std::vector<std::string>& others,
                                FileList images,
                                const KeyValueOptions& options) {
  if (others.empty()) return absl::OkStatus();
  const auto stem = [](std::string_view path) {
    return path.substr(0, path.rfind('.'));
  };
  absl::flat_hash_set<std::string_view> stems;
  for (const FoundFile* image : images) stems.insert(stem(image->path));
  for (const std::string& path : others) {
    if (stems.contains(stem(path)) || stems.contains(path)) continue;
    return InvalidArgument(path, ": it is not ", kDecodableImages,
                           ". Convert such images, or set ",
                           options.FullKey(kOtherImagesOption),
                           "=decodable to do without them");
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view ImageRoot::FolderHolding(const FoundFile& image) const {
  if (!is_folder) return {};
  const std::string_view rest =
      std::string_view(image.path).substr(Below(image));
  const size_t slash = rest.find('/');
  return slash == rest.npos ? "" : rest.substr(0, slash);
}

absl::StatusOr<ImageListing> ListImages(const ReaderEnvironment& environment,
                                        const std::vector<FoundFile>& roots,
                                        KeyValueOptions& options) {
  // This covers the pointers of Git LFS and git-annex, and spares the many
  // images of a set such as MNIST from being opened.
  constexpr int64_t kLargestPointer = 144;
  const std::string other_images = options.Choice(kOtherImagesOption);
  STOKER_RETURN_IF_ERROR(options.status());
  const FileSystem& file_system = *environment.file_system;
  ImageListing listing;
  std::vector<std::string> others;
  for (const FoundFile& named : roots) {
    ImageRoot& root =
        listing.roots.emplace_back(ImageRoot{named.path, named.info.is_folder});
    if (!root.is_folder) {
      (IsImageMetadata(named) ? root.metadata : root.images).push_back(named);
      listing.passed_over += std::ssize(root.metadata);
      continue;
    }
    STOKER_ASSIGN_OR_RETURN(
        std::vector<FoundFile> found,
        WalkFolder(file_system, root.path, listing.passed_over));
    root.images.reserve(found.size());
    std::vector<char> is_image(found.size());
    STOKER_RETURN_IF_ERROR(ForEachFile(
        environment, static_cast<int>(found.size()),
        [&](int i) -> absl::Status {
          STOKER_ASSIGN_OR_RETURN(
              is_image[i],
              IsImageFile(file_system, found[i], other_images == "skip"));
          return absl::OkStatus();
        }));
    for (FoundFile& file : found) {
      if (is_image[&file - found.data()] != 0) {
        root.images.push_back(std::move(file));
        continue;
      }
      ++listing.passed_over;
      if (IsImageMetadata(file)) root.metadata.push_back(file);
      if (other_images == "error" &&
          HasExtensionIn(file.path, kOtherImageExtensions)) {
        others.push_back(std::move(file.path));
      }
    }
    STOKER_ASSIGN_OR_RETURN(root.folders, ListFolders(file_system, root));
  }

  std::vector<const FoundFile*> images;
  absl::flat_hash_set<std::string_view> seen;
  for (const ImageRoot& root : listing.roots) {
    listing.images += std::ssize(root.images);
    // A root that comes again was written twice on purpose.
    if (!seen.insert(root.path).second) continue;
    for (const FoundFile& image : root.images) images.push_back(&image);
  }
  STOKER_RETURN_IF_ERROR(
      ForEachFile(environment, static_cast<int>(images.size()), [&](int i) {
        return i == 0 || images[i]->info.size <= kLargestPointer
                   ? CheckNotStandIn(file_system, *images[i])
                   : absl::OkStatus();
      }));
  if (images.empty()) {
    return absl::NotFoundError(
        Cat(roots[0].path, ": there is no ",
            other_images == "skip" ? "JPEG or PNG" : kDecodableImages,
            " image in it (", listing.passed_over,
            " other files were passed over)"));
  }
  STOKER_RETURN_IF_ERROR(CheckNoImageIsLost(others, images, options));
  STOKER_RETURN_IF_ERROR(CheckReachedOnce(environment, images, Links::kAllow));
  return listing;
}

}  // namespace stoker::internal
