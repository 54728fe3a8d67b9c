#include "workspace/base/text.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>

#include "workspace/base/printable.h"

namespace stoker::internal {
namespace {

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(
          row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string Quoted(std::string_view text) {
  return Cat("\"", Printable(absl::Utf8SafeCEscape(ToAbsl(text))), "\"");
}

std::string QuotedList(std::span<const std::string> names) {
  constexpr size_t kMostShown = 20;
  if (names.empty()) return "none";
  std::string list;
  for (const std::string& name :
       names.first(std::min(names.size(), kMostShown))) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", Quoted(name));
  }
  if (names.size() > kMostShown) {
    absl::StrAppend(&list, " and ", names.size() - kMostShown, " more");
  }
  return list;
}

std::string Nearest(std::string_view name,
                    std::span<const std::string> candidates) {
  std::string nearest;
  size_t least = std::numeric_limits<size_t>::max();
  for (const std::string& candidate : candidates) {
    if (const size_t edits = EditDistance(name, candidate); edits < least) {
      least = edits;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string FormatSeconds(absl::Duration duration) {
  const double seconds = absl::ToDoubleSeconds(duration);
  return absl::StrFormat("%.*f s", seconds < 1 ? 3 : 1, seconds);
}

std::string FormatBytes(double bytes) {
  if (bytes < 1024) return absl::StrFormat("%.0f bytes", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return absl::StrFormat("%.1f %s", bytes, unit);
  }
  return absl::StrFormat("%.1f TiB", bytes / 1024);
}

}  // namespace stoker::internal
