// Numbers as people and spreadsheets write them.

#ifndef STOKER_DATA_WORKERS_READERS_COLUMNS_NUMBERS_H_
#define STOKER_DATA_WORKERS_READERS_COLUMNS_NUMBERS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace stoker::internal {

// How to take "1.234" and "1,234", which alone can be read in two ways.
struct NumberStyle {
  char decimal = '.';  // 0: not known, so both are errors.
  // The user named the mark. So the other one, in "1,234", parts thousands.
  bool stated = false;
};

// Without spaces, tabs and no-break spaces at its ends.
std::string_view TrimBlanks(std::string_view text);

// '.' or ',' if `text` is a number whose decimal mark can only be that, else 0.
char EvidentDecimalMark(std::string_view text);
bool LooksLikeNumber(std::string_view text);

// `text` without grouping, blanks and plus sign, and with a decimal point. The
// result may point into `scratch`, and need not be a number.
absl::StatusOr<std::string_view> PlainNumber(std::string_view text,
                                             NumberStyle style,
                                             std::string& scratch);

// Each takes all of `text` or fails. "1e999" fails; "inf" and "nan" do not.
bool ParseReal(std::string_view text, float& value);
bool ParseReal(std::string_view text, double& value);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_NUMBERS_H_
