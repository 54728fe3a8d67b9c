#include "data_workers/readers/formats/table/table_head.h"

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

Candidate ReadRows(const TextHead& head, ShardPosition at, Dialect dialect) {
  Candidate candidate{dialect};
  ByteArena arena;
  std::vector<std::string_view> fields;
  std::string_view rest = std::string_view(head.text).substr(at.offset);
  constexpr size_t kFewestRows = 4;
  size_t cells = 0;
  while (!rest.empty() &&
         candidate.rows.size() <
             (cells < kMostFields ? kInspectedRows : kFewestRows)) {
    Frame frame;
    absl::Status status = dialect.FindRow(rest, head.is_whole, frame);
    if (frame.size == 0) {
      status.Update(InvalidArgument(
          "the row does not end within ",
          FormatBytes(static_cast<double>(rest.size())),
          "; is a quote not closed, or max_record_bytes too low?"));
      candidate.error = Annotate(status, Cat("line ", at.line));
      break;
    }
    HeadRow row{.text = WithoutUtf8Mark(rest.substr(0, frame.length)),
                .begin = at};
    at = {at.offset + static_cast<int64_t>(frame.size), at.line + frame.lines};
    rest.remove_prefix(frame.size);
    if (dialect.IsBlank(row.text)) {
      if (!candidate.rows.empty()) candidate.rows.back().before_blank = true;
      continue;
    }
    row.end = at;
    row.status = dialect.Split(row.text, arena, fields);
    if (!row.status.ok() && fields.size() == kMostFields) fields.clear();
    row.cells.reserve(fields.size());
    for (const std::string_view field : fields) {
      row.cells.emplace_back(field.substr(0, kLongestHeadCell));
    }
    cells += fields.size();
    arena.Clear();
    candidate.rows.push_back(std::move(row));
  }
  return candidate;
}

// Whether `escaped` splits all its rows, and gives a sound one where `doubled`
// first departs from it.
bool NeedsBackslash(const Candidate& doubled, const Candidate& escaped) {
  const std::vector<HeadRow>& rows = escaped.rows;
  if (!std::ranges::all_of(rows,
                           [](const HeadRow& row) { return row.status.ok(); }))
    return false;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i == doubled.rows.size() || !doubled.rows[i].status.ok()) return true;
    if (rows[i].cells.size() != doubled.rows[i].cells.size()) {
      const size_t other = i > 0 ? i - 1 : 1;
      return other < rows.size() &&
             rows[i].cells.size() == rows[other].cells.size();
    }
  }
  return false;
}

// Reads the rows with doubled quotes, unless the option `escape` or the rows
// themselves ask for backslashes.
Candidate ReadCandidate(const TextHead& head, ShardPosition start,
                        const TableSettings& settings, char delimiter,
                        char quote) {
  Dialect dialect{delimiter, quote, head.line_end};
  dialect.backslash = quote != 0 && settings.backslash.value_or(false);
  Candidate candidate = ReadRows(head, start, dialect);
  if (quote == 0 || settings.backslash ||
      !absl::StrContains(head.text, std::string{'\\', quote})) {
    return candidate;
  }
  dialect.backslash = true;
  Candidate escaped = ReadRows(head, start, dialect);
  return NeedsBackslash(candidate, escaped) ? std::move(escaped)
                                            : std::move(candidate);
}

// Whether the first row quotes every field, as R's and some exports do.
bool QuotesAll(const Candidate& unquoted) {
  return !unquoted.rows.empty() &&
         std::ranges::all_of(unquoted.rows[0].cells, IsInQuotes);
}

}  // namespace

int64_t HeadRow::FilledCells() const {
  return std::ranges::count_if(
      cells, [](const std::string& cell) { return !TrimBlanks(cell).empty(); });
}

bool HeadRow::IsTitle() const {
  return cells.size() < 2 ||
         (FilledCells() == 1 && !TrimBlanks(cells[0]).empty());
}

absl::StatusOr<ShardPosition> SkipPreamble(const TextHead& head,
                                           TableSettings& settings) {
  const int64_t skip_rows = settings.skip_rows.value_or(0);
  std::string& delimiters = settings.delimiters;
  ShardPosition at{0, 1};
  while (at.offset < std::ssize(head.text)) {
    const std::string_view rest = std::string_view(head.text).substr(at.offset);
    const size_t end = FindLineEnd(rest, 0, head.line_end, head.is_whole);
    if (end == std::string_view::npos) break;
    Frame frame;
    EndFrameAt(rest, end, frame);
    const std::string_view line = WithoutUtf8Mark(rest.substr(0, frame.length));
    if (at.line == 1 && line.size() == 5 && delimiters[0] != 0 &&
        absl::StartsWithIgnoreCase(ToAbsl(line), "sep=")) {
      if (delimiters.size() > 1) delimiters = {line[4]};
    } else if (at.line > skip_rows) {
      break;
    }
    at = {at.offset + static_cast<int64_t>(frame.size), at.line + 1};
  }
  if (at.line <= skip_rows && !head.is_whole) {
    return InvalidArgument("skip_rows can pass over the first 64 KiB only");
  }
  return at;
}

std::vector<Candidate> ReadCandidates(const TextHead& head, ShardPosition start,
                                      const TableSettings& settings) {
  std::vector<Candidate> candidates;
  for (const char delimiter : settings.delimiters) {
    Candidate& candidate = candidates.emplace_back(
        ReadCandidate(head, start, settings, delimiter, settings.quote));
    if (settings.header && !settings.quote_stated && settings.quote == 0 &&
        QuotesAll(candidate)) {
      candidate = ReadCandidate(head, start, settings, delimiter, '"');
    }
  }
  if (!settings.may_be_csv || absl::StrContains(head.text, '\t')) {
    return candidates;
  }
  const char quote = settings.quote_stated ? settings.quote : '"';
  for (const char delimiter : {',', ';'}) {
    Candidate candidate =
        ReadCandidate(head, start, settings, delimiter, quote);
    if (!candidate.rows.empty() && candidate.rows[0].cells.size() > 1) {
      candidates.push_back(std::move(candidate));
    }
  }
  return candidates;
}

}  // namespace stoker::internal
