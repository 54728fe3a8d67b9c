// Sockets that no other process inherits.

#ifndef STOKER_COLLECTIVES_TRANSPORT_PRIVATE_SOCKET_H_
#define STOKER_COLLECTIVES_TRANSPORT_PRIVATE_SOCKET_H_

#include <utility>

#include <absl/functional/function_ref.h>

#include "workspace/base/files.h"

namespace stoker::internal {

// A socket that does not block, and is closed in a forked child and on exec.
// A copy there would keep the connection open after this process has died, and
// the peer would wait for it. A child must neither use nor destroy one that it
// has inherited.
class PrivateSocket {
 public:
  // After a failure the result is not open, and errno says why.
  static PrivateSocket Create(int family);
  PrivateSocket Accept() const;

  PrivateSocket() = default;
  PrivateSocket(PrivateSocket&&) noexcept = default;
  PrivateSocket& operator=(PrivateSocket&& other) noexcept {
    PrivateSocket taken(std::move(other));
    std::swap(descriptor_, taken.descriptor_);
    return *this;
  }
  ~PrivateSocket();

  int get() const { return descriptor_.get(); }
  bool is_open() const { return descriptor_.is_open(); }

 private:
  explicit PrivateSocket(absl::FunctionRef<int(int flags)> open);

  FileDescriptor descriptor_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_TRANSPORT_PRIVATE_SOCKET_H_
