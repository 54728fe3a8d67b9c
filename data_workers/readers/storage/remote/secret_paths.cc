#include "data_workers/readers/storage/remote/secret_paths.h"

#include <algorithm>
#include <string_view>

#include "data_workers/readers/storage/paths.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

absl::StatusOr<std::vector<std::string>> SecretPaths::Add(
    const std::vector<std::string>& patterns) {
  std::vector<std::string> names;
  for (const std::string& pattern : patterns) {
    if (WithoutSecrets(pattern) == pattern) {
      // A URL is added all the same, or it might get the secrets of a namesake.
      const bool is_url = !SplitAtSecrets(pattern).scheme.empty();
      names.push_back(is_url ? AddUrl(pattern) : pattern);
      continue;
    }
    const absl::StatusOr<std::vector<std::string>> urls = ExpandBraces(pattern);
    STOKER_RETURN_IF_ERROR(Annotate(urls.status(), WithoutSecrets(pattern)));
    for (const std::string& url : *urls) names.push_back(AddUrl(url));
  }
  return names;
}

std::string SecretPaths::AddUrl(const std::string& url) {
  const UrlParts parts = SplitAtSecrets(url);
  const size_t wildcard = parts.rest.find_first_of("*?[", parts.rest.find('/'));
  std::string_view fixed = wildcard == std::string_view::npos
                               ? parts.rest
                               : FolderOf(parts.rest.substr(0, wildcard + 1));
  while (fixed.ends_with('/')) fixed.remove_suffix(1);
  // The count of names so far is a number that no name has yet.
  std::string start(parts.scheme);
  while (true) {
    const Secret secret = {Cat(parts.scheme, parts.user),
                           std::string(parts.query), start.size()};
    if (secrets_.emplace(Cat(start, fixed), secret).first->second == secret) {
      return Cat(start, parts.rest);
    }
    start = Cat(parts.scheme, "query-", secrets_.size() + 1, "@");
  }
}

std::string SecretPaths::Restore(const std::string& path) const {
  if (secrets_.empty()) return path;
  for (std::string_view above = path;;) {
    if (const auto found = secrets_.find(above); found != secrets_.end()) {
      const Secret& secret = found->second;
      return Cat(secret.start, path.substr(secret.shown_start), secret.query);
    }
    const size_t slash = above.rfind('/');
    if (slash == std::string_view::npos) return path;
    above = above.substr(0, slash);
  }
}

}  // namespace stoker::internal
