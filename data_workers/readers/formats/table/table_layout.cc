#include "data_workers/readers/formats/table/table_layout.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include <absl/strings/match.h>

#include "data_workers/readers/formats/table/ambiguity.h"
#include "data_workers/readers/formats/table/header_names.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker::internal {
namespace {

// Counts the leading rows that are titles. Rows of one cell are titles only if
// a table follows them that has at least two rows, and half as many as they.
size_t CountTitleRows(const std::vector<HeadRow>& rows) {
  const size_t titles =
      std::ranges::find_if_not(rows, &HeadRow::IsTitle) - rows.begin();
  return rows.size() - titles >= std::max<size_t>(2, titles / 2) ? titles : 0;
}

// A candidate that gives most rows below the titles the same number of fields.
struct WidthMatch {
  Candidate* candidate;
  size_t title_rows;
  bool all_rows_agree;
};

// Tests whether most rows have `width` fields or, if `width` is 0, as many as
// the first row below the titles. One field says nothing about a delimiter.
std::optional<WidthMatch> MatchWidth(Candidate& candidate, size_t width,
                                     bool allow_titles) {
  const size_t titles = allow_titles ? CountTitleRows(candidate.rows) : 0;
  const std::span<const HeadRow> rows =
      std::span(candidate.rows).subspan(titles);
  if (width == 0 && !rows.empty()) width = rows[0].cells.size();
  const size_t agreeing = std::ranges::count_if(rows, [&](const HeadRow& row) {
    return row.status.ok() && row.cells.size() == width;
  });
  if (width < 2 || 2 * agreeing <= rows.size()) return std::nullopt;
  return WidthMatch{&candidate, titles, agreeing == rows.size()};
}

// Whether every comma in the cells lies within a number.
bool CommasAreDecimal(const Candidate& candidate) {
  for (const HeadRow& row : candidate.rows) {
    for (const std::string& cell : row.cells) {
      if (absl::StrContains(cell, ',') && !LooksLikeNumber(cell)) return false;
    }
  }
  return true;
}

// Picks among several matches, or asks for the option `delimiter`.
absl::StatusOr<WidthMatch> BreakTie(const std::vector<WidthMatch>& matches) {
  const char first = matches[0].candidate->dialect.delimiter;
  const char second = matches[1].candidate->dialect.delimiter;
  // Decimal commas split rows such as "1;2,5" as evenly as the delimiter does.
  if (matches.size() == 2 && first == ',' &&
      matches[1].title_rows <= matches[0].title_rows &&
      CommasAreDecimal(*matches[1].candidate)) {
    return matches[1];
  }
  // Otherwise just one match must fit every row, and it must not do so by
  // taking more rows for titles than another match does.
  const size_t fewest_titles =
      std::ranges::min(matches, {}, &WidthMatch::title_rows).title_rows;
  const auto is_best = [&](const WidthMatch& match) {
    return match.all_rows_agree && match.title_rows == fewest_titles;
  };
  if (std::ranges::count_if(matches, is_best) == 1) {
    return *std::ranges::find_if(matches, is_best);
  }
  return InvalidArgument("its fields may be parted by ", DelimiterName(first),
                         " or by ", DelimiterName(second),
                         "; set the option delimiter");
}

// Picks for a file that no delimiter splits evenly. A delimiter in the first
// row makes it a table whose uneven rows are bad records. Without one, the file
// has a single column.
Candidate* ChooseByFirstRow(std::vector<Candidate>& candidates,
                            bool allow_titles) {
  for (Candidate& candidate : candidates) {
    const std::vector<HeadRow>& rows = candidate.rows;
    if (!rows.empty() && rows[0].cells.size() > 1 &&
        !(allow_titles && CountTitleRows(rows) > 0)) {
      return &candidate;
    }
  }
  return &candidates[0];
}

// Picks the candidate that gives most rows the same number of fields, and sets
// its `title_rows`. `width` is that number, or 0 if it is not known.
absl::StatusOr<Candidate*> ChooseByWidth(std::vector<Candidate>& candidates,
                                         size_t width, bool allow_titles) {
  if (width == 1) return &candidates[0];
  std::vector<WidthMatch> matches;
  for (Candidate& candidate : candidates) {
    if (const auto match = MatchWidth(candidate, width, allow_titles)) {
      matches.push_back(*match);
    }
  }
  if (matches.empty()) return ChooseByFirstRow(candidates, allow_titles);
  WidthMatch best = matches[0];
  if (matches.size() > 1) {
    STOKER_ASSIGN_OR_RETURN(best, BreakTie(matches));
  }
  best.candidate->title_rows = best.title_rows;
  return best.candidate;
}

bool NamesAllColumns(const HeadRow& row, const std::vector<Column>& columns) {
  return row.status.ok() &&
         HeaderNames(row.cells).FirstAbsent(columns) == nullptr;
}

// Finds the topmost row that names all `columns`, and returns its candidate
// with `title_rows` set, or null. A row of one cell is the last resort, since a
// title may be the very name of the one column that is wanted.
Candidate* FindHeader(std::vector<Candidate>& candidates,
                      const std::vector<Column>& columns, bool allow_titles) {
  Candidate* last_resort = nullptr;
  for (size_t i = 0; i < (allow_titles ? kInspectedRows : 1); ++i) {
    for (Candidate& candidate : candidates) {
      if (i >= candidate.rows.size()) continue;
      const HeadRow& row = candidate.rows[i];
      if (row.IsTitle() && last_resort != nullptr) continue;
      if (!NamesAllColumns(row, columns)) continue;
      candidate.title_rows = i;
      if (!row.IsTitle()) return &candidate;
      last_resort = &candidate;
    }
  }
  return last_resort;
}

// Explains why `header` does not name all `columns`.
absl::Status MissingColumnError(const HeadRow& header,
                                const std::vector<Column>& columns) {
  const std::string place = Cat("line ", header.begin.line);
  STOKER_RETURN_IF_ERROR(Annotate(header.status, place));
  STOKER_RETURN_IF_ERROR(Annotate(CheckUtf8(header.text), place));
  const HeaderNames names(header.cells);
  const std::string& name = names.FirstAbsent(columns)->fields[0];
  // With header=false, a row that is plainly a header would become a sample.
  const bool is_header =
      NearSpelling(name, header.cells) ||
      std::ranges::any_of(columns, [&](const Column& column) {
        return !names.Find(column).empty();
      });
  return InvalidArgument(
      place, ": the header has no column ", Quoted(name),
      SuggestionOrStop(name, header.cells), " It has ",
      QuotedList(header.cells),
      is_header ? "" : ". If the file has no header, set header=false");
}

// Picks the candidate that has a header with all `columns`, and sets its
// `title_rows`. Only a file without rows needs no such header.
absl::StatusOr<Candidate*> ChooseByNames(std::vector<Candidate>& candidates,
                                         const std::vector<Column>& columns,
                                         bool allow_titles) {
  if (Candidate* found = FindHeader(candidates, columns, allow_titles)) {
    return found;
  }
  // The error quotes the row that would be the header without `columns`.
  Candidate* likely =
      ChooseByWidth(candidates, 0, allow_titles).value_or(&candidates[0]);
  if (likely->rows.empty()) return likely;
  return MissingColumnError(likely->rows[likely->title_rows], columns);
}

// Whether a header shows that spaces follow or precede every delimiter.
bool IsPadded(const std::vector<std::string>& cells) {
  bool after = cells.size() > 1;
  bool before = cells.size() > 1;
  for (size_t i = 1; i < cells.size(); ++i) {
    after = after && cells[i].starts_with(' ');
    before = before && cells[i - 1].ends_with(' ');
  }
  return after || before;
}

// Takes the layout from the chosen candidate, and moves its cells there.
absl::StatusOr<TableLayout> LayoutOf(Candidate& chosen, ShardPosition start,
                                     const TableSettings& settings,
                                     const std::vector<Column>& columns) {
  STOKER_RETURN_IF_ERROR(CheckQuotedColumns(chosen, settings));
  TableLayout layout{.dialect = chosen.dialect, .start = start};
  size_t next_row = chosen.title_rows;
  if (settings.header) {
    const HeadRow& header = chosen.rows[next_row++];
    layout.dialect.padded = IsPadded(header.cells);
    layout.start = header.end;
    layout.header_row = header.text;
    layout.header_line = header.begin.line;
    for (const std::string& cell : header.cells) {
      if (cell.size() == kLongestHeadCell) {
        return InvalidArgument("line ", header.begin.line,
                               ": the header has a name of ",
                               FormatBytes(kLongestHeadCell), " or more");
      }
      layout.names.emplace_back(TrimBlanks(cell));
    }
    STOKER_ASSIGN_OR_RETURN(const bool skips_units,
                            SkipsUnitsRow(chosen, settings, columns));
    if (skips_units) layout.start = chosen.rows[next_row++].end;
  }
  for (; next_row < chosen.rows.size(); ++next_row) {
    layout.rows.push_back(std::move(chosen.rows[next_row].cells));
  }
  return layout;
}

}  // namespace

