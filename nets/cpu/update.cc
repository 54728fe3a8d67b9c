// The optimizers' step.

#include <algorithm>
#include <cmath>
#include <vector>

#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::StatusOr<int64_t> ReadStep(const Tensor& tensor) {
  const int64_t step = tensor.Span<int64_t>()[0];
  if (step >= 0 && step < INT64_MAX) return step;
  return InvalidArgument("the step counter cannot be ", step);
}

simd::AdamFactors AdamFactorsAt(const OptimizerOptions& options, double rate,
                                int64_t step, float gradient_scale) {
  const auto steps = static_cast<double>(step + 1);
  return {.gradient_scale = gradient_scale,
          .decay = static_cast<float>(1 - rate * options.weight_decay),
          .first_weight = static_cast<float>(1 - options.beta1),
          .second_weight = static_cast<float>(1 - options.beta2),
          .step_size =
              static_cast<float>(rate / (1 - std::pow(options.beta1, steps))),
          .root_scale = static_cast<float>(
              1 / std::sqrt(1 - std::pow(options.beta2, steps))),
          .epsilon = static_cast<float>(options.epsilon)};
}

simd::UpdateArrays SliceOf(const ParameterUpdate& update, int64_t first,
                           int64_t end) {
  const auto from_first = [&](Tensor* tensor) {
    return tensor != nullptr ? Out(tensor) + first : nullptr;
  };
  return {from_first(update.parameter), In(update.gradient) + first,
          from_first(update.first_moment), from_first(update.second_moment),
          end - first};
}

}  // namespace

absl::Status CpuBackend::ScheduleRate(const RateSchedule& schedule,
                                      const Tensor& step, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  STOKER_ASSIGN_OR_RETURN(const int64_t finished, ReadStep(step));
  *Out(out) = static_cast<float>(schedule.At(finished));
  return absl::OkStatus();
}

absl::Status CpuBackend::Increment(Tensor& step) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  STOKER_ASSIGN_OR_RETURN(const int64_t finished, ReadStep(step));
  step.MutableSpan<int64_t>()[0] = finished + 1;
  return absl::OkStatus();
}

absl::Status CpuBackend::OptimizerStep(const OptimizerArgs& args) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  STOKER_ASSIGN_OR_RETURN(const int64_t step, ReadStep(args.step));
  const OptimizerOptions& options = args.options;
  const float rate = *In(args.rate);
  const float divisor = args.divisor != nullptr ? *In(args.divisor) : 0;
  const float scale = divisor != 0 ? 1 / divisor : 1;
  const simd::SgdFactors sgd{
      scale, rate, static_cast<float>(options.weight_decay),
      static_cast<float>(options.momentum), options.nesterov};
  const simd::AdamFactors adam = AdamFactorsAt(options, rate, step, scale);

  // Tasks divide the parameters as if they were one array, in which each
  // parameter starts on a cache line.
  std::vector<int64_t>& starts = update_starts_;
  starts.assign(1, 0);
  for (const ParameterUpdate& update : args.updates) {
    starts.push_back(starts.back() + RoundUpTo(update.parameter->num_elements(),
                                               simd::kMaxLanes));
  }
  engine_.ForRanges(
      starts.back(), 2, [&](int64_t begin, int64_t end, int /*thread*/) {
        mutex_.AssertHeld();
        for (size_t i =
                 std::ranges::upper_bound(starts, begin) - starts.begin() - 1;
             starts[i] < end; ++i) {
          const ParameterUpdate& update = args.updates[i];
          const int64_t first = std::max<int64_t>(begin - starts[i], 0);
          const int64_t last =
              std::min(end - starts[i], update.parameter->num_elements());
          if (first < last && options.kind == OptimizerKind::kSgd) {
            simd::SgdUpdate(sgd, SliceOf(update, first, last));
          } else if (first < last) {
            simd::AdamUpdate(adam, SliceOf(update, first, last));
          }
        }
      });
  return absl::OkStatus();
}

}  // namespace stoker::internal
