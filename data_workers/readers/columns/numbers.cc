#include "data_workers/readers/columns/numbers.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "data_workers/readers/columns/columns.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr std::string_view kMinusSign = "\xe2\x88\x92";

template <typename Real>
bool ParseAllOf(std::string_view text, Real& value) {
  const char* end = text.data() + text.size();
  const auto result = fast_float::from_chars(text.data(), end, value);
  // Later versions of fast_float report a number that rounds to zero or
  // infinity as out of range, so that error code is ignored here.
  if (result.ec == std::errc::invalid_argument || result.ptr != end)
    return false;
  return !std::isinf(value) ||
         text.find_first_of("iI") != std::string_view::npos;
}

// Whether `text` is a whole number with `mark` between its thousands.
bool IsGroupedBy(std::string_view text, char mark) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  if (text.size() < 5 || text.size() % 4 == 0 || text[0] == '0') return false;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_mark = (text.size() - i) % 4 == 0;
    if (is_mark ? text[i] != mark : text[i] < '0' || text[i] > '9') {
      return false;
    }
  }
  return true;
}

}  // namespace

char ImpliedMark(std::string_view text) {
  size_t last = text.size();
  while (last > 0 && text[last - 1] != '.' && text[last - 1] != ',') --last;
  if (last-- == 0) return 0;
  const char mark = text[last];
  constexpr size_t kGroupSize = 4;
  if (text.size() - last < kGroupSize) return mark;
  text = TrimBlanks(text);
  if (text.starts_with(kMinusSign)) text.remove_prefix(kMinusSign.size());
  if (!IsGroupedBy(text, mark)) return mark;
  if (text.find(mark) == text.size() - kGroupSize) return kAmbiguousMark;
  return mark == '.' ? ',' : '.';
}

bool IsGap(std::string_view text) {
  text = TrimBlanks(text);
  return text.empty() || text == "NA" || text == "N/A" || text == "n/a" ||
         text == "#N/A" || text == "NULL" || text == "null" || text == "None" ||
         text == "\\N";
}

bool ParseWholeWithExponent(std::string_view plain, int64_t& value) {
  // R and printf's %g drop only zeros below this power of ten.
  constexpr int64_t kFirstRoundedPower = 6;
  const size_t letter = plain.find_first_of("eE");
  double real = 0;
  int32_t power = 0;
  if (letter == std::string_view::npos || !ParseReal(plain, real) ||
      !absl::SimpleAtoi(ToAbsl(plain.substr(letter + 1)), &power) ||
      power < 0 || !(std::abs(real) < 0x1p53) || real != std::trunc(real)) {
    return false;
  }
  const std::string_view mantissa = plain.substr(0, letter);
  const std::string_view decimals =
      mantissa.substr(std::min(mantissa.find('.'), letter - 1) + 1);
  const bool has_fraction =
      decimals.find_first_not_of('0', power) != std::string_view::npos;
  value = static_cast<int64_t>(real);
  return !has_fraction && (power <= std::ssize(decimals) ||
                           std::abs(real) < std::pow(10, kFirstRoundedPower));
}

// Whether the compiler inlines the parser by itself depends on the other files
// of a unity build.
[[gnu::flatten]] bool ParseReal(std::string_view text, float& value) {
  return ParseAllOf(text, value);
}

[[gnu::flatten]] bool ParseReal(std::string_view text, double& value) {
  return ParseAllOf(text, value);
}

std::string_view TrimBlanks(std::string_view text) {
  size_t size = 0;
  do {
    size = text.size();
    if (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    if (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(2);
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(2);
  } while (text.size() < size);
  return text;
}

bool LooksLikeNumber(std::string_view text) {
  if (text.find_first_of("0123456789") == std::string_view::npos) return false;
  std::string scratch;
  double value = 0;
  for (const char mark : {'.', ','}) {
    const auto plain = PlainNumber(text, {mark, true}, scratch);
    if (plain.ok() && ParseReal(*plain, value)) return true;
  }
  return false;
}

absl::StatusOr<std::string_view> PlainNumber(std::string_view text,
                                             NumberStyle style,
                                             std::string& scratch) {
  text = TrimBlanks(text);
  // Unicode's minus sign, and the spaces and apostrophe that group thousands,
  // become their ASCII forms.
  scratch = absl::StrReplaceAll(ToAbsl(text), {{ToAbsl(kMinusSign), "-"},
                                               {"\xc2\xa0", " "},
                                               {"\xe2\x80\xaf", " "},
                                               {"\xe2\x80\x99", "'"}});
  if (scratch.starts_with('+') && !scratch.starts_with("+-")) {
    scratch.erase(0, 1);
  }
  char decimal = style.stated ? style.decimal : ImpliedMark(scratch);
  if (decimal == kAmbiguousMark) {
    // Such a mark is decimal only if it is the file's decimal mark.
    decimal = scratch[scratch.find_last_of(".,")];
    if (decimal != style.decimal || (decimal == ',' && !style.shown)) {
      return InvalidArgument(
          QuotedStart(text), " is ambiguous: the ",
          decimal == ',' ? "comma" : "point",
          " may mark decimals or thousands; set decimal=. or decimal=,");
    }
  }
  const size_t point = std::min(scratch.find(decimal), scratch.size());
  std::string whole = scratch.substr(0, point);
  if (!style.stated && style.decimal == '.' && IsGroupedBy(whole, '.')) {
    return FaultOfFile(InvalidArgument(
        QuotedStart(text),
        " has points between its thousands, so numbers like 1.234 are "
        "ambiguous; set decimal=, if their points do that too, or decimal=. if "
        "this is no number"));
  }
  for (const char group : {',', '.', ' ', '\''}) {
    if (IsGroupedBy(whole, group)) std::erase(whole, group);
  }
  if (whole.find('.') != std::string::npos) {
    return InvalidArgument(QuotedStart(text), " is no number",
                           style.stated ? " with a decimal comma" : "");
  }
  if (point < scratch.size()) scratch[point] = '.';
  scratch.replace(0, point, whole);
  return std::string_view(scratch);
}

}  // namespace stoker::internal
