#include "data_workers/readers/storage/schemes/web/web_file_system.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "data_workers/readers/storage/scheme.h"
#include "data_workers/readers/storage/schemes/web/hub.h"
#include "stoker/mutex.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::Status WebServerCannotList() {
  return InvalidArgument(
      "a web server cannot list its files, so no folder or wildcard works; "
      "name the files, as in train-{000..127}.tar");
}

HttpRequest RangeRequest(const WebUrl& url, int64_t offset, size_t size) {
  return {url, Cat(offset, "-", offset + size - 1)};
}

// The part of a file that a response holds.
struct SentRange {
  int64_t first = 0;
  int64_t end = 0;
  int64_t file_size = 0;
};

// Returns nothing if the headers do not tell, or contradict each other.
std::optional<SentRange> RangeOfResponse(const HttpTransfer& response) {
  int64_t length = 0;
  const bool has_length =
      absl::SimpleAtoi(response.Header("content-length"), &length);
  if (response.status == 200 && !response.headers.contains("content-range")) {
    if (!has_length || length < 0) return std::nullopt;
    return SentRange{0, length, length};
  }
  const std::vector<std::string> words =
      absl::StrSplit(response.Header("content-range"), absl::ByAnyChar(" -/"));
  SentRange range;
  int64_t last = 0;
  if (words.size() != 4 || !absl::SimpleAtoi(words[1], &range.first) ||
      !absl::SimpleAtoi(words[2], &last) ||
      !absl::SimpleAtoi(words[3], &range.file_size) || last < range.first ||
      last >= range.file_size) {
    return std::nullopt;
  }
  range.end = last + 1;
  if (has_length && length != range.end - range.first) return std::nullopt;
  return range;
}

// Whether this is a page for people, such as one that shows the file or asks
// for a password, in the place of a file that is not named as one.
bool IsPageInPlaceOfFile(const WebUrl& url, const std::string& content_type,
                         absl::string_view start) {
  start = absl::StripLeadingAsciiWhitespace(start);
  return absl::StartsWithIgnoreCase(content_type, "text/html") &&
         (absl::StartsWithIgnoreCase(start, "<!doctype html") ||
          absl::StartsWithIgnoreCase(start, "<html")) &&
         !absl::EndsWithIgnoreCase(ToAbsl(url.path()), ".html") &&
         !absl::EndsWithIgnoreCase(ToAbsl(url.path()), ".htm");
}

absl::StatusOr<size_t> ReadSpool(Spool& spool, int64_t offset,
                                 std::span<char> out, FileInfo& info) {
  STOKER_ASSIGN_OR_RETURN(info.size, spool.Size());
  NoteVersion(spool.version(), info);
  return spool.Read(offset, out);
}

}  // namespace

class WebFile : public File {
 public:
  WebFile(std::shared_ptr<const WebFileSystem> storage, WebUrl url,
          const FileInfo& listed)
      : storage_(std::move(storage)), url_(std::move(url)), info_(listed) {}

  absl::StatusOr<size_t> Read(int64_t offset,
                              std::span<char> out) const override {
    FileInfo info = *Stat();
    if (out.empty() || offset >= info.size) return 0;
    STOKER_ASSIGN_OR_RETURN(const size_t count,
                            storage_->ReadRange(url_, offset, out, info));
    const MutexLock lock(mutex_);
    info_ = info;
    return count;
  }

  absl::StatusOr<FileInfo> Stat() const override {
    const MutexLock lock(mutex_);
    return info_;
  }

 private:
  const std::shared_ptr<const WebFileSystem> storage_;
  const WebUrl url_;
  mutable Mutex mutex_;
  mutable FileInfo info_ ABSL_GUARDED_BY(mutex_);  // As of the last response.
};

absl::StatusOr<FileInfo> WebFileSystem::Stat(const std::string& path) const {
  STOKER_ASSIGN_OR_RETURN(const WebUrl url, UrlOf(path));
  if (url.path() == url.target && url.target.ends_with('/')) {
    return FileInfo{.is_folder = true};
  }
  absl::StatusOr<FileInfo> info = Probe(url);
  // A bucket denies access to a name that it lacks.
  if ((absl::IsNotFound(info.status()) ||
       absl::IsPermissionDenied(info.status())) &&
      url.path().find_first_of("*[") != std::string_view::npos) {
    return WebServerCannotList();
  }
  return info;
}

absl::StatusOr<std::vector<std::string>> WebFileSystem::List(
    const std::string& /*folder*/) const {
  return WebServerCannotList();
}

absl::StatusOr<std::unique_ptr<File>> WebFileSystem::Open(
    const std::string& path) const {
  STOKER_ASSIGN_OR_RETURN(const FileInfo info, Stat(path));
  return OpenListed(path, info);
}

