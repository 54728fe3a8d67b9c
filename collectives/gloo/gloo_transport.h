// The transport between processes and hosts.

#ifndef STOKER_COLLECTIVES_GLOO_GLOO_TRANSPORT_H_
#define STOKER_COLLECTIVES_GLOO_GLOO_TRANSPORT_H_

#include <memory>

#include "collectives/gloo/gloo_mesh.h"
#include "collectives/transport/transport.h"
#include "stoker/context.h"

namespace stoker::internal {

// `mesh` must be connected.
std::unique_ptr<Transport> MakeGlooTransport(std::unique_ptr<GlooMesh> mesh,
                                             int rank, int size,
                                             std::shared_ptr<Context> context);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_GLOO_GLOO_TRANSPORT_H_
