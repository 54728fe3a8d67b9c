#include "data_workers/readers/formats/table/ambiguity.h"

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/formats/table/header_names.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// This many rows above a table pass for its title, or for notes.
constexpr int kMostNotes = 3;

bool IsYear(std::string_view cell) {
  constexpr int32_t kEarliestYear = 1900;
  constexpr int32_t kLatestYear = 2100;
  int32_t value = 0;
  return absl::SimpleAtoi(ToAbsl(cell), &value) && value >= kEarliestYear &&
         value <= kLatestYear;
}

// Whether there are rows, and each has a cell in `column` that passes `test`.
bool AllCells(std::span<const HeadRow> rows, size_t column,
              bool (*test)(std::string_view)) {
  return !rows.empty() && std::ranges::all_of(rows, [&](const HeadRow& row) {
    return column < row.cells.size() && test(row.cells[column]);
  });
}

// Whether the first of `rows` has numbers that are unlikely to be names.
// Numbers pass for names if they count up and are a data frame's 0, 1, 2, or
// years that are not above more years.
bool LooksLikeData(std::span<const HeadRow> rows) {
  const std::vector<std::string>& cells = rows[0].cells;
  int64_t numbers = 0;
  int64_t previous = 0;
  bool years = false;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (!LooksLikeNumber(cells[i])) continue;
    int32_t value = 0;
    if (!absl::SimpleAtoi(cells[i], &value) ||
        (numbers > 0 && value != previous + 1)) {
      return true;
    }
    years =
        IsYear(cells[i]) && (years || !AllCells(rows.subspan(1), i, IsYear));
    previous = value;
    ++numbers;
  }
  return numbers > 0 && !years && (numbers == 1 || previous != numbers - 1);
}

bool HasOnlyWords(const HeadRow& row) {
  return row.FilledCells() == std::ssize(row.cells) &&
         std::ranges::none_of(row.cells, LooksLikeNumber);
}

// Whether a cell is a word, and not one that people write for a missing number.
bool IsWord(std::string_view cell) {
  constexpr std::string_view kNoWords[] = {
      "-",   "--",   ".",        "?",    "na",   "n/a",     "nan",
      "inf", "-inf", "infinity", "null", "none", "unknown", "missing"};
  return !IsGap(cell) && !LooksLikeNumber(cell) &&
         std::ranges::count(
             kNoWords, absl::AsciiStrToLower(ToAbsl(TrimBlanks(cell)))) == 0;
}

// Whether the first of `rows` has a word in a column that has at least `least`
// numbers below it, and no other word.
bool HasWordAboveNumbers(std::span<const HeadRow> rows, int64_t least) {
  for (size_t i = 0; i < rows[0].cells.size(); ++i) {
    if (!IsWord(rows[0].cells[i])) continue;
    int64_t numbers = 0;
    const bool has_word =
        std::ranges::any_of(rows.subspan(1), [&](const HeadRow& row) {
          if (i >= row.cells.size()) return false;
          if (!LooksLikeNumber(row.cells[i])) return IsWord(row.cells[i]);
          ++numbers;
          return false;
        });
    if (!has_word && numbers >= least) return true;
  }
  return false;
}

// Whether a space follows the first delimiter, as in "Sales, March".
bool IsSpacedLikeProse(const HeadRow& row) {
  return row.cells.size() > 1 && row.cells[1].starts_with(' ');
}

// Whether a blank line, or a space after a comma, sets the first row apart from
// the second.
bool FirstRowStandsApart(const Candidate& candidate) {
  const HeadRow& first = candidate.rows[0];
  const HeadRow& second = candidate.rows[1];
  if (first.before_blank && !second.before_blank) return true;
  return candidate.dialect.delimiter == ',' && IsSpacedLikeProse(first) &&
         second.text.find(", ") == std::string_view::npos;
}

// Whether the first row may be a title, though it has the table's width.
bool MayBeTitle(const Candidate& candidate) {
  const std::vector<HeadRow>& rows = candidate.rows;
  if (rows.size() < 3) return false;
  if (rows[0].cells.size() == 1) return FirstRowStandsApart(candidate);
  if (!HasOnlyWords(rows[1])) return false;
  // Words above a column of numbers look so much like a header that a weaker
  // sign of a title is enough.
  return FirstRowStandsApart(candidate) ||
         ((rows[0].before_blank || IsSpacedLikeProse(rows[0])) &&
          HasWordAboveNumbers(std::span(rows).subspan(1), 1));
}

// Whether a line of one cell could be a header: one name, or a name for each of
// `width` columns with another delimiter. With a capital, a line of several
// words, or one that a spreadsheet has padded with several cells, is a title.
bool MayBeNames(const HeadRow& title, size_t width) {
  if (title.cells.empty()) return false;
  const auto words = absl::StrSplit(title.cells[0], absl::ByAnyChar(" \t,;|"),
                                    absl::SkipEmpty());
  const size_t count = std::distance(words.begin(), words.end());
  const std::string_view text = title.cells[0];
  const bool is_heading =
      !text.empty() && absl::ascii_isupper(text[0]) &&
      text.find_first_of("\t,;|") == std::string_view::npos &&
      (count > 1 || title.cells.size() > 2);
  return !is_heading && (count == 1 || count == width);
}

