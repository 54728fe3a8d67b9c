#include "data_workers/readers/storage/schemes/web/http_client.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Reading a short body that is of no use keeps its connection open.
constexpr size_t kLongestUnwantedBody = 16 << 10;

bool IsRedirect(const HttpTransfer& response) {
  const int status = response.status;
  return ((status >= 301 && status <= 303) || status == 307 || status == 308) &&
         !response.Header("location").empty();
}

// The name of the error in the XML of S3, Google or Azure. The rest of that may
// repeat the request's signature.
std::string ErrorCodeInXml(std::string_view body) {
  constexpr std::string_view kTag = "<Code>";
  const size_t tag = body.find(kTag);
  if (tag == std::string_view::npos) return "";
  body = body.substr(tag + kTag.size(), 64);
  return {body.begin(), std::ranges::find_if_not(body, absl::ascii_isalpha)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpTransfer>> HttpClient::Fetch(
    HttpRequest request) {
  constexpr int kMostRedirects = 10;
  STOKER_RETURN_IF_ERROR(pool_.status());
  const WebUrl first = request.url;
  HttpHeaders passed;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    STOKER_ASSIGN_OR_RETURN(std::unique_ptr<HttpTransfer> response,
                            HttpTransfer::Start(*pool_, request));
    if (!IsRedirect(*response)) {
      response->headers.insert(passed.begin(), passed.end());
      if (!request.is_head && response->status < 300) {
        Remember(first, redirects == 0
                            ? std::nullopt
                            : std::optional(Destination{request.url, passed}));
      }
      return response;
    }
    for (const auto& header : response->headers) {
      if (header.first.starts_with("x-")) passed.insert(header);
    }
    STOKER_ASSIGN_OR_RETURN(
        request.url, ResolveLink(response->url, response->Header("location")));
    response->ReadUpTo(kLongestUnwantedBody).IgnoreError();
  }
  return absl::UnknownError(
      Cat("the server redirects more than ", kMostRedirects, " times"));
}

absl::StatusOr<std::unique_ptr<HttpTransfer>> HttpClient::FetchAgain(
    const HttpRequest& request) {
  std::optional<Destination> known = Recall(request.url);
  if (!known) return Fetch(request);
  absl::StatusOr<std::unique_ptr<HttpTransfer>> response =
      HttpTransfer::Start(*pool_, {known->url, request.range, request.is_head});
  if (response.ok() && (*response)->status < 300) {
    (*response)->headers.merge(known->redirect_headers);
    return response;
  }
  if (absl::IsCancelled(response.status())) return response;
  Remember(request.url, std::nullopt);
  return response.ok() ? Fetch(request) : std::move(response);
}

std::optional<HttpClient::Destination> HttpClient::Recall(const WebUrl& url) {
  const MutexLock lock(mutex_);
  const auto found = destinations_.find(url.text() + url.authorization);
  if (found == destinations_.end()) return std::nullopt;
  return found->second;
}

void HttpClient::Remember(const WebUrl& url,
                          std::optional<Destination> destination) {
  constexpr size_t kMostDestinations = 4096;
  const std::string key = url.text() + url.authorization;
  const MutexLock lock(mutex_);
  destinations_.erase(key);
  if (!destination) return;
  if (destinations_.size() == kMostDestinations) destinations_.clear();
  destinations_.emplace(key, *std::move(destination));
}

absl::Status HttpError(HttpTransfer& response) {
  const int status = response.status;
  const std::string code =
      ErrorCodeInXml(response.ReadUpTo(kLongestUnwantedBody).value_or(""));
  const std::string answer = Cat(response.url.origin, " answered HTTP ", status,
                                 code.empty() ? "" : " ", code);
  if (status == 404 || status == 410) {
    return absl::NotFoundError(Cat("there is no such file: ", answer));
  }
  if (status == 401) {
    return absl::UnauthenticatedError(
        Cat("it needs credentials, or other ones: ", answer));
  }
  if (status == 403) {
    const bool has_query = response.url.path() != response.url.target;
    return absl::PermissionDeniedError(
        Cat("access is denied: ", answer,
            has_query ? "; if the URL is signed, it may have expired" : ""));
  }
  if (status == 408 || status == 429 || (status >= 500 && status != 501)) {
    return absl::UnavailableError(answer);
  }
  return absl::UnknownError(answer);
}

}  // namespace stoker::internal
