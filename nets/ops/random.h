// What the operators that draw random numbers share.

#ifndef STOKER_NETS_OPS_RANDOM_H_
#define STOKER_NETS_OPS_RANDOM_H_

#include <cstdint>

#include "stoker/operator.h"

namespace stoker::internal {

// A key that differs between the iterations of a Loop. It is `key` itself the
// first time that an operator runs in a run of its net.
uint64_t KeyOfRepeat(uint64_t key, const RunContext& run);

// A key that differs each time that an operator runs. In a training net it
// follows from the step, so that a resumed run draws the same numbers.
uint64_t KeyOfRun(uint64_t seed, RunContext& run);

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_RANDOM_H_
