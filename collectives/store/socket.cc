#include "collectives/store/socket.h"

#include <endian.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kFrameHeaderBytes = sizeof(uint32_t);

void TurnOn(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof(on));
}

const sockaddr_in6& AsV6(const sockaddr* address) {
  return *reinterpret_cast<const sockaddr_in6*>(address);
}

}  // namespace

Endpoint::Endpoint(const sockaddr* address, int port) {
  if (address->sa_family == AF_INET) {
    sockaddr_in copy = *reinterpret_cast<const sockaddr_in*>(address);
    copy.sin_port = htons(port);
    std::memcpy(&storage_, &copy, sizeof(copy));
  } else {
    sockaddr_in6 copy = AsV6(address);
    copy.sin6_port = htons(port);
    std::memcpy(&storage_, &copy, sizeof(copy));
  }
}

absl::StatusOr<std::vector<Endpoint>> Endpoint::Resolve(const std::string& host,
                                                        int port) {
  std::vector<Endpoint> found;
  if (ifaddrs* all = nullptr; getifaddrs(&all) == 0) {
    for (const ifaddrs* entry = all; entry != nullptr;
         entry = entry->ifa_next) {
      const sockaddr* address = entry->ifa_addr;
      if (address == nullptr || host != entry->ifa_name) continue;
      if (address->sa_family == AF_INET ||
          (address->sa_family == AF_INET6 &&
           !IN6_IS_ADDR_LINKLOCAL(&AsV6(address).sin6_addr))) {
        found.push_back(Endpoint(address, port));
      }
    }
    freeifaddrs(all);
  }
  if (!found.empty()) return found;

  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* all = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &all)) {
    return absl::NotFoundError(
        Cat("no host or interface ", Quoted(host), ": ", gai_strerror(error)));
  }
  for (const addrinfo* entry = all; entry != nullptr; entry = entry->ai_next) {
    found.push_back(Endpoint(entry->ai_addr, port));
  }
  freeaddrinfo(all);
  return found;
}

Endpoint Endpoint::LocalEndOf(int socket) {
  Endpoint endpoint;
  socklen_t length = sizeof(endpoint.storage_);
  getsockname(socket, reinterpret_cast<sockaddr*>(&endpoint.storage_), &length);
  return endpoint;
}

socklen_t Endpoint::length() const {
  return storage_.ss_family == AF_INET ? sizeof(sockaddr_in)
                                       : sizeof(sockaddr_in6);
}