// Whether a name in the first of `rows` comes again in its column, as a label
// does, in a row that is not the same header.
bool NameRecurs(std::span<const HeadRow> rows) {
  const std::vector<std::string>& names = rows[0].cells;
  return std::ranges::any_of(rows.subspan(1), [&](const HeadRow& row) {
    if (row.cells == names) return false;
    for (size_t i = 0; i < std::min(names.size(), row.cells.size()); ++i) {
      if (!names[i].empty() && row.cells[i] == names[i]) return true;
    }
    return false;
  });
}

// Whether rows of one cell, right above `table`, may be a header and samples.
// A writer of one column quotes its format's usual delimiter, but no other.
bool TitlesMayBeData(std::span<const HeadRow> titles,
                     std::span<const HeadRow> table, bool has_usual_delimiter) {
  const HeadRow& last = titles.back();
  // Where the cells of the table start with "#", it marks tags, not comments.
  const bool is_comment =
      last.text.starts_with('#') && !table[0].cells.back().starts_with('#');
  if (last.before_blank || is_comment || HasWordAboveNumbers(table, 1)) {
    return false;
  }
  return std::ssize(titles) > kMostNotes ||
         MayBeNames(titles[0], table[0].cells.size()) ||
         (last.cells.size() == 1 && !has_usual_delimiter) ||
         NameRecurs(table) ||
         2 * std::ranges::count_if(table, &HeadRow::IsTitle) >=
             std::ssize(table);
}

// Whether a title after the first comes again as a cell of `table`, as a label
// does in a column of lists of labels.
bool TitleRecurs(std::span<const HeadRow> titles,
                 std::span<const HeadRow> table) {
  std::set<std::string_view> labels;
  for (const HeadRow& title : titles.subspan(1)) {
    if (title.cells.size() == 1) labels.insert(title.cells[0]);
  }
  return !HasWordAboveNumbers(table, 1) &&
         std::ranges::any_of(table, [&](const HeadRow& row) {
           return std::ranges::any_of(row.cells, [&](const std::string& cell) {
             return labels.contains(cell);
           });
         });
}

// Refuses a header below titles if the file may also be a single column whose
// values have the delimiter in them, such as "1,5" or "Smith, John", or a table
// whose header lacks names.
absl::Status CheckHeaderBelowTitles(const Candidate& candidate,
                                    const TableSettings& settings) {
  const std::span<const HeadRow> rows = candidate.rows;
  const auto table = rows.subspan(candidate.title_rows);
  const bool has_usual_delimiter =
      candidate.dialect.delimiter == settings.delimiters[0];
  const bool are_labels = !has_usual_delimiter &&
                          TitleRecurs(rows.first(candidate.title_rows), table);
  // Anything else above a blank line is a title.
  size_t first = are_labels ? 0 : candidate.title_rows - 1;
  while (first > 0 && !rows[first - 1].before_blank) --first;
  const auto titles = rows.first(candidate.title_rows).subspan(first);
  const HeadRow& header = table[0];
  const bool is_padded = titles.back().cells.size() > 1;
  const bool like_prose =
      !is_padded && !titles.back().before_blank && IsSpacedLikeProse(header);
  if (!are_labels && !like_prose && !LooksLikeData(table) &&
      !TitlesMayBeData(titles, table, has_usual_delimiter)) {
    return absl::OkStatus();
  }
  const int64_t line = titles[0].begin.line;
  const std::string one_column =
      Cat("; if line ", line,
          " is the header of a single column, set delimiter=none",
          first > 0 ? Cat(" and skip_rows=", line - 1) : "");
  return InvalidArgument(
      "line ", line, " has one field and line ", header.begin.line, " has ",
      header.cells.size(), ", parted by ",
      DelimiterName(candidate.dialect.delimiter),
      ". If all above the latter is a title, set skip_rows=",
      header.begin.line - 1, is_padded ? "" : one_column, "; if line ", line,
      " is a header that lacks names, set skip_rows=", line,
      " and header=false");
}

// The fields that `columns` reads as numbers.
std::vector<int> NumberFields(const HeadRow& header,
                              const std::vector<Column>& columns) {
  std::vector<int> fields;
  if (columns.empty()) return fields;
  const HeaderNames names(header.cells);
  for (const Column& column : columns) {
    if (column.type == DataType::kBytes || column.type == DataType::kBool ||
        !column.has_one_value()) {
      continue;
    }
    const std::vector<int> found = names.Find(column);
    if (!found.empty()) fields.push_back(found[0]);
  }
  return fields;
}

