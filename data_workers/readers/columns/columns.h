// The `columns` option: which fields become blobs, and of what type.

#ifndef STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMNS_H_
#define STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMNS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/columns/numbers.h"
#include "data_workers/readers/options/options.h"
#include "stoker/tensor.h"

namespace stoker::internal {

inline constexpr Option kColumnsOption = {
    .key = "columns",
    .type = OptionType::kList,
    .help =
        "Picks, renames and types fields, each as `[BLOB=]FIELD[:TYPE]`. The "
        "default is all fields.",
    .effect = OptionEffect::kResumable};
inline constexpr Option kMissingOption = {
    .key = "missing",
    .help =
        "The number that fills a gap, which is otherwise a bad record. Strings "
        "and lists are then empty.",
    .effect = OptionEffect::kResumable,
    .gives_meaning = true};
inline constexpr Option kDecimalOption = {
    .key = "decimal",
    .help =
        "The decimal mark of numbers that are text: `.` or `,`. By default a "
        "table's is detected in each file.",
    .effect = OptionEffect::kResumable};

// The most fields that become columns when the option `columns` is not set, and
// the most values of a list that is written as text. Each takes many times the
// byte that makes it, which compression shrinks further.
inline constexpr size_t kMostInferredColumns = 1 << 18;
inline constexpr int64_t kMostValuesInText = 1 << 24;

struct Column {
  std::string name;  // The name of the blob.
  // The field to read, or several alternatives of which a record has one.
  std::vector<std::string> fields;
  bool typed = false;  // Whether the user gave a type.
  DataType type = DataType::kBytes;
  bool is_list = false;
  // The shape of a sample or, in a list, of each row. It is empty for one value
  // and for a list of single values.
  Shape shape;
  // What to advise if a sample has no value, in place of the option missing.
  std::string gap_advice;
  // How to read its numbers from text. A table has a style for each file.
  NumberStyle style;
  // The type was spelt `bytes`, so a format that would unpack the field does
  // not.
  bool is_raw = false;

  static Column Named(const std::string& name) { return {name, {name}}; }
  bool has_one_value() const { return !is_list && shape.empty(); }
  // A list of rows, such as float32[][4], gives two blobs: a list of all its
  // values, and `shape_blob`, which has each sample's shape, such as [2, 4].
  bool has_rows() const { return is_list && !shape.empty(); }
  std::string shape_blob() const { return name + ":shape"; }
  // The number of values in a sample or, in a list, in each row.
  int64_t count() const;
  // The type as the option spells it, such as "int64[]".
  std::string TypeName() const;
};

// Where `columns` lists all fields in order, this name leaves one out.
inline constexpr std::string_view kUnwantedColumn = "_";

// Reads `columns=[blob=]field[|field...][:type],...`. An item with a range in
// braces, such as `p{0..9}`, stands for several. The result is empty if the
// option is not set, or is bad, which shows in `options.status()`.
std::vector<Column> ParseColumns(KeyValueOptions& options);

// Reads the option `decimal`, and gives each of `columns` that style. Returns
// the mark, or 0 if the option is not set.
char ReadDecimalOption(KeyValueOptions& options,
                       std::span<Column> columns = {});

// The blobs that ColumnBuffer::Emit adds for `columns`, in order.
std::vector<std::string> BlobNames(const std::vector<Column>& columns);

// Puts the field's name in front of an error, as in `field "price": ...`.
absl::Status InField(const absl::Status& status, std::string_view field);

// Marks a record's error as one that puts other records in doubt, so that
// on_error=skip does not pass over it.
absl::Status FaultOfFile(absl::Status error);
bool IsFaultOfFile(const absl::Status& error);

// The start of `value` in quotes, for a message.
std::string QuotedStart(std::string_view value);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMNS_H_
