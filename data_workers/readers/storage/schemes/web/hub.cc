#include "data_workers/readers/storage/schemes/web/hub.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "data_workers/readers/storage/remote/entry_names.h"
#include "data_workers/readers/storage/schemes/web/web_file_system.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"
#include "workspace/base/json.h"

namespace stoker::internal {
namespace {

std::string VariableOr(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::string SavedHubToken() {
  const std::string cache =
      VariableOr("XDG_CACHE_HOME", VariableOr("HOME", "") + "/.cache");
  const std::string home = VariableOr("HF_HOME", cache + "/huggingface");
  return ReadFile(VariableOr("HF_TOKEN_PATH", home + "/token"), 1 << 16)
      .value_or("");
}

// The Hub's URL without a slash at its end, with the token if there is one.
absl::StatusOr<WebUrl> HubEndpoint() {
  absl::StatusOr<WebUrl> hub =
      ParseWebUrl(VariableOr("HF_ENDPOINT", "https://huggingface.co"));
  if (!hub.ok()) return Annotate(hub.status(), "HF_ENDPOINT");
  while (hub->target.ends_with('/')) hub->target.pop_back();
  std::string token =
      VariableOr("HF_TOKEN", VariableOr("HUGGING_FACE_HUB_TOKEN", ""));
  if (token.empty()) token = SavedHubToken();
  absl::StripAsciiWhitespace(&token);
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return InvalidArgument(
        "the Hugging Face token, from HF_TOKEN or its file, has a space or a "
        "line break in it");
  }
  if (!token.empty()) hub->authorization = "Bearer " + token;
  return hub;
}

// The parts of an hf:// path, escaped for a URL.
struct HubPath {
  std::string kind = "models";
  std::string repository;
  std::string revision = "main";
  std::string within;  // Empty, or a path that starts with a slash.
};

absl::StatusOr<HubPath> ParseHubPath(const std::string& path) {
  const std::vector<std::string> names =
      absl::StrSplit(path.substr(path.find("://") + 3), '/', absl::SkipEmpty());
  std::span<const std::string> rest = names;
  HubPath parsed;
  if (!rest.empty() &&
      (rest[0] == "datasets" || rest[0] == "spaces" || rest[0] == "models")) {
    parsed.kind = rest[0];
    rest = rest.subspan(1);
  }
  if (rest.size() < 2 || rest[1].ends_with('@') ||
      (rest[0] + rest[1]).find_first_of("*?[") != std::string::npos ||
      std::ranges::count(rest, "..") > 0) {
    return InvalidArgument(
        "a path on the Hub is hf://datasets/OWNER/NAME[@REVISION]/PATH, or "
        "hf://OWNER/NAME[@REVISION]/PATH for a model");
  }
  const size_t at = rest[1].find('@');
  parsed.repository =
      PercentEncode(Cat(rest[0], "/", rest[1].substr(0, at)), "/");
  if (at != std::string::npos) parsed.revision = rest[1].substr(at + 1);
  rest = rest.subspan(2);
  // Only the Hub's own revisions may have slashes that are not escaped.
  if (parsed.revision == "refs" && rest.size() >= 2 &&
      (rest[0] == "convert" || rest[0] == "pr")) {
    parsed.revision = Cat("refs/", rest[0], "/", rest[1]);
    rest = rest.subspan(2);
  }
  parsed.revision = PercentEncode(PercentDecode(parsed.revision));
  for (const std::string& name : rest) {
    parsed.within += Cat("/", PercentEncode(name));
  }
  return parsed;
}

// The URL in a Link header's `<URL>; rel="next"`, or an empty string.
std::string_view LinkToNextPage(std::string_view links) {
  const size_t relation =
      std::min(links.find("rel=\"next\""), links.find("rel=next"));
  if (relation == std::string_view::npos) return "";
  links.remove_prefix(links.rfind('<', relation) + 1);
  return links.substr(0, links.find('>'));
}

absl::Status AddHubEntries(std::string_view page,
                           std::vector<FolderEntry>& entries) {
  const auto malformed = [] {
    return absl::UnknownError("the Hub's answer is not a list of files");
  };
  const absl::StatusOr<JsonView> list = JsonView::Parse(page);
  if (!list.ok() || !list->is_array()) return malformed();
  return list->ForEach([&](const std::string& /*key*/, JsonView item) {
    if (!item.is_object()) return malformed();
    const std::string path = item.Member("path").AsString().value_or("");
    FolderEntry entry = {path.substr(path.rfind('/') + 1)};
    entry.info.is_folder = item.Member("type").AsString() == "directory";
    if (!entry.info.is_folder) {
      // Git holds only a pointer to a large file.
      const JsonView large = item.Member("lfs");
      const std::optional<std::string> id =
          (large.is_object() ? large : item).Member("oid").AsString();
      entry.info.size = item.Member("size").AsCount().value_or(-1);
      if (id) NoteVersion(HashBytes(*id), entry.info);
    }
    if (entry.name.empty() || entry.info.size < 0) return malformed();
    entries.push_back(std::move(entry));
    return absl::OkStatus();
  });
}

class HubFileSystem : public WebFileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(const HubPath parsed, ParseHubPath(path));
    if (!parsed.within.empty() && !path.ends_with('/')) {
      absl::StatusOr<FileInfo> file = StatFile(path);
      // A mirror may refuse a glob as a name. Its listing tells what is there.
      if (absl::IsPermissionDenied(file.status()) &&
          path.find_first_of("*?[") != std::string::npos) {
        return absl::NotFoundError(file.status().message());
      }
      if (!absl::IsNotFound(file.status())) return file;
    }
    STOKER_RETURN_IF_ERROR(ListPages(parsed, 1).status());
    return FileInfo{.is_folder = true};
  }

  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    return NamesOfEntries(ListWithInfo(folder));
  }

  absl::StatusOr<std::vector<FolderEntry>> ListWithInfo(
      const std::string& folder) const override {
    STOKER_ASSIGN_OR_RETURN(const HubPath parsed, ParseHubPath(folder));
    return ListPages(parsed, SIZE_MAX);
  }

 private:
  absl::StatusOr<WebUrl> UrlOf(const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(const HubPath parsed, ParseHubPath(path));
    STOKER_ASSIGN_OR_RETURN(WebUrl url, endpoint_);
    url.target +=
        Cat(parsed.kind == "models" ? "" : Cat("/", parsed.kind), "/",
            parsed.repository, "/resolve/", parsed.revision, parsed.within);
    return url;
  }

  // The version is the file's hash, as in a listing. The Hub gives it in its
  // redirect, or as its own ETag. The ETag of the store behind it is another.
  uint64_t VersionOf(const HttpTransfer& response) const override {
    std::string tag = response.Header("x-linked-etag");
    if (tag.empty() && response.headers.contains("x-repo-commit") &&
        response.url.origin == endpoint_->origin) {
      tag = response.Header("etag");
    }
    std::erase(tag, '"');
    return tag.empty() ? 0 : HashBytes(FromAbsl(absl::StripPrefix(tag, "W/")));
  }

  absl::Status ErrorOf(HttpTransfer& response) const override {
    absl::Status error = HttpError(response);
    const std::string code = response.Header("x-error-code");
    const std::string_view advice =
        endpoint_->authorization.empty()
            ? "set HF_TOKEN to a token that may read it"
            : "check that the token, from HF_TOKEN or its file, may read it";
    if (code == "GatedRepo") {
      return absl::PermissionDeniedError(
          Cat("the repository is gated: accept its terms on its page, and ",
              advice));
    }
    if (code == "RevisionNotFound") {
      return InvalidArgument("the repository has no such revision");
    }
    // The Hub does not tell strangers which private repositories there are.
    if (code == "RepoNotFound" ||
        (response.status == 401 && response.url.origin == endpoint_->origin)) {
      return absl::PermissionDeniedError(
          Cat("the repository does not exist, or is private. A data set's path "
              "starts with hf://datasets/. If the path is right, ",
              advice));
    }
    return error;
  }

  absl::StatusOr<FileInfo> StatFile(const std::string& path) const {
    STOKER_ASSIGN_OR_RETURN(const WebUrl url, UrlOf(path));
    STOKER_ASSIGN_OR_RETURN(FileInfo info, Probe(url));
    if (info.version != 0 || info.is_folder) return info;
    // Some mirrors give the hash only for HEAD.
    STOKER_ASSIGN_OR_RETURN(const std::unique_ptr<HttpTransfer> response,
                            client().Fetch({.url = url, .is_head = true}));
    if (response->status == 200) {
      NoteVersion(VersionOf(*response), info);
    } else if (absl::Status error = ErrorOf(*response);
               absl::IsUnavailable(error)) {
      return error;
    }
    return info;
  }

  absl::StatusOr<std::vector<FolderEntry>> ListPages(const HubPath& folder,
                                                     size_t most_pages) const {
    constexpr size_t kLargestPage = 64 << 20;
    STOKER_ASSIGN_OR_RETURN(WebUrl url, endpoint_);
    url.target += Cat("/api/", folder.kind, "/", folder.repository, "/tree/",
                      folder.revision, folder.within);
    std::vector<FolderEntry> entries;
    absl::flat_hash_set<std::string> pages;
    while (pages.size() < most_pages) {
      if (!pages.insert(url.text()).second) {
        return absl::UnknownError("the Hub's pages of files go in a circle");
      }
      STOKER_ASSIGN_OR_RETURN(const std::unique_ptr<HttpTransfer> response,
                              client().Fetch({url}));
      if (response->status != 200) return ErrorOf(*response);
      STOKER_ASSIGN_OR_RETURN(const std::string page,
                              response->ReadUpTo(kLargestPage));
      STOKER_RETURN_IF_ERROR(AddHubEntries(page, entries));
      const std::string next(LinkToNextPage(response->Header("link")));
      if (next.empty()) break;
      STOKER_ASSIGN_OR_RETURN(url, ResolveLink(response->url, next));
    }
    return entries;
  }

  const absl::StatusOr<WebUrl> endpoint_ = HubEndpoint();
};

}  // namespace

std::shared_ptr<const FileSystem> MakeHubFileSystem() {
  return std::make_shared<HubFileSystem>();
}

}  // namespace stoker::internal
