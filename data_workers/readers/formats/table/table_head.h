// Splits a table's first rows in each dialect that the table may have, so that
// table_layout.h can choose among them.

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
// A longer cell is cut to this size, and cannot be a column's name.
inline constexpr size_t kLongestHeadCell = 64 << 10;

// What an option says to do with a kind of row that may be data.
enum class RowChoice { kUnset, kSkip, kKeep };

// What the options say about a table's layout.
struct TableSettings {
  // The delimiters to try. The format's usual one comes first.
  std::string delimiters;
  // Whether commas and semicolons are tried too, in a file without any tab.
  bool may_be_csv = false;
  char quote = 0;
  bool quote_stated = false;  // The user set the option `quote`.
  // Whether a backslash escapes quotes, if the option `escape` is set.
  std::optional<bool> backslash;
  bool header = true;
  bool header_stated = false;  // The user set the option `header`.
  std::optional<int64_t> skip_rows;
  RowChoice units_row = RowChoice::kUnset;

  // Whether a table's quotes are text only for want of the option `quote`.
  bool QuotesAreInDoubt(const Dialect& dialect) const {
    return !quote_stated && dialect.quote == 0 && dialect.delimiter != 0;
  }
};

// One of a table's first rows.
struct HeadRow {
  std::string_view text;
  std::vector<std::string> cells;
  absl::Status status;  // An error if the row could not be split into cells.
  ShardPosition begin;
  ShardPosition end;
  bool before_blank = false;  // A blank row follows this one.

  // Counts the cells that are not blank.
  int64_t FilledCells() const;
  // Whether the row has the shape of a title: one cell, which a spreadsheet may
  // have padded with empty ones.
  bool IsTitle() const;
};

// A dialect that the table may have, with the first rows as it splits them.
struct Candidate {
  Dialect dialect;
  std::vector<HeadRow> rows;  // Blank rows are left out.
  // How many of `rows` lie above the table. It is set when the candidate is
  // chosen, and is then the index of the header, if there is one.
  size_t title_rows = 0;
  absl::Status error;  // Why `rows` ends early, if a row's end was not found.
};

// Returns where the table starts, after the `skip_rows` lines and Excel's line
// "sep=;". That line settles `settings.delimiters` if there are several.
absl::StatusOr<ShardPosition> SkipPreamble(const TextHead& head,
                                           TableSettings& settings);

// Returns a candidate for each delimiter that `settings` allow, the usual one
// first. The rows' texts point into `head`.
std::vector<Candidate> ReadCandidates(const TextHead& head, ShardPosition start,
                                      const TableSettings& settings);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_TABLE_HEAD_H_
