#include "data_workers/readers/images/folders/image_metadata.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/images/folders/class_folders.h"
#include "data_workers/readers/images/folders/image_paths.h"
#include "data_workers/readers/images/folders/metadata_numbers.h"
#include "data_workers/readers/storage/in_parallel.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Opens tables with the given options, which the user's do not reach otherwise.
class MetadataOpener {
 public:
  MetadataOpener(const ReaderEnvironment& environment, OpenByExtension open)
      : environment_(environment), open_(open) {}

  absl::StatusOr<std::vector<std::string>> Columns(FoundFile table) const {
    KeyValueOptions none({});
    STOKER_ASSIGN_OR_RETURN(const OpenedFilesPtr files,
                            open_({environment_, {std::move(table)}}, none));
    STOKER_ASSIGN_OR_RETURN(const StreamPtr rows, files->Stream(none));
    return rows->blobs();
  }

  // The rows are held, so that they can be shuffled without a read for each.
  absl::StatusOr<DatasetPtr> Rows(
      std::vector<FoundFile> tables,
      std::map<std::string, std::string> values) const {
    values[std::string(kInMemoryOption.key)] = "true";
    KeyValueOptions options(std::move(values));
    STOKER_ASSIGN_OR_RETURN(const OpenedFilesPtr files,
                            open_({environment_, std::move(tables)}, options));
    STOKER_ASSIGN_OR_RETURN(DatasetPtr rows, files->Index(options));
    STOKER_RETURN_IF_ERROR(options.status());
    return rows;
  }

 private:
  const ReaderEnvironment& environment_;
  const OpenByExtension open_;
};

// The column file_name gives the blob image, and NAME_file_name gives NAME.
absl::StatusOr<ImagePaths> FindFileNameColumns(
    const std::vector<std::string>& columns) {
  ImagePaths found;
  for (const std::string& column : columns) {
    if (column == "file_names" || column.ends_with("_file_names")) {
      return InvalidArgument("the column ", Quoted(column),
                             " holds lists of images, which cannot be read");
    }
    absl::string_view name = column;
    if (name != "file_name" && !absl::ConsumeSuffix(&name, "_file_name")) {
      continue;
    }
    found.paths.push_back(column);
    found.images.emplace_back(column == "file_name" ? "image" : name);
  }
  return found;
}

// The option `columns` may name an image by its blob or by its column. If it
// names none, all of them come. Returns the option for the table itself.
std::string PickWithImages(std::vector<std::string> items, ImagePaths& blobs) {
  ImagePaths named;
  for (size_t i = 0; i < blobs.paths.size(); ++i) {
    if (std::erase(items, blobs.images[i]) + std::erase(items, blobs.paths[i]) >
        0) {
      named.paths.push_back(blobs.paths[i]);
      named.images.push_back(blobs.images[i]);
    }
  }
  if (!named.paths.empty()) blobs = std::move(named);
  items.insert(items.begin(), blobs.paths.begin(), blobs.paths.end());
  return absl::StrJoin(items, ",");
}

std::vector<std::string> TypedBlobs(KeyValueOptions& options) {
  std::vector<Column> columns = ParseColumns(options);
  std::erase_if(columns, [](const Column& column) { return !column.typed; });
  return BlobNames(columns);
}

// All tables in the order of their rows. They must be of one kind and split.
absl::StatusOr<std::vector<FoundFile>> JoinMetadata(
    const ImageListing& listing) {
  std::vector<FoundFile> tables;
  for (const ImageRoot& root : listing.roots) {
    std::string_view split;
    for (const FoundFile& table : root.metadata) {
      const std::string_view folder = root.FolderHolding(table);
      if (IsNamedLikeASplit(folder) && !split.empty() && folder != split) {
        return InvalidArgument(root.path, " holds the splits ", Quoted(split),
                               " and ", Quoted(folder),
                               "; name the folder of one, or of each that is "
                               "wanted");
      }
      if (IsNamedLikeASplit(folder)) split = folder;
      tables.push_back(table);
      if (BaseName(table.path) == BaseName(tables[0].path)) continue;
      return InvalidArgument(tables[0].path, " and ", table.path,
                             " are metadata of different formats; keep one");
    }
  }
  return tables;
}

// Adds the blob that tells from which table each row comes.
absl::StatusOr<DatasetPtr> WithFolderBlob(const DatasetPtr& rows,
                                          const std::vector<FoundFile>& tables,
                                          const ReaderEnvironment& environment,
                                          const MetadataOpener& opener,
                                          const std::string& column) {
  std::vector<int64_t> counts(tables.size());
  STOKER_RETURN_IF_ERROR(ForEachFile(
      environment, static_cast<int>(tables.size()), [&](int i) -> absl::Status {
        STOKER_ASSIGN_OR_RETURN(
            const DatasetPtr own,
            opener.Rows({tables[i]}, {{"columns", column}}));
        counts[i] = own->size();
        return absl::OkStatus();
      }));
  std::vector<int32_t> numbers;
  for (int32_t i = 0; i < std::ssize(counts); ++i) {
    numbers.insert(numbers.end(), counts[i], i);
  }
  STOKER_ASSIGN_OR_RETURN(
      const DatasetPtr folders,
      DatasetFromTensors(
          {{std::string(kImageFolderBlob),
            Tensor::FromValues<int32_t>({std::ssize(numbers)}, numbers)}}));
  return ZipDatasets({rows, folders});
}

