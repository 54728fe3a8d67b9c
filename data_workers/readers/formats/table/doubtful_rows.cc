#include "data_workers/readers/formats/table/doubtful_rows.h"

#include <algorithm>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/records/text_file.h"

namespace stoker::internal {
namespace {

// How far a test looks past its row. RecordScanner allows 64 KiB.
constexpr size_t kRowLookAhead = 60 << 10;

bool HasQuoteAtFieldStart(std::string_view row, char delimiter) {
  size_t at = row.find('"');
  while (at != std::string_view::npos && at > 0 && row[at - 1] != delimiter) {
    at = row.find('"', at + 1);
  }
  return at != std::string_view::npos;
}

// Whether each line is a row of `width` fields if quotes are text.
bool LinesHaveWidth(std::string_view lines, const Dialect& dialect,
                    size_t width) {
  for (const absl::string_view line :
       absl::StrSplit(ToAbsl(lines), dialect.line_end)) {
    if (std::ranges::count(line, dialect.delimiter) + size_t{1} != width) {
      return false;
    }
  }
  return true;
}

// Whether the row's first cell that is not empty is a label of totals.
bool HasTotalsLabel(std::string_view row, char delimiter) {
  const auto is_edge = [delimiter](char byte) {
    return byte == delimiter || byte == '"' || byte == ':';
  };
  while (!row.empty() && is_edge(row[0])) row.remove_prefix(1);
  return std::ranges::any_of(kTotalsLabels, [&](std::string_view label) {
    return row.size() > label.size() && is_edge(row[label.size()]) &&
           absl::StartsWithIgnoreCase(ToAbsl(row), ToAbsl(label));
  });
}

}  // namespace

Verdict IsEscapedRow(const RowInTable& row) {
  Dialect escaped = row.dialect;
  if (escaped.quote == 0) escaped.quote = '"';
  escaped.backslash = true;
  const size_t line =
      std::min(row.bytes.find(escaped.line_end), row.bytes.size());
  const size_t reach = std::max(row.frame.size, line) + kRowLookAhead;
  const bool sees_all = row.at_end || row.bytes.size() >= reach;
  Frame frame;
  if (!escaped.FindRow(row.bytes.substr(0, reach), sees_all, frame).ok()) {
    return Verdict::kNo;
  }
  if (frame.size == 0) return Verdict::kNeedsMore;
  ByteArena arena(256);
  std::vector<std::string_view> fields;
  return escaped.Split(WithoutUtf8Mark(row.bytes.substr(0, frame.length)),
                       arena, fields)
                     .ok() &&
                 fields.size() == row.width
             ? Verdict::kYes
             : Verdict::kNo;
}

bool MayEscapeBackslash(const Dialect& dialect, std::string_view row) {
  if (row.find(R"(\\)") == std::string_view::npos) return false;
  Dialect escaped = dialect;
  escaped.backslash = true;
  ByteArena arena(256);
  std::vector<std::string_view> fields;
  std::vector<std::string_view> others;
  return dialect.Split(row, arena, fields).ok() &&
         escaped.Split(row, arena, others).ok() && fields != others;
}

bool HasDoubledQuote(const Dialect& dialect, std::string_view text) {
  const std::string pair(2, dialect.quote);
  const std::string edges = {dialect.delimiter, '\\', ' ', '\r', '\n'};
  // A pair at the start of a field may be an empty one.
  for (size_t at = text.find(pair, 1); at != std::string_view::npos;
       at = text.find(pair, at + 1)) {
    if (edges.find(text[at - 1]) == std::string::npos) return true;
  }
  return false;
}

Verdict IsQuotedRow(const RowInTable& row) {
  if (!HasQuoteAtFieldStart(row.text(), row.dialect.delimiter)) {
    return Verdict::kNo;
  }
  if (const size_t at = row.text().find("\\\"");
      at != std::string_view::npos && row.text().find('"') < at) {
    if (const Verdict escaped = IsEscapedRow(row); escaped != Verdict::kNo)
      return escaped;
  }
  Dialect quoted = row.dialect;
  quoted.quote = '"';
  const size_t reach = row.frame.size + kRowLookAhead;
  const bool sees_all = row.at_end || row.bytes.size() >= reach;
  Frame frame;
  if (!quoted.FindRow(row.bytes.substr(0, reach), sees_all, frame).ok()) {
    return Verdict::kNo;
  }
  if (frame.size == 0) return Verdict::kNeedsMore;
  thread_local ByteArena arena;
  thread_local std::vector<std::string_view> fields;
  arena.Clear();
  const std::string_view text =
      WithoutUtf8Mark(row.bytes.substr(0, frame.length));
  if (!quoted.Split(text, arena, fields).ok() || fields.size() < row.width) {
    return Verdict::kNo;
  }
  if (!LinesHaveWidth(text, row.dialect, fields.size())) return Verdict::kYes;
  // Stray quotes on two whole rows may happen to pair up.
  if (frame.lines > 1) return row.width == 1 ? Verdict::kYes : Verdict::kNo;
  // A data frame of one column writes a gap as "".
  if (text == "\"\"") return Verdict::kYes;
  return row.dialect.Split(text, arena, fields).ok() &&
                 std::ranges::any_of(fields,
                                     [](std::string_view field) {
                                       return IsInQuotes(field) &&
                                              field.find('"', 1) + 1 <
                                                  field.size();
                                     })
             ? Verdict::kYes
             : Verdict::kNo;
}

Verdict IsTotalsRow(const RowInTable& row, const LaterHeader& header) {
  const char delimiter = row.dialect.delimiter;
  if (!HasTotalsLabel(row.text(), delimiter)) return Verdict::kNo;
  const std::string_view rest = row.bytes.substr(row.frame.size, kRowLookAhead);
  const size_t end = FindLineEnd(rest, 0, row.dialect.line_end,
                                 row.at_end || rest.size() == kRowLookAhead);
  if (end == std::string_view::npos) return Verdict::kNeedsMore;
  Frame next;
  EndFrameAt(rest, end, next);
  const std::string_view below = rest.substr(0, next.length);
  if (!row.dialect.IsBlank(below) && !header.MayBe(below) &&
      below.find(delimiter) != std::string_view::npos) {
    return Verdict::kNo;
  }
  ByteArena arena;
  std::vector<std::string_view> fields;
  if (!row.dialect.Split(row.text(), arena, fields).ok()) return Verdict::kNo;
  std::erase_if(fields, IsGap);
  return fields.size() > 1 &&
                 std::all_of(fields.begin() + 1, fields.end(), LooksLikeNumber)
             ? Verdict::kYes
             : Verdict::kNo;
}

}  // namespace stoker::internal
