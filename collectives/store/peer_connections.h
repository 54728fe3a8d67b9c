// A connection from each rank to each other rank, for Gloo. Gloo's own way to
// connect takes the first caller for the rank that it expects.

#ifndef STOKER_COLLECTIVES_STORE_PEER_CONNECTIONS_H_
#define STOKER_COLLECTIVES_STORE_PEER_CONNECTIONS_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "collectives/store/start_watch.h"
#include "collectives/store/store_channel.h"
#include "collectives/transport/private_socket.h"

namespace stoker::internal {

// Listens at `host`, and returns the connections by rank. Both ends of each
// have proved that they know the job's key, and nothing more has been sent. If
// this fails, the group has ended.
absl::StatusOr<std::vector<PrivateSocket>> ConnectToPeers(
    StoreChannel& channel, const std::string& host, StartWatch& watch);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_PEER_CONNECTIONS_H_