uint64_t FingerprintOfImages(const ImageListing& listing) {
  uint64_t sizes = 0;
  for (const ImageRoot& root : listing.roots) {
    for (const FoundFile& image : root.images) {
      sizes = HashBytes(
          BaseName(image.path),
          CombineKeys({sizes, static_cast<uint64_t>(image.info.size)}));
    }
  }
  return sizes;
}

// The columns that name images, of which there are none without such a table.
absl::StatusOr<ImagePaths> FindMetadata(const ImageListing& listing,
                                        const MetadataOpener& opener,
                                        KeyValueOptions& options) {
  const bool is_stated = options.Has(kMetadataOption);
  if (is_stated ? !options.Flag(kMetadataOption)
                : options.Has(kClassesOption)) {
    return ImagePaths();
  }
  for (const ImageRoot& root : listing.roots) {
    if (root.metadata.empty()) continue;
    const FoundFile& table = root.metadata[0];
    const absl::StatusOr<std::vector<std::string>> columns =
        opener.Columns(table);
    absl::StatusOr<ImagePaths> found =
        columns.ok() ? FindFileNameColumns(*columns) : columns.status();
    if (!found.ok()) {
      return Annotate(found.status(), Cat("the images' metadata (",
                                          options.FullKey(kMetadataOption),
                                          "=false leaves it out)"));
    }
    if (!found->paths.empty()) return found;
  }
  if (!is_stated) return ImagePaths();
  return absl::NotFoundError(
      Cat(listing.roots[0].path,
          ": it has no metadata.csv, metadata.jsonl or metadata.parquet with a "
          "column file_name"));
}

}  // namespace

absl::StatusOr<ImagesWithMetadata> OpenImageMetadata(
    const ReaderEnvironment& environment, const ImageListing& listing,
    OpenByExtension open, KeyValueOptions& options) {
  const MetadataOpener opener(environment, open);
  STOKER_ASSIGN_OR_RETURN(ImagePaths blobs,
                          FindMetadata(listing, opener, options));
  if (blobs.paths.empty()) {
    for (const Option* option : {&kColumnsOption, &kMissingOption}) {
      options.Inapplicable(*option, "is for a folder with metadata");
    }
    return ImagesWithMetadata();
  }
  options.Inapplicable(kClassesOption, "is for a folder without metadata");
  const int64_t images_per_row = std::ssize(blobs.paths);
  std::map<std::string, std::string> values;
  if (options.Has(kColumnsOption)) {
    values["columns"] = PickWithImages(options.List(kColumnsOption), blobs);
  }
  const std::optional<std::string> missing = options.TextIfSet(kMissingOption);
  if (missing) values["missing"] = *missing;
  STOKER_ASSIGN_OR_RETURN(const std::vector<FoundFile> tables,
                          JoinMetadata(listing));
  STOKER_ASSIGN_OR_RETURN(DatasetPtr rows, opener.Rows(tables, values));
  if (tables[0].path.ends_with(".csv")) {
    std::vector<std::string> untyped = rows->blobs();
    for (const std::string& path : blobs.paths) std::erase(untyped, path);
    for (const std::string& typed : TypedBlobs(options))
      std::erase(untyped, typed);
    STOKER_ASSIGN_OR_RETURN(
        rows, WithInferredNumbers(environment, rows, untyped, missing));
  }
  if (tables.size() > 1) {
    STOKER_ASSIGN_OR_RETURN(rows, WithFolderBlob(rows, tables, environment,
                                                 opener, blobs.paths[0]));
  }
  if (rows->size() * images_per_row < listing.images) {
    environment.context->Log(
        LogLevel::kWarning,
        Cat(listing.roots[0].path, ": there are ", listing.images,
            " images, but the metadata has only ", rows->size(),
            " rows; the images that it does not name are left out"));
  }
  for (const FoundFile& table : tables) {
    blobs.folders.emplace_back(FolderOf(table.path));
  }
  blobs.fingerprint = FingerprintOfImages(listing);
  STOKER_ASSIGN_OR_RETURN(const DataSource source,
                          ReadImagePaths(DataSource(rows), environment, blobs));
  return ImagesWithMetadata{source.dataset, std::move(blobs.images)};
}

}  // namespace stoker::internal
