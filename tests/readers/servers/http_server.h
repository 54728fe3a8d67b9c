// A web server inside the test, for answers that no real one gives on demand.

#ifndef STOKER_TESTS_READERS_SERVERS_HTTP_SERVER_H_
#define STOKER_TESTS_READERS_SERVERS_HTTP_SERVER_H_

#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/readers/servers/connection.h"

namespace stoker::test {

// A whole response, with `headers` such as "ETag: x" and a Content-Length.
std::string HttpResponse(int status, std::string_view body = "",
                         const std::vector<std::string>& headers = {});

// Listens on a free port of 127.0.0.1, with a thread for each connection.
class HttpServer {
 public:
  // Answers a request. It hangs up by throwing Disconnected.
  using Handler =
      std::function<void(const HttpMessage& request, Connection& client)>;

  // Each connection calls a copy of `handler` of its own.
  explicit HttpServer(Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  int port() const { return port_; }
  std::string url() const {
    return "http://127.0.0.1:" + std::to_string(port_);
  }

 private:
  void Accept() const;
  void Serve(int socket) const;

  const Handler handler_;
  int port_ = 0;
  const int listener_;
  const int stop_;  // It becomes readable in the destructor.
  std::thread acceptor_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SERVERS_HTTP_SERVER_H_
