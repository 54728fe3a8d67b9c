// The arithmetic of allreduce on the host, which all its transports share.

#ifndef STOKER_COLLECTIVES_TRANSPORT_REDUCE_H_
#define STOKER_COLLECTIVES_TRANSPORT_REDUCE_H_

#include <cstddef>
#include <span>

#include "stoker/communicator.h"
#include "stoker/data_type.h"

namespace stoker::internal {

// Combines `count` numbers of each source, first source to last, and writes
// the result to every destination. A destination may be one of the sources.
void ReduceInOrder(DataType type, ReduceOp op,
                   std::span<const void* const> sources,
                   std::span<void* const> destinations, size_t count);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_TRANSPORT_REDUCE_H_
