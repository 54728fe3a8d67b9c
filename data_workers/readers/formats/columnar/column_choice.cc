#include "data_workers/readers/formats/columnar/column_choice.h"

#include <algorithm>
#include <set>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>

#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"
#include "workspace/tensor/type_kinds.h"

namespace stoker::internal {
namespace {

// Stands for all files that have this schema and these partitions.
struct FileKind {
  const std::string* path;
  const FileSchema* schema;
  std::vector<Partition> partitions;
};

bool HasNoRows(const Footers& footers, int file) {
  return std::ranges::all_of(footers.groups(file), [](const RowGroup& group) {
    return group.rows == 0;
  });
}

// Writers guess the schema of a file without rows, so it counts only if no file
// has any.
std::vector<FileKind> KindsOfFiles(const Footers& footers) {
  bool has_rows = false;
  for (int file = 0; file < footers.files().count(); ++file) {
    has_rows = has_rows || !HasNoRows(footers, file);
  }
  std::vector<FileKind> kinds;
  std::set<std::pair<const FileSchema*, std::string>> seen;
  for (int file = 0; file < footers.files().count(); ++file) {
    if (has_rows && HasNoRows(footers, file)) continue;
    const std::string& path = footers.files().path(file);
    FileKind kind{&path, &footers.schema(file), PartitionsOf(path)};
    const std::string folder =
        kind.partitions.empty() ? "" : path.substr(0, path.rfind('/'));
    if (seen.emplace(kind.schema, folder).second) {
      kinds.push_back(std::move(kind));
    }
  }
  return kinds;
}

std::vector<std::string> FieldNames(std::span<const FileKind> kinds,
                                    bool only_default) {
  std::vector<std::string> names;
  absl::flat_hash_set<std::string> seen;
  for (const FileKind& kind : kinds) {
    for (const StoredField& field : kind.schema->fields) {
      if (only_default && !field.is_default) continue;
      if (seen.insert(field.name).second) names.push_back(field.name);
    }
    for (const Partition& partition : kind.partitions) {
      if (seen.insert(partition.key).second) names.push_back(partition.key);
    }
  }
  return names;
}

// As in "int64[][4]".
std::string StoredTypeName(const StoredField& field) {
  std::string name = field.arrow_type;
  for (const int64_t size : field.lists) {
    name += size == StoredField::kAnySize ? "[]" : Cat("[", size, "]");
  }
  return name;
}

// Only the outermost list of a blob can vary in size.
bool HasOwnShape(const StoredField& field) {
  return field.lists.empty() ||
         std::count(field.lists.begin() + 1, field.lists.end(),
                    StoredField::kAnySize) == 0;
}

// Whether its values make a blob without a type from the user.
bool IsReadByDefault(const Column& column, std::span<const FileKind> kinds) {
  bool has_values = false;
  for (const FileKind& kind : kinds) {
    const ColumnOrigin origin = OriginOf(column, *kind.schema, kind.partitions);
    const StoredField* field = origin.field;
    if (field != nullptr &&
        (!field->obstacle.empty() || !HasOwnShape(*field))) {
      return false;
    }
    has_values = has_values || origin.partition != nullptr ||
                 (field != nullptr && !field->is_all_null);
  }
  return has_values;
}

// Returns a type that holds all values of both, if there is one.
std::optional<DataType> CommonType(DataType left, DataType right) {
  if (left == right) return left;
  if (IsFloating(left) && IsFloating(right)) return std::max(left, right);
  if (IsInteger(left) && IsInteger(right) && left != DataType::kUint64 &&
      right != DataType::kUint64) {
    return DataType::kInt64;
  }
  return std::nullopt;
}

// A partition is int64 if the number spells it, so "007" stays a string.
StoredField FieldOfPartition(const Partition& partition) {
  StoredField field{.arrow_type = "a folder's name",
                    .is_all_null = !partition.value.has_value()};
  if (int64_t number = 0; partition.value &&
                          absl::SimpleAtoi(*partition.value, &number) &&
                          Cat(number) == *partition.value) {
    field.type = DataType::kInt64;
  }
  return field;
}

// Gives a column the type that its field has in the files.
class TypeFinder {
 public:
  explicit TypeFinder(Column& column) : column_(column) {}

  absl::Status Add(const StoredField& field, const std::string& path,
                   bool is_partition) {
    if (!field.obstacle.empty()) {
      return Refuse(path, Cat("it cannot be read, as ", field.obstacle));
    }
    if (!column_.typed && !HasOwnShape(field)) {
      return Refuse(path, Cat("it is ", StoredTypeName(field),
                              ", so its inner lists need a size, as in ",
                              column_.fields[0], ":float32[][4]"));
    }
    if (field.lists.size() > deepest_.lists.size()) {
      deepest_ = field;
      deepest_path_ = &path;
    }
    if (field.is_all_null) return absl::OkStatus();
    if (first_path_ == nullptr) {
      first_ = field;
      first_path_ = &path;
      type_ = field.type;
    }
    const std::optional<DataType> common = CommonType(type_, field.type);
    // A folder's name can always be read as a string.
    has_only_partitions_ = has_only_partitions_ && is_partition;
    type_ = common.value_or(DataType::kBytes);
    const bool is_text = column_.typed && column_.type == DataType::kBytes;
    if (field.unit != first_.unit && !is_text) {
      return Differs(field, path,
                     "write them in one unit, or read it as a string");
    }
    if (!column_.typed && !has_only_partitions_ &&
        (!common || field.lists != first_.lists)) {
      return Differs(field, path, "give it a type in the option columns");
    }
    return absl::OkStatus();
  }

