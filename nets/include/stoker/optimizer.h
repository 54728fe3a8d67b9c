// The settings of optimizers and rate schedules, as PyTorch defines them.

#ifndef STOKER_OPTIMIZER_H_
#define STOKER_OPTIMIZER_H_

#include <cstdint>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace stoker {
#pragma GCC visibility push(default)

enum class ScheduleKind {
  kConstant,
  kStep,    // Times `gamma` every `step_size` steps.
  kCosine,  // Half a cosine down to `final_rate` at `total_steps`.
  kLinear,  // A straight line down to `final_rate` at `total_steps`.
};

// "constant", "step", "cosine" or "linear".
std::string_view ScheduleKindName(ScheduleKind kind);
absl::StatusOr<ScheduleKind> ParseScheduleKind(std::string_view name);

// The learning rate as a function of the number of finished steps.
struct RateSchedule {
  double rate = 0.01;
  ScheduleKind kind = ScheduleKind::kConstant;
  // Step s of the warm-up has rate * (s + 1) / warmup_steps. The schedule
  // proper starts after it.
  int64_t warmup_steps = 0;
  int64_t total_steps = 0;  // The warm-up included.
  double final_rate = 0;
  int64_t step_size = 0;
  double gamma = 0.1;

  absl::Status Check() const;
  // Returns the rate at `step`. The schedule must pass Check.
  double At(int64_t step) const;
};

enum class OptimizerKind { kSgd, kAdamW };

struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::kSgd;
  RateSchedule schedule;
  // SGD adds it to the gradient. AdamW applies it to the weights directly.
  double weight_decay = 0;
  // SGD.
  double momentum = 0;
  bool nesterov = false;
  // AdamW.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;

  absl::Status Check() const;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_OPTIMIZER_H_
