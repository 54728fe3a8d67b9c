// The format images, in which each class has a folder of image files.

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/images/codec.h"
#include "data_workers/readers/storage/environment.h"
#include "data_workers/readers/storage/file_set.h"
#include "data_workers/readers/storage/paths.h"
#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr Option kClassesOption = {
    .key = "classes",
    .type = OptionType::kList,
    .help =
        "The classes in the order of their labels, for a split that lacks a "
        "folder. "
        "The default is all class folders, in natural order."};

constexpr std::array<std::string_view, 5> kImageExtensions = {
    "jpg", "jpeg", "jpe", "jfif", "png"};

struct LabelledFile {
  std::string path;
  int64_t size = 0;
  int64_t label = 0;
  uint64_t identity = 0;  // A hash of the path from the class's folder on.
};

// A data set with a record for each file. It gives the encoded bytes, which a
// transform decodes later.
class ImageFolders final : public Dataset {
 public:
  ImageFolders(ReaderEnvironment environment, std::vector<LabelledFile> files)
      : environment_(std::move(environment)), files_(std::move(files)) {
    for (const LabelledFile& file : files_) {
      fingerprint_ = CombineKeys({fingerprint_, file.identity,
                                  static_cast<uint64_t>(file.size),
                                  static_cast<uint64_t>(file.label)});
    }
  }

  int64_t size() const override { return std::ssize(files_); }
  std::vector<std::string> blobs() const override { return {"image", "label"}; }
  uint64_t fingerprint() const override { return fingerprint_; }
  uint64_t identity(int64_t record) const override {
    return files_[record].identity;
  }
  std::string Describe(int64_t record) const override {
    return files_[record].path;
  }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    const StageTimer timer(Stage::kRead);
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
      offsets[kept + 1] = offsets[kept] + file.size;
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
    return file.size <= environment_.max_record_bytes ? file.size : 0;
  }

  absl::Status Load(const LabelledFile& file, std::span<char> out) const {
    if (file.size > environment_.max_record_bytes) {
      return InvalidArgument("the file has ", file.size,
                             " bytes, which is more than max_record_bytes (",
                             environment_.max_record_bytes, ")");
    }
    STOKER_ASSIGN_OR_RETURN(const std::unique_ptr<File> opened,
                            environment_.file_system->Open(file.path));
    return ReadExactly(*opened, 0, out);
  }

  const ReaderEnvironment environment_;
  const std::vector<LabelledFile> files_;
  uint64_t fingerprint_ = 0;
};

bool HasImageExtension(std::string_view path) {
  const size_t dot = path.rfind('.');
  return dot != std::string_view::npos &&
         std::ranges::count(
             kImageExtensions,
             absl::AsciiStrToLower(ToAbsl(path.substr(dot + 1)))) > 0;
}

Likeness ProbeImage(std::string_view head) {
  if (IsPng(head)) return Likeness::kStrong;
  return IsJpeg(head) ? Likeness::kWeak : Likeness::kNone;
}

// Finds the images of each class. AddRoot takes each path that the user named:
// a folder of class folders, one class's folder, or a file. Finish then gives
// out the labels.
class ClassLister {
 public:
  explicit ClassLister(const FileSystem& files) : files_(files) {}

  absl::Status AddRoot(const FoundFile& root) {
    if (!root.info.is_folder) {
      loose_.push_back(root);
      return absl::OkStatus();
    }
    STOKER_ASSIGN_OR_RETURN(std::vector<FoundFile> found,
                            WalkFolder(files_, root.path, passed_over_));
    const size_t members_before = members_;
    std::vector<FoundFile> loose;
    for (FoundFile& file : found) {
      STOKER_ASSIGN_OR_RETURN(const bool is_image, IsImage(file));
      const size_t start = file.path.find_first_not_of('/', root.path.size());
      const size_t slash = file.path.find('/', start);
      if (!is_image) {
        ++passed_over_;
      } else if (slash == std::string::npos) {
        loose.push_back(std::move(file));
      } else {
        Add(file.path.substr(start, slash - start), file, slash + 1);
      }
    }
    if (members_ > members_before) {
      passed_over_ += std::ssize(loose);
      return AddEmptyClasses(root.path);
    }
    by_class_.try_emplace(LastName(root.path));
    loose_.insert(loose_.end(), loose.begin(), loose.end());
    return absl::OkStatus();
  }

