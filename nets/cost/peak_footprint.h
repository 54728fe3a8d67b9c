// Predicts the memory that the executor takes.

#ifndef STOKER_NETS_COST_PEAK_FOOTPRINT_H_
#define STOKER_NETS_COST_PEAK_FOOTPRINT_H_

#include "stoker/operator.h"

namespace stoker::internal {

// The peak size of the live blobs that `net` writes, if every symbol is at
// least 1. `known` has the specs of the blobs that it only reads.
Expr PeakFootprint(const NetDef& net, const TensorSpecs& known,
                   const OperatorRegistry& registry);

}  // namespace stoker::internal

#endif  // STOKER_NETS_COST_PEAK_FOOTPRINT_H_
