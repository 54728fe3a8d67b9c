#include "workspace/base/text.h"

#include <algorithm>
#include <cstddef>

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>

#include "workspace/base/printable.h"

namespace stoker::internal {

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
