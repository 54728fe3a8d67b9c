// The `columns` option: which fields become blobs, and of what type.

#ifndef STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMNS_H_
#define STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMNS_H_

#include <string>
#include <string_view>
#include <vector>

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
    .effect = OptionEffect::kResumable};

struct Column {
  std::string name;  // The blob's.
  // The field, or several of which a record has any.
  std::vector<std::string> fields;
  bool typed = false;  // Whether the user gave a type.
  DataType type = DataType::kBytes;
  bool is_list = false;
  Shape shape;  // A sample's; empty for one value and for a list.

  static Column Named(const std::string& name) { return {name, {name}}; }
  bool has_one_value() const { return !is_list && shape.empty(); }
  // Values in a sample that is no list.
  int64_t count() const;
  // As the option spells it: "int64[]".
  std::string TypeName() const;
};

// In a list of all fields, the name of one that is left out.
inline constexpr std::string_view kUnwantedColumn = "_";

// Reads `columns=[blob=]field[|field...][:type],...`. An item with a range in
// braces, such as `p{0..9}`, stands for several. Empty if it is not set.
std::vector<Column> ParseColumns(KeyValueOptions& options);

std::vector<std::string> BlobNames(const std::vector<Column>& columns);

// "field "price": ...".
absl::Status InField(const absl::Status& status, std::string_view field);

// The start of `value` in quotes, for a message.
std::string QuotedStart(std::string_view value);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMNS_H_
