#include "tests/readers/servers/connection.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace stoker::test {
namespace {

sockaddr_in LoopbackAddress(int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(port),
          .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

void TurnOn(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof(on));
}

}  // namespace

std::string HttpMessage::Word(int index) const {
  size_t start = 0;
  for (int i = 0; i < index; ++i) start = head.find(' ', start) + 1;
  return head.substr(start, head.find_first_of(" \r", start) - start);
}

std::string HttpMessage::Header(std::string_view name) const {
  const std::string key = std::string(1, '\n').append(name) + ':';
  for (size_t at = head.find('\n'); at != std::string::npos;
       at = head.find('\n', at + 1)) {
    if (strncasecmp(&head[at], key.c_str(), key.size()) != 0) continue;
    const size_t start = head.find_first_not_of(' ', at + key.size());
    return head.substr(start, head.find('\r', start) - start);
  }
  return "";
}

int BindToLoopback(int& port) {
  const int bound = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address = LoopbackAddress(0);
  socklen_t size = sizeof(address);
  if (bind(bound, reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      getsockname(bound, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot bind");
  }
  // A server that sets this too can listen on the port while it is held.
  TurnOn(bound, SOL_SOCKET, SO_REUSEADDR);
  port = ntohs(address.sin_port);
  return bound;
}

int ConnectToLoopback(int port) {
  const int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address = LoopbackAddress(port);
  if (connect(client, reinterpret_cast<const sockaddr*>(&address),
              sizeof(address)) == 0) {
    return client;
  }
  close(client);
  return -1;
}

Connection::Connection(int socket, int stop) : socket_(socket), stop_(stop) {
  if (socket < 0) throw Disconnected();
  TurnOn(socket, IPPROTO_TCP, TCP_NODELAY);
  fcntl(socket, F_SETFL, O_NONBLOCK);
}

Connection::~Connection() {
  for (const int descriptor : {socket_, pipe_[0], pipe_[1]}) {
    if (descriptor >= 0) close(descriptor);
  }
}

HttpMessage Connection::ReadHead() { return {TakeThrough("\r\n\r\n")}; }

void Connection::ReadBody(HttpMessage& message) {
  if (message.Header("transfer-encoding") != "chunked") {
    const std::string length = message.Header("content-length");
    if (!length.empty()) message.body = Take(std::stoull(length));
    return;
  }
  for (size_t size = 1; size > 0;) {
    const std::string line = TakeThrough("\r\n");
    size = std::stoull(line, nullptr, 16);
    message.body += line;
    if (size > 0) message.body += Take(size + 2);
  }
  for (std::string trailer; trailer != "\r\n"; message.body += trailer) {
    trailer = TakeThrough("\r\n");
  }
}

std::string Connection::ReadToEnd() {
  while (Receive()) {
  }
  return std::exchange(received_, "");
}

void Connection::Send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent =
        send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent > 0) {
      bytes.remove_prefix(sent);
    } else {
      if (errno != EAGAIN) throw Disconnected();
      Await(POLLOUT);
    }
  }
}

void Connection::Forward(int64_t count, const Connection& to) {
  const std::string ready = Take(std::min(count, std::ssize(received_)));
  to.Send(ready);
  count -= std::ssize(ready);
  if (count > 0 && pipe_[0] < 0) {
    if (pipe2(pipe_, O_CLOEXEC) != 0) throw Disconnected();
    fcntl(pipe_[0], F_SETPIPE_SZ, 1 << 18);
  }
  const auto move = [](int source, int sink, int64_t most,
                       const Connection& waiting, int16_t event) {
    while (true) {
      const ssize_t moved = splice(source, nullptr, sink, nullptr, most, 0);
      if (moved > 0) return moved;
      if (moved == 0 || errno != EAGAIN) throw Disconnected();
      waiting.Await(event);
    }
  };
  while (count > 0) {
    int64_t held = move(socket_, pipe_[1], count, *this, POLLIN);
    count -= held;
    while (held > 0) held -= move(pipe_[0], to.socket_, held, to, POLLOUT);
  }
}

bool Connection::HasInput() const {
  pollfd wanted = {socket_, POLLIN};
  return !received_.empty() || poll(&wanted, 1, 0) > 0;
}

void Connection::Reset() const {
  const linger at_once = {.l_onoff = 1, .l_linger = 0};
  setsockopt(socket_, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  throw Disconnected();
}

void Connection::StallUntilClosed() {
  ReadToEnd();
  throw Disconnected();
}

void Connection::Await(int16_t event) const {
  pollfd wanted[] = {{socket_, event}, {stop_, POLLIN}};
  if (poll(wanted, 2, -1) > 0 && wanted[1].revents != 0) throw Disconnected();
}

bool Connection::Receive() {
  char bytes[1 << 14];
  ssize_t size = 0;
  do {
    Await(POLLIN);
    size = recv(socket_, bytes, sizeof(bytes), 0);
  } while (size < 0 && errno == EAGAIN);
  if (size > 0) received_.append(bytes, size);
  return size > 0;
}

std::string Connection::Take(size_t count) {
  while (received_.size() < count) {
    if (!Receive()) throw Disconnected();
  }
  std::string taken = received_.substr(0, count);
  received_.erase(0, count);
  return taken;
}

std::string Connection::TakeThrough(std::string_view end) {
  while (received_.find(end) == std::string::npos) {
    if (!Receive()) throw Disconnected();
  }
  return Take(received_.find(end) + end.size());
}

}  // namespace stoker::test
