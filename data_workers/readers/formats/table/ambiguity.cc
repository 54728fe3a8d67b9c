#include "data_workers/readers/formats/table/ambiguity.h"

#include <algorithm>

#include <absl/strings/numbers.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Whether a row has numbers that are unlikely to be names. Numbers pass for
// names if they count up and are years, or a data frame's 0, 1, 2.
bool LooksLikeData(const std::vector<std::string>& cells) {
  int64_t numbers = 0;
  int64_t previous = 0;
  for (const std::string& cell : cells) {
    if (!LooksLikeNumber(cell)) continue;
    int32_t value = 0;
    if (!absl::SimpleAtoi(cell, &value) ||
        (numbers > 0 && value != previous + 1)) {
      return true;
    }
    previous = value;
    ++numbers;
  }
  constexpr int64_t kEarliestYear = 1900;
  constexpr int64_t kLatestYear = 2100;
  const bool years = previous >= kEarliestYear && previous <= kLatestYear;
  return numbers > 0 && !years && (numbers == 1 || previous != numbers - 1);
}

bool HasOnlyWords(const HeadRow& row) {
  return row.FilledCells() == std::ssize(row.cells) &&
         std::ranges::none_of(row.cells, LooksLikeNumber);
}

// Whether some column has only numbers below `rows[1]`.
bool NumbersFollowSecondRow(const std::vector<HeadRow>& rows) {
  for (size_t i = 0; i < rows[1].cells.size(); ++i) {
    const auto has_number = [i](const HeadRow& row) {
      return i < row.cells.size() && LooksLikeNumber(row.cells[i]);
    };
    if (std::all_of(rows.begin() + 2, rows.end(), has_number)) return true;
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
          NumbersFollowSecondRow(rows));
}

// Refuses a header below titles if the file may also be a single column whose
// values have the delimiter in them, such as "1,5" or "Smith, John".
absl::Status CheckHeaderBelowTitles(const Candidate& candidate) {
  const std::vector<HeadRow>& rows = candidate.rows;
  const HeadRow& header = rows[candidate.title_rows];
  const HeadRow& title = rows[candidate.title_rows - 1];
  const bool like_prose = !title.before_blank && title.cells.size() < 2 &&
                          IsSpacedLikeProse(header);
  if (!like_prose && !LooksLikeData(header.cells)) return absl::OkStatus();
  return InvalidArgument(
      "line ", rows[0].begin.line, " has one field and line ",
      header.begin.line, " has ", header.cells.size(), ", parted by ",
      DelimiterName(candidate.dialect.delimiter),
      ". If the first is a title, set skip_rows=", header.begin.line - 1,
      "; if it is the header, set delimiter=none");
}

// Whether a cell is in quotes and has doubled quotes within. Spreadsheets quote
// a TSV's cells in that way, but in other TSV files quotes are text.
bool HasCsvQuoting(const HeadRow& row) {
  return std::ranges::any_of(row.cells, [](std::string_view cell) {
    return cell.size() > 3 && cell.front() == '"' && cell.back() == '"' &&
           cell.substr(1, cell.size() - 2).find("\"\"") !=
               std::string_view::npos;
  });
}

}  // namespace

absl::Status CheckGuessedHeader(const Candidate& candidate,
                                const TableSettings& settings) {
  const HeadRow& header = candidate.rows[candidate.title_rows];
  STOKER_RETURN_IF_ERROR(
      Annotate(header.status, Cat("line ", header.begin.line)));
  if (candidate.title_rows > 0) return CheckHeaderBelowTitles(candidate);
  if (!settings.skip_rows && MayBeTitle(candidate)) {
    return InvalidArgument("line ", header.begin.line,
                           " may be the header or a title; set skip_rows=0 or "
                           "skip_rows=",
                           header.begin.line);
  }
  if (!settings.header_stated && LooksLikeData(header.cells)) {
    return InvalidArgument("line ", header.begin.line, ", ",
                           QuotedStart(header.text),
                           ", has numbers, so it may be a header or data; set "
                           "header=true or header=false");
  }
  return absl::OkStatus();
}

std::string LayoutWarning(const Candidate& candidate,
                          const TableSettings& settings) {
  const bool quotes_are_text = candidate.dialect.quote == 0 &&
                               candidate.dialect.delimiter != 0 &&
                               !settings.quote_stated;
  const HeadRow& first = candidate.rows[candidate.title_rows];
  for (const HeadRow& row : candidate.rows) {
    if (&row < &first && !row.IsTitle() &&
        row.FilledCells() >= first.FilledCells()) {
      return Cat("line ", row.begin.line,
                 ": this looks like data, but is passed over, as the header is "
                 "below it; skip_rows sets where the table starts");
    }
    if (quotes_are_text && HasCsvQuoting(row)) {
      return Cat(
          "line ", row.begin.line,
          ": a field is quoted as spreadsheets do it, but its quotes are "
          "kept as text; set quote=true, or else quote=false");
    }
  }
  return "";
}

}  // namespace stoker::internal
