// Making users' text safe to show.

#ifndef STOKER_WORKSPACE_BASE_PRINTABLE_H_
#define STOKER_WORKSPACE_BASE_PRINTABLE_H_

#include <string>
#include <string_view>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// `text` with C escapes for bytes that are not UTF-8, and for characters that a
// terminal would obey or XML would refuse. A second call changes nothing.
std::string Printable(std::string_view text);

// Like Printable, but keeps newlines.
std::string PrintableLines(std::string_view text);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_PRINTABLE_H_
