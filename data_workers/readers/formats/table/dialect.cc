#include "data_workers/readers/formats/table/dialect.h"

#include <algorithm>

#include "data_workers/readers/records/text_file.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

size_t SkipSpaces(const Dialect& dialect, std::string_view text, size_t from) {
  while (dialect.delimiter != ' ' && from < text.size() && text[from] == ' ') {
    ++from;
  }
  return from;
}

// Whether an odd number of backslashes lie between `open` and `at`.
bool FollowsBackslash(std::string_view text, size_t open, size_t at) {
  size_t run = at;
  while (run > open + 1 && text[run - 1] == '\\') --run;
  return (at - run) % 2 == 1;
}

// Finds the quote that closes the one at `open`. Escaped quotes do not close
// it.
inline size_t ClosingQuote(const Dialect& dialect, std::string_view text,
                           size_t open, bool* may_escape = nullptr) {
  size_t at = open;
  while ((at = text.find(text[open], at + 1)) != kNowhere) {
    if (text[at - 1] == '\\' && FollowsBackslash(text, open, at)) {
      if (dialect.backslash) continue;
      if (may_escape != nullptr) *may_escape = true;
    }
    if (at + 1 == text.size() || text[at + 1] != text[open] ||
        dialect.backslash)
      break;
    ++at;
  }
  return at;
}

// Whether the quote at `at` starts a field. Spaces before it do not count, as
// in `a, "b, c"`.
bool StartsField(const Dialect& dialect, std::string_view row, size_t at) {
  while (dialect.delimiter != ' ' && at > 0 && row[at - 1] == ' ') --at;
  return WithoutUtf8Mark(row.substr(0, at)).empty() ||
         (dialect.delimiter != 0 && row[at - 1] == dialect.delimiter);
}

std::string_view Unquoted(std::string_view inside, char quote,
                          ByteArena& arena) {
  if (inside.find(quote) == kNowhere) return inside;
  char* const copy = arena.Allocate(inside.size()).data();
  size_t size = 0;
  for (size_t i = 0; i < inside.size(); i += inside[i] == quote ? 2 : 1) {
    copy[size++] = inside[i];
  }
  return {copy, size};
}

// A backslash before any other character is text.
std::string_view Unescaped(std::string_view inside, char quote,
                           ByteArena& arena) {
  if (inside.find('\\') == kNowhere) return inside;
  char* const copy = arena.Allocate(inside.size()).data();
  size_t size = 0;
  for (size_t i = 0; i < inside.size(); ++i) {
    if (inside[i] == '\\' && i + 1 < inside.size() &&
        (inside[i + 1] == quote || inside[i + 1] == '\\'))
      ++i;
    copy[size++] = inside[i];
  }
  return {copy, size};
}

}  // namespace

absl::Status Dialect::FindRow(std::string_view bytes, bool at_end, Frame& frame,
                              bool* may_escape) const {
  size_t end = FindLineEnd(bytes, 0, line_end, at_end);
  size_t from = 0;
  while (quote != 0 && end != kNowhere) {
    const size_t open = bytes.substr(0, end).find(quote, from);
    if (open == kNowhere) break;
    from = open + 1;
    if (!StartsField(*this, bytes, open)) continue;
    const size_t close = ClosingQuote(*this, bytes, open, may_escape);
    if (close == kNowhere && at_end) {
      return absl::DataLossError(
          "a quote is never closed: the file is cut short, or else its quotes "
          "are text and it needs quote=false");
    }
    if (close == kNowhere) return absl::OkStatus();
    from = close + 1;
    if (close < end) continue;
    const size_t next = SkipSpaces(*this, bytes, from);
    if (next == bytes.size() && !at_end) return absl::OkStatus();
    // Text follows the closing quote, so the opening one was a stray. The row
    // ends with its own line, and does not swallow those up to the next quote.
    if (next < bytes.size() && bytes[next] != delimiter &&
        bytes[next] != '\n' && bytes[next] != '\r') {
      break;
    }
    frame.lines +=
        std::count(bytes.data() + end, bytes.data() + close, line_end);
    end = FindLineEnd(bytes, from, line_end, at_end);
  }
  if (end != kNowhere) EndFrameAt(bytes, end, frame);
  return absl::OkStatus();
}

