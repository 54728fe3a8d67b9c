#include "workspace/tensor/safetensors_header.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/json.h"
#include "workspace/base/json_writer.h"
#include "workspace/base/text.h"
#include "workspace/base/utf8.h"

namespace stoker::internal {
namespace {

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr size_t kMaxSafetensorsRank = 64;

// In the order of DataType.
constexpr std::array<std::string_view, 13> kSafetensorsTypes = {
    "BOOL", "I8",  "I16", "I32",  "I64", "U8", "U16",
    "U32",  "U64", "F16", "BF16", "F32", "F64"};
static_assert(kSafetensorsTypes.size() ==
              static_cast<size_t>(DataType::kBytes));

// Quotes a name for a message, and shortens it, since one from a damaged file
// may be very long.
std::string ShownName(std::string_view name) {
  constexpr size_t kMostShown = 200;
  return Cat(Quoted(name.substr(0, kMostShown)),
             name.size() > kMostShown ? "..." : "");
}

// Visits the members of `object`, which messages call `owner`.
absl::Status ForEachUniqueMember(
    JsonView object, const std::string& owner,
    absl::FunctionRef<absl::Status(const std::string&, JsonView)> visit) {
  if (!object.is_object()) {
    return absl::DataLossError(Cat(owner, " is not a JSON object"));
  }
  std::set<std::string> keys;
  return object.ForEach([&](const std::string& key, JsonView value) {
    if (keys.insert(key).second) return visit(key, value);
    return absl::DataLossError(Cat(owner, " has ", ShownName(key), " twice"));
  });
}

// Returns nothing unless `list` is an array of up to kMaxSafetensorsRank
// counts.
std::optional<Shape> CountsIn(JsonView list) {
  Shape counts;
  const absl::Status status =
      list.ForEach([&](const std::string& /*key*/, JsonView value) {
        const std::optional<int64_t> count = value.AsCount();
        if (!count || counts.size() == kMaxSafetensorsRank) {
          return absl::CancelledError();
        }
        counts.push_back(*count);
        return absl::OkStatus();
      });
  if (!list.is_array() || !status.ok()) return std::nullopt;
  return counts;
}

// Unknown fields are ignored, as the format's own library ignores them.
absl::StatusOr<SafetensorsEntry> ParseSafetensorsEntry(const std::string& name,
                                                       JsonView json) {
  const std::string owner = Cat("tensor ", ShownName(name));
  std::optional<std::string> type_name;
  std::optional<Shape> shape;
  std::optional<Shape> offsets;
  STOKER_RETURN_IF_ERROR(ForEachUniqueMember(
      json, owner, [&](const std::string& key, JsonView value) {
        if (key == "dtype") type_name = value.AsString();
        if (key == "shape") shape = CountsIn(value);
        if (key == "data_offsets") offsets = CountsIn(value);
        return absl::OkStatus();
      }));
  if (!type_name) {
    return absl::DataLossError(Cat(owner, " needs a string as its dtype"));
  }
  const auto* type =
      std::find(kSafetensorsTypes.begin(), kSafetensorsTypes.end(), *type_name);
  if (type == kSafetensorsTypes.end()) {
    return absl::UnimplementedError(Cat(owner, " has the dtype ",
                                        ShownName(*type_name),
                                        ", which is not supported"));
  }
  if (!shape) {
    return absl::DataLossError(Cat(owner, " needs a list of up to ",
                                   kMaxSafetensorsRank, " sizes as its shape"));
  }
  if (!offsets || offsets->size() != 2) {
    return absl::DataLossError(
        Cat(owner, " needs two byte counts as its data_offsets"));
  }
  return SafetensorsEntry{
      .name = name,
      .type = static_cast<DataType>(type - kSafetensorsTypes.begin()),
      .shape = *shape,
      .begin = offsets->front(),
      .end = offsets->back()};
}

absl::Status ParseSafetensorsMetadata(JsonView json,
                                      SafetensorsHeader& header) {
  if (json.text() == "null") return absl::OkStatus();
  return ForEachUniqueMember(
      json, "the metadata", [&](const std::string& key, JsonView value) {
        std::optional<std::string> text = value.AsString();
        if (!text) {
          return absl::DataLossError(
              Cat("the metadata ", ShownName(key), " is not a string"));
        }
        header.metadata.emplace(key, *std::move(text));
        return absl::OkStatus();
      });
}

absl::Status CheckEntrySize(const SafetensorsEntry& entry) {
  const auto describe = [&] {
    return Cat("tensor ", ShownName(entry.name), ", ", DataTypeName(entry.type),
               " ", ShapeToString(entry.shape), ", ");
  };
  // Even an empty tensor must not overflow, since the products of its other
  // dimensions are used as strides.
  auto bytes = static_cast<int64_t>(DataTypeSize(entry.type));
  bool empty = false;
  for (const int64_t dim : entry.shape) {
    empty = empty || dim == 0;
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes)) {
      return absl::DataLossError(Cat(describe(), "is too large to exist"));
    }
  }
  if (empty) bytes = 0;
  if (entry.end - entry.begin == bytes) return absl::OkStatus();
  return absl::DataLossError(Cat(describe(), "needs ", bytes,
                                 " bytes, but its data_offsets are [",
                                 entry.begin, ", ", entry.end, "]"));
}

