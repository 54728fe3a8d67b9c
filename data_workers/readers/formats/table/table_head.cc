#include "data_workers/readers/formats/table/table_head.h"

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

Reading ReadRows(const TextHead& head, ShardPosition at, Dialect dialect) {
  Reading reading{dialect};
  ByteArena arena;
  std::vector<std::string_view> fields;
  std::string_view rest = std::string_view(head.text).substr(at.offset);
  while (!rest.empty() && reading.rows.size() < kInspectedRows) {
    Frame frame;
    absl::Status status = dialect.FindRow(rest, head.is_whole, frame);
    if (frame.size == 0) {
      status.Update(InvalidArgument(
          "the row does not end within ",
          FormatBytes(static_cast<double>(rest.size())),
          "; is a quote not closed, or max_record_bytes too low?"));
      reading.stop = Annotate(status, Cat("line ", at.line));
      break;
    }
    HeadRow row{.text = WithoutUtf8Mark(rest.substr(0, frame.length)),
                .begin = at};
    at = {at.offset + static_cast<int64_t>(frame.size), at.line + frame.lines};
    rest.remove_prefix(frame.size);
    if (dialect.IsBlank(row.text)) {
      if (!reading.rows.empty()) reading.rows.back().before_blank = true;
      continue;
    }
    row.end = at;
    row.status = dialect.Split(row.text, arena, fields);
    row.cells.assign(fields.begin(), fields.end());
    reading.rows.push_back(std::move(row));
  }
  return reading;
}

// Whether the first row quotes every field, as R's and some exports do.
bool QuotesAll(const Reading& unquoted) {
  return !unquoted.rows.empty() &&
         std::ranges::all_of(unquoted.rows[0].cells, [](const auto& cell) {
           return cell.size() > 1 && cell.front() == '"' && cell.back() == '"';
         });
}

}  // namespace

int64_t HeadRow::Filled() const {
  return std::ranges::count_if(
      cells, [](const std::string& cell) { return !TrimBlanks(cell).empty(); });
}

bool HeadRow::IsTitle() const {
  return cells.size() < 2 || (Filled() == 1 && !TrimBlanks(cells[0]).empty());
}

absl::StatusOr<ShardPosition> SkipPreamble(const TextHead& head,
                                           int64_t skip_rows,
                                           std::string& delimiters) {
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

std::vector<Reading> ReadInEachWay(const TextHead& head, ShardPosition start,
                                   const TableSettings& settings,
                                   const std::string& delimiters,
                                   bool may_be_csv) {
  std::vector<Reading> readings;
  for (const char delimiter : delimiters) {
    Reading& reading = readings.emplace_back(
        ReadRows(head, start, {delimiter, settings.quote, head.line_end}));
    if (settings.header && !settings.quote_stated && settings.quote == 0 &&
        QuotesAll(reading)) {
      reading = ReadRows(head, start, {delimiter, '"', head.line_end});
    }
  }
  if (!may_be_csv || head.text.find('\t') != std::string::npos) return readings;
  const char quote = settings.quote_stated ? settings.quote : '"';
  for (const char delimiter : {',', ';'}) {
    Reading reading = ReadRows(head, start, {delimiter, quote, head.line_end});
    if (!reading.rows.empty() && reading.rows[0].cells.size() > 1) {
      readings.push_back(std::move(reading));
    }
  }
  return readings;
}

}  // namespace stoker::internal
