// The options of the formats csv, tsv and text.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_OPTIONS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_OPTIONS_H_

#include <optional>
#include <string>
#include <vector>

#include "data_workers/readers/formats/table/table_layout.h"

namespace stoker::internal {

struct DelimitedOptions {
  TableSettings table;
  // The option `columns`, including the fields that "_" leaves out.
  std::vector<Column> columns;
  std::string encoding;
  // These two are 0 if their option is not set.
  char decimal = 0;
  char list_delimiter = 0;
  std::optional<std::string> missing;
  bool keep_blank = false;  // A blank line of a single column is a sample.
  // What to do with a row of empty cells. If only `missing` is set, this is
  // unset, and the file decides.
  RowChoice rows_of_gaps = RowChoice::kSkip;
  RowChoice totals_row = RowChoice::kUnset;
};

// The three formats differ only in their defaults.
enum class TableKind { kCsv, kTsv, kText };

OptionList OptionsOfTable();

// A bad option shows in `options.status()`.
DelimitedOptions ReadDelimitedOptions(TableKind kind, bool is_zipped,
                                      KeyValueOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DELIMITED_OPTIONS_H_
