// Building messages, for all modules.

#ifndef STOKER_WORKSPACE_BASE_TEXT_H_
#define STOKER_WORKSPACE_BASE_TEXT_H_

#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <absl/strings/str_cat.h>
#include <absl/strings/string_view.h>
#include <absl/time/time.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Abseil's string_view is a type of its own in some builds, Debian's included.
inline absl::string_view ToAbsl(std::string_view text) {
  return {text.data(), text.size()};
}
inline std::string_view FromAbsl(absl::string_view text) {
  return {text.data(), text.size()};
}

template <typename T>
decltype(auto) AsPiece(const T& piece) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return ToAbsl(piece);
  } else {
    return (piece);
  }
}

// absl::StrCat that also takes std::string_view.
template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return absl::StrCat(AsPiece(pieces)...);
}

// `text` in double quotes, with quotes and control characters escaped, so that
// a user's name cannot pass for part of the message.
std::string Quoted(std::string_view text);

// The first names, quoted and joined by commas; "none" if there are none.
std::string QuotedList(std::span<const std::string> names);

// These give texts such as "12.5 s" and "3.2 MiB".
std::string FormatSeconds(absl::Duration duration);
std::string FormatBytes(double bytes);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_TEXT_H_
