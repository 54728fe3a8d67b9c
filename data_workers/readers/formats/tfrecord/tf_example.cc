#include "data_workers/readers/formats/tfrecord/tf_example.h"

#include <algorithm>
#include <vector>

#include "workspace/base/errors.h"
#include "workspace/base/varint.h"

namespace stoker::internal {
namespace {

// Iterates over the fields of a protocol buffer.
class ProtoFields {
 public:
  enum Type { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

  explicit ProtoFields(std::string_view message) : rest_(message) {}

  // Reads the next field. Returns false at the end, and if the message is
  // damaged.
  bool Next() {
    uint64_t key = 0;
    if (rest_.empty() || !ReadVarint(key)) return false;
    field = key >> 3;
    type = static_cast<int>(key & 7);
    if (type == kVarint) return ReadVarint(number);
    uint64_t size = type == kFixed64 ? 8 : 4;
    if (type == kBytes && !ReadVarint(size)) return false;
    damaged_ = field == 0 || size > rest_.size() ||
               (type != kBytes && type != kFixed32 && type != kFixed64);
    if (damaged_) return false;
    bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }

  bool ReadVarint(uint64_t& value) {
    if (TakeVarint(rest_, value)) return true;
    damaged_ = true;
    return false;
  }

  bool done() const { return rest_.empty(); }
  absl::Status status() const { return damaged_ ? Damage() : absl::OkStatus(); }
  static absl::Status Damage() {
    return InvalidArgument(
        "the record is no tf.train.Example; raw=true gives its bytes");
  }

  // The current field. A varint's value is in `number`, and any other in
  // `bytes`.
  uint64_t field = 0;
  int type = 0;
  uint64_t number = 0;
  std::string_view bytes;

