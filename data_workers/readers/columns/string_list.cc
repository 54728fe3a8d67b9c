#include "data_workers/readers/columns/string_list.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

void SkipWhiteSpace(std::string_view& text) {
  text = FromAbsl(absl::StripLeadingAsciiWhitespace(ToAbsl(text)));
}

bool TakeHex(std::string_view& text, size_t digits, uint32_t& value) {
  if (text.size() < digits ||
      std::from_chars(text.data(), text.data() + digits, value, 16).ptr !=
          text.data() + digits) {
    return false;
  }
  text.remove_prefix(digits);
  return true;
}

// Takes what follows a backslash, and appends what it stands for. Abseil's
// CUnescape would not do: it reads \xe9 as a byte, and refuses JSON's surrogate
// pairs.
bool TakeEscape(std::string_view& text, bool is_bytes, std::string& out) {
  constexpr std::string_view kLetters = "\\'\"/bfnrt";
  constexpr std::string_view kMeanings = "\\'\"/\b\f\n\r\t";
  const char letter = text[0];
  text.remove_prefix(1);
  if (const size_t at = kLetters.find(letter); at != std::string_view::npos) {
    out += kMeanings[at];
    return true;
  }
  const size_t kind = std::string_view("xuU").find(letter);
  uint32_t code = 0;
  if (kind == std::string_view::npos || !TakeHex(text, 2U << kind, code)) {
    return false;
  }
  if (is_bytes) {
    out += static_cast<char>(code);
    return letter == 'x';
  }
  if (uint32_t low = 0; code >> 10 == 0xD800 >> 10) {
    if (!TakePrefix(text, "\\u") || !TakeHex(text, 4, low) ||
        low >> 10 != 0xDC00 >> 10) {
      return false;
    }
    code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
  }
  const auto point = static_cast<utf8proc_int32_t>(code);
  if (!utf8proc_codepoint_valid(point)) return false;
  utf8proc_uint8_t bytes[4];
  out.append(bytes, bytes + utf8proc_encode_char(point, bytes));
  return true;
}

// How a quoted item starts.
struct ItemStart {
  char quote = 0;
  bool is_bytes = false;
  bool is_call = false;  // NumPy 2 writes a list's strings as np.str_('a').
};

std::optional<ItemStart> TakeItemStart(std::string_view& text) {
  ItemStart start{.is_call = TakePrefix(text, "np.str_(")};
  start.is_bytes = !TakePrefix(text, "u") && TakePrefix(text, "b");
  if (!text.starts_with('\'') && !text.starts_with('"')) return std::nullopt;
  start.quote = text[0];
  text.remove_prefix(1);
  return start;
}

std::optional<std::string_view> TakeQuotedItem(std::string_view& text,
                                               ByteArena& arena) {
  const std::optional<ItemStart> start = TakeItemStart(text);
  if (!start) return std::nullopt;
  size_t end = 0;
  while (end < text.size() && text[end] != start->quote) {
    end += text[end] == '\\' ? 2 : 1;
  }
  if (end >= text.size()) return std::nullopt;
  std::string_view item = text.substr(0, end);
  text.remove_prefix(end + 1);
  if (start->is_call && !TakePrefix(text, ")")) return std::nullopt;
  if (item.find('\\') == std::string_view::npos) return item;
  std::string plain;
  while (!item.empty()) {
    const char letter = item[0];
    item.remove_prefix(1);
    if (letter != '\\') {
      plain += letter;
    } else if (!TakeEscape(item, start->is_bytes, plain)) {
      return std::nullopt;
    }
  }
  return arena.Copy(plain);
}

// Takes quoted items for as long as there are any.
void TakeQuotedItems(std::string_view& text, ByteArena& arena,
                     std::vector<std::string_view>& out) {
  for (std::string_view rest = text;; text = rest) {
    const std::optional<std::string_view> item = TakeQuotedItem(rest, arena);
    if (!item) return;
    out.push_back(*item);
    SkipWhiteSpace(rest);
    TakePrefix(rest, ",");
    SkipWhiteSpace(rest);
  }
}

// Splits at commas if there are any, and otherwise at white space.
auto SplitBareItems(std::string_view inside, char list_delimiter) {
  const bool by_comma =
      list_delimiter == ',' || inside.find(',') != std::string_view::npos;
  return absl::StrSplit(ToAbsl(inside),
                        absl::ByAnyChar(by_comma ? "," : " \r\n"),
                        absl::SkipWhitespace());
}

