// Splits and escapes the URLs of the web.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_URL_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_URL_H_

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace stoker::internal {

struct WebUrl {
  std::string text() const { return origin + target; }
  std::string_view path() const {
    return std::string_view(target).substr(0, target.find('?'));
  }

  std::string origin;  // "SCHEME://HOST[:PORT]" in lower case. It is no secret.
  std::string target;  // The path and the query, escaped.
  std::string authorization;  // That header's value, which only `origin` gets.
};

// Parses an http or https URL. Escapes in it stay, and what must be escaped,
// such as a space, is. "USER:PASSWORD@" becomes the authorization.
absl::StatusOr<WebUrl> ParseWebUrl(std::string_view text);

// Returns the URL that a redirect or a link in the response from `base` names.
// It has the authorization of `base` only if it has the same origin.
absl::StatusOr<WebUrl> ResolveLink(const WebUrl& base, std::string_view link);

// Escapes all but letters, digits, "-._~" and the characters in `kept`.
std::string PercentEncode(std::string_view text, std::string_view kept = "");
std::string PercentDecode(std::string_view text);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_URL_H_
