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

// Infers a schema from the first records. A format adds each record's fields,
// and each field gets the type that most of its values have.
class FieldSurvey {
 public:
  // Counts one value of the field that `column` names. `column.typed` says
  // whether the value shows its type. A null does not, and an empty list shows
  // only `is_list`.
  void Add(const Column& column);
  void EndRecord() { ++records_; }

  // Returns a column for each field. Without `all`, it leaves out the fields
  // that fewer than half the records have, so that a record with a stray field
  // is the bad one, and not all the others.
  std::vector<Column> Columns(bool all) const;
  // Whether a record had one of the column's fields.
  bool Has(const Column& column) const;
  // Gives `column` the inferred type, unless the user gave it one.
  void Complete(Column& column) const;

 private:
  struct Field {
    int64_t count = 0;
    Column fallback;  // The type to use if no value shows one.
    // Each type that was seen, and how many values had it.
    std::vector<std::pair<Column, int64_t>> votes;

    Column MajorityType() const;
  };

  std::vector<Field> fields_;  // In the order in which they first appear.
  absl::flat_hash_map<std::string, size_t> by_name_;
  int64_t records_ = 0;
};

// Routes a record's fields to their columns. For each record, a parser calls
// Begin, then Take for each field, and then End. It is safe for several
// threads.
class FieldPicker {
 public:
  FieldPicker() = default;
  // `takes_all` says that the user chose no columns. A field without a column
  // is then an error, since it would be dropped in silence. `missing` is the
  // option of that name.
  FieldPicker(const std::vector<Column>& columns, bool takes_all,
              std::optional<std::string> missing);

  // Refuses the option `columns` if two columns take one field.
  static absl::Status Check(const std::vector<Column>& columns,
                            KeyValueOptions& options);

  void Begin(RecordBuffers& out) const { out.seen.assign(count_, 0); }
  // Returns the buffer for the field, or null if the field is not wanted.
  absl::StatusOr<ColumnBuffer*> Take(std::string_view field,
                                     RecordBuffers& out) const;
  // Fills in the fields that the record lacked, or fails if it cannot.
  absl::Status End(RecordBuffers& out, bool absent_lists_are_empty) const;

  const std::optional<std::string>& missing() const { return missing_; }

 private:
  absl::flat_hash_map<std::string, int> columns_by_field_;
  size_t count_ = 0;
  bool takes_all_ = false;
  std::optional<std::string> missing_;
};

// Makes an error such as "it is a string, but the column is int64". For an
// inferred type, it also says how to set another.
absl::Status WrongKind(std::string_view found, const Column& column);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_FIELD_PICKER_H_
