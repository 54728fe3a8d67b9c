// Merging neighbouring operators, to save passes over memory.

#ifndef STOKER_NETS_EXECUTOR_FUSE_H_
#define STOKER_NETS_EXECUTOR_FUSE_H_

#include "stoker/net_def.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Folds Relu into the Gemm or Conv before it, and ReluGradient into the
// MaxPoolGradient before it. The blob between the two disappears, so they are
// fused only if nothing else reads it. `net` must have been checked. A net that
// lists no outputs keeps all its blobs, and is returned unchanged.
NetDef Fused(NetDef net);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_FUSE_H_
