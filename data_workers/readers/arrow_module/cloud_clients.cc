#include "data_workers/readers/arrow_module/cloud_clients.h"

#include <arrow/filesystem/azurefs.h>
#include <arrow/filesystem/gcsfs.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/util/config.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <map>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/arrow_module/cloud_requests.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The value of the first of these variables that is set, or an empty string.
std::string FirstVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool IsVariableTrue(const char* name) {
  bool value = false;
  return absl::SimpleAtob(FirstVariable({name}), &value) && value;
}

// Splits "SCHEME://REST". `scheme` stays as it is if the URL has none.
std::string TakeEndpointScheme(std::string url, std::string& scheme) {
  if (const size_t end = url.find("://"); end != std::string::npos) {
    scheme = absl::AsciiStrToLower(url.substr(0, end));
    url.erase(0, end + 3);
  }
  if (url.ends_with('/')) url.pop_back();
  return url;
}

// Retries are the job of the layer above, which repeats a whole call. That
// would never finish a long listing or upload on a faulty network, so only
// their single pages and parts are retried here, and only briefly.
class PageRetries : public arrow::fs::S3RetryStrategy {
 public:
  bool ShouldRetry(const AWSErrorDetail& error, int64_t retries) override {
    const bool has_stalled = absl::StrContains(error.message, "curlCode: 28");
    return error.should_retry && retries < (has_stalled ? 2 : 4) &&
           IsOnCloudTaskThread();
  }
  int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/,
                                        int64_t retries) override {
    return int64_t{10} << retries;
  }
};

arrow::Result<CloudClient> MakeAmazonClient(absl::Duration timeout,
                                            const std::string& region) {
  ARROW_RETURN_NOT_OK(arrow::fs::EnsureS3Initialized());
  EndCloudRequestsFirstAtExit();
  auto options = IsVariableTrue("AWS_NO_SIGN_REQUEST")
                     ? arrow::fs::S3Options::Anonymous()
                     : arrow::fs::S3Options::Defaults();
  // Without keys, the SDK would search for them again at each request.
  if (options.GetAccessKey().empty()) options.ConfigureAnonymousCredentials();
  options.region = region.empty()
                       ? FirstVariable({"AWS_REGION", "AWS_DEFAULT_REGION"})
                       : region;
  options.endpoint_override = TakeEndpointScheme(
      FirstVariable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}),
      options.scheme);
  options.tls_ca_file_path = FirstVariable({"AWS_CA_BUNDLE", "SSL_CERT_FILE"});
  options.connect_timeout = absl::ToDoubleSeconds(timeout);
  options.request_timeout = options.connect_timeout;
  options.retry_strategy = std::make_shared<PageRetries>();
  options.allow_delayed_open = true;  // A small object takes one request.
  return arrow::fs::S3FileSystem::Make(options, CloudTaskContext());
}

#ifdef ARROW_GCS
arrow::Result<CloudClient> MakeGoogleClient() {
  const std::string emulator = FirstVariable({"STORAGE_EMULATOR_HOST"});
  auto options = !emulator.empty() || IsVariableTrue("GS_NO_SIGN_REQUEST")
                     ? arrow::fs::GcsOptions::Anonymous()
                     : arrow::fs::GcsOptions::Defaults();
  options.scheme = emulator.empty() ? "https" : "http";
  options.endpoint_override = TakeEndpointScheme(emulator, options.scheme);
  // The SDK's retries can only be limited in time. Its default is 15 minutes.
  options.retry_limit_seconds = 1;
  return arrow::fs::GcsFileSystem::Make(options, CloudTaskContext());
}
#endif

#ifdef ARROW_AZURE
// The fields of a connection string. Single variables fill in those it lacks.
std::map<std::string, std::string> AzureFields() {
  std::map<std::string, std::string> fields;
  const std::string text = FirstVariable({"AZURE_STORAGE_CONNECTION_STRING"});
  for (const absl::string_view field : absl::StrSplit(text, ';')) {
    fields.insert(absl::StrSplit(field, absl::MaxSplits('=', 1)));
  }
  fields.emplace("AccountName", FirstVariable({"AZURE_STORAGE_ACCOUNT",
                                               "AZURE_STORAGE_ACCOUNT_NAME"}));
  fields.emplace("AccountKey", FirstVariable({"AZURE_STORAGE_KEY",
                                              "AZURE_STORAGE_ACCOUNT_KEY"}));
  fields.emplace("SharedAccessSignature",
                 FirstVariable({"AZURE_STORAGE_SAS_TOKEN"}));
  return fields;
}

void SetAzureEndpoint(const std::string& url, std::string suffix,
                      arrow::fs::AzureOptions& options) {
  const std::string endpoint =
      TakeEndpointScheme(url, options.blob_storage_scheme);
  options.dfs_storage_scheme = options.blob_storage_scheme;
  if (const std::string start = options.account_name + ".blob.";
      endpoint.starts_with(start)) {
    suffix = endpoint.substr(start.size());
  } else if (!endpoint.empty()) {  // An emulator, at HOST/ACCOUNT.
    options.blob_storage_authority = endpoint.substr(0, endpoint.find('/'));
    options.dfs_storage_authority = options.blob_storage_authority;
    return;
  }
  if (suffix.empty()) return;
  options.blob_storage_authority = ".blob." + suffix;
  options.dfs_storage_authority = ".dfs." + suffix;
}