// Whether a row cannot be a sample, since it has no number in such a field.
bool LacksNumber(const HeadRow& row, const std::vector<int>& fields) {
  return std::ranges::any_of(fields, [&](int field) {
    return field >= std::ssize(row.cells) || IsWord(row.cells[field]);
  });
}

}  // namespace

absl::Status CheckGuessedHeader(const Candidate& candidate,
                                const TableSettings& settings) {
  const HeadRow& header = candidate.rows[candidate.title_rows];
  STOKER_RETURN_IF_ERROR(
      Annotate(header.status, Cat("line ", header.begin.line)));
  if (candidate.title_rows > 0) {
    return CheckHeaderBelowTitles(candidate, settings);
  }
  if (!settings.skip_rows && MayBeTitle(candidate)) {
    return InvalidArgument("line ", header.begin.line,
                           " may be the header or a title; set skip_rows=0 or "
                           "skip_rows=",
                           header.begin.line);
  }
  if (!settings.header_stated && LooksLikeData(candidate.rows)) {
    return InvalidArgument("line ", header.begin.line, ", ",
                           QuotedStart(header.text),
                           ", has numbers, so it may be a header or data; set "
                           "header=true or header=false");
  }
  return absl::OkStatus();
}

absl::Status CheckRowsAboveHeader(const Candidate& candidate,
                                  const std::vector<Column>& columns) {
  if (candidate.title_rows == 0) return absl::OkStatus();
  const HeadRow& header = candidate.rows[candidate.title_rows];
  const std::vector<int> numbers = NumberFields(header, columns);
  const int64_t width = header.FilledCells();
  bool is_apart = false;
  int notes = 0;
  for (size_t i = candidate.title_rows; i-- > 0;) {
    const HeadRow& row = candidate.rows[i];
    is_apart = is_apart || row.before_blank;
    // A title may be padded to the table's width, and a row may have gaps.
    const bool fits = row.cells.size() == header.cells.size() &&
                      (width == 1 || 2 * row.FilledCells() > width);
    // Above a blank line, a few rows pass for notes such as "Year,2024".
    if (!fits || row.text.starts_with('#') || LacksNumber(row, numbers) ||
        (IsSpacedLikeProse(row) && !IsSpacedLikeProse(header)) ||
        ((is_apart || width == 1) && ++notes <= kMostNotes)) {
      continue;
    }
    return InvalidArgument(
        "line ", row.begin.line, " looks like data, but the header is on line ",
        header.begin.line,
        ". If all above the header is a title, set skip_rows=",
        header.begin.line - 1, "; if not, move the header to the top");
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> SkipsUnitsRow(const Candidate& candidate,
                                   const TableSettings& settings,
                                   const std::vector<Column>& columns) {
  const HeadRow& header = candidate.rows[candidate.title_rows];
  const auto rows = std::span(candidate.rows).subspan(candidate.title_rows + 1);
  if (rows.empty() || settings.units_row == RowChoice::kKeep) return false;
  // A file that lacks the row of units keeps its first sample.
  if (settings.units_row == RowChoice::kSkip) {
    return HasWordAboveNumbers(rows, 0) &&
           (rows.size() == 1 || HasWordAboveNumbers(rows, 1));
  }
  // A word in a typed column is a bad record, which needs no other error.
  if (header.cells.size() < 2 || rows[0].cells.size() != header.cells.size() ||
      std::ranges::any_of(rows[0].cells, LooksLikeNumber) ||
      !HasWordAboveNumbers(rows, 2) ||
      LacksNumber(rows[0], NumberFields(header, columns))) {
    return false;
  }
  return InvalidArgument(
      "line ", rows[0].begin.line, ", ", QuotedStart(rows[0].text),
      ", has words above numbers. If it holds units, set units_row=skip; if it "
      "is data, set units_row=keep; if it is the header, set skip_rows=",
      rows[0].begin.line - 1);
}

absl::Status CheckQuotedColumns(const Candidate& candidate,
                                const TableSettings& settings) {
  constexpr size_t kFewestRows = 3;
  const auto rows =
      std::span(candidate.rows)
          .subspan(candidate.title_rows + (settings.header ? 1 : 0));
  if (!settings.QuotesAreInDoubt(candidate.dialect) ||
      rows.size() < kFewestRows) {
    return absl::OkStatus();
  }
  for (size_t i = 0; i < rows[0].cells.size(); ++i) {
    if (AllCells(rows, i, IsInQuotes)) {
      return Annotate(QuotedFieldError(), Cat("line ", rows[0].begin.line));
    }
  }
  return absl::OkStatus();
}

absl::Status QuotedFieldError() {
  return InvalidArgument(
      "a field is quoted as spreadsheets and data frames do it; set "
      "quote=true, "
      "or quote=false if its quotes are text");
}

}  // namespace stoker::internal
