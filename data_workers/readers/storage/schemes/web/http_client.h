// Follows redirects, and remembers where they led.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HTTP_CLIENT_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HTTP_CLIENT_H_

#include <memory>
#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/storage/schemes/web/http_transfer.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// A request's authorization goes only to its own origin, and https never leads
// to http. A response also has those "x-" headers of its redirects that it
// lacks itself, since some services describe the file there. It is safe for
// several threads.
class HttpClient {
 public:
  // Returns the first response that is no redirect, whatever its status.
  absl::StatusOr<std::unique_ptr<HttpTransfer>> Fetch(HttpRequest request);
  // As Fetch, but goes straight to where the same URL led before. If that no
  // longer serves it, as when a signed URL has expired, it starts afresh.
  absl::StatusOr<std::unique_ptr<HttpTransfer>> FetchAgain(
      const HttpRequest& request);

 private:
  struct Destination {
    WebUrl url;
    HttpHeaders redirect_headers;
  };

  std::optional<Destination> Recall(const WebUrl& url);
  void Remember(const WebUrl& url, std::optional<Destination> destination);

  const absl::StatusOr<std::shared_ptr<ConnectionPool>> pool_ =
      MakeConnectionPool();
  Mutex mutex_;
  absl::flat_hash_map<std::string, Destination> destinations_
      ABSL_GUARDED_BY(mutex_);
};

// The error for a response whose status is not the wanted one. It reads the
// start of the body.
absl::Status HttpError(HttpTransfer& response);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HTTP_CLIENT_H_
