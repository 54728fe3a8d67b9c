#include "data_workers/readers/records/npy_header.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "data_workers/readers/columns/columns.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Returns the text after `key` in a dictionary that has no spaces and only
// single quotes, or nothing if the key is absent.
std::string_view NpyValue(std::string_view header, std::string_view key) {
  const std::string label = Cat("'", key, "':");
  const size_t at = header.find(label);
  return at == std::string_view::npos ? "" : header.substr(at + label.size());
}

absl::Status ReadNpyType(std::string_view value, StoredArray& array) {
  if (value.starts_with('[')) {
    return InvalidArgument(
        "it holds a structured array; save each field as an array of its own");
  }
  const std::string_view descr = value.substr(1, value.find('\'', 1) - 1);
  std::string_view code = descr;
  array.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  constexpr std::pair<std::string_view, DataType> kTypes[] = {
      {"b1", DataType::kBool},    {"i1", DataType::kInt8},
      {"i2", DataType::kInt16},   {"i4", DataType::kInt32},
      {"i8", DataType::kInt64},   {"u1", DataType::kUint8},
      {"u2", DataType::kUint16},  {"u4", DataType::kUint32},
      {"u8", DataType::kUint64},  {"f2", DataType::kFloat16},
      {"f4", DataType::kFloat32}, {"f8", DataType::kFloat64}};
  for (const auto& [name, type] : kTypes) {
    if (name != code) continue;
    array.type = type;
    return absl::OkStatus();
  }
  if (code.starts_with('O')) {
    return InvalidArgument(
        "it holds pickled Python objects, which are never loaded; save an "
        "array of numbers");
  }
  return InvalidArgument("its type is ", QuotedStart(descr),
                         ", and only booleans, integers and floats of up to 64 "
                         "bits can be read");
}

absl::Status ReadNpyDictionary(std::string header, StoredArray& array) {
  constexpr size_t kMostAxes = 64;
  std::erase_if(header, absl::ascii_isspace);
  std::replace(header.begin(), header.end(), '"', '\'');
  const auto damage = [&] {
    return absl::DataLossError(
        Cat("the NumPy header is damaged: ", QuotedStart(header)));
  };
  const std::string_view descr = NpyValue(header, "descr");
  const std::string_view order = NpyValue(header, "fortran_order");
  const std::string_view shape = NpyValue(header, "shape");
  const size_t close = shape.find(')');
  if (descr.find_first_of("'[") != 0 || !shape.starts_with('(') ||
      close == std::string_view::npos ||
      !(order.starts_with("True") || order.starts_with("False"))) {
    return damage();
  }
  STOKER_RETURN_IF_ERROR(ReadNpyType(descr, array));
  for (const absl::string_view word : absl::StrSplit(
           ToAbsl(shape.substr(1, close - 1)), ',', absl::SkipEmpty())) {
    int64_t dim = 0;
    // Python 2 wrote "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(word, "L"), &dim) || dim < 0 ||
        array.shape.size() == kMostAxes) {
      return damage();
    }
    array.shape.push_back(dim);
  }
  array.column_major = order.starts_with("True") && array.shape.size() > 1;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ArrayHeader> ReadNpyHeader(ByteStream& stream) {
  constexpr size_t kLengthOffset = 8;
  constexpr size_t kLongestHeader = 1 << 20;
  std::string bytes;
  const auto read_up_to = [&](size_t size) {
    STOKER_RETURN_IF_ERROR(stream.ReadUpTo(size, bytes));
    if (!kNpyMagic.starts_with(std::string_view(bytes).substr(0, 6))) {
      return InvalidArgument("not a NumPy file: it starts with ",
                             Quoted(bytes));
    }
    return bytes.size() == size
               ? absl::OkStatus()
               : absl::DataLossError("the NumPy header is cut short");
  };
  STOKER_RETURN_IF_ERROR(read_up_to(kLengthOffset));
  const int version = static_cast<uint8_t>(bytes[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    return InvalidArgument("it has version ", version,
                           " of NumPy's format, and 1 to 3 can be read");
  }
  const size_t start = kLengthOffset + (version == 1 ? 2 : 4);
  STOKER_RETURN_IF_ERROR(read_up_to(start));
  size_t length = 0;
  for (size_t i = start; i > kLengthOffset; --i) {
    length = length * 256 + static_cast<uint8_t>(bytes[i - 1]);
  }
  if (length > kLongestHeader) {
    return absl::DataLossError(
        Cat("the NumPy header is damaged: it claims ", length, " bytes"));
  }
  STOKER_RETURN_IF_ERROR(read_up_to(start + length));
  StoredArray array{.offset = std::ssize(bytes)};
  STOKER_RETURN_IF_ERROR(ReadNpyDictionary(bytes.substr(start), array));
  return HeaderOfOneArray(std::move(array));
}

}  // namespace stoker::internal
