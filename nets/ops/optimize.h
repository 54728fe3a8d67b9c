// Writing the operators of a training step's update.
//
// Sgd and AdamW take the rate, the step, an optional divisor of the gradients,
// and then for each parameter: itself, its gradient and its moments. Their
// outputs are the parameters and moments, in that order, updated in place.

#ifndef STOKER_NETS_OPS_OPTIMIZE_H_
#define STOKER_NETS_OPS_OPTIMIZE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/net_def.h"
#include "stoker/optimizer.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

inline constexpr size_t kDivisorInput = 2;

bool IsOptimizer(const OpDef& op);
// Returns an Sgd or AdamW operator, to which the caller appends the parameters.
OpDef OptimizerOperator(const OptimizerOptions& options,
                        const std::string& rate, const std::string& step);
// The suffixes that turn a parameter's name into the names of its moments.
std::vector<std::string_view> MomentSuffixes(const OptimizerOptions& options);

OpDef ScheduleOperator(const RateSchedule& schedule, const std::string& step,
                       const std::string& rate);
// Returns an operator that sets kStepBlob to 0.
OpDef StepCounterInit();

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_OPTIMIZE_H_
