// Gloo's TCP connections, made safe for use inside the user's program.

#ifndef STOKER_COLLECTIVES_GLOO_GLOO_CONTEXT_H_
#define STOKER_COLLECTIVES_GLOO_GLOO_CONTEXT_H_

#include <chrono>
#include <memory>
#include <vector>

#include <absl/status/statusor.h>

#include "collectives/transport/private_socket.h"

namespace gloo::transport {
class Context;
}  // namespace gloo::transport

namespace stoker::internal {

// The context's pairs, which are Gloo's connections to single ranks, take over
// `connections`, by rank. A fault on Gloo's own thread closes the pair that had
// it.
absl::StatusOr<std::shared_ptr<gloo::transport::Context>> CreateGlooContext(
    int rank, std::vector<PrivateSocket> connections,
    std::chrono::milliseconds timeout);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_GLOO_GLOO_CONTEXT_H_
