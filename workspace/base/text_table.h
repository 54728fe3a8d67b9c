// Tables for a terminal.

#ifndef STOKER_WORKSPACE_BASE_TEXT_TABLE_H_
#define STOKER_WORKSPACE_BASE_TEXT_TABLE_H_

#include <string>
#include <string_view>
#include <vector>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

using TextTable = std::vector<std::vector<std::string>>;  // Rows of cells.

// One line a row, with Printable cells in aligned columns. A very long cell
// does not widen its column.
std::string FormatTable(const TextTable& rows);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_TEXT_TABLE_H_
