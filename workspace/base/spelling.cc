#include "workspace/base/spelling.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <numeric>
#include <vector>

#include <absl/strings/ascii.h>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Counts letters that are added, dropped or replaced, and swapped neighbours.
size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 0; i < from.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i + 1;
    for (size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({above[j] + (from[i] == to[j] ? 0 : 1),
                             above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j]) {
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> NearSpelling(
    std::string_view name, std::span<const std::string> candidates) {
  constexpr size_t kShortestPrefix = 3;
  constexpr size_t kLongestName = 256;  // The distance takes quadratic time.
  if (name.size() > kLongestName) return std::nullopt;
  const std::string typed = absl::AsciiStrToLower(ToAbsl(name));
  std::optional<std::string> nearest;
  size_t least = std::numeric_limits<size_t>::max();
  for (const std::string& candidate : candidates) {
    if (candidate.size() > kLongestName) continue;
    const std::string known = absl::AsciiStrToLower(candidate);
    const size_t shorter = std::min(typed.size(), known.size());
    const size_t longer = std::max(typed.size(), known.size());
    const size_t edits = EditDistance(typed, known);
    const bool is_prefix =
        shorter >= kShortestPrefix &&
        (known.starts_with(typed) || typed.starts_with(known));
    if ((is_prefix || edits <= (longer + 1) / 3) && edits < least) {
      least = edits;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string SuggestionOrStop(std::string_view name,
                             std::span<const std::string> candidates,
                             std::string_view prefix, std::string_view suffix) {
  const std::optional<std::string> near = NearSpelling(name, candidates);
  return near ? Cat("; did you mean ", Quoted(Cat(prefix, *near, suffix)), "?")
              : ".";
}

}  // namespace stoker::internal
