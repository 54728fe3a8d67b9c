#include "data_workers/readers/storage/remote/secrets.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "data_workers/readers/storage/scheme.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

UrlParts SplitAtSecrets(std::string_view path) {
  const std::string scheme = SchemeOf(path);
  if (scheme.empty() || scheme == "file") return {.rest = path};
  const bool is_web = scheme == "http" || scheme == "https";
  const std::string_view start = path.substr(0, scheme.size() + 3);
  std::string_view rest = path.substr(start.size());
  const std::string_view query = rest.substr(StartOfQuery(rest, is_web));
  rest.remove_suffix(query.size());
  // A password may hold slashes, and then the colon before it starts no port.
  // In abfs://CONTAINER@ACCOUNT, what precedes the "@" is no secret.
  const std::string_view host = rest.substr(0, rest.find('/'));
  const size_t colon = host.rfind(':');
  const bool has_password =
      colon != std::string_view::npos && !host.starts_with('[') &&
      (scheme == "s3" ||
       !std::ranges::all_of(host.substr(colon + 1), absl::ascii_isdigit));
  const size_t at = host.find('@') != std::string_view::npos ? host.rfind('@')
                    : has_password                           ? rest.find('@')
                                   : std::string_view::npos;
  const bool has_user =
      at != std::string_view::npos && (is_web || host.find(':') < at);
  const std::string_view user = rest.substr(0, has_user ? at + 1 : 0);
  return {start, user, rest.substr(user.size()), query};
}

std::string WithoutSecrets(std::string_view path) {
  const UrlParts parts = SplitAtSecrets(path);
  return Cat(parts.scheme, parts.rest);
}

}  // namespace stoker::internal