absl::Status Dialect::SplitLongRow(
    std::string_view row, ByteArena& arena,
    std::vector<std::string_view>& fields) const {
  fields.clear();
  for (size_t begin = 0; delimiter != 0 && begin <= row.size();) {
    if (fields.size() == kMostFields) {
      return InvalidArgument("the row has more than ", kMostFields, " fields");
    }
    size_t end = SkipSpaces(*this, row, begin);
    if (quote != 0 && row.substr(end).starts_with(quote)) {
      end = ClosingQuote(*this, row, end);
    }
    end = std::min(row.find(delimiter, end), row.size());
    fields.push_back(row.substr(begin, end - begin));
    begin = end + 1;
  }
  return FieldsFromPieces(row, arena, fields);
}

absl::Status Dialect::FieldsFromPieces(
    std::string_view row, ByteArena& arena,
    std::vector<std::string_view>& fields) const {
  if (delimiter == 0) fields.assign(1, row);
  const auto end_of = [&](size_t piece) -> size_t {
    return fields[piece].data() + fields[piece].size() - row.data();
  };
  size_t made = 0;
  for (size_t piece = 0; piece < fields.size(); ++piece) {
    const std::string_view text = fields[piece];
    const size_t open = SkipSpaces(*this, row, text.data() - row.data());
    if (quote == 0 || open == end_of(piece) || row[open] != quote) {
      const std::string_view bare = padded ? TrimBlanks(text) : text;
      // Python's csv module escapes a quote without quoting its field. Spark
      // leaves the backslashes of such a field alone, and it has no quotes.
      fields[made++] = backslash && bare.find(quote) != kNowhere
                           ? Unescaped(bare, quote, arena)
                           : bare;
      continue;
    }
    const size_t close = ClosingQuote(*this, row, open);
    while (close != kNowhere && end_of(piece) <= close) ++piece;
    if (close == kNowhere ||
        SkipSpaces(*this, row, close + 1) != end_of(piece)) {
      fields.resize(made);
      // An indexed read may pass further lines along with such a row, so the
      // message quotes only up to the line's end.
      const size_t end = row.find_first_of("\r\n\x1a", open);
      return InvalidArgument(
          close == kNowhere ? "a quote is not closed"
                            : "text follows a closing quote",
          " in ", QuotedStart(row.substr(open, end - open)),
          backslash
              ? "; a backslash escapes the file's other "
                "quotes, so check the option escape"
              : "; double the quotes within a field, or set escape=backslash "
                "if that escapes them, or quote=false if all are text");
    }
    const std::string_view inside = row.substr(open + 1, close - open - 1);
    fields[made++] = backslash ? Unescaped(inside, quote, arena)
                               : Unquoted(inside, quote, arena);
  }
  fields.resize(made);
  return absl::OkStatus();
}

bool Dialect::IsBlank(std::string_view row) const {
  row = WithoutUtf8Mark(row);
  bool has_delimiter = false;
  bool has_quotes = false;
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] == delimiter && delimiter != 0) {
      has_delimiter = true;
    } else if (row[i] == quote && quote != 0 && i + 1 < row.size() &&
               row[i + 1] == quote && (i == 0 || row[i - 1] != quote)) {
      has_quotes = true;
      ++i;
    } else if (row[i] != ' ' && row[i] != '\t') {
      return false;
    }
  }
  return has_delimiter || !has_quotes;
}

std::string DelimiterName(char delimiter) {
  switch (delimiter) {
    case ',':
      return "commas";
    case ';':
      return "semicolons";
    case '\t':
      return "tabs";
    default:
      return Quoted({&delimiter, 1});
  }
}

}  // namespace stoker::internal
