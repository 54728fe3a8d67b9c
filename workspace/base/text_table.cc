#include "workspace/base/text_table.h"

#include <algorithm>
#include <cstddef>

#include "workspace/base/printable.h"

namespace stoker::internal {
namespace {

constexpr size_t kWidestAlignedCell = 60;

size_t CharacterCount(std::string_view utf8) {
  return std::ranges::count_if(utf8,
                               [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string FormatTable(const TextTable& rows) {
  TextTable shown = rows;
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : shown) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      const size_t width = CharacterCount(row[i]);
      if (width <= kWidestAlignedCell) widths[i] = std::max(widths[i], width);
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : shown) {
    size_t gap = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i].empty()) {
        text.append(gap, ' ').append(row[i]);
        gap = 0;
      }
      gap += 2 + widths[i] - std::min(widths[i], CharacterCount(row[i]));
    }
    text += '\n';
  }
  return text;
}

}  // namespace stoker::internal
