// Finds a name's place in a list, however long that is.

#ifndef STOKER_WORKSPACE_BASE_NAME_INDEX_H_
#define STOKER_WORKSPACE_BASE_NAME_INDEX_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Exported classes have these as fields.

class NameIndex {
 public:
  explicit NameIndex(std::vector<std::string> names)
      : names_(std::move(names)) {
    constexpr size_t kMostSearched = 16;
    if (names_.size() <= kMostSearched) return;
    for (size_t i = 0; i < names_.size(); ++i) places_.emplace(names_[i], i);
  }
  NameIndex(const NameIndex&) = delete;
  NameIndex& operator=(const NameIndex&) = delete;

  // The first place of `name`, or names().size() if it has none.
  size_t Find(std::string_view name) const {
    if (places_.empty())
      return std::ranges::find(names_, name) - names_.begin();
    const auto found = places_.find(name);
    return found != places_.end() ? found->second : names_.size();
  }
  bool Contains(std::string_view name) const {
    return Find(name) < names_.size();
  }

  const std::vector<std::string>& names() const { return names_; }

 private:
  const std::vector<std::string> names_;
  // It is empty if the names are few enough to search.
  std::unordered_map<std::string_view, size_t> places_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_NAME_INDEX_H_