 private:
  std::string_view rest_;
  bool damaged_ = false;
};

// The values are the field numbers in the message Feature.
enum class FeatureKind { kNone = 0, kBytes = 1, kFloats = 2, kIntegers = 3 };

struct ExampleFeature {
  std::string_view name;
  FeatureKind kind = FeatureKind::kNone;
  std::string_view list;
};

absl::StatusOr<ExampleFeature> ReadFeatureEntry(std::string_view bytes) {
  ExampleFeature feature;
  ProtoFields entry(bytes);
  while (entry.Next()) {
    if (entry.type != ProtoFields::kBytes) return ProtoFields::Damage();
    if (entry.field == 1) feature.name = entry.bytes;
    if (entry.field != 2) continue;
    ProtoFields value(entry.bytes);
    while (value.Next()) {
      if (value.type != ProtoFields::kBytes || value.field > 3 ||
          feature.kind != FeatureKind::kNone) {
        return ProtoFields::Damage();
      }
      feature.kind = static_cast<FeatureKind>(value.field);
      feature.list = value.bytes;
    }
    STOKER_RETURN_IF_ERROR(value.status());
  }
  STOKER_RETURN_IF_ERROR(entry.status());
  return feature;
}

absl::Status ReadFeatures(std::string_view data,
                          std::vector<ExampleFeature>& found) {
  found.clear();
  ProtoFields example(data);
  while (example.Next()) {
    // A SequenceExample has a second field, which would be lost.
    if (example.field != 1 || example.type != ProtoFields::kBytes) {
      return ProtoFields::Damage();
    }
    ProtoFields features(example.bytes);
    while (features.Next()) {
      if (features.field != 1 || features.type != ProtoFields::kBytes) {
        return ProtoFields::Damage();
      }
      STOKER_ASSIGN_OR_RETURN(found.emplace_back(),
                              ReadFeatureEntry(features.bytes));
    }
    STOKER_RETURN_IF_ERROR(features.status());
  }
  return example.status();
}

// Adds one field of a list message, which holds one value or many packed ones.
absl::Status AddListItem(FeatureKind kind, const ProtoFields& item,
                         ColumnBuffer& column) {
  const Column& spec = column.column();
  const bool is_bytes = item.type == ProtoFields::kBytes;
  if (kind == FeatureKind::kBytes) {
    if (!is_bytes) return ProtoFields::Damage();
    if (!spec.typed && spec.type != DataType::kBytes) {
      return WrongKind("a list of bytes", spec);
    }
    return column.AddText(item.bytes, {});
  }
  if (spec.type == DataType::kBytes)
    return WrongKind("a list of numbers", spec);
  if (kind == FeatureKind::kFloats) {
    if (!spec.typed && spec.type != DataType::kFloat32) {
      return WrongKind("a list of floats", spec);
    }
    if ((!is_bytes && item.type != ProtoFields::kFixed32) ||
        item.bytes.size() % sizeof(float) != 0) {
      return ProtoFields::Damage();
    }
    for (size_t at = 0; at < item.bytes.size(); at += sizeof(float)) {
      STOKER_RETURN_IF_ERROR(
          column.AddReal(LoadLittleEndian<float>(item.bytes.data() + at)));
    }
    return absl::OkStatus();
  }
  if (!spec.typed && spec.type != DataType::kInt64) {
    return WrongKind("a list of integers", spec);
  }
  if (item.type == ProtoFields::kVarint) {
    return column.AddInteger(static_cast<int64_t>(item.number));
  }
  if (!is_bytes) return ProtoFields::Damage();
  ProtoFields packed(item.bytes);
  for (uint64_t value = 0; !packed.done() && packed.ReadVarint(value);) {
    STOKER_RETURN_IF_ERROR(column.AddInteger(static_cast<int64_t>(value)));
  }
  return packed.status();
}

absl::Status AddFeature(const ExampleFeature& feature, ColumnBuffer& column,
                        const std::optional<std::string>& missing) {
  const int64_t before = column.values();
  ProtoFields list(feature.list);
  while (list.Next()) {
    if (list.field != 1) return ProtoFields::Damage();
    STOKER_RETURN_IF_ERROR(AddListItem(feature.kind, list, column));
  }
  STOKER_RETURN_IF_ERROR(list.status());
  const int64_t count = column.values() - before;
  if (count == 0 && !column.column().is_list) {
    return column.AddMissingSample(missing);
  }
  if (column.takes_one_value() && count != 1) {
    return WrongKind(Cat("a list of ", count), column.column());
  }
  return column.EndSample();
}

using FeaturePlaces =
    absl::flat_hash_map<absl::string_view, const ExampleFeature*>;

// Finds the last feature of each name.
FeaturePlaces LastPlaces(const std::vector<ExampleFeature>& features) {
  FeaturePlaces places;
  for (const ExampleFeature& feature : features) {
    places[ToAbsl(feature.name)] = &feature;
  }
  return places;
}

}  // namespace

void SurveyExample(std::string_view data, FieldSurvey& survey) {
  constexpr DataType kTypes[] = {DataType::kInt64, DataType::kBytes,
                                 DataType::kFloat32, DataType::kInt64};
  std::vector<ExampleFeature> features;
  if (!ReadFeatures(data, features).ok()) return;
  for (const ExampleFeature& feature : features) {
    Column column = Column::Named(std::string(feature.name));
    column.typed = feature.kind != FeatureKind::kNone;
    column.type = kTypes[static_cast<int>(feature.kind)];
    column.is_list = true;
    survey.Add(column);
  }
  survey.EndRecord();
}

absl::Status ParseExample(std::string_view data, const FieldPicker& picker,
                          RecordBuffers& out) {
  thread_local std::vector<ExampleFeature> features;
  STOKER_RETURN_IF_ERROR(ReadFeatures(data, features));
  picker.Begin(out);
  // If several features have one name, the last counts, as when Examples are
  // merged by joining their bytes. So the loop runs backwards, and ignores
  // Take's error for a name that it has met already.
  FeaturePlaces last;
  for (auto feature = features.rbegin(); feature != features.rend();
       ++feature) {
    const absl::StatusOr<ColumnBuffer*> column =
        picker.Take(feature->name, out);
    if (!column.ok()) {
      if (last.empty()) last = LastPlaces(features);
      if (last[ToAbsl(feature->name)] != &*feature) continue;
    }
    STOKER_RETURN_IF_ERROR(column.status());
    if (*column == nullptr) continue;
    STOKER_RETURN_IF_ERROR(InField(
        AddFeature(*feature, **column, picker.missing()), feature->name));
  }
  return picker.End(out, true);
}

}  // namespace stoker::internal
