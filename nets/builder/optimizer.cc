#include "stoker/optimizer.h"

#include <cmath>
#include <iterator>

#include "nets/backend/scheduled_rate.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

constexpr std::string_view kScheduleNames[] = {"constant", "step", "cosine",
                                               "linear"};

absl::Status CheckNotNegative(std::string_view name, double value) {
  if (value >= 0 && std::isfinite(value)) return absl::OkStatus();
  return InvalidArgument(name, " is ", value,
                         ", but must be finite and at least 0");
}

absl::Status CheckBelowOne(std::string_view name, double value) {
  if (value >= 0 && value < 1) return absl::OkStatus();
  return InvalidArgument(name, " is ", value,
                         ", but must be at least 0 and below 1");
}

}  // namespace
}  // namespace internal

std::string_view ScheduleKindName(ScheduleKind kind) {
  return internal::kScheduleNames[static_cast<size_t>(kind)];
}

absl::StatusOr<ScheduleKind> ParseScheduleKind(std::string_view name) {
  for (size_t i = 0; i < std::size(internal::kScheduleNames); ++i) {
    if (name == internal::kScheduleNames[i])
      return static_cast<ScheduleKind>(i);
  }
  return internal::InvalidArgument(
      "there is no schedule ", internal::Quoted(name),
      "; there are constant, step, cosine and linear");
}

absl::Status RateSchedule::Check() const {
  STOKER_RETURN_IF_ERROR(internal::CheckNotNegative("the rate", rate));
  STOKER_RETURN_IF_ERROR(internal::CheckNotNegative("final_rate", final_rate));
  STOKER_RETURN_IF_ERROR(internal::CheckNotNegative("gamma", gamma));
  STOKER_RETURN_IF_ERROR(internal::CheckNotNegative(
      "warmup_steps", static_cast<double>(warmup_steps)));
  if (kind == ScheduleKind::kStep && step_size < 1) {
    return internal::InvalidArgument("step_size is ", step_size,
                                     ", but a step schedule needs at least 1");
  }
  if ((kind == ScheduleKind::kCosine || kind == ScheduleKind::kLinear) &&
      total_steps <= warmup_steps) {
    return internal::InvalidArgument(
        "total_steps is ", total_steps, ", but a ", ScheduleKindName(kind),
        " schedule needs more than the ", warmup_steps, " warmup_steps");
  }
  return absl::OkStatus();
}

double RateSchedule::At(int64_t step) const {
  return internal::ScheduledRate(*this, step);
}

absl::Status OptimizerOptions::Check() const {
  STOKER_RETURN_IF_ERROR(schedule.Check());
  STOKER_RETURN_IF_ERROR(
      internal::CheckNotNegative("weight_decay", weight_decay));
  STOKER_RETURN_IF_ERROR(internal::CheckNotNegative("momentum", momentum));
  STOKER_RETURN_IF_ERROR(internal::CheckNotNegative("epsilon", epsilon));
  STOKER_RETURN_IF_ERROR(internal::CheckBelowOne("beta1", beta1));
  STOKER_RETURN_IF_ERROR(internal::CheckBelowOne("beta2", beta2));
  if (kind == OptimizerKind::kSgd && nesterov && momentum == 0) {
    return internal::InvalidArgument("nesterov needs a momentum above 0");
  }
  return absl::OkStatus();
}

}  // namespace stoker
