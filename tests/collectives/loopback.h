// Ports and plain connections on loopback, for the tests of the rendezvous.

#ifndef STOKER_TESTS_COLLECTIVES_LOOPBACK_H_
#define STOKER_TESTS_COLLECTIVES_LOOPBACK_H_

#include <endian.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <string>
#include <string_view>

#include "tests/test_support.h"
#include "workspace/base/files.h"

namespace stoker::test {

class LoopbackSocket {
 public:
  LoopbackSocket()
      : LoopbackSocket(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {}

  // Keeps a port from other programs, while a store can still listen on it.
  static LoopbackSocket Reserve() {
    LoopbackSocket reserved;
    EXPECT_TRUE(reserved.Bind(0));
    return reserved;
  }

  bool Bind(int port) const {
    const int on = 1;
    setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    sockaddr_in address = AddressOf(port);
    return bind(socket_.get(), Generic(address), sizeof(address)) == 0;
  }
  bool Listen() const { return listen(socket_.get(), 16) == 0; }
  LoopbackSocket Accept() const {
    return LoopbackSocket(
        accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  }
  bool Connect(int port) const {
    sockaddr_in address = AddressOf(port);
    return connect(socket_.get(), Generic(address), sizeof(address)) == 0;
  }

  int port() const {
    sockaddr_in address = {};
    socklen_t length = sizeof(address);
    getsockname(socket_.get(), Generic(address), &length);
    return ntohs(address.sin_port);
  }
  std::string rendezvous() const {
    return absl::StrCat("tcp:127.0.0.1:", port());
  }

  void Send(std::string_view bytes) const {
    send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  // With the length in front, as the store expects it.
  void SendFrame(const std::string& frame) const {
    std::string length(4, '\0');
    for (int i = 0; i < 4; ++i) {
      length[i] = static_cast<char>(frame.size() >> (8 * i));
    }
    Send(length + frame);
  }
  // Blocks until a frame has come. It is empty if the far end closes first.
  std::string ReadFrame() const {
    uint32_t length = 0;
    recv(socket_.get(), &length, sizeof(length), MSG_WAITALL);
    std::string frame(le32toh(length), '\0');
    if (length > 0)
      recv(socket_.get(), frame.data(), frame.size(), MSG_WAITALL);
    return frame;
  }
  // False once the connection has been reset.
  bool HasPeer() const {
    sockaddr_in address = {};
    socklen_t length = sizeof(address);
    return getpeername(socket_.get(), Generic(address), &length) == 0;
  }
  void Reset() {
    const linger at_once = {1, 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    socket_.Reset();
  }
  void FinishSending() const { shutdown(socket_.get(), SHUT_WR); }
  // Blocks until the far end closes.
  std::string ReadToEnd() const {
    std::string bytes;
    for (char byte = 0; recv(socket_.get(), &byte, 1, 0) == 1;) bytes += byte;
    return bytes;
  }

 private:
  explicit LoopbackSocket(int number) : socket_(number) {}

  static sockaddr_in AddressOf(int port) {
    return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  }
  static sockaddr* Generic(sockaddr_in& address) {
    return reinterpret_cast<sockaddr*>(&address);
  }

  internal::FileDescriptor socket_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_COLLECTIVES_LOOPBACK_H_
