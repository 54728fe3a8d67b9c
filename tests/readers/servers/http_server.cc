#include "tests/readers/servers/http_server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <future>
#include <list>
#include <utility>

namespace stoker::test {

std::string HttpResponse(int status, std::string_view body,
                         const std::vector<std::string>& headers) {
  std::string response = "HTTP/1.1 " + std::to_string(status) + " \r\n";
  for (const std::string& header : headers) response += header + "\r\n";
  response += "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n";
  return response.append(body);
}

HttpServer::HttpServer(Handler handler)
    : handler_(std::move(handler)),
      listener_(BindToLoopback(port_)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  listen(listener_, SOMAXCONN);
  acceptor_ = std::thread([this] { Accept(); });
}

HttpServer::~HttpServer() {
  eventfd_write(stop_, 1);
  acceptor_.join();
  close(listener_);
  close(stop_);
}

void HttpServer::Accept() const {
  // The connections' threads inherit this, which keeps SIGPIPE from them.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  std::list<std::future<void>> connections;
  pollfd wanted[] = {{listener_, POLLIN}, {stop_, POLLIN}};
  while (poll(wanted, 2, -1) < 0 || wanted[1].revents == 0) {
    const int socket = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0) continue;
    connections.remove_if([](const std::future<void>& served) {
      return served.wait_for(std::chrono::seconds(0)) ==
             std::future_status::ready;
    });
    connections.push_back(
        std::async(std::launch::async, [this, socket] { Serve(socket); }));
  }
}

void HttpServer::Serve(int socket) const {
  const Handler handler = handler_;
  try {
    Connection client(socket, stop_);
    while (true) {
      HttpMessage request = client.ReadHead();
      if (!request.Header("expect").empty()) {
        client.Send("HTTP/1.1 100 Continue\r\n\r\n");
      }
      client.ReadBody(request);
      handler(request, client);
    }
  } catch (const Disconnected&) {
    // That is how every connection ends.
  }
}

}  // namespace stoker::test
