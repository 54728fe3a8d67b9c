#include "data_workers/readers/mixed_splits.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/images/folders/class_folders.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Only the words count, so "train_1" and "train_2" are one split.
using SplitWords = std::set<std::string>;

// Returns whether the name has any.
bool AddSplitWords(std::string_view name, SplitWords& words) {
  if (name.find('=') != std::string_view::npos || !IsNamedLikeASplit(name)) {
    return false;
  }
  for (const absl::string_view word :
       absl::StrSplit(ToAbsl(name), absl::ByAnyChar("0123456789_-. "))) {
    if (IsNamedLikeASplit(FromAbsl(word))) {
      words.insert(absl::AsciiStrToLower(word));
    }
  }
  return true;
}

// What comes before the number in "train-00003-of-00008", or else nothing.
std::string_view NameOfSeries(std::string_view name) {
  const size_t of = name.rfind("-of-");
  if (of == std::string_view::npos) return {};
  const size_t dash = name.substr(0, of).find_last_not_of("0123456789");
  return dash < of - 1 && name[dash] == '-' ? name.substr(0, dash + 1) : "";
}

}  // namespace

absl::Status CheckOneSplit(const std::string& folder, FileList files) {
  std::map<SplitWords, std::string_view> starts;  // Of the splits' paths.
  for (const FoundFile* file : files) {
    const std::string_view path = file->path;
    SplitWords words;
    size_t end = 0;  // That of the last name that tells the split.
    for (size_t at = std::min(folder.size(), path.size()); at < path.size();) {
      const size_t next = std::min(path.find('/', at), path.size() - 1) + 1;
      const std::string_view name = next == path.size()
                                        ? NameOfSeries(path.substr(at))
                                        : path.substr(at, next - 1 - at);
      if (AddSplitWords(name, words)) {
        end = next == path.size() ? at + name.size() : next;
      }
      at = next;
    }
    if (!words.empty()) starts.emplace(words, path.substr(0, end));
  }
  if (starts.size() < 2) return absl::OkStatus();
  // The example is the training split, if there is one.
  const auto train = starts.find({"train"});
  const auto one = train != starts.end() ? train : starts.begin();
  const auto other = one == starts.begin() ? std::next(one) : starts.begin();
  return InvalidArgument(
      folder, ": the folder mixes several splits, such as ", other->second,
      "*. Give a glob for each split that you want, such as '", one->second,
      "*'");
}

}  // namespace stoker::internal
