#include "data_workers/readers/arrow_module/cloud_errors.h"

#include <arrow/util/io_util.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <initializer_list>
#include <string>
#include <string_view>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

using absl::StatusCode;

bool MentionsAny(std::string_view text,
                 std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return text.find(word) != std::string_view::npos;
  });
}

// What follows `mark`, or nothing.
std::string_view TextAfter(std::string_view text, std::string_view mark) {
  const size_t found = text.find(mark);
  return found == std::string_view::npos ? ""
                                         : text.substr(found + mark.size());
}

// `text` starts with an HTTP status.
StatusCode CodeOfHttpText(std::string_view text) {
  int status = 0;
  std::from_chars(text.data(), text.data() + text.size(), status);
  if (status == 401 || status == 403) return StatusCode::kPermissionDenied;
  if (status == 404) return StatusCode::kNotFound;
  if (status == 416) return StatusCode::kOutOfRange;
  const bool is_final =
      status >= 300 && status < 500 && status != 408 && status != 429;
  return is_final ? StatusCode::kFailedPrecondition : StatusCode::kUnavailable;
}

// `text` is as "UNKNOWN (HTTP status 502) during GetObject operation: ...".
StatusCode CodeOfAmazonError(std::string_view text) {
  const std::string_view type = text.substr(0, text.find(" during "));
  if (MentionsAny(type, {"HTTP status "})) {
    return CodeOfHttpText(TextAfter(type, "HTTP status "));
  }
  if (MentionsAny(type, {"NO_SUCH_BUCKET", "NO_SUCH_KEY", "NOT_FOUND"})) {
    return StatusCode::kNotFound;
  }
  if (MentionsAny(type, {"ACCESS", "SIGNATURE", "TOKEN", "UNRECOGNIZED"})) {
    return StatusCode::kPermissionDenied;
  }
  // An upload is unknown if the answer to its completion was lost.
  return MentionsAny(
             type, {"NETWORK_CONNECTION", "INTERNAL_FAILURE", "TIMEOUT",
                    "UNAVAILABLE", "THROTTLING", "SLOW_DOWN", "NO_SUCH_UPLOAD"})
             ? StatusCode::kUnavailable
             : StatusCode::kFailedPrecondition;
}

// `text` is as "UNAVAILABLE: ...".
StatusCode CodeOfGoogleError(std::string_view text) {
  const std::string_view type = text.substr(0, text.find(':'));
  if (MentionsAny(text, {"Could not create a OAuth2 access token"})) {
    return StatusCode::kUnauthenticated;
  }
  if (type == "NOT_FOUND") return StatusCode::kNotFound;
  if (type == "OUT_OF_RANGE") return StatusCode::kOutOfRange;
  if (MentionsAny(type, {"PERMISSION_DENIED", "UNAUTHENTICATED"})) {
    return StatusCode::kPermissionDenied;
  }
  return MentionsAny(type, {"UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL",
                            "RESOURCE_EXHAUSTED", "ABORTED", "UNKNOWN"})
             ? StatusCode::kUnavailable
             : StatusCode::kFailedPrecondition;
}

// `text` is as "[ServerBusy] 503 ...". Failures of the network and of the
// credentials are thrown, and have no such form.
StatusCode CodeOfAzureError(std::string_view text) {
  if (text.starts_with('[')) return CodeOfHttpText(TextAfter(text, "] "));
  if (MentionsAny(text, {"Base64"})) return StatusCode::kPermissionDenied;
  return MentionsAny(text, {"Credential"}) ? StatusCode::kUnauthenticated
                                           : StatusCode::kUnavailable;
}

struct CloudDialect {
  std::string_view name;
  std::string_view mark;  // In Arrow's message, the SDK's own words follow it.
  StatusCode (*classify)(std::string_view);
  std::string_view credentials;
};

// In the order of CloudVendor.
constexpr CloudDialect kCloudDialects[] = {
    {"S3", "AWS Error ", CodeOfAmazonError,
     "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or for a "
     "public bucket set AWS_NO_SIGN_REQUEST=true"},
    {"Cloud Storage", "google::cloud::Status(", CodeOfGoogleError,
     "GOOGLE_APPLICATION_CREDENTIALS, or for a public bucket set "
     "GS_NO_SIGN_REQUEST=true"},
    {"Azure", "Azure Error: ", CodeOfAzureError,
     "AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or for a public container "
     "set AZURE_NO_SIGN_REQUEST=true"}};

// Azure's errors quote the request's URL, whose query may be a signed token.
std::string WithoutQueries(std::string text) {
  for (size_t url = text.find("://"); url != std::string::npos;
       url = text.find("://", url + 1)) {
    const size_t end = std::min(text.find(' ', url), text.size());
    const size_t query = text.find('?', url);
    if (query < end) text.erase(query, end - query);
  }
  return text;
}

}  // namespace

absl::Status CloudError(CloudVendor vendor, const arrow::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (arrow::internal::ErrnoFromStatus(status) == ENOENT ||
      status.message().starts_with("No such file or directory")) {
    return absl::NotFoundError("there is no such object or folder");
  }
  const CloudDialect& dialect = kCloudDialects[static_cast<int>(vendor)];
  std::string_view text = TextAfter(status.message(), dialect.mark);
  const bool is_of_sdk = !text.empty() || status.IsUnknownError();
  if (text.empty()) text = status.message();
  const StatusCode code =
      is_of_sdk && !MentionsAny(text, {"SSL peer certificate", "SSL CA cert"})
          ? dialect.classify(text)
          : StatusCode::kFailedPrecondition;
  // Later lines may repeat the request that was signed.
  std::string message = Cat(
      dialect.name, " error: ",
      WithoutQueries(std::string(text.substr(0, text.find_first_of("\r\n")))));
  if (code == StatusCode::kPermissionDenied ||
      code == StatusCode::kUnauthenticated) {
    if (message.ends_with('.')) message.pop_back();
    message += Cat("; access is denied, so check the credentials in ",
                   dialect.credentials);
  }
  return {code, message};
}

}  // namespace stoker::internal
