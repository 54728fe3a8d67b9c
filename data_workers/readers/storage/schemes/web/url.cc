#include "data_workers/readers/storage/schemes/web/url.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>

#include "data_workers/readers/storage/scheme.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

bool StartsWithPercentEscape(std::string_view text) {
  return text.size() >= 3 && text[0] == '%' && absl::ascii_isxdigit(text[1]) &&
         absl::ascii_isxdigit(text[2]);
}

}  // namespace

absl::StatusOr<WebUrl> ParseWebUrl(std::string_view text) {
  const std::string scheme = SchemeOf(text);
  if (scheme != "http" && scheme != "https") {
    return InvalidArgument("it is not an http:// or https:// URL");
  }
  text.remove_prefix(scheme.size() + 3);
  text = text.substr(0, text.find('#'));
  std::string_view host = text.substr(0, text.find_first_of("/?"));
  text.remove_prefix(host.size());

  WebUrl url;
  if (const size_t at = host.rfind('@'); at != std::string_view::npos) {
    const std::string_view user = host.substr(0, at);
    const bool has_password = user.find(':') != std::string_view::npos;
    url.authorization = Cat(
        "Basic ",
        absl::Base64Escape(Cat(PercentDecode(user), has_password ? "" : ":")));
    host.remove_prefix(at + 1);
  }
  if (host.empty() || std::ranges::any_of(host, absl::ascii_iscntrl)) {
    return InvalidArgument("the URL names no host");
  }
  url.origin = Cat(scheme, "://", absl::AsciiStrToLower(ToAbsl(host)));
  if (!text.starts_with('/')) url.target += '/';
  for (; !text.empty(); text.remove_prefix(1)) {
    url.target += StartsWithPercentEscape(text)
                      ? "%"
                      : PercentEncode(text.substr(0, 1), "!$&'()*+,/:;=?@[]");
  }
  return url;
}

absl::StatusOr<WebUrl> ResolveLink(const WebUrl& base, std::string_view link) {
  // libcurl removes the segments "." and "..".
  const std::string_view path = base.path();
  const std::string start =
      !SchemeOf(link).empty()  ? ""
      : link.starts_with("//") ? SchemeOf(base.origin) + ":"
      : link.starts_with('/')  ? base.origin
      : link.starts_with('?')
          ? Cat(base.origin, path)
          : Cat(base.origin, path.substr(0, path.rfind('/') + 1));
  absl::StatusOr<WebUrl> url = ParseWebUrl(Cat(start, link));
  if (!url.ok()) {
    return absl::UnknownError("the server points to no http(s) URL");
  }
  if (base.origin.starts_with("https:") && url->origin.starts_with("http:")) {
    return absl::UnknownError(
        Cat("the server points to ", url->origin, ", which is not encrypted"));
  }
  if (url->origin == base.origin && url->authorization.empty()) {
    url->authorization = base.authorization;
  }
  return url;
}

std::string PercentEncode(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char letter : text) {
    if (absl::ascii_isalnum(letter) || letter == '-' || letter == '.' ||
        letter == '_' || letter == '~' ||
        kept.find(letter) != std::string_view::npos) {
      escaped += letter;
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", static_cast<uint8_t>(letter));
    }
  }
  return escaped;
}

std::string PercentDecode(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool is_escape = StartsWithPercentEscape(text);
    plain += is_escape ? absl::HexStringToBytes(ToAbsl(text.substr(1, 2)))[0]
                       : text[0];
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

}  // namespace stoker::internal
