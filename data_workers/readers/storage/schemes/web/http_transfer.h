// One HTTP request and its response, through libcurl.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HTTP_TRANSFER_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HTTP_TRANSFER_H_

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/schemes/web/url.h"

namespace stoker::internal {

struct HttpRequest {
  WebUrl url;
  std::string range;  // Such as "0-99". If it is empty, all of the body.
  bool is_head = false;
};

using HttpHeaders = std::map<std::string, std::string>;  // Names in lower case.

// Keeps connections open from one transfer to the next, and holds the settings
// that the environment gives. It is safe for several threads.
class ConnectionPool;
absl::StatusOr<std::shared_ptr<ConnectionPool>> MakeConnectionPool();

// The body arrives only while Read runs. Waits end when the StorageCall is
// cancelled, or when the server has been silent for too long. For one thread at
// a time.
class HttpTransfer {
 public:
  // Returns when the response's head has come, whatever its status.
  static absl::StatusOr<std::unique_ptr<HttpTransfer>> Start(
      const std::shared_ptr<ConnectionPool>& pool, const HttpRequest& request);
  virtual ~HttpTransfer() = default;

  std::string Header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
  // Fills `out`, unless the body ends or fails first, and returns the count. A
  // failure is returned once the bytes before it have been.
  virtual absl::StatusOr<size_t> Read(std::span<char> out) = 0;
  // Reads the rest of the body, or its next `most` bytes.
  absl::StatusOr<std::string> ReadUpTo(size_t most);

  WebUrl url;
  int status = 0;
  HttpHeaders headers;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HTTP_TRANSFER_H_