arrow::Result<CloudClient> MakeAzureClient(const std::string& account) {
  std::map<std::string, std::string> fields = AzureFields();
  const std::string own = fields["AccountName"];
  arrow::fs::AzureOptions options;
  options.account_name = account.empty() ? own : account;
  if (options.account_name.empty()) {
    return arrow::Status::Invalid(
        "no account is named; set AZURE_STORAGE_ACCOUNT, or write "
        "abfs://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH");
  }
  // One account's secrets are not sent to another.
  if (!own.empty() && own != options.account_name) fields.clear();
  SetAzureEndpoint(fields["BlobEndpoint"], fields["EndpointSuffix"], options);
  const std::string& token = fields["SharedAccessSignature"];
  if (IsVariableTrue("AZURE_NO_SIGN_REQUEST")) {
    ARROW_RETURN_NOT_OK(options.ConfigureAnonymousCredential());
  } else if (!fields["AccountKey"].empty()) {
    ARROW_RETURN_NOT_OK(
        options.ConfigureAccountKeyCredential(fields["AccountKey"]));
  } else if (!token.empty()) {
    ARROW_RETURN_NOT_OK(options.ConfigureSASCredential(
        token.starts_with('?') ? token : "?" + token));
  }
  // In the background, nothing would catch what the SDK throws.
  options.background_writes = false;
  return arrow::fs::AzureFileSystem::Make(options, CloudTaskContext());
}
#endif

// Takes the account out of "CONTAINER@HOST", or of a host before the container.
absl::Status TakeAzureAccount(std::vector<std::string>& parts,
                              std::string& account) {
  const size_t at = parts[0].find('@');
  const std::string host =
      at == std::string::npos ? parts[0] : parts[0].substr(at + 1);
  const size_t dot = host.find('.');
  if (at == std::string::npos && dot == std::string::npos)
    return absl::OkStatus();
  account = host.substr(0, dot);
  if (!std::ranges::all_of(account, absl::ascii_isalnum) ||
      (dot != std::string::npos && !host.ends_with(".core.windows.net"))) {
    return InvalidArgument(
        "its host must be ACCOUNT.dfs.core.windows.net; give another endpoint "
        "in AZURE_STORAGE_CONNECTION_STRING");
  }
  if (at == std::string::npos) {
    parts.erase(parts.begin());
  } else {
    parts[0].resize(at);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CloudPath> ParseCloudUrl(CloudVendor vendor,
                                        std::string_view url) {
  const std::string rest(url.substr(url.find("://") + 3));
  const bool is_azure = vendor == CloudVendor::kAzure;
  if (rest.find_first_of(is_azure ? ":" : ":@") < rest.find('/') ||
      StartOfQuery(rest, /*is_web=*/false) < rest.size()) {
    return InvalidArgument(
        "this kind of URL takes no user, port or query; give the credentials "
        "and "
        "the endpoint in the vendor's variables");
  }
  std::vector<std::string> parts = absl::StrSplit(rest, '/', absl::SkipEmpty());
  std::erase(parts, ".");
  if (std::ranges::count(parts, "..") > 0) {
    return InvalidArgument("object storage has no folder \"..\"");
  }
  CloudPath path;
  if (is_azure && !parts.empty()) {
    STOKER_RETURN_IF_ERROR(TakeAzureAccount(parts, path.account));
  }
  if (parts.empty() || parts[0].empty())
    return InvalidArgument("it names no bucket");
  path.bucket = parts[0];
  path.path = absl::StrJoin(parts, "/");
  return path;
}

arrow::Result<CloudClient> MakeCloudClient(
    const CloudSettings& settings, [[maybe_unused]] const std::string& account,
    const std::string& region) {
#ifdef ARROW_GCS
  if (settings.vendor == CloudVendor::kGoogle) return MakeGoogleClient();
#endif
#ifdef ARROW_AZURE
  if (settings.vendor == CloudVendor::kAzure) return MakeAzureClient(account);
#endif
  if (settings.vendor == CloudVendor::kAmazon) {
    return MakeAmazonClient(settings.timeout, region);
  }
  return arrow::Status::Invalid("Apache Arrow was built without this storage");
}

std::string OtherRegionOfBucket(arrow::fs::FileSystem& client,
                                const std::string& bucket,
                                const arrow::Status& error) {
  if (!absl::StrContains(error.message(), "(HTTP status 30") &&
      !absl::StrContains(error.message(), "(HTTP status 400)")) {
    return "";
  }
  // Arrow passes on the header x-amz-bucket-region only as text.
  const std::string answer = client.GetFileInfo(bucket).status().message();
  const std::pair<std::string, std::string> halves =
      absl::StrSplit(answer, "the bucket is located in '");
  const std::string region = halves.second.substr(0, halves.second.find('\''));
  // It becomes a part of a host's name.
  const bool is_name = std::ranges::all_of(region, [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '-';
  });
  return is_name ? region : "";
}

}  // namespace stoker::internal
