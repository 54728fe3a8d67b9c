// Opens files of arrays: picks the arrays that the options name, and checks
// that all files agree.

#include <algorithm>
#include <memory>
#include <utility>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/records/arrays.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr Option kMmapOption = {
    .key = "mmap",
    .type = OptionType::kFlag,
    .help =
        "With `true` rows are copied straight from a mapping, and a file that "
        "shrinks can end the process. With `false` they are read. By default "
        "small files are held, and the kernel copies the rows of the others.",
    .effect = OptionEffect::kNone};
constexpr Option kArrayNormalizeOption = {
    .key = "normalize",
    .type = OptionType::kChoice,
    .default_value = "none",
    .help = "`unit` turns a uint8 array into float32 from 0 to 1.",
    .choices = "none|unit",
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kArrayMeanOption = {
    .key = "mean",
    .type = OptionType::kNumber,
    .help =
        "It turns a uint8 array into float32, as (value / 255 - mean) / std. "
        "With only `std`, it is 0.",
    .min = 0,
    .max = 1,
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kArrayStdOption = {
    .key = "std",
    .type = OptionType::kNumber,
    .help = "The divisor in that formula. With only `mean`, it is 1.",
    .min = 1e-6,
    .max = 1,
    .per_blob = true,
    .gives_meaning = true};

// Keeps only the arrays that `columns` name, in that order, and checks that
// they can be read as rows.
absl::Status PickArrays(const std::vector<Column>& columns,
                        int64_t max_record_bytes, ArrayHeader& header) {
  const std::vector<std::string> names = ArrayNames(header.arrays);
  std::vector<StoredArray> picked;
  for (const Column& column : columns) {
    const auto found = std::ranges::find_first_of(names, column.fields);
    if (found == names.end()) {
      return InvalidArgument("it has no array ", Quoted(column.fields[0]),
                             "; it has ", QuotedList(names));
    }
    StoredArray& array =
        picked.emplace_back(header.arrays[found - names.begin()]);
    const std::string what = names.size() > 1 ? Quoted(*found) : "it";
    const char* const advice =
        names.size() > 1 ? "; pick the others with the option columns" : "";
    if (!array.unreadable.ok()) {
      return InvalidArgument("array ", Quoted(*found), ": ",
                             array.unreadable.message(), advice);
    }
    if (array.shape.empty()) {
      return InvalidArgument(
          what, " holds one number, but a data set needs rows", advice);
    }
    if (column.typed && (column.type != array.type || column.is_list)) {
      return InvalidArgument(what, " holds ", array.Describe(), ", not ",
                             column.TypeName(), "; arrays keep their type");
    }
    if (array.shape[0] != picked[0].shape[0]) {
      return InvalidArgument(what, " has ", array.shape[0], " rows, but ",
                             Quoted(picked[0].name), " has ",
                             picked[0].shape[0],
                             "; pick arrays of one length with the option "
                             "columns");
    }
    // Such an array takes no bytes, so the file's size cannot confirm its row
    // count.
    if (array.row_bytes() == 0) {
      return InvalidArgument(what, " holds ", array.Describe(),
                             ", whose rows have no values", advice);
    }
    if (array.row_bytes() > max_record_bytes) {
      return InvalidArgument("a row of ", array.Describe(),
                             " is larger than the option max_record_bytes, ",
                             max_record_bytes);
    }
    array.name = column.name;
  }
  header.arrays = std::move(picked);
  return absl::OkStatus();
}

absl::Status CheckLikeFirst(const ArrayHeader& header,
                            const std::vector<StoredArray>& first,
                            const std::string& first_path) {
  for (size_t i = 0; i < first.size(); ++i) {
    const StoredArray& array = header.arrays[i];
    if (array.type != first[i].type ||
        !std::equal(array.shape.begin() + 1, array.shape.end(),
                    first[i].shape.begin() + 1, first[i].shape.end())) {
      return InvalidArgument("it holds ", array.Describe(), " as ",
                             Quoted(array.name),
                             ", whose rows are unlike those of ", first_path,
                             ", ", first[i].Describe());
    }
  }
  return absl::OkStatus();
}

struct NormalizingKeys {
  OptionKey normalize = kArrayNormalizeOption;
  OptionKey mean = kArrayMeanOption;
  OptionKey stddev = kArrayStdOption;
};

// Sets the normalisation of blob `blob` in all files, if `keys` ask for one.
absl::Status ReadNormalization(const NormalizingKeys& keys, size_t blob,
                               KeyValueOptions& options, ArrayFiles& arrays) {
  const bool is_unit = options.Choice(keys.normalize) == "unit";
  if (!is_unit && options.Has(keys.normalize)) {
    options.Inapplicable(keys.mean, "does not go with normalize=none");
    options.Inapplicable(keys.stddev, "does not go with normalize=none");
    return absl::OkStatus();
  }
  const OptionKey& stated = is_unit                  ? keys.normalize
                            : options.Has(keys.mean) ? keys.mean
                                                     : keys.stddev;
  if (!options.Has(stated)) return absl::OkStatus();
  StoredArray& first = arrays.blobs[blob];
  if (first.type != DataType::kUint8) {
    return OptionError(options.FullKey(stated),
                       Cat("option normalize, mean or std needs uint8, but ",
                           Quoted(first.name), " in ", arrays.files->path(0),
                           " is ", first.Describe()));
  }
  const double stddev = options.Number(keys.stddev);
  first.normalization =
      ByteScaling::Of(static_cast<float>(options.Number(keys.mean)),
                      stddev > 0 ? static_cast<float>(stddev) : 1);
  for (ArrayHeader& header : arrays.headers) {
    header.arrays[blob].normalization = first.normalization;
  }
  return absl::OkStatus();
}

absl::Status ReadNormalizations(KeyValueOptions& options, ArrayFiles& arrays) {
  const std::vector<std::string> names = ArrayNames(arrays.blobs);
  for (const Option* option :
       {&kArrayNormalizeOption, &kArrayMeanOption, &kArrayStdOption}) {
    options.Inapplicable(*option, Cat("must name one of ", QuotedList(names),
                                      ", as in ", names[0], ".", option->key));
  }
  for (size_t i = 0; i < names.size(); ++i) {
    STOKER_RETURN_IF_ERROR(ReadNormalization({{kArrayNormalizeOption, names[i]},
                                              {kArrayMeanOption, names[i]},
                                              {kArrayStdOption, names[i]}},
                                             i, options, arrays));
  }
  // A key without a blob's name applies only to a single array. Among several,
  // it would also scale labels and masks, which are often uint8 too.
  if (names.size() == 1 && !arrays.blobs[0].normalization) {
    STOKER_RETURN_IF_ERROR(ReadNormalization({}, 0, options, arrays));
  }
  return options.status();
}

class OpenedArrays : public OpenedFiles {
 public:
  explicit OpenedArrays(ArrayFiles arrays) : arrays_(std::move(arrays)) {}

  absl::StatusOr<DatasetPtr> Index(KeyValueOptions& options) const override {
    ArrayAccess access = ArrayAccess::kAutomatic;
    if (options.Has(kMmapOption)) {
      access =
          options.Flag(kMmapOption) ? ArrayAccess::kMap : ArrayAccess::kRead;
    }
    if (options.Flag(kInMemoryOption)) access = ArrayAccess::kHold;
    return IndexArrays(arrays_, access);
  }

  absl::StatusOr<StreamPtr> Stream(KeyValueOptions& options) const override {
    options.Inapplicable(kMmapOption, "is for files that are indexed");
    return StreamArrays(arrays_);
  }

  // Remote arrays that are too large to hold would take a request for each row,
  // so they are streamed by default, as files of records are.
  std::optional<int> files_to_scan() const override {
    const FileSet& files = *arrays_.files;
    int64_t total = 0;
    for (int file = 0; file < files.count(); ++file) {
      if (!arrays_.headers[file].is_streamable()) return std::nullopt;
      total += files.info(file).size;
    }
    if (!files.has_remote() || total <= kSmallArrayBytes) return std::nullopt;
    return files.count();
  }

 private:
  const ArrayFiles arrays_;
};

}  // namespace

OptionList ArrayOptions() {
  return {&kColumnsOption,     &kArrayNormalizeOption, &kArrayMeanOption,
          &kArrayStdOption,    &kMmapOption,           &kInMemoryOption,
          &kMaxOpenFilesOption};
}

absl::StatusOr<OpenedFilesPtr> OpenArraysWith(ArrayHeaderReader read_header,
                                              FormatInput input,
                                              KeyValueOptions& options) {
  std::vector<Column> columns = ParseColumns(options);
  ArrayFiles arrays{MakeFileSet(std::move(input), options)};
  STOKER_RETURN_IF_ERROR(options.status());
  const bool takes_all = columns.empty();
  const FileSet& set = *arrays.files;
  arrays.headers.resize(set.count());
  STOKER_RETURN_IF_ERROR(set.ForEach([&](int file) {
    absl::StatusOr<ArrayHeader> header = read_header(set, file);
    if (!header.ok()) return Annotate(header.status(), set.path(file));
    arrays.headers[file] = *std::move(header);
    return absl::OkStatus();
  }));
  const auto add = [&](int file) -> absl::Status {
    ArrayHeader& header = arrays.headers[file];
    if (columns.empty()) {
      for (const std::string& name : ArrayNames(header.arrays)) {
        columns.push_back(Column::Named(name));
      }
    }
    if (header.arrays.empty()) return InvalidArgument("it holds no array");
    if (takes_all && header.arrays.size() > columns.size()) {
      return InvalidArgument("it has ", QuotedList(ArrayNames(header.arrays)),
                             ", which is more than ", set.path(0),
                             " has; pick some with the option columns");
    }
    STOKER_RETURN_IF_ERROR(
        PickArrays(columns, set.environment().max_record_bytes, header));
    if (file == 0) arrays.blobs = header.arrays;
    return CheckLikeFirst(header, arrays.blobs, set.path(0));
  };
  for (int file = 0; file < set.count(); ++file) {
    STOKER_RETURN_IF_ERROR(Annotate(add(file), set.path(file)));
  }
  STOKER_RETURN_IF_ERROR(ReadNormalizations(options, arrays));
  return std::make_unique<OpenedArrays>(std::move(arrays));
}

}  // namespace stoker::internal
