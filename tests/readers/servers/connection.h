// HTTP/1.1 messages on loopback sockets, for the tests' own servers.

#ifndef STOKER_TESTS_READERS_SERVERS_CONNECTION_H_
#define STOKER_TESTS_READERS_SERVERS_CONNECTION_H_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace stoker::test {

// A request or a response, as it was sent.
struct HttpMessage {
  // The words of the first line: a request's method and target, or a response's
  // protocol and status.
  std::string Word(int index) const;
  // The header's value, or an empty string. `name` is in lower case.
  std::string Header(std::string_view name) const;

  std::string head;  // With the empty line at its end.
  std::string body;  // A chunked one keeps its framing.
};

// Connection's methods throw this when the other side has gone.
struct Disconnected : std::runtime_error {
  Disconnected() : runtime_error("the connection has ended") {}
};

// Returns a socket that is bound to a free port of 127.0.0.1, and sets `port`.
int BindToLoopback(int& port);
// Returns a socket that is connected to that port of 127.0.0.1, or -1.
int ConnectToLoopback(int port);

// Owns a connected socket. For one thread at a time.
class Connection {
 public:
  // Waits for input end with Disconnected once `stop` is readable.
  explicit Connection(int socket, int stop = -1);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  int stop() const { return stop_; }

  HttpMessage ReadHead();
  // Reads the body that the head's Content-Length or chunks give.
  void ReadBody(HttpMessage& message);
  std::string ReadToEnd();
  void Send(std::string_view bytes) const;
  // Passes the next `count` bytes on, without a copy.
  void Forward(int64_t count, const Connection& to);
  // Whether the other side has sent or closed anything that is still unread.
  bool HasInput() const;

  // These end the connection, and throw Disconnected.
  [[noreturn]] void Reset() const;
  [[noreturn]] void StallUntilClosed();

 private:
  void Await(int16_t event) const;
  bool Receive();
  std::string Take(size_t count);
  std::string TakeThrough(std::string_view end);

  const int socket_;
  const int stop_;
  int pipe_[2] = {-1, -1};  // For Forward.
  std::string received_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SERVERS_CONNECTION_H_
