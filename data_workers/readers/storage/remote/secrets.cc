#include "data_workers/readers/storage/remote/secrets.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "data_workers/readers/storage/scheme.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

size_t StartOfQuery(std::string_view rest, bool is_web) {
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

}  // namespace

UrlParts SplitAtSecrets(std::string_view path) {
  const std::string scheme = SchemeOf(path);
  if (scheme.empty() || scheme == "file") return {.rest = path};
  const bool is_web = scheme == "http" || scheme == "https";
  const std::string_view start = path.substr(0, scheme.size() + 3);
  std::string_view rest = path.substr(start.size());
  const std::string_view query = rest.substr(StartOfQuery(rest, is_web));
  rest.remove_suffix(query.size());
  // An AWS secret key may hold slashes, and a bucket's name holds no colon. In
  // abfs://CONTAINER@ACCOUNT, what precedes the "@" is no secret.
  const std::string_view host = rest.substr(0, rest.find('/'));
  const size_t at = host.find('@') != std::string_view::npos ? host.rfind('@')
                    : scheme == "s3" && host.find(':') != std::string_view::npos
                        ? rest.find('@')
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
