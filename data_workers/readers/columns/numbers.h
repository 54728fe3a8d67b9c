// Parses numbers as people and spreadsheets write them.

#ifndef STOKER_DATA_WORKERS_READERS_COLUMNS_NUMBERS_H_
#define STOKER_DATA_WORKERS_READERS_COLUMNS_NUMBERS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace stoker::internal {

// Says how to read "1.234" and "1,234", where the mark may be a decimal mark or
// group thousands. Other numbers show which it is.
struct NumberStyle {
  char decimal = '.';  // The decimal mark. If it is 0, both numbers are errors.
  // Whether the user set the mark. If so, the other mark groups thousands. If
  // not, the other mark is an error in such a number. With a point, so is a
  // number such as "1.234,5", which disproves it.
  bool stated = false;
  // Whether other numbers show the mark. "1,234" is an error unless they do or
  // the mark is stated.
  bool shown = false;
};

// ImpliedMark's answer for a number such as "1,234" or "1.234".
inline constexpr char kAmbiguousMark = '?';

// Returns the decimal mark that the points and commas in `text` imply, or 0 if
// it has none. That is the last of them, unless it groups thousands.
char ImpliedMark(std::string_view text);

// Whether `text` is what spreadsheets, R or databases write for a missing
// number.
bool IsGap(std::string_view text);

inline constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

// Removes spaces, tabs and no-break spaces from both ends.
std::string_view TrimBlanks(std::string_view text);

// Whether `text` has digits, and is a number with either decimal mark.
bool LooksLikeNumber(std::string_view text);

// Rewrites `text` without grouping, blanks and plus sign, and with a decimal
// point. The result points into `scratch`, and need not be a number.
absl::StatusOr<std::string_view> PlainNumber(std::string_view text,
                                             NumberStyle style,
                                             std::string& scratch);

// Parses the result of PlainNumber if it is a whole number with an exponent,
// such as NumPy's "7.000000000000000000e+00". It fails if the writer may have
// rounded digits away, as spreadsheets do to a long id in "1.23E+15".
bool ParseWholeWithExponent(std::string_view plain, int64_t& value);

// Each parses all of `text` or fails. "1e999" fails; "inf" and "nan" do not.
bool ParseReal(std::string_view text, float& value);
bool ParseReal(std::string_view text, double& value);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_NUMBERS_H_
