// Keeps the credentials that a URL may hold out of all that is shown or stored.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_SECRETS_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_SECRETS_H_

#include <string>
#include <string_view>

namespace stoker::internal {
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
