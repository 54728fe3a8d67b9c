#include "data_workers/readers/formats/table/table_layout.h"

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>

#include "data_workers/readers/formats/table/ambiguity.h"
#include "data_workers/readers/formats/table/header_names.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker::internal {
namespace {

bool CommasAreDecimal(const Reading& reading) {
  for (const HeadRow& row : reading.rows) {
    for (const std::string& cell : row.cells) {
      if (absl::StrContains(cell, ',') && !LooksLikeNumber(cell)) return false;
    }
  }
  return true;
}

// Picks the delimiter that gives most rows the same number of fields: `width`,
// or if that is 0, as many as the first row that is no title has.
absl::StatusOr<Reading> ChooseByWidth(std::vector<Reading> readings,
                                      size_t width, bool allow_titles) {
  std::vector<Reading*> fitting;
  std::vector<Reading*> perfect;
  Reading* fallback = nullptr;
  for (Reading& reading : readings) {
    const std::vector<HeadRow>& rows = reading.rows;
    if (rows.empty()) continue;
    size_t first = 0;
    while (allow_titles && first < rows.size() && rows[first].IsTitle())
      ++first;
    // Titles are few, and a table follows them.
    if (first > 0 && rows.size() < first + std::max<size_t>(2, first / 2)) {
      first = 0;
    }
    const size_t wanted = width > 0 ? width : rows[first].cells.size();
    if (wanted < 2) continue;
    if (first == 0 && rows[0].cells.size() > 1 && fallback == nullptr) {
      fallback = &reading;
    }
    size_t agreeing = 0;
    for (size_t i = first; i < rows.size(); ++i) {
      agreeing += rows[i].status.ok() && rows[i].cells.size() == wanted ? 1 : 0;
    }
    if (2 * agreeing <= rows.size() - first) continue;
    reading.first = first;
    fitting.push_back(&reading);
    if (agreeing == rows.size() - first) perfect.push_back(&reading);
  }
  if (fitting.empty()) {
    return std::move(fallback != nullptr ? *fallback : readings[0]);
  }
  if (fitting.size() == 2 && fitting[0]->dialect.delimiter == ',' &&
      fitting[1]->first <= fitting[0]->first && CommasAreDecimal(*fitting[1])) {
    return std::move(*fitting[1]);
  }
  std::erase_if(perfect, [&](const Reading* reading) {
    return std::ranges::any_of(fitting, [&](const Reading* other) {
      return other->first < reading->first;
    });
  });
  if (fitting.size() == 1) return std::move(*fitting[0]);
  if (perfect.size() == 1) return std::move(*perfect[0]);
  return InvalidArgument("its fields may be parted by ",
                         DelimiterName(fitting[0]->dialect.delimiter),
                         " or by ",
                         DelimiterName(fitting[1]->dialect.delimiter),
                         "; set the option delimiter");
}

absl::StatusOr<Reading> ChooseByNames(std::vector<Reading> readings,
                                      const std::vector<Column>& columns,
                                      bool allow_titles) {
  Reading* best = nullptr;
  for (size_t i = 0; i < (allow_titles ? kInspectedRows : 1); ++i) {
    for (Reading& reading : readings) {
      if (i >= reading.rows.size() || !reading.rows[i].status.ok() ||
          HeaderNames(reading.rows[i].cells).FirstAbsent(columns) != nullptr) {
        continue;
      }
      // A title may be the very name of the one column that is wanted.
      const bool is_title = reading.rows[i].IsTitle();
      if (best == nullptr || !is_title) {
        best = &reading;
        best->first = i;
      }
      if (!is_title) return std::move(reading);
    }
  }
  if (best != nullptr) return std::move(*best);

  const Reading usual = readings[0];
  Reading likely =
      ChooseByWidth(std::move(readings), 0, allow_titles).value_or(usual);
  if (likely.rows.empty()) return likely;
  const HeadRow& header = likely.rows[likely.first];
  const std::string place = Cat("line ", header.begin.line);
  STOKER_RETURN_IF_ERROR(Annotate(header.status, place));
  STOKER_RETURN_IF_ERROR(Annotate(CheckUtf8(header.text), place));
  const std::string& name =
      HeaderNames(header.cells).FirstAbsent(columns)->fields[0];
  return InvalidArgument(place, ": the header has no column ", Quoted(name),
                         SuggestionOrStop(name, header.cells), " It has ",
                         QuotedList(header.cells),
                         ". If the file has no header, set header=false");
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

}  // namespace

absl::StatusOr<TableLayout> FindTableLayout(
    const TextHead& head, const TableSettings& settings,
    const std::vector<Column>& columns) {
  std::string delimiters = settings.delimiters;
  STOKER_ASSIGN_OR_RETURN(
      const ShardPosition start,
      SkipPreamble(head, settings.skip_rows.value_or(0), delimiters));
  // Lines without a header may be one column of prose.
  std::vector<Reading> readings = ReadInEachWay(
      head, start, settings, delimiters,
      settings.may_be_csv && (settings.header || columns.size() > 1));
  const bool allow_titles = settings.header && !settings.skip_rows;
  const bool by_names = settings.header && !columns.empty();
  STOKER_ASSIGN_OR_RETURN(
      Reading reading,
      by_names
          ? ChooseByNames(std::move(readings), columns, allow_titles)
          : ChooseByWidth(std::move(readings), columns.size(), allow_titles));

  TableLayout layout{reading.dialect, start};
  if (reading.rows.empty()) {
    if (settings.header || columns.empty())
      STOKER_RETURN_IF_ERROR(reading.stop);
    return layout;
  }
  layout.warning = WarningAbout(reading, settings);
  if (settings.header) {
    const HeadRow& header = reading.rows[reading.first];
    STOKER_RETURN_IF_ERROR(
        Annotate(header.status, Cat("line ", header.begin.line)));
    if (!by_names)
      STOKER_RETURN_IF_ERROR(CheckGuessedHeader(reading, settings));
    layout.dialect.padded = IsPadded(header.cells);
    layout.start = header.end;
    layout.header_row = header.text;
    layout.header_line = header.begin.line;
    layout.title_rows = static_cast<int64_t>(reading.first++);
    for (const std::string& cell : header.cells) {
      layout.names.emplace_back(TrimBlanks(cell));
    }
  }
  for (size_t i = reading.first; i < reading.rows.size(); ++i) {
    layout.rows.push_back(std::move(reading.rows[i].cells));
  }
  return layout;
}

}  // namespace stoker::internal
