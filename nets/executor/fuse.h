// Merging neighbouring operators, to save passes over memory.

#ifndef STOKER_NETS_EXECUTOR_FUSE_H_
#define STOKER_NETS_EXECUTOR_FUSE_H_

#include "stoker/net_def.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Folds Relu into the Gemm or Conv before it, and ReluGradient into the
// MaxPoolGradient before it. The blob between the two goes, so nothing else may
// read it, and `net`, which has been checked, must list its outputs.
NetDef Fused(NetDef net);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_FUSE_H_