absl::StatusOr<TableLayout> FindTableLayout(
    const TextHead& head, TableSettings settings,
    const std::vector<Column>& columns) {
  STOKER_ASSIGN_OR_RETURN(const ShardPosition start,
                          SkipPreamble(head, settings));
  // Without a header or several columns, commas may just be those of prose.
  if (!settings.header && columns.size() < 2) settings.may_be_csv = false;
  std::vector<Candidate> candidates = ReadCandidates(head, start, settings);

  const bool allow_titles = settings.header && !settings.skip_rows;
  const bool by_names = settings.header && !columns.empty();
  STOKER_ASSIGN_OR_RETURN(
      Candidate * chosen,
      by_names ? ChooseByNames(candidates, columns, allow_titles)
               : ChooseByWidth(candidates, columns.size(), allow_titles));

  if (chosen->rows.empty()) {
    // Where the first row is not needed to name the columns, its error is left
    // for the parser.
    if (settings.header || columns.empty()) {
      STOKER_RETURN_IF_ERROR(chosen->error);
    }
    return TableLayout{chosen->dialect, start};
  }
  if (by_names) {
    STOKER_RETURN_IF_ERROR(CheckRowsAboveHeader(*chosen, columns));
  } else if (settings.header) {
    STOKER_RETURN_IF_ERROR(CheckGuessedHeader(*chosen, settings));
  } else if (columns.empty()) {
    const HeadRow& first = chosen->rows[0];
    STOKER_RETURN_IF_ERROR(
        Annotate(first.status, Cat("line ", first.begin.line)));
  }
  return LayoutOf(*chosen, start, settings, columns);
}

}  // namespace stoker::internal
