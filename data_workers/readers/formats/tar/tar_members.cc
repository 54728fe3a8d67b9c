#include "data_workers/readers/formats/tar/tar_members.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include <absl/strings/ascii.h>

#include "data_workers/readers/records/npy_header.h"
#include "data_workers/readers/storage/encoding.h"
#include "data_workers/readers/storage/paths.h"
#include "data_workers/readers/storage/stand_ins.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::StatusOr<std::string_view> StoredBytesOf(const TarWalker& member) {
  if (member.is_link()) {
    return InvalidArgument(
        "it is a link; pack the archive with --dereference and "
        "--hard-dereference");
  }
  STOKER_RETURN_IF_ERROR(CheckNotStandIn(member.data()));
  return member.data();
}

template <typename Number>
absl::Status AddConverted(std::span<const char> values, ColumnBuffer& column) {
  for (size_t at = 0; at < values.size(); at += sizeof(Number)) {
    Number value;
    std::memcpy(static_cast<void*>(&value), &values[at], sizeof(value));
    if constexpr (std::is_unsigned_v<Number>) {
      STOKER_RETURN_IF_ERROR(column.AddUnsigned(value));
    } else if constexpr (std::is_integral_v<Number>) {
      STOKER_RETURN_IF_ERROR(column.AddInteger(value));
    } else if constexpr (std::is_same_v<Number, double>) {
      STOKER_RETURN_IF_ERROR(column.AddReal(value));
    } else {
      STOKER_RETURN_IF_ERROR(column.AddReal(static_cast<float>(value)));
    }
  }
  return absl::OkStatus();
}

// Adds values of another type than the column's, each of which must fit that.
absl::Status AddValuesOfType(DataType type, std::span<const char> values,
                             ColumnBuffer& column) {
  switch (type) {
    case DataType::kInt8:
      return AddConverted<int8_t>(values, column);
    case DataType::kInt16:
      return AddConverted<int16_t>(values, column);
    case DataType::kInt32:
      return AddConverted<int32_t>(values, column);
    case DataType::kInt64:
      return AddConverted<int64_t>(values, column);
    case DataType::kUint16:
      return AddConverted<uint16_t>(values, column);
    case DataType::kUint32:
      return AddConverted<uint32_t>(values, column);
    case DataType::kUint64:
      return AddConverted<uint64_t>(values, column);
    case DataType::kFloat16:
      return AddConverted<Float16>(values, column);
    case DataType::kFloat32:
      return AddConverted<float>(values, column);
    case DataType::kFloat64:
      return AddConverted<double>(values, column);
    default:
      return AddConverted<uint8_t>(values, column);
  }
}

bool ArrayFitsColumn(const Shape& shape, const Column& column) {
  if (column.type == DataType::kBytes) return false;
  if (column.has_one_value()) return shape.empty() || shape == Shape{1};
  if (!column.is_list) return shape == column.shape;
  // An empty list does not show the shape of its rows.
  return shape == Shape{0} ||
         (!shape.empty() &&
          Shape(shape.begin() + 1, shape.end()) == column.shape);
}

absl::Status AddNpySample(std::string_view bytes, ColumnBuffer& column,
                          ByteArena& arena) {
  STOKER_ASSIGN_OR_RETURN(ArrayHeader header,
                          ReadNpyHeader(*StreamOfBytes(bytes)));
  STOKER_RETURN_IF_ERROR(CheckContentSize(header, std::ssize(bytes)));
  StoredArray& array = header.arrays[0];
  if (!ArrayFitsColumn(array.shape, column.column())) {
    return WrongKind("an array of " + array.Describe(), column.column());
  }
  std::span<const char> stored = bytes.substr(array.offset);
  if (stored.empty()) return column.EndSample();
  const bool converts = array.type != column.column().type;
  char* const values = converts ? arena.Allocate(stored.size()).data()
                                : column.AddRaw(stored.size());
  if (array.column_major) {
    // The whole array is taken for one row.
    array.shape.insert(array.shape.begin(), 1);
    const size_t width = DataTypeSize(array.type);
    char* next = values;
    VisitColumnMajor(array, 0, [&](int64_t offset) {
      next += bytes.copy(next, width, offset);
    });
    stored = {values, stored.size()};
  }
  array.CopyToBlob(stored, values);
  if (converts)
    STOKER_RETURN_IF_ERROR(
        AddValuesOfType(array.type, {values, stored.size()}, column));
  return column.EndSample();
}

}  // namespace

