// The formats `parquet` and `arrow`. The Arrow module decodes their files, and
// this folder makes samples of the columns.

#include <algorithm>
#include <string_view>
#include <utility>

#include "data_workers/readers/formats/columnar/column_choice.h"
#include "data_workers/readers/formats/columnar/row_stream.h"
#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class OpenedColumnar : public OpenedFiles {
 public:
  explicit OpenedColumnar(ColumnarTable table) : table_(std::move(table)) {}

  absl::StatusOr<DatasetPtr> Index(
      KeyValueOptions& /*options*/) const override {
    return HoldRows(table_);
  }
  absl::StatusOr<StreamPtr> Stream(
      KeyValueOptions& /*options*/) const override {
    return StreamRows(table_);
  }
  std::optional<int> files_to_scan() const override {
    return table_.footers->files().count();
  }
  // A row cannot be decoded without its neighbours, as in a compressed file.
  absl::StatusOr<std::string> FindUnindexable(
      KeyValueOptions& options) const override {
    return options.Flag(kInMemoryOption) ? "" : table_.footers->files().path(0);
  }

 private:
  const ColumnarTable table_;
};

absl::StatusOr<OpenedFilesPtr> OpenColumnar(FormatInput input,
                                            KeyValueOptions& options,
                                            const char* entry) {
  ColumnarTable table{.missing = options.TextIfSet(kMissingOption),
                      .is_zipped = input.is_zipped};
  std::vector<Column> asked = ParseColumns(options);
  const auto footers =
      std::make_shared<Footers>(MakeFileSet(std::move(input), options), entry);
  STOKER_RETURN_IF_ERROR(options.status());
  if (std::string_view(entry) == kOpenParquetEntry &&
      !options.Flag(kIgnoreTableLogOption)) {
    STOKER_RETURN_IF_ERROR(CheckNoTableLog(footers->files()));
  }
  STOKER_RETURN_IF_ERROR(footers->ReadAll());
  STOKER_ASSIGN_OR_RETURN(
      table.columns,
      ChooseColumns(*footers, std::move(asked), table.missing.has_value()));
  table.footers = footers;
  return std::make_unique<OpenedColumnar>(std::move(table));
}

absl::StatusOr<OpenedFilesPtr> OpenParquetFiles(FormatInput input,
                                                KeyValueOptions& options) {
  return OpenColumnar(std::move(input), options, kOpenParquetEntry);
}

// Hugging Face's `datasets` keeps the results of `map` and `shuffle` beside the
// data that they came from, as cache-HASH.arrow.
bool IsCacheOfDatasets(const FoundFile& file) {
  constexpr std::string_view kStart = "cache-";
  constexpr size_t kHashDigits = 16;
  const std::string_view name = BaseName(file.path);
  return name.starts_with(kStart) &&
         name.find_first_not_of("0123456789abcdef", kStart.size()) ==
             kStart.size() + kHashDigits;
}

absl::StatusOr<OpenedFilesPtr> OpenArrowFiles(FormatInput input,
                                              KeyValueOptions& options) {
  if (!std::ranges::all_of(input.files, IsCacheOfDatasets)) {
    const auto cache = std::ranges::find_if(input.files, IsCacheOfDatasets);
    if (cache != input.files.end()) {
      return InvalidArgument(
          cache->path,
          ": it is a cache of Hugging Face's datasets, which would repeat the "
          "rows of the other files; name the files with a glob such as "
          "data-*.arrow");
    }
  }
  return OpenColumnar(std::move(input), options, kOpenIpcEntry);
}

// The header of a page, or else the footer, follows the magic number.
Likeness ProbeParquet(std::string_view head) {
  return head.starts_with("PAR1\x15") ? Likeness::kStrong : Likeness::kNone;
}

// A stream starts with a mark, the size of its schema, which is a multiple of
// 8, and the offset of the schema's root table.
Likeness ProbeArrow(std::string_view head) {
  using std::string_view_literals::operator""sv;
  if (head.starts_with("ARROW1\0\0"sv)) return Likeness::kCertain;
  const bool fits = head.size() >= 12 && head.starts_with("\xff\xff\xff\xff") &&
                    head[4] % 8 == 0 && head[7] == 0 && head[8] != 0 &&
                    head.substr(9, 3) == "\0\0\0"sv;
  return fits ? Likeness::kStrong : Likeness::kNone;
}

}  // namespace

std::vector<Format> ColumnarFormats() {
  const OptionList arrow_options = {&kColumnsOption, &kMissingOption,
                                    &kInMemoryOption, &kMaxOpenFilesOption};
  OptionList parquet_options = arrow_options;
  parquet_options.push_back(&kIgnoreTableLogOption);
  constexpr std::string_view kBlobs =
      "One for each column, field of a struct, and partition";
  constexpr std::string_view kWhyUnindexable =
      "its rows are stored by columns, so they cannot be indexed in the file;";
  return {{.name = "parquet",
           .blobs = kBlobs,
           .extensions = {"parquet", "parq", "pq"},
           .notes = {"_metadata", "_common_metadata"},
           .probe = ProbeParquet,
           .refuses_mixed_splits = true,
           .why_unindexable = kWhyUnindexable,
           .options = parquet_options,
           .open = OpenParquetFiles},
          {.name = "arrow",
           .blobs = kBlobs,
           .extensions = {"arrow", "arrows", "feather", "ipc"},
           .notes = {"state.json", "dataset_dict.json"},
           .probe = ProbeArrow,
           .refuses_mixed_splits = true,
           .why_unindexable = kWhyUnindexable,
           .options = arrow_options,
           .open = OpenArrowFiles}};
}

}  // namespace stoker::internal
