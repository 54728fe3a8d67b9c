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
  // not, the other mark is an error in such a number.
  bool stated = false;
};

// Removes spaces, tabs and no-break spaces from both ends.
std::string_view TrimBlanks(std::string_view text);

// Returns '.' or ',' if `text` is a number that can only have that decimal
// mark, and otherwise 0.
char EvidentDecimalMark(std::string_view text);
// Whether `text` has digits, and is a number with either decimal mark.
bool LooksLikeNumber(std::string_view text);

// Rewrites `text` without grouping, blanks and plus sign, and with a decimal
// point. The result points into `scratch`, and need not be a number.
absl::StatusOr<std::string_view> PlainNumber(std::string_view text,
                                             NumberStyle style,
                                             std::string& scratch);

// Each parses all of `text` or fails. "1e999" fails; "inf" and "nan" do not.
bool ParseReal(std::string_view text, float& value);
bool ParseReal(std::string_view text, double& value);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_NUMBERS_H_
