// Gloo's TCP connections, made safe for use inside the user's program.

#ifndef STOKER_COLLECTIVES_GLOO_GLOO_CONTEXT_H_
#define STOKER_COLLECTIVES_GLOO_GLOO_CONTEXT_H_

#include <memory>
#include <string>

#include <absl/status/statusor.h>

namespace gloo::transport {
class Context;
}  // namespace gloo::transport

namespace stoker::internal {

// The context's pairs, which are Gloo's connections to single ranks, will
// listen at `host`. A fault on Gloo's own thread closes the pair that had it,
// and programs that this process starts inherit no connection.
absl::StatusOr<std::shared_ptr<gloo::transport::Context>> CreateGlooContext(
    int rank, int size, const std::string& host);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_GLOO_GLOO_CONTEXT_H_
