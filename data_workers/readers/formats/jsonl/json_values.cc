#include "data_workers/readers/formats/jsonl/json_values.h"

#include <algorithm>
#include <cerrno>
#include <limits>
#include <set>
#include <utility>

#include "data_workers/readers/columns/field_picker.h"
#include "data_workers/readers/records/text_file.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

using JsonKind = simdjson::dom::element_type;

constexpr size_t kDeepestJson = 128;

// Python writes NaN and Infinity bare, and `stoker cat` as strings.
std::optional<double> NonFiniteValue(std::string_view word) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (word == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (word == "Infinity") return kInfinity;
  if (word == "-Infinity") return -kInfinity;
  return std::nullopt;
}

// Copies `line` to `out`, with quotes around each bare NaN and Infinity, which
// simdjson would refuse.
void QuoteNonFinite(std::string_view line, std::string& out) {
  out.clear();
  for (size_t at = 0, end = 0; at < line.size(); at = end) {
    end = at + 1;
    if (line[at] == '"') {
      while (end < line.size() && line[end] != '"') {
        end += line[end] == '\\' ? 2 : 1;
      }
      ++end;
    } else if (line[at] == 'N' || line[at] == 'I' || line[at] == '-') {
      end = line.find_first_of(",]}\" \t\r\n", end);
    }
    const std::string_view token = line.substr(at, end - at);
    out += NonFiniteValue(token) ? Cat("\"", token, "\"") : token;
  }
}

std::string_view JsonText(JsonElement value) {
  return value.get_string().value_unsafe();
}

const char* JsonKindName(JsonElement value) {
  switch (value.type()) {
    case JsonKind::ARRAY:
      return "a list";
    case JsonKind::OBJECT:
      return "an object";
    case JsonKind::STRING:
      return "a string";
    case JsonKind::BOOL:
      return "true or false";
    case JsonKind::NULL_VALUE:
      return "null";
    default:
      return "a number";
  }
}

// Collects the shape of `value` and the kinds of its leaves. Returns false
// unless it is a scalar or a rectangular array of scalars.
bool FindLeaves(JsonElement value, size_t axis, Shape& shape, int& leaf_axis,
                std::set<JsonKind>& kinds, bool& non_finite) {
  simdjson::dom::array array;
  if (value.get(array) != simdjson::SUCCESS) {
    if (value.is_string() && NonFiniteValue(JsonText(value))) {
      non_finite = true;
    } else if (!value.is_null()) {
      kinds.insert(value.type());
    }
    if (leaf_axis < 0) leaf_axis = static_cast<int>(axis);
    return std::cmp_equal(leaf_axis, axis) && axis == shape.size() &&
           !value.is_object();
  }
  const auto size = static_cast<int64_t>(array.size());
  if (axis == shape.size() && leaf_axis < 0) shape.push_back(size);
  if (axis >= shape.size() || shape[axis] != size) return false;
  for (const JsonElement item : array) {
    if (!FindLeaves(item, axis + 1, shape, leaf_axis, kinds, non_finite)) {
      return false;
    }
  }
  return size > 0 || axis == 0;
}

// A type that was guessed must not round an id, or turn a number into `true`.
bool KeepsItsValue(JsonElement value, DataType type) {
  if (type == DataType::kBool) return !value.is_number();
  if (type != DataType::kFloat64) return true;
  const auto is_exact = [](auto whole) {
    return static_cast<__int128_t>(static_cast<double>(whole)) == whole;
  };
  if (value.type() == JsonKind::INT64) {
    return is_exact(value.get_int64().value_unsafe());
  }
  return value.type() != JsonKind::UINT64 ||
         is_exact(value.get_uint64().value_unsafe());
}

absl::Status AddJsonNumber(JsonElement value, ColumnBuffer& column) {
  const Column& spec = column.column();
  absl::Status status;
  if (value.is_string()) {
    if (const auto number = NonFiniteValue(JsonText(value))) {
      return column.AddReal(*number);
    }
    if (spec.typed) return column.AddText(JsonText(value), spec.style);
    return WrongKind("a string", spec);
  }
  if (value.is_bool() && (spec.typed || spec.type == DataType::kBool)) {
    return column.AddInteger(value.get_bool().value_unsafe() ? 1 : 0);
  }
  if (!spec.typed && !KeepsItsValue(value, spec.type)) {
    return WrongKind(simdjson::minify(value), spec);
  }
  if (value.type() == JsonKind::INT64) {
    status = column.AddInteger(value.get_int64().value_unsafe());
  } else if (value.type() == JsonKind::UINT64) {
    status = column.AddUnsigned(value.get_uint64().value_unsafe());
  } else if (value.type() == JsonKind::DOUBLE) {
    status = column.AddReal(value.get_double().value_unsafe());
  } else {
    return WrongKind(JsonKindName(value), spec);
  }
  return status.ok() ? status : WrongKind(simdjson::minify(value), spec);
}

absl::Status AddJsonLeaf(JsonElement value, ColumnBuffer& column,
                         ByteArena& arena,
                         const std::optional<std::string>& missing) {
  const Column& spec = column.column();
  if (value.is_null() && missing) {
    return column.AddText(
        spec.type == DataType::kBytes ? std::string_view() : *missing, {});
  }
  if (spec.type == DataType::kBytes) {
    if (value.is_string()) {
      column.AddString(arena.Copy(JsonText(value)));
    } else if (!value.is_null() &&
               (spec.typed || value.is_object() || value.is_array())) {
      column.AddString(arena.Copy(simdjson::minify(value)));
    } else {
      return WrongKind(JsonKindName(value), spec);
    }
    return absl::OkStatus();
  }
  return AddJsonNumber(value, column);
}