std::string Endpoint::host() const {
  std::array<char, NI_MAXHOST> text = {};
  getnameinfo(address(), length(), text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  // An IPv6 listener sees its IPv4 connections in this form.
  constexpr std::string_view kMapped = "::ffff:";
  const std::string_view host = text.data();
  return std::string(
      host.substr(host.starts_with(kMapped) ? kMapped.size() : 0));
}

int Endpoint::port() const {
  // IPv4 and IPv6 addresses keep the port in the same place.
  in_port_t port = 0;
  std::memcpy(&port,
              reinterpret_cast<const char*>(&storage_) +
                  offsetof(sockaddr_in, sin_port),
              sizeof(port));
  return ntohs(port);
}

std::string Endpoint::ToString() const {
  return storage_.ss_family == AF_INET ? Cat(host(), ":", port())
                                       : Cat("[", host(), "]:", port());
}

bool Endpoint::is_loopback() const {
  return host().starts_with("127.") || host() == "::1";
}

bool Endpoint::is_wildcard() const {
  return host() == "0.0.0.0" || host() == "::";
}

absl::StatusOr<PrivateSocket> Endpoint::OpenSocket() const {
  PrivateSocket opened = PrivateSocket::Create(storage_.ss_family);
  if (!opened.is_open()) return SystemError(errno, "cannot open a socket");
  // Otherwise the closed connections of an earlier run would hold the port.
  TurnOn(opened.get(), SOL_SOCKET, SO_REUSEADDR);
  return opened;
}

absl::StatusOr<PrivateSocket> Endpoint::Listen() const {
  STOKER_ASSIGN_OR_RETURN(PrivateSocket opened, OpenSocket());
  if (bind(opened.get(), address(), length()) != 0 ||
      listen(opened.get(), SOMAXCONN) != 0) {
    const int error = errno;
    return SystemError(error, "cannot listen on " + ToString());
  }
  return opened;
}

absl::StatusOr<PrivateSocket> Endpoint::Dial() const {
  STOKER_ASSIGN_OR_RETURN(PrivateSocket opened, OpenSocket());
  int error = connect(opened.get(), address(), length()) == 0 ? 0 : errno;
  // While nobody listens, the system may pick that very port for our own end,
  // and connect the socket to itself.
  if (LocalEndOf(opened.get()).ToString() == ToString()) error = ECONNREFUSED;
  if (error != 0 && error != EINPROGRESS) {
    return SystemError(error, "cannot connect");
  }
  return opened;
}

void PollFor(std::vector<pollfd>& sockets, absl::Duration timeout) {
  for (pollfd& entry : sockets) entry.revents = 0;
  const timespec span = absl::ToTimespec(
      std::clamp(timeout, absl::ZeroDuration(), absl::Hours(1)));
  ppoll(sockets.data(), sockets.size(), &span, nullptr);
}

FrameSocket::FrameSocket(PrivateSocket socket, size_t longest_frame)
    : socket_(std::move(socket)), longest_frame_(longest_frame) {
  TurnOn(socket_.get(), IPPROTO_TCP, TCP_NODELAY);
}

pollfd FrameSocket::poll_entry() const {
  pollfd entry = {socket_.get(), POLLIN, 0};
  if (!outbox_.empty()) entry.events |= POLLOUT;
  return entry;
}

void FrameSocket::Send(std::string_view frame) {
  if (!is_open() || finishing_) return;
  const uint32_t length = htole32(frame.size());
  outbox_.append(reinterpret_cast<const char*>(&length), sizeof(length));
  outbox_.append(frame);
  Flush();
}

void FrameSocket::Flush() {
  if (outbox_.empty()) return;
  const ssize_t sent =
      send(socket_.get(), outbox_.data(), outbox_.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    outbox_.erase(0, sent);
  } else if (errno != EAGAIN && errno != EINTR) {
    outbox_.clear();
    finishing_ = true;
  }
  if (finishing_ && outbox_.empty()) shutdown(socket_.get(), SHUT_WR);
}

void FrameSocket::FinishSending() {
  finishing_ = true;
  if (is_open() && outbox_.empty()) shutdown(socket_.get(), SHUT_WR);
}

absl::StatusOr<std::optional<std::string_view>> FrameSocket::Receive() {
  for (;;) {
    const std::string_view unread = std::string_view(inbox_).substr(consumed_);
    if (unread.size() >= kFrameHeaderBytes) {
      uint32_t length = 0;
      std::memcpy(&length, unread.data(), sizeof(length));
      length = le32toh(length);
      if (length > longest_frame_) {
        return absl::DataLossError(Cat("it sent a frame of ", length,
                                       " bytes, and the limit is ",
                                       longest_frame_));
      }
      if (unread.size() - kFrameHeaderBytes >= length) {
        consumed_ += kFrameHeaderBytes + length;
        return unread.substr(kFrameHeaderBytes, length);
      }
    }
    // Memory is taken for what has come, never for what a header promises.
    inbox_.erase(0, std::exchange(consumed_, 0));
    std::array<char, 16384> chunk;
    const ssize_t got = recv(socket_.get(), chunk.data(), chunk.size(), 0);
    if (got == 0 || (got < 0 && errno == ECONNRESET)) {
      return absl::UnavailableError("its connection closed");
    }
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
    if (got < 0) return SystemError(errno, "no connection");
    inbox_.append(chunk.data(), got);
  }
}

}  // namespace stoker::internal
