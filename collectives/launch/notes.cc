#include "collectives/launch/notes.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace stoker::internal {

std::function<void()> SecondHandFailureNoter(const VariableLookup& lookup) {
  const auto path = lookup(kLaunchNotesVariable);
  const auto rank = lookup("STOKER_RANK");
  if (!path || !rank) return {};
  return [path = *path, line = *rank + "\n"] {
    // Without the note, the launcher goes by the order of the exits.
    const auto file = OpenRegularFile(path, O_WRONLY | O_APPEND, "");
    // Linux appends here, whatever the offset.
    if (file.ok()) WriteFully(file->get(), 0, line);
  };
}

std::set<int> ReadSecondHandFailures(const FileDescriptor& notes) {
  constexpr size_t kMostBytes = 1 << 16;
  std::string text(kMostBytes, '\0');
  const ssize_t size = pread(notes.get(), text.data(), text.size(), 0);
  text.resize(std::max<ssize_t>(size, 0));
  std::set<int> ranks;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (int rank = 0; absl::SimpleAtoi(line, &rank)) ranks.insert(rank);
  }
  return ranks;
}

}  // namespace stoker::internal