absl::Status AddJsonValues(JsonElement value, size_t axis, ColumnBuffer& column,
                           ByteArena& arena,
                           const std::optional<std::string>& missing) {
  const Column& spec = column.column();
  const size_t free_axes = spec.is_list ? 1 : 0;
  if (axis == free_axes + spec.shape.size()) {
    return AddJsonLeaf(value, column, arena, missing);
  }
  simdjson::dom::array array;
  if (value.get(array) != simdjson::SUCCESS) {
    return WrongKind(JsonKindName(value), spec);
  }
  int64_t count = 0;
  for (const JsonElement item : array) {
    STOKER_RETURN_IF_ERROR(
        AddJsonValues(item, axis + 1, column, arena, missing));
    ++count;
  }
  if (axis < free_axes || count == spec.shape[axis - free_axes]) {
    return absl::OkStatus();
  }
  return WrongKind(Cat("a list of ", count), spec);
}

// Returns simdjson's code, or an error where that would say too little.
absl::StatusOr<simdjson::error_code> ParseJsonValue(std::string_view line,
                                                    JsonElement& value) {
  thread_local simdjson::dom::parser parser;
  thread_local std::string padded;
  const auto parse = [&value] {
    const size_t size = padded.size();
    padded.append(simdjson::SIMDJSON_PADDING, ' ');
    if (parser.capacity() <= size) {
      const simdjson::error_code error =
          parser.allocate(size + size / 4 + 1024, kDeepestJson + 1);
      if (error != simdjson::SUCCESS) return error;
    }
    return parser.parse(padded.data(), size, false).get(value);
  };
  if (std::ssize(line) > kMostValuesInText &&
      std::ranges::count_if(line, [](char letter) {
        return letter == ',' || letter == ':' || letter == '[' || letter == '{';
      }) > kMostValuesInText) {
    return InvalidArgument("the record has more than ", kMostValuesInText,
                           " commas, colons and brackets");
  }
  padded = line;
  simdjson::error_code error = parse();
  if (error == simdjson::TAPE_ERROR || error == simdjson::NUMBER_ERROR) {
    QuoteNonFinite(line, padded);
    error = parse();
  }
  if (error == simdjson::UTF8_ERROR) STOKER_RETURN_IF_ERROR(CheckUtf8(line));
  if (error == simdjson::MEMALLOC)
    return SystemError(ENOMEM, "cannot parse it");
  if (error == simdjson::DEPTH_ERROR) {
    return InvalidArgument("its JSON nests more than ", kDeepestJson,
                           " levels deep");
  }
  return error;
}

}  // namespace

absl::StatusOr<simdjson::dom::object> ParseJsonObject(std::string_view text) {
  JsonElement value;
  STOKER_ASSIGN_OR_RETURN(const simdjson::error_code error,
                          ParseJsonValue(text, value));
  if (error == simdjson::SUCCESS) {
    if (value.is_object()) return value.get_object().value_unsafe();
    return InvalidArgument("each record must be a JSON object, and ",
                           QuotedStart(text), " is ", JsonKindName(value));
  }
  const absl::Status status =
      InvalidArgument(QuotedStart(text), " is not valid JSON. ",
                      simdjson::error_message(error));
  return error == simdjson::NUMBER_ERROR || error == simdjson::STRING_ERROR
             ? status
             : FaultOfFile(status);
}

absl::StatusOr<simdjson::dom::object> ParseJsonLine(std::string_view line) {
  line = WithoutUtf8Mark(line);
  JsonElement value;
  STOKER_ASSIGN_OR_RETURN(const simdjson::error_code error,
                          ParseJsonValue(line, value));
  simdjson::dom::object object;
  if (error == simdjson::SUCCESS && value.get(object) == simdjson::SUCCESS) {
    return object;
  }
  if (line.starts_with('[')) {
    return InvalidArgument("each line must be one whole JSON object, and ",
                           QuotedStart(line),
                           " starts a list; `jq -c '.[]'` turns a list of "
                           "objects into such lines");
  }
  return InvalidArgument(
      "each line must be one whole JSON object, and ", QuotedStart(line),
      " is not", error == simdjson::SUCCESS ? "" : ". ",
      error == simdjson::SUCCESS ? "" : simdjson::error_message(error));
}

Column ColumnForJson(const std::string& name, JsonElement value) {
  Column column = Column::Named(name);
  Shape shape;
  int leaf_axis = -1;
  std::set<JsonKind> kinds;
  bool non_finite = false;
  const bool regular =
      FindLeaves(value, 0, shape, leaf_axis, kinds, non_finite);
  const bool is_text = kinds.contains(JsonKind::STRING);
  const bool is_bool = kinds.contains(JsonKind::BOOL);
  column.typed = !regular || !kinds.empty();
  if (!regular || ((is_text || is_bool) && kinds.size() > 1)) return column;
  column.is_list = shape.size() == 1;
  if (!column.is_list) column.shape = shape;
  if (is_text || value.is_null()) return column;
  column.type = is_bool ? DataType::kBool
                : non_finite || kinds.contains(JsonKind::DOUBLE)
                    ? DataType::kFloat64
                : kinds.contains(JsonKind::UINT64) ? DataType::kUint64
                                                   : DataType::kInt64;
  return column;
}

absl::Status AddJsonSample(JsonElement value, ColumnBuffer& column,
                           ByteArena& arena,
                           const std::optional<std::string>& missing) {
  if (value.is_null()) return column.AddMissingSample(missing);
  STOKER_RETURN_IF_ERROR(AddJsonValues(value, 0, column, arena, missing));
  return column.EndSample();
}

}  // namespace stoker::internal
