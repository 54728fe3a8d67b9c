// What the tests of http(s):// and hf:// share.

#ifndef STOKER_TESTS_READERS_STORAGE_WEB_FIXTURE_H_
#define STOKER_TESTS_READERS_STORAGE_WEB_FIXTURE_H_

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "stoker/file_system.h"
#include "tests/readers/reading.h"
#include "tests/readers/servers/http_server.h"
#include "workspace/base/errors.h"

namespace stoker::test {

// Keeps the user's proxies, authorities and tokens out of a test.
class WebFixture : public testing::Test {
 protected:
  WebFixture() {
    for (const char* name :
         {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
          "no_proxy", "NO_PROXY", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
          "SSL_CERT_FILE", "SSL_CERT_DIR", "HF_TOKEN", "HF_TOKEN_PATH",
          "HUGGING_FACE_HUB_TOKEN", "STOKER_STORAGE_TIMEOUT"}) {
      Export(name, "");
    }
    Export("HF_HOME", folder_.path());
  }
  ~WebFixture() override {
    for (const auto& entry : before_) Assign(entry.first, entry.second);
  }

  // Sets a variable until the test ends. An empty value removes it.
  void Export(const std::string& name, const std::string& value) {
    const char* old = std::getenv(name.c_str());
    before_.emplace(name, old != nullptr ? old : "");
    Assign(name, value);
  }

  // Makes one call of Read.
  static absl::StatusOr<std::string> ReadOnce(const File& file, int64_t offset,
                                              size_t size) {
    std::string bytes(size, '\0');
    STOKER_ASSIGN_OR_RETURN(const size_t count, file.Read(offset, bytes));
    return bytes.substr(0, count);
  }

  // The answer of a server that follows the request's Range.
  static std::string RangeResponse(const HttpMessage& request,
                                   const std::string& body,
                                   std::vector<std::string> headers = {}) {
    const std::string range = request.Header("range");
    const size_t first = std::stoull(range.substr(range.find('=') + 1));
    const size_t last = std::stoull(range.substr(range.find('-') + 1));
    if (first >= body.size()) return HttpResponse(416);
    const size_t end = std::min(last + 1, body.size());
    headers.push_back(internal::Cat("Content-Range: bytes ", first, "-",
                                    end - 1, "/", body.size()));
    return HttpResponse(206, body.substr(first, end - first), headers);
  }

  const TempDir folder_;

 private:
  static void Assign(const std::string& name, const std::string& value) {
    if (value.empty()) {
      unsetenv(name.c_str());
    } else {
      setenv(name.c_str(), value.c_str(), 1);
    }
  }

  std::map<std::string, std::string> before_;
};

// A mock that answers one request at a time, and keeps them.
class RecordingServer {
 public:
  using Answer = std::function<std::string(const HttpMessage& request)>;

  explicit RecordingServer(Answer answer) : answer_(std::move(answer)) {}

  std::string url() const { return server_.url(); }
  void AnswerWith(Answer answer) {
    const std::lock_guard lock(mutex_);
    answer_ = std::move(answer);
  }
  std::vector<HttpMessage> requests() const {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

 private:
  void Serve(const HttpMessage& request, const Connection& client) {
    std::unique_lock lock(mutex_);
    requests_.push_back(request);
    const std::string response = answer_(request);
    lock.unlock();
    client.Send(response);
  }

  mutable std::mutex mutex_;
  Answer answer_;
  std::vector<HttpMessage> requests_;
  HttpServer server_{[this](const HttpMessage& request, Connection& client) {
    Serve(request, client);
  }};
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_STORAGE_WEB_FIXTURE_H_
