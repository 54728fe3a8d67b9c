// Keeps the credentials that a URL may hold out of all that is shown or stored.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_SECRETS_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_SECRETS_H_

#include <algorithm>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>

namespace stoker::internal {

// Where the query starts in a URL, or else its end. It is inline for the Arrow
// module, which does not link the readers.
inline size_t StartOfQuery(std::string_view rest, bool is_web) {
  for (size_t mark = rest.find('?'); mark != std::string_view::npos;
       mark = rest.find('?', mark + 1)) {
    const std::string_view after = rest.substr(mark + 1);
    const auto end = std::ranges::find_if(after, [](char letter) {
      return !absl::ascii_isalnum(letter) && letter != '_' && letter != '-';
    });
    const bool has_key =
        end != after.begin() && end != after.end() && *end == '=';
    if (is_web || has_key) return mark;
  }
  return rest.size();
}

#pragma GCC visibility push(default)  // Other parts call this.

// Returns a URL without "USER:PASSWORD@", and without its query. In an http(s)
// URL, a query starts at the first "?". Elsewhere "?" may be a wildcard, so a
// query starts at the first "?KEY=". A path without a scheme is
// returned as it is.
std::string WithoutSecrets(std::string_view path);

// End to end, these are the path. WithoutSecrets keeps `scheme` and `rest`.
struct UrlParts {
  std::string_view scheme;  // With "://".
  std::string_view user;    // With "@".
  std::string_view rest;
  std::string_view query;  // With "?".
};
UrlParts SplitAtSecrets(std::string_view path);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_SECRETS_H_
