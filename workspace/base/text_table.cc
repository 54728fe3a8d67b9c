#include "workspace/base/text_table.h"

#include <algorithm>
#include <cstddef>

#include "workspace/base/printable.h"
#include "workspace/base/utf8.h"

namespace stoker::internal {
namespace {

constexpr size_t kWidestAlignedCell = 60;

}  // namespace

std::string FormatTable(const TextTable& rows) {
  TextTable shown = rows;
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : shown) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      const size_t width = CountUtf8Characters(row[i]);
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
      gap += 2 + widths[i] - std::min(widths[i], CountUtf8Characters(row[i]));
    }
    text += '\n';
  }
  return text;
}

}  // namespace stoker::internal
