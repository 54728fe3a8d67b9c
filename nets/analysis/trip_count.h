// How often a Loop runs its body.

#ifndef STOKER_NETS_ANALYSIS_TRIP_COUNT_H_
#define STOKER_NETS_ANALYSIS_TRIP_COUNT_H_

#include "nets/analysis/specs.h"

namespace stoker::internal {

// Returns the number of iterations as a formula if one follows from the loop's
// limit and condition, and otherwise as a symbol named after the loop. `body`
// is from InferLoopBody.
Expr TripCount(const ShapeContext& loop, const NetSpecs& body);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ANALYSIS_TRIP_COUNT_H_
