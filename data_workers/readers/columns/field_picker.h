// Finds the columns of formats whose records name their own fields.

#ifndef STOKER_DATA_WORKERS_READERS_COLUMNS_FIELD_PICKER_H_
#define STOKER_DATA_WORKERS_READERS_COLUMNS_FIELD_PICKER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/columns/column_buffer.h"

namespace stoker::internal {

// The fields of the first records, and the type that most of them have.
class FieldSurvey {
 public:
  // `column` has the field's name, and is `typed` if the value shows its type.
  // An empty list shows only `is_list`.
  void Add(const Column& column);
  void EndRecord() { ++records_; }

  // Without `all`, only the fields that at least half the records have, so that
  // one odd record is the bad one.
  std::vector<Column> Columns(bool all) const;
  // Gives `column` a type if it has none.
  void Complete(Column& column) const;

 private:
  struct Field {
    int64_t count = 0;
    Column vague;  // What values without a type show.
    std::vector<std::pair<Column, int64_t>> votes;

    Column Verdict() const;
  };

  std::vector<Field> fields_;  // In the order in which they first appear.
  absl::flat_hash_map<std::string, size_t> by_name_;
  int64_t records_ = 0;
};

// Leads a record's fields to their columns. Safe for several threads.
class FieldPicker {
 public:
  FieldPicker() = default;
  // With `takes_all`, a field that has no column is an error, as it would be
  // lost unasked. `missing` is the option of that name.
  FieldPicker(const std::vector<Column>& columns, bool takes_all,
              std::optional<std::string> missing);

  // Refuses the option `columns` if two columns take one field.
  static absl::Status Check(const std::vector<Column>& columns,
                            KeyValueOptions& options);

  void Begin(RecordBuffers& out) const { out.seen.assign(count_, 0); }
  // Where the field goes, or null if it is not wanted.
  absl::StatusOr<ColumnBuffer*> Take(std::string_view field,
                                     RecordBuffers& out) const;
  // Fills in the fields that did not come, or fails.
  absl::Status End(RecordBuffers& out, bool absent_lists_are_empty) const;

  const std::optional<std::string>& missing() const { return missing_; }

 private:
  absl::flat_hash_map<std::string, int> columns_by_field_;
  size_t count_ = 0;
  bool takes_all_ = false;
  std::optional<std::string> missing_;
};

// "it is a string, but the column is int64", and how to change the column.
absl::Status WrongKind(std::string_view found, const Column& column);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_FIELD_PICKER_H_
