// A table's first rows, as each dialect that it may have splits them.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_TABLE_HEAD_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_TABLE_HEAD_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/table/dialect.h"
#include "data_workers/readers/records/text_file.h"

namespace stoker::internal {

inline constexpr size_t kInspectedRows = 200;

// What the options say.
struct TableSettings {
  std::string delimiters;   // To choose among, the usual one first.
  bool may_be_csv = false;  // If it has no tab.
  char quote = 0;
  bool quote_stated = false;
  bool header = true;
  bool header_stated = false;
  std::optional<int64_t> skip_rows;
};

struct HeadRow {
  std::string_view text;
  std::vector<std::string> cells;
  absl::Status status;  // Of its splitting.
  ShardPosition begin;
  ShardPosition end;
  bool before_blank = false;

  // The cells that are not blank.
  int64_t Filled() const;
  // One cell, which a spreadsheet pads with empty ones.
  bool IsTitle() const;
};

// The first rows that are not blank, as one delimiter splits them.
struct Reading {
  Dialect dialect;
  std::vector<HeadRow> rows;
  size_t first = 0;   // The header, or without one the first row.
  absl::Status stop;  // Why there are no more rows, if it is not the end.
};

// Passes over `skip_rows` and Excel's "sep=;", which settles `delimiters`.
absl::StatusOr<ShardPosition> SkipPreamble(const TextHead& head,
                                           int64_t skip_rows,
                                           std::string& delimiters);

// One for each of `delimiters`, and with `may_be_csv` those of a CSV too. They
// point into `head`.
std::vector<Reading> ReadInEachWay(const TextHead& head, ShardPosition start,
                                   const TableSettings& settings,
                                   const std::string& delimiters,
                                   bool may_be_csv);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_TABLE_HEAD_H_