  // A file's label is the index of its class in `classes`. If `classes` is
  // empty, it is first filled with the folders' names.
  absl::StatusOr<std::vector<LabelledFile>> Finish(
      std::vector<std::string>& classes) {
    // These files were named directly, or lie directly in a named folder. Their
    // class is the folder that holds them.
    for (const FoundFile& file : loose_) {
      std::string_view folder = file.path;
      folder.remove_suffix(BaseName(folder).size());
      Add(LastName(folder), file, folder.size());
    }
    if (classes.empty()) {
      for (const auto& entry : by_class_) classes.push_back(entry.first);
      std::ranges::sort(classes, NaturalLess);
    }
    std::vector<LabelledFile> files;
    files.reserve(members_);
    for (size_t label = 0; label < classes.size(); ++label) {
      auto members = by_class_.extract(classes[label]);
      if (members.empty()) continue;
      for (LabelledFile& file : members.mapped()) {
        file.label = static_cast<int64_t>(label);
        files.push_back(std::move(file));
      }
    }
    for (const auto& unlisted : by_class_) {
      if (unlisted.second.empty()) continue;
      return InvalidArgument(unlisted.second[0].path, ": its class ",
                             Quoted(unlisted.first),
                             " is not in option classes");
    }
    return files;
  }

  int64_t passed_over() const { return passed_over_; }

 private:
  static std::string LastName(std::string_view folder) {
    while (folder.ends_with('/')) folder.remove_suffix(1);
    return std::string(BaseName(folder));
  }

  // Empty class folders keep their labels, so labels are the same in every
  // split.
  absl::Status AddEmptyClasses(const std::string& root) {
    const absl::StatusOr<std::vector<std::string>> names = files_.List(root);
    STOKER_RETURN_IF_ERROR(Annotate(names.status(), root));
    for (const std::string& name : *names) {
      if (by_class_.contains(name) || IsHiddenOrJunk(name)) continue;
      if (files_.Stat(Cat(root, "/", name)).value_or(FileInfo()).is_folder) {
        by_class_.try_emplace(name);
      }
    }
    return absl::OkStatus();
  }

  // A file that is named like an image counts as one, so that a broken one is
  // an error.
  absl::StatusOr<bool> IsImage(const FoundFile& file) const {
    if (HasImageExtension(file.path)) return true;
    std::string start(std::min<int64_t>(file.info.size, 8), '\0');
    const absl::StatusOr<std::unique_ptr<File>> opened = files_.Open(file.path);
    STOKER_RETURN_IF_ERROR(Annotate(
        opened.ok() ? ReadExactly(**opened, 0, start) : opened.status(),
        file.path));
    return ProbeImage(start) != Likeness::kNone;
  }

  void Add(const std::string& name, const FoundFile& file, size_t name_start) {
    const std::string_view rest =
        std::string_view(file.path).substr(name_start);
    by_class_[name].push_back({.path = file.path,
                               .size = file.info.size,
                               .identity = HashBytes(rest, HashBytes(name))});
    ++members_;
  }

  const FileSystem& files_;
  std::map<std::string, std::vector<LabelledFile>> by_class_;
  // Files that are not below a class folder of a root.
  std::vector<FoundFile> loose_;
  // The number of files in `by_class_`.
  size_t members_ = 0;
  int64_t passed_over_ = 0;
};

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

absl::StatusOr<OpenedFilesPtr> OpenImageFolders(FormatInput input,
                                                KeyValueOptions& options) {
  std::vector<std::string> classes = options.List(kClassesOption);
  std::vector<std::string> sorted = classes;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted);
      twice != sorted.end()) {
    options.Refuse(kClassesOption, Cat("names ", Quoted(*twice), " twice"));
  }
  STOKER_RETURN_IF_ERROR(options.status());

  ClassLister lister(*input.environment.file_system);
  for (const FoundFile& root : input.files) {
    STOKER_RETURN_IF_ERROR(lister.AddRoot(root));
  }
  STOKER_ASSIGN_OR_RETURN(std::vector<LabelledFile> files,
                          lister.Finish(classes));
  if (files.empty()) {
    return absl::NotFoundError(
        Cat(input.files[0].path, ": there is no JPEG or PNG image in it (",
            lister.passed_over(), " other files were passed over)"));
  }
  auto opened = std::make_unique<OpenedImages>(std::make_shared<ImageFolders>(
      std::move(input.environment), std::move(files)));
  opened->classes = std::move(classes);
  opened->holds_images = true;
  opened->passed_over = lister.passed_over();
  return opened;
}

}  // namespace

std::vector<Format> ImageFolderFormats() {
  return {{.name = "images",
           .blobs = "`image` and `label`, from a folder for each class",
           .extensions = {kImageExtensions.begin(), kImageExtensions.end()},
           .probe = ProbeImage,
           .walks_folders = true,
           .options = {&kClassesOption},
           .open = OpenImageFolders}};
}

}  // namespace stoker::internal
