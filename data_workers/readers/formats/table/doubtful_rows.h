// Recognises rows that split like data, but may be meant otherwise. Each test
// gets the bytes that FileParser::FindFrame got, and the row that they start
// with.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DOUBTFUL_ROWS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DOUBTFUL_ROWS_H_

#include <cstdint>
#include <string_view>

#include "data_workers/readers/formats/table/dialect.h"
#include "data_workers/readers/formats/table/later_header.h"

namespace stoker::internal {

enum class Verdict { kNo, kYes, kNeedsMore };

struct RowInTable {
  const Dialect& dialect;
  size_t width;  // The number of fields that a row has.
  std::string_view bytes;
  bool at_end;
  Frame frame;

  std::string_view text() const {
    return WithoutUtf8Mark(bytes.substr(0, frame.length));
  }
};

// For a dialect whose quotes are text, whether the row is plainly written with
// quoting: a quoted field has escaped quotes, a delimiter or a line break.
Verdict IsQuotedRow(const RowInTable& row);

// Whether the row has the table's width if a backslash escapes quotes. Its
// frame may be empty.
Verdict IsEscapedRow(const RowInTable& row);

// Whether a quoted field of `row` has two backslashes that may stand for one.
bool MayEscapeBackslash(const Dialect& dialect, std::string_view row);

// Whether `text` has a doubled quote that no writer of backslashes makes.
bool HasDoubledQuote(const Dialect& dialect, std::string_view text);

inline constexpr std::string_view kTotalsLabels[] = {
    "totals", "total", "grand total", "summe", "sum", "gesamt"};

// Whether the row has a label such as "Total" and otherwise numbers, and is the
// last of its table.
Verdict IsTotalsRow(const RowInTable& row, const LaterHeader& header);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_DOUBTFUL_ROWS_H_
