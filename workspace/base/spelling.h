// Suggests the name that a user probably meant.

#ifndef STOKER_WORKSPACE_BASE_SPELLING_H_
#define STOKER_WORKSPACE_BASE_SPELLING_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// The candidate that `name` is a slip for, if there is one. Letter case aside,
// it differs by one edit in three letters, or one name starts with the other.
std::optional<std::string> NearSpelling(
    std::string_view name, std::span<const std::string> candidates);

// Ends a sentence about an unknown `name`: with `; did you mean "epochs"?` if a
// candidate is near, and otherwise with a full stop. The candidate is shown
// between `prefix` and `suffix`.
std::string SuggestionOrStop(std::string_view name,
                             std::span<const std::string> candidates,
                             std::string_view prefix = "",
                             std::string_view suffix = "");

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_SPELLING_H_
