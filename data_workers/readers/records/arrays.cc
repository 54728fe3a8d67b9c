#include "data_workers/readers/records/arrays.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/tensor/host_memory.h"

namespace stoker::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

std::string PromiseOf(const ArrayHeader& header) {
  return Cat("the header promises ", header.arrays[0].Describe(),
             header.arrays.size() > 1 ? " and more" : "");
}

// Leaves the arrays that `columns` name, in their order.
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
    // No bytes in the file would vouch for its other sizes.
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

// The options that images have, each as `prefix` and its name.
std::optional<ByteScaling> ReadNormalization(KeyValueOptions& options,
                                             const std::string& prefix) {
  constexpr double kLeastStd = 1e-6;
  const std::optional<std::string> kind =
      options.Choice(prefix + "normalize", {"none", "unit"});
  if (kind == "none") {
    options.Inapplicable(prefix + "mean", "does not go with normalize=none");
    options.Inapplicable(prefix + "std", "does not go with normalize=none");
    return std::nullopt;
  }
  const std::optional<double> mean = options.Number(prefix + "mean", 0, 1);
  const std::optional<double> stddev =
      options.Number(prefix + "std", kLeastStd, 1);
  if (!kind && !mean && !stddev) return std::nullopt;
  return ByteScaling::Of(static_cast<float>(mean.value_or(0)),
                         static_cast<float>(stddev.value_or(1)));
}

absl::Status TakeNormalization(KeyValueOptions& options, ArrayFiles& arrays) {
  const std::vector<std::string> names = ArrayNames(arrays.blobs);
  for (const std::string_view key : kNormalizingKeys) {
    options.Inapplicable(key, Cat("must name one of ", QuotedList(names),
                                  ", as in ", names[0], ".", key));
  }
  for (size_t i = 0; i < names.size(); ++i) {
    std::optional<ByteScaling> numbers =
        ReadNormalization(options, names[i] + ".");
    // Labels and masks are bytes too, so there is no guessing among several.
    if (!numbers && names.size() == 1) numbers = ReadNormalization(options, "");
    if (!numbers) continue;
    if (arrays.blobs[i].type != DataType::kUint8) {
      return InvalidArgument("option normalize, mean or std needs uint8, but ",
                             Quoted(names[i]), " in ", arrays.files->path(0),
                             " is ", arrays.blobs[i].Describe());
    }
    arrays.blobs[i].normalization = numbers;
    for (ArrayHeader& header : arrays.headers)
      header.arrays[i].normalization = numbers;
  }
  return options.status();
}

}  // namespace

int64_t StoredArray::row_bytes() const {
  auto bytes = static_cast<int64_t>(DataTypeSize(type));
  for (size_t axis = 1; axis < shape.size(); ++axis) bytes *= shape[axis];
  return bytes;
}

int64_t StoredArray::blob_row_bytes() const {
  return row_bytes() * (normalization ? int64_t{sizeof(float)} : 1);
}

std::string StoredArray::Describe() const {
  return TensorLayout{type, shape}.Describe();
}

void StoredArray::Deliver(std::span<const char> values, char* out,
                          const char* later) const {
  if (normalization) {
    return NormalizeBytes(*normalization, values, out,
                          later != nullptr ? later : values.data());
  }
  if (later != nullptr) PrefetchRow(later, values.size());
  if (values.data() != out) std::memcpy(out, values.data(), values.size());
  const size_t width = DataTypeSize(type);
  for (size_t i = 0; big_endian && width > 1 && i < values.size(); i += width) {
    std::reverse(out + i, out + i + width);
  }
  if (type != DataType::kBool) return;
  for (char& value : std::span(out, values.size())) value = value != 0 ? 1 : 0;
}

ArrayHeaderReader ArrayReaderOf(std::string_view format) {
  if (format == "npy") return ReadNpyHeader;
  if (format == "idx") return ReadIdxHeader;
  return format == "safetensors" ? ReadSafetensorsHeader : nullptr;
}

std::vector<std::string> ArrayNames(const std::vector<StoredArray>& arrays) {
  std::vector<std::string> names;
  names.reserve(arrays.size());
  for (const StoredArray& array : arrays) names.push_back(array.name);
  return names;
}

std::string ArrayFiles::ValuesKey() const {
  std::string key = "rows";
  for (const StoredArray& blob : blobs) {
    if (!blob.normalization) continue;
    key += Cat(" ", HashBytes(blob.name), "=",
               std::bit_cast<uint32_t>(blob.normalization->center), ",",
               std::bit_cast<uint32_t>(blob.normalization->scale));
  }
  return key;
}

absl::StatusOr<ArrayHeader> HeaderOfOneArray(StoredArray array) {
  ArrayHeader header{{std::move(array)}};
  const StoredArray& only = header.arrays[0];
  auto most = static_cast<double>(DataTypeSize(only.type));
  for (const int64_t dim : only.shape) {
    most *= static_cast<double>(std::max<int64_t>(dim, 1));
  }
  if (most > 0x1p60) {
    return absl::DataLossError(
        Cat("the file is cut short or damaged: ", PromiseOf(header)));
  }
  header.content_size =
      only.offset + only.row_bytes() * (only.shape.empty() ? 1 : only.shape[0]);
  return header;
}

absl::Status CheckContentSize(const ArrayHeader& header, int64_t size) {
  if (size == header.content_size) return absl::OkStatus();
  return absl::DataLossError(
      size > header.content_size
          ? Cat(PromiseOf(header), ", but more bytes follow")
          : Cat("the file is cut short: ", PromiseOf(header), ", but ",
                header.content_size - size, " bytes are missing"));
}

absl::StatusOr<std::string> LoadContent(const FileSet& files, int file,
                                        const ArrayHeader& header) {
  constexpr int64_t kUsualRatio = 16;
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  std::string content;
  content.reserve(
      std::min(header.content_size, kUsualRatio * files.info(file).size) + 1);
  AdviseHugePages(content.data(), content.capacity());
  // Reading on to the end also checks the compression's checksum.
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(header.content_size + 1, content));
  STOKER_RETURN_IF_ERROR(CheckContentSize(header, std::ssize(content)));
  return content;
}

absl::StatusOr<ArrayFiles> OpenArrays(ArrayHeaderReader read_header,
                                      FileSetPtr files,
                                      KeyValueOptions& options) {
  std::vector<Column> columns = ParseColumns(options);
  STOKER_RETURN_IF_ERROR(options.status());
  const bool takes_all = columns.empty();
  ArrayFiles arrays{std::move(files)};
  const FileSet& set = *arrays.files;
  const auto add = [&](int file) -> absl::Status {
    STOKER_ASSIGN_OR_RETURN(ArrayHeader header, read_header(set, file));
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
    STOKER_RETURN_IF_ERROR(CheckLikeFirst(header, arrays.blobs, set.path(0)));
    arrays.headers.push_back(std::move(header));
    return absl::OkStatus();
  };
  for (int file = 0; file < set.count(); ++file) {
    STOKER_RETURN_IF_ERROR(Annotate(add(file), set.path(file)));
  }
  STOKER_RETURN_IF_ERROR(TakeNormalization(options, arrays));
  return arrays;
}

}  // namespace stoker::internal
