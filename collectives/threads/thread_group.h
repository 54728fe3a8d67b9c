// The channel and the transport between threads of one process.

#ifndef STOKER_COLLECTIVES_THREADS_THREAD_GROUP_H_
#define STOKER_COLLECTIVES_THREADS_THREAD_GROUP_H_

#include <memory>
#include <vector>

#include "collectives/transport/channel.h"
#include "collectives/transport/transport.h"

namespace stoker::internal {

// Returns a channel for each rank. Sending calls the other ranks' listeners
// directly, so all must be listening before the first message.
std::vector<std::unique_ptr<Channel>> MakeThreadChannels(int size);

// Returns a transport for each rank. Ranks read and write each other's tensors
// where they lie, so fusion needs no buffer.
std::vector<std::unique_ptr<Transport>> MakeThreadTransports(int size);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_THREADS_THREAD_GROUP_H_
