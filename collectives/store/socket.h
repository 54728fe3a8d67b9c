// TCP addresses, and connections that carry frames without ever blocking.

#ifndef STOKER_COLLECTIVES_STORE_SOCKET_H_
#define STOKER_COLLECTIVES_STORE_SOCKET_H_

#include <poll.h>
#include <sys/socket.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "collectives/transport/private_socket.h"

namespace stoker::internal {

class Endpoint {
 public:
  // Returns all addresses of a host name, an IP address or a network interface.
  static absl::StatusOr<std::vector<Endpoint>> Resolve(const std::string& host,
                                                       int port);
  static Endpoint LocalEndOf(int socket);

  std::string host() const;  // The numeric IP address.
  int port() const;
  std::string ToString() const;
  bool is_loopback() const;
  bool is_wildcard() const;

  absl::StatusOr<PrivateSocket> Listen() const;
  // Starts to connect. A failure may show only when the socket is read.
  absl::StatusOr<PrivateSocket> Dial() const;

 private:
  Endpoint() = default;
  Endpoint(const sockaddr* address, int port);

  const sockaddr* address() const {
    return reinterpret_cast<const sockaddr*>(&storage_);
  }
  socklen_t length() const;
  absl::StatusOr<PrivateSocket> OpenSocket() const;

  sockaddr_storage storage_ = {};
};

// Like poll(2). A signal is no error, and just ends the wait.
void PollFor(std::vector<pollfd>& sockets, absl::Duration timeout);

// A frame is four bytes of length, and that many bytes. For one thread at a
// time.
class FrameSocket {
 public:
  FrameSocket() = default;
  FrameSocket(PrivateSocket socket, size_t longest_frame);

  bool is_open() const { return socket_.is_open(); }
  int descriptor() const { return socket_.get(); }
  pollfd poll_entry() const;
  // Gives up the connection, and all that is unread or unsent.
  PrivateSocket Release() { return std::move(socket_); }
  void set_longest_frame(size_t bytes) { longest_frame_ = bytes; }

  // Sends what fits, and keeps the rest for Flush. A broken connection shows
  // only in Receive, after the peer's last frame.
  void Send(std::string_view frame);
  void Flush();
  // Tells the peer that nothing follows, once all is flushed.
  void FinishSending();

  // Returns the next frame, which is valid until the next call, or nothing if
  // it has not all arrived. Fails if the connection has ended or the frame is
  // too long.
  absl::StatusOr<std::optional<std::string_view>> Receive();

 private:
  PrivateSocket socket_;
  size_t longest_frame_ = 0;
  std::string inbox_;
  size_t consumed_ = 0;  // The bytes of `inbox_` already returned.
  std::string outbox_;
  bool finishing_ = false;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_SOCKET_H_