std::string MemberOfField(std::string_view field) {
  constexpr std::string_view kJson = ".json.";
  const std::string name = Cat(".", absl::AsciiStrToLower(ToAbsl(field)));
  size_t end = name.find(kJson);
  if (end == std::string::npos) return name.substr(1);
  end += kJson.size() - 1;
  // In "json.z", the last part is more likely a coordinate than a compression.
  const std::string next = name.substr(end, name.find('.', end + 1) - end);
  if (WithoutCompression(next).empty() && next != ".z") end += next.size();
  return name.substr(1, end - 1);
}

bool TarMembers::HasWantedKeys(const std::string& field) const {
  return json_.IsParent(field) && MemberOfField(field + ".key") == field;
}

absl::StatusOr<std::string_view> TarMembers::Unpack(const TarWalker& member,
                                                    ByteArena& arena) const {
  constexpr size_t kProbeBytes = 1024;
  STOKER_ASSIGN_OR_RETURN(const std::string_view stored, StoredBytesOf(member));
  const std::string name = "." + member.field();
  if (WithoutCompression(name).size() == name.size()) return stored;
  STOKER_ASSIGN_OR_RETURN(
      const ByteStreamPtr stream,
      Decompressed(StreamOfBytes(stored), stored.substr(0, kProbeBytes)));
  if (stream->is_plain()) return stored;
  std::string content;
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(most_bytes_ + 1, content));
  if (std::ssize(content) > most_bytes_) {
    return InvalidArgument(
        "it unpacks to more than the option max_record_bytes, ", most_bytes_);
  }
  return arena.Copy(content);
}

absl::StatusOr<simdjson::dom::object> TarMembers::ParseJson(
    const TarWalker& member, ByteArena& arena) const {
  STOKER_ASSIGN_OR_RETURN(const std::string_view text, Unpack(member, arena));
  auto object = ParseJsonObject(WithoutUtf8Mark(text));
  // The archive says where the member ends, so its faults spoil only one
  // record.
  if (object.ok()) return object;
  return absl::Status(object.status().code(), object.status().message());
}

absl::Status TarMembers::AddWhole(const TarWalker& member, ColumnBuffer& column,
                                  ByteArena& arena) const {
  STOKER_ASSIGN_OR_RETURN(std::string_view data, column.column().is_raw
                                                     ? StoredBytesOf(member)
                                                     : Unpack(member, arena));
  if (!column.takes_one_string()) {
    if (data.starts_with(kNpyMagic)) return AddNpySample(data, column, arena);
    // Any white space may separate the values, and a line break usually ends
    // them.
    const std::span<char> text = arena.Allocate(data.size());
    std::replace_copy_if(data.begin(), data.end(), text.begin(),
                         absl::ascii_isspace, ' ');
    data = {text.data(), text.size()};
  }
  return column.AddSampleFromText(data, column.column().style);
}

void TarMembers::Survey(const TarWalker& member, FieldSurvey& survey) const {
  if (!HasWantedKeys(member.field())) return;
  ByteArena arena;
  const auto object = ParseJson(member, arena);
  if (object.ok()) json_.Survey(*object, member.field() + ".", survey);
}

absl::StatusOr<bool> TarMembers::Add(const TarWalker& member,
                                     const FieldPicker& picker,
                                     RecordBuffers& out) const {
  const std::string& field = member.field();
  STOKER_ASSIGN_OR_RETURN(ColumnBuffer * column, picker.Take(field, out));
  if (column != nullptr) {
    STOKER_RETURN_IF_ERROR(
        InField(AddWhole(member, *column, out.arena), field));
  }
  if (!HasWantedKeys(field)) return column != nullptr;
  const auto object = ParseJson(member, out.arena);
  STOKER_RETURN_IF_ERROR(InField(object.status(), field));
  STOKER_RETURN_IF_ERROR(json_.AddMembers(*object, field + ".", picker, out));
  return true;
}

}  // namespace stoker::internal