// Handles what lies in brackets without quotes, as in `[1, 2]` or `[a, b]`.
absl::StatusOr<bool> ParseBareItems(std::string_view inside,
                                    char list_delimiter,
                                    std::vector<std::string_view>& out) {
  if (inside.find_first_of("[]") != std::string_view::npos) return false;
  const bool has_comma = inside.find(',') != std::string_view::npos;
  const size_t before = out.size();
  for (const absl::string_view item : SplitBareItems(inside, list_delimiter)) {
    out.push_back(FromAbsl(absl::StripAsciiWhitespace(item)));
  }
  const auto items = std::span(out).subspan(before);
  if (items.empty() || list_delimiter == ',' ||
      (list_delimiter != ' ' && std::ranges::all_of(items, LooksLikeNumber))) {
    return true;
  }
  out.resize(before);
  if (!has_comma || list_delimiter != 0) return false;
  return InvalidArgument(
      QuotedStart(Cat("[", inside, "]")),
      " is ambiguous: set list_delimiter=comma if it is a list in brackets, or "
      "list_delimiter=space if the brackets and commas are part of the words");
}

// Refuses text in brackets that is no list only because of gaps, or of how
// NumPy printed it. `is_like_list` says that it has a list's commas or quotes.
absl::Status CheckIsProse(std::string_view text, bool is_like_list) {
  const std::string_view inside = text.substr(1, text.size() - 2);
  std::string_view gap;
  bool is_shortened = false;
  bool has_number = false;
  bool has_word = false;
  for (const absl::string_view piece : SplitBareItems(inside, 0)) {
    const std::string_view item = FromAbsl(absl::StripAsciiWhitespace(piece));
    if (item == "None" || item == "nan" || item == "NaN" || item == "null") {
      gap = item;
    } else if (item == "...") {
      is_shortened = true;
    } else if (item.starts_with("np.") && item.ends_with(')')) {
      return InvalidArgument(QuotedStart(text),
                             " holds NumPy's scalars; write the file again, "
                             "with tolist() on each array");
    } else if (LooksLikeNumber(item)) {
      has_number = true;
    } else {
      has_word = true;
    }
    if (has_word && !is_like_list) return absl::OkStatus();
  }
  if (is_shortened && has_number && !has_word) return ShortenedListError();
  if (gap.empty()) return absl::OkStatus();
  return InvalidArgument(QuotedStart(text), " is a list with the gap ", gap,
                         ", which is no word");
}

}  // namespace

absl::StatusOr<bool> ParseStringList(std::string_view text, char list_delimiter,
                                     ByteArena& arena,
                                     std::vector<std::string_view>& out) {
  text = TrimBlanks(text);
  const size_t kind = text.empty() ? std::string_view::npos
                                   : std::string_view("[({").find(text[0]);
  if (kind == std::string_view::npos) return false;
  const std::string_view closer = std::string_view("])}").substr(kind, 1);
  const bool is_square = kind == 0;
  std::string_view rest = text.substr(1);
  if (is_square) SkipWhiteSpace(rest);
  const size_t before = out.size();
  TakeQuotedItems(rest, arena, out);
  const size_t count = out.size() - before;
  // Prose may be in parentheses and quotes, but a tuple has a comma after its
  // first item.
  const bool is_prose = kind == 1 && count < 2 && !text.ends_with(",)");
  if (count > 0 && rest == closer && !is_prose) return true;
  out.resize(before);
  if (!is_square) return false;
  if (count > 0 && rest.starts_with("...")) return ShortenedListError();
  const bool has_quoted_items =
      text.ends_with("']") || text.ends_with("\"]") || text.ends_with("']]") ||
      text.ends_with("\"]]") || text.starts_with("['") ||
      text.starts_with("[\"");
  if (has_quoted_items && list_delimiter != ' ') {
    return InvalidArgument(
        QuotedStart(text), " is like a list of quoted strings, but not from ",
        QuotedStart(rest),
        " on; mend it or, only if the brackets and quotes are part of the "
        "words, set list_delimiter=space");
  }
  if (!text.ends_with(']')) return false;
  return ParseBareItems(text.substr(1, text.size() - 2), list_delimiter, out);
}

absl::StatusOr<bool> ParseListOrProse(std::string_view text, ByteArena& arena,
                                      std::vector<std::string_view>& out) {
  text = TrimBlanks(text);
  if (!text.ends_with(']') && !text.ends_with(')') && !text.ends_with('}')) {
    return false;
  }
  STOKER_ASSIGN_OR_RETURN(const bool is_quoted,
                          ParseStringList(text, ' ', arena, out));
  if (is_quoted || !text.starts_with('[')) return is_quoted;
  const absl::StatusOr<bool> is_bare = ParseStringList(text, 0, arena, out);
  if (is_bare.value_or(false)) return true;
  STOKER_RETURN_IF_ERROR(CheckIsProse(text, /*is_like_list=*/!is_bare.ok()));
  return false;
}

absl::Status ShortenedListError() {
  return InvalidArgument(
      "the list was printed with \"...\" in place of some values; write the "
      "file again, with tolist() on each array");
}

}  // namespace stoker::internal