  absl::Status Finish() {
    if (!column_.typed) {
      const Shape& lists = (first_path_ != nullptr ? first_ : deepest_).lists;
      column_.type = type_;
      column_.is_list = !lists.empty() && lists[0] == StoredField::kAnySize;
      column_.shape.assign(lists.begin() + (column_.is_list ? 1 : 0),
                           lists.end());
    }
    // A flat list can fill any shape, but nested ones must match it.
    const size_t depth = deepest_.lists.size();
    if (depth <= 1 ||
        depth == column_.shape.size() + (column_.is_list ? 1 : 0)) {
      return absl::OkStatus();
    }
    return Refuse(*deepest_path_,
                  Cat("it is ", StoredTypeName(deepest_),
                      ", which is not nested as ", column_.TypeName(), " is"));
  }

 private:
  absl::Status Refuse(const std::string& path, const std::string& why) const {
    return Annotate(InField(InvalidArgument(why), column_.fields[0]), path);
  }
  absl::Status Differs(const StoredField& field, const std::string& path,
                       std::string_view advice) const {
    return Refuse(
        path, Cat("it is ", StoredTypeName(field), ", but ",
                  StoredTypeName(first_), " in ", *first_path_, "; ", advice));
  }

  Column& column_;
  DataType type_ = DataType::kBytes;
  bool has_only_partitions_ = true;
  StoredField first_;  // The first field that has values.
  const std::string* first_path_ = nullptr;
  StoredField deepest_;  // The field with the most levels of lists.
  const std::string* deepest_path_ = nullptr;
};

absl::Status NoSuchField(const Column& column,
                         std::span<const FileKind> kinds) {
  const std::vector<std::string> names = FieldNames(kinds, false);
  const std::string& name = column.fields[0];
  return InvalidArgument(*kinds[0].path, ": there is no field ", Quoted(name),
                         SuggestionOrStop(name, names), " The fields are ",
                         QuotedList(names));
}

// Hugging Face leaves an image's bytes null if it only links to the file.
void AdviseOnLinkedFiles(const StoredField& field, const FileSchema& schema,
                         Column& column) {
  const std::string paths = field.name + ".path";
  if (!field.lists.empty() || field.path.back() != "bytes" ||
      schema.Find(paths) == nullptr) {
    return;
  }
  column.gap_advice =
      Cat("the table does not hold this file's bytes. To read the files that ",
          Quoted(paths), " names, put ", column.name, "=", paths,
          " in the option columns and set image_paths=", column.name);
}

absl::Status SettleColumn(Column& column, std::span<const FileKind> kinds,
                          bool fills_gaps) {
  TypeFinder types(column);
  const std::string* with = nullptr;
  const std::string* without = nullptr;
  for (const FileKind& kind : kinds) {
    const ColumnOrigin origin = OriginOf(column, *kind.schema, kind.partitions);
    if (origin.field != nullptr) {
      STOKER_RETURN_IF_ERROR(types.Add(*origin.field, *kind.path, false));
      AdviseOnLinkedFiles(*origin.field, *kind.schema, column);
    } else if (origin.partition != nullptr) {
      STOKER_RETURN_IF_ERROR(
          types.Add(FieldOfPartition(*origin.partition), *kind.path, true));
    } else {
      if (without == nullptr) without = kind.path;
      continue;
    }
    if (with == nullptr) with = kind.path;
  }
  if (with == nullptr) return NoSuchField(column, kinds);
  if (without != nullptr && !fills_gaps) {
    return InvalidArgument(*without, ": it lacks the field ",
                           Quoted(column.fields[0]), ", which ", *with,
                           " has; pick others with the option columns, or set "
                           "missing to fill the gaps");
  }
  return types.Finish();
}

std::vector<Column> DefaultColumns(std::span<const FileKind> kinds,
                                   Context& context) {
  std::vector<Column> columns;
  std::vector<std::string> left_out;
  for (const std::string& name : FieldNames(kinds, true)) {
    Column column = Column::Named(name);
    if (!name.empty() && IsReadByDefault(column, kinds)) {
      columns.push_back(std::move(column));
    } else {
      left_out.push_back(name);
    }
  }
  if (!left_out.empty()) {
    context.Log(
        LogLevel::kWarning,
        Cat(*kinds[0].path, ": left out ", QuotedList(left_out),
            ", whose names or types make no blob; the option columns picks "
            "fields and gives them types"));
  }
  return columns;
}

}  // namespace

ColumnOrigin OriginOf(const Column& column, const FileSchema& schema,
                      std::span<const Partition> partitions) {
  for (const std::string& name : column.fields) {
    if (const StoredField* field = schema.Find(name)) return {field};
    const auto partition = std::ranges::find(partitions, name, &Partition::key);
    if (partition != partitions.end()) return {nullptr, &*partition};
  }
  return {};
}

absl::StatusOr<std::vector<Column>> ChooseColumns(const Footers& footers,
                                                  std::vector<Column> asked,
                                                  bool fills_gaps) {
  const std::vector<FileKind> kinds = KindsOfFiles(footers);
  if (asked.empty()) {
    asked = DefaultColumns(kinds, *footers.files().environment().context);
  }
  if (asked.empty()) {
    return InvalidArgument(*kinds[0].path,
                           ": none of its fields makes a blob by itself; name "
                           "one in the option columns to learn why");
  }
  for (Column& column : asked) {
    STOKER_RETURN_IF_ERROR(SettleColumn(column, kinds, fills_gaps));
  }
  return asked;
}

}  // namespace stoker::internal
