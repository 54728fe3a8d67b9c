#include "data_workers/readers/columns/field_picker.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_join.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The shape of the rows of a nested list, and otherwise an empty one.
Shape RowShape(const Column& column) {
  if (column.is_list || column.shape.empty()) return column.shape;
  return {column.shape.begin() + 1, column.shape.end()};
}

// Makes a nested list one of any number of rows.
void AllowAnyRows(Column& column) {
  if (RowShape(column).empty()) return;
  column.shape = RowShape(column);
  column.is_list = true;
}

// Widens the type of `kept` so that it holds the values of `other` too. Returns
// false if no type holds both.
bool MergeTypes(Column& kept, const Column& other) {
  const bool is_alike =
      kept.is_list == other.is_list && kept.shape == other.shape;
  if (!is_alike &&
      (RowShape(kept).empty() || RowShape(kept) != RowShape(other))) {
    return false;
  }
  const auto width = [](DataType type) {
    constexpr DataType kRising[] = {DataType::kInt64, DataType::kUint64,
                                    DataType::kFloat64};
    return std::find(kRising, kRising + 3, type) - kRising;
  };
  if (kept.type != other.type &&
      (width(kept.type) == 3 || width(other.type) == 3)) {
    return false;
  }
  if (width(other.type) > width(kept.type)) kept.type = other.type;
  if (!is_alike) AllowAnyRows(kept);
  return true;
}

// The names are for a message, so there need not be all of them.
void NoteField(std::string_view name,
               std::set<std::string, std::less<>>& names) {
  constexpr size_t kMostNames = 1 << 16;
  constexpr size_t kLongestName = 256;
  name = name.substr(0, kLongestName);
  if (names.size() < kMostNames && !names.contains(name)) names.emplace(name);
}

}  // namespace

void FieldSurvey::Add(const Column& column) {
  if (fields_.size() == kMostInferredColumns &&
      !by_name_.contains(column.name)) {
    return;
  }
  const auto [place, is_new] = by_name_.emplace(column.name, fields_.size());
  if (is_new) fields_.push_back({.fallback = Column::Named(column.name)});
  Field& field = fields_[place->second];
  ++field.count;
  if (!column.typed) {
    if (column.is_list || column.type != DataType::kBytes) {
      field.fallback = column;
    }
    return;
  }
  for (auto& [kept, count] : field.votes) {
    if (!MergeTypes(kept, column)) continue;
    ++count;
    return;
  }
  field.votes.emplace_back(column, 1);
}

Column FieldSurvey::Field::MajorityType() const {
  const auto most = std::max_element(
      votes.begin(), votes.end(),
      [](const auto& a, const auto& b) { return a.second < b.second; });
  Column column = most == votes.end() ? fallback : most->first;
  if (fallback.is_list) AllowAnyRows(column);  // Some list was empty.
  column.typed = false;
  return column;
}

std::vector<Column> FieldSurvey::Columns(bool all) const {
  std::vector<Column> columns;
  for (const Field& field : fields_) {
    if (all || 2 * field.count >= records_) {
      columns.push_back(field.MajorityType());
    }
  }
  return columns.empty() && !all ? Columns(true) : columns;
}

bool FieldSurvey::Has(const Column& column) const {
  return std::ranges::any_of(column.fields, [this](const std::string& name) {
    return by_name_.contains(name);
  });
}

void FieldSurvey::Complete(Column& column) const {
  for (const std::string& name : column.fields) {
    const auto found = by_name_.find(name);
    if (column.typed || found == by_name_.end()) continue;
    const Column majority = fields_[found->second].MajorityType();
    column.type = majority.type;
    column.is_list = majority.is_list;
    column.shape = majority.shape;
    return;
  }
}

FieldPicker::FieldPicker(const std::vector<Column>& columns, bool takes_all,
                         std::optional<std::string> missing)
    : count_(columns.size()),
      takes_all_(takes_all),
      missing_(std::move(missing)) {
  for (int i = 0; i < std::ssize(columns); ++i) {
    for (const std::string& field : columns[i].fields) {
      columns_by_field_[field] = i;
    }
  }
}

absl::Status FieldPicker::Check(const std::vector<Column>& columns,
                                KeyValueOptions& options) {
  std::set<std::string> taken;
  for (const Column& column : columns) {
    for (const std::string& field : column.fields) {
      if (!taken.insert(field).second) {
        options.Refuse(kColumnsOption,
                       Cat("it takes field ", Quoted(field), " twice"));
      }
    }
  }
  return options.status();
}

absl::StatusOr<ColumnBuffer*> FieldPicker::Take(std::string_view field,
                                                RecordBuffers& out) const {
  const auto found = columns_by_field_.find(ToAbsl(field));
  if (found == columns_by_field_.end()) {
    if (out.unwanted_fields != nullptr) NoteField(field, *out.unwanted_fields);
    if (!takes_all_) return nullptr;
    return InvalidArgument(
        "field ", QuotedStart(field),
        " is not among those that the first records share; name the fields "
        "that you want in the option columns");
  }
  ColumnBuffer& column = out.columns[found->second];
  if (std::exchange(out.seen[found->second], 1) != 0) {
    return InvalidArgument("field ",
                           Quoted(absl::StrJoin(column.column().fields, "|")),
                           " comes twice");
  }
  return &column;
}

absl::Status FieldPicker::End(RecordBuffers& out,
                              bool absent_lists_are_empty) const {
  for (size_t i = 0; i < count_; ++i) {
    if (out.seen[i] != 0) continue;
    ColumnBuffer& column = out.columns[i];
    const absl::Status status =
        absent_lists_are_empty && column.column().is_list
            ? column.EndSample()
            : column.AddMissingSample(missing_);
    if (!status.ok()) {
      return InField(status, absl::StrJoin(column.column().fields, "|"));
    }
  }
  return absl::OkStatus();
}

absl::Status WrongKind(std::string_view found, const Column& column) {
  return InvalidArgument(
      "it is ", found, ", but the column is ", column.TypeName(),
      column.typed ? ""
                   : ", going by the first records; the option columns sets "
                     "types");
}

}  // namespace stoker::internal
