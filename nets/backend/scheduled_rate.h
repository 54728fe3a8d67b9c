// The formula behind RateSchedule::At, for every Backend.

#ifndef STOKER_NETS_BACKEND_SCHEDULED_RATE_H_
#define STOKER_NETS_BACKEND_SCHEDULED_RATE_H_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "nets/backend/element_functions.h"

namespace stoker::internal {

// `Schedule` is any type with RateSchedule's fields, since device code cannot
// include RateSchedule's header.
template <typename Schedule>
STOKER_ELEMENT_FUNCTION double ScheduledRate(const Schedule& schedule,
                                             int64_t step) {
  using Kind = decltype(schedule.kind);
  const int64_t warmup = schedule.warmup_steps;
  if (step < warmup) {
    return schedule.rate * static_cast<double>(step + 1) /
           static_cast<double>(warmup);
  }
  if (schedule.kind == Kind::kConstant) return schedule.rate;
  if (schedule.kind == Kind::kStep) {
    const int64_t drops = (step - warmup) / schedule.step_size;
    return schedule.rate * std::pow(schedule.gamma, static_cast<double>(drops));
  }
  const double progress =
      static_cast<double>(element::Min(step, schedule.total_steps) - warmup) /
      static_cast<double>(schedule.total_steps - warmup);
  const double left = schedule.kind == Kind::kLinear
                          ? 1 - progress
                          : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return schedule.final_rate + (schedule.rate - schedule.final_rate) * left;
}

}  // namespace stoker::internal

#endif  // STOKER_NETS_BACKEND_SCHEDULED_RATE_H_