absl::Status CheckTiling(const std::vector<SafetensorsEntry>& entries,
                         int64_t data_bytes) {
  int64_t end = 0;
  std::string_view previous;
  for (const SafetensorsEntry& entry : entries) {
    STOKER_RETURN_IF_ERROR(CheckEntrySize(entry));
    if (entry.begin < end) {
      return absl::DataLossError(Cat("tensors ", ShownName(previous), " and ",
                                     ShownName(entry.name), " overlap"));
    }
    if (entry.begin > end) {
      return absl::DataLossError(Cat("there is a gap of ", entry.begin - end,
                                     " bytes before tensor ",
                                     ShownName(entry.name)));
    }
    end = entry.end;
    previous = entry.name;
  }
  if (end > data_bytes) {
    return absl::DataLossError(Cat("the file is cut short: its tensors need ",
                                   end, " bytes, but it has ", data_bytes));
  }
  if (end < data_bytes) {
    return absl::DataLossError(
        Cat("there are ", data_bytes - end, " bytes after the last tensor"));
  }
  return absl::OkStatus();
}

// JsonWriter replaces bytes that are not UTF-8, so they would not read back.
absl::Status CheckHeaderText(std::string_view text, std::string_view role) {
  if (IsValidUtf8(text)) return absl::OkStatus();
  return InvalidArgument(role, " ", ShownName(text), " is not UTF-8");
}

absl::Status WriteSafetensorsEntry(const SafetensorsEntry& entry,
                                   JsonWriter& json) {
  if (entry.name == kMetadataKey) {
    return InvalidArgument("the name ", Quoted(entry.name), " is reserved");
  }
  if (entry.shape.size() > kMaxSafetensorsRank) {
    return InvalidArgument("tensor ", ShownName(entry.name), " has more than ",
                           kMaxSafetensorsRank, " dimensions");
  }
  STOKER_RETURN_IF_ERROR(CheckHeaderText(entry.name, "the name"));
  json.Key(entry.name).BeginObject();
  json.Key("dtype").String(
      kSafetensorsTypes.at(static_cast<size_t>(entry.type)));
  json.Key("shape").BeginArray();
  for (const int64_t dim : entry.shape) json.Number(dim);
  json.EndArray();
  json.Key("data_offsets").BeginArray().Number(entry.begin).Number(entry.end);
  json.EndArray().EndObject();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SafetensorsHeader> ParseSafetensorsHeader(std::string_view json,
                                                         int64_t data_bytes) {
  const absl::StatusOr<JsonView> root = JsonView::Parse(json);
  if (!root.ok()) return Annotate(root.status(), "the header");
  SafetensorsHeader header;
  std::vector<SafetensorsEntry>& entries = header.entries;
  STOKER_RETURN_IF_ERROR(ForEachUniqueMember(
      *root, "the header",
      [&](const std::string& name, JsonView value) -> absl::Status {
        if (name == kMetadataKey)
          return ParseSafetensorsMetadata(value, header);
        STOKER_ASSIGN_OR_RETURN(entries.emplace_back(),
                                ParseSafetensorsEntry(name, value));
        return absl::OkStatus();
      }));
  std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
    return std::tie(a.begin, a.end, a.name) < std::tie(b.begin, b.end, b.name);
  });
  STOKER_RETURN_IF_ERROR(CheckTiling(entries, data_bytes));
  return header;
}

absl::StatusOr<std::string> FormatSafetensorsHeader(
    const SafetensorsHeader& header) {
  JsonWriter json;
  json.BeginObject();
  if (!header.metadata.empty()) {
    json.Key(kMetadataKey).BeginObject();
    for (const auto& [key, value] : header.metadata) {
      STOKER_RETURN_IF_ERROR(CheckHeaderText(key, "the metadata key"));
      STOKER_RETURN_IF_ERROR(CheckHeaderText(value, "the metadata value"));
      json.Key(key).String(value);
    }
    json.EndObject();
  }
  for (const SafetensorsEntry& entry : header.entries) {
    STOKER_RETURN_IF_ERROR(WriteSafetensorsEntry(entry, json));
  }
  std::string text = json.EndObject().Take();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  if (text.size() > kMaxSafetensorsHeaderBytes) {
    return InvalidArgument("names and metadata take ", text.size(),
                           " bytes, but the format allows ",
                           kMaxSafetensorsHeaderBytes);
  }
  return text;
}

}  // namespace stoker::internal
