// Reads files from a web server, by ranges.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_WEB_FILE_SYSTEM_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_WEB_FILE_SYSTEM_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/schemes/web/http_client.h"
#include "data_workers/readers/storage/schemes/web/spool.h"
#include "stoker/file_system.h"

namespace stoker::internal {

// Sets a file's version, unless that is 0. It goes into `inode` too, which
// tells readers that it names the very object, as a time alone would not.
inline void NoteVersion(uint64_t version, FileInfo& info) {
  if (version != 0) info.version = info.inode = version;
}

// Serves http:// and https://. A service on top of those overrides the
// protected methods. It must be owned by a shared_ptr, which its files copy.
class WebFileSystem : public FileSystem,
                      public std::enable_shared_from_this<WebFileSystem> {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override;
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override;
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override;
  absl::StatusOr<std::unique_ptr<File>> OpenListed(
      const std::string& path, const FileInfo& listed) const override;

 protected:
  virtual absl::StatusOr<WebUrl> UrlOf(const std::string& path) const;
  // Returns 0 if the response does not tell.
  virtual uint64_t VersionOf(const HttpTransfer& response) const;
  virtual absl::Status ErrorOf(HttpTransfer& response) const;

  // Looks a file up by asking for its first bytes, since a signed URL is often
  // good for GET alone.
  absl::StatusOr<FileInfo> Probe(const WebUrl& url) const;
  HttpClient& client() const { return client_; }

 private:
  friend class WebFile;

  // Makes one request at most. `info` is what is known of the file, and gets
  // what the response says.
  absl::StatusOr<size_t> ReadRange(const WebUrl& url, int64_t offset,
                                   std::span<char> out, FileInfo& info) const;
  absl::StatusOr<size_t> ReadResponse(const WebUrl& url,
                                      std::unique_ptr<HttpTransfer> response,
                                      int64_t offset, std::span<char> out,
                                      FileInfo& info) const;

  mutable HttpClient client_;
  mutable Spools spools_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_WEB_FILE_SYSTEM_H_