absl::StatusOr<std::unique_ptr<File>> WebFileSystem::OpenListed(
    const std::string& path, const FileInfo& listed) const {
  if (listed.is_folder) return InvalidArgument("it is a folder");
  STOKER_ASSIGN_OR_RETURN(WebUrl url, UrlOf(path));
  return std::make_unique<WebFile>(shared_from_this(), std::move(url), listed);
}

absl::StatusOr<WebUrl> WebFileSystem::UrlOf(const std::string& path) const {
  return ParseWebUrl(path);
}

uint64_t WebFileSystem::VersionOf(const HttpTransfer& response) const {
  std::string mark = response.Header("etag");
  if (mark.empty()) mark = response.Header("last-modified");
  if (mark.empty()) return 0;
  return HashBytes(FromAbsl(absl::StripPrefix(mark, "W/")));
}

absl::Status WebFileSystem::ErrorOf(HttpTransfer& response) const {
  return HttpError(response);
}

absl::StatusOr<FileInfo> WebFileSystem::Probe(const WebUrl& url) const {
  char start[256];
  STOKER_ASSIGN_OR_RETURN(std::unique_ptr<HttpTransfer> response,
                          client_.Fetch(RangeRequest(url, 0, sizeof(start))));
  if (response->url.path() == Cat(url.path(), "/") &&
      url.path() == url.target) {
    return FileInfo{.is_folder = true};
  }
  FileInfo info;
  if (response->status == 416) {  // Only an empty file has no byte 0.
    NoteVersion(VersionOf(*response), info);
    return info;
  }
  const std::string content_type = response->Header("content-type");
  STOKER_ASSIGN_OR_RETURN(
      const size_t count,
      ReadResponse(url, std::move(response), 0, start, info));
  if (IsPageInPlaceOfFile(url, content_type, {start, count})) {
    return InvalidArgument(
        "the server sends a web page; give the URL of the raw file");
  }
  return info;
}

absl::StatusOr<size_t> WebFileSystem::ReadRange(const WebUrl& url,
                                                int64_t offset,
                                                std::span<char> out,
                                                FileInfo& info) const {
  if (const std::shared_ptr<Spool> spool = spools_.Find(url.text());
      spool != nullptr &&
      (spool->version() == info.version || spool->version() == 0)) {
    return ReadSpool(*spool, offset, out, info);
  }
  STOKER_ASSIGN_OR_RETURN(
      std::unique_ptr<HttpTransfer> response,
      client_.FetchAgain(RangeRequest(url, offset, out.size())));
  if (response->status != 416) {
    return ReadResponse(url, std::move(response), offset, out, info);
  }
  STOKER_ASSIGN_OR_RETURN(info, Probe(url));
  if (offset >= info.size) return 0;  // It has shrunk.
  return ErrorOf(*response);
}

absl::StatusOr<size_t> WebFileSystem::ReadResponse(
    const WebUrl& url, std::unique_ptr<HttpTransfer> response, int64_t offset,
    std::span<char> out, FileInfo& info) const {
  if (response->status != 200 && response->status != 206) {
    return ErrorOf(*response);
  }
  // An object that is stored with gzip or zstd is read as any compressed file.
  const std::string encoding = response->Header("content-encoding");
  if (encoding == "br" || encoding == "compress") {
    return absl::UnknownError(Cat("the server sends it with Content-Encoding ",
                                  encoding, ", which readers cannot decode"));
  }
  const uint64_t version = VersionOf(*response);
  const std::optional<SentRange> range = RangeOfResponse(*response);
  if (range && range->first == offset) {
    info.size = range->file_size;
    NoteVersion(version, info);
    out = out.first(std::min(std::ssize(out), range->end - offset));
    STOKER_ASSIGN_OR_RETURN(const size_t count, response->Read(out));
    if (count > 0 || out.empty()) return count;
    return absl::UnavailableError("the response ends before its first byte");
  }
  if (response->status == 206 || response->headers.contains("content-range")) {
    return absl::UnknownError(
        Cat("the server answers a request from byte ", offset,
            " with the Content-Range ",
            Quoted(response->Header("content-range").substr(0, 80)), " and ",
            Quoted(response->Header("content-length")), " bytes"));
  }
  STOKER_ASSIGN_OR_RETURN(
      const std::shared_ptr<Spool> spool,
      spools_.Add(url.text(), std::move(response), version));
  return ReadSpool(*spool, offset, out, info);
}

std::vector<Scheme> WebSchemes() {
  const auto make = []() -> std::shared_ptr<const FileSystem> {
    return std::make_shared<WebFileSystem>();
  };
  return {{.name = "http", .make = make},
          {.name = "https", .make = make},
          {.name = "hf", .make = MakeHubFileSystem}};
}

}  // namespace stoker::internal
