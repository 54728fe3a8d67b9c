// Lets OpenReader index or stream the files of a RecordFormat.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "data_workers/readers/records/record_format.h"
#include "data_workers/readers/records/record_index.h"
#include "data_workers/readers/storage/scheme.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class RecordFiles : public OpenedFiles {
 public:
  explicit RecordFiles(RecordFormatPtr format) : format_(std::move(format)) {}

  absl::StatusOr<DatasetPtr> Index(KeyValueOptions& options) const override {
    const std::string cache = options.Text(kIndexCacheOption);
    const bool in_memory = options.Flag(kInMemoryOption);
    if (!SchemeOf(cache).empty()) {
      options.Refuse(kIndexCacheOption,
                     "must be a local folder, without a scheme");
    }
    STOKER_RETURN_IF_ERROR(options.status());
    if (format_->files().has_remote()) {
      // An index needs every file's parser, and each takes a request.
      STOKER_RETURN_IF_ERROR(format_->files().ForEach(
          [&](int file) { return format_->Parser(file).status(); }));
    }
    STOKER_ASSIGN_OR_RETURN(
        RecordIndex index,
        cache.empty()
            ? BuildIndex(*format_)
            : CachedIndex(*format_, cache, options.FullKey(kIndexCacheOption)));
    return IndexedDataset(format_, std::move(index), in_memory);
  }

  absl::StatusOr<StreamPtr> Stream(
      KeyValueOptions& /*options*/) const override {
    return StreamRecords(format_);
  }

  std::optional<int> files_to_scan() const override {
    return format_->files().count();
  }

  absl::StatusOr<std::string> FindUnindexable(
      KeyValueOptions& options) const override {
    if (options.Flag(kInMemoryOption)) return "";
    const FileSet& files = format_->files();
    std::vector<char> is_compressed(files.count());
    const absl::Status status = files.ForEach([&](int file) {
      const absl::StatusOr<ByteStreamPtr> stream = OpenBytes(files, file);
      if (!stream.ok()) return Annotate(stream.status(), files.path(file));
      if ((*stream)->is_plain()) return absl::OkStatus();
      is_compressed[file] = 1;
      return absl::AbortedError("");  // It ends the search.
    });
    const auto first = std::ranges::find(is_compressed, 1);
    if (first != is_compressed.end()) {
      return files.path(static_cast<int>(first - is_compressed.begin()));
    }
    STOKER_RETURN_IF_ERROR(status);
    return "";
  }

 private:
  const RecordFormatPtr format_;
};

}  // namespace

OptionList WithRecordOptions(OptionList own) {
  own.insert(own.end(),
             {&kIndexCacheOption, &kInMemoryOption, &kMaxOpenFilesOption});
  return own;
}

OpenedFilesPtr OpenedRecords(RecordFormatPtr format) {
  return std::make_unique<RecordFiles>(std::move(format));
}

}  // namespace stoker::internal
