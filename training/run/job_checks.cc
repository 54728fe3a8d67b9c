#include "training/run/job_checks.h"

#include <algorithm>

#include "nets/analysis/specs.h"
#include "stoker/trainer.h"
#include "training/checkpoint/state.h"
#include "training/run/settings.h"
#include "workspace/base/errors.h"
#include "workspace/base/json.h"
#include "workspace/base/utf8.h"

namespace stoker::internal {
namespace {

absl::Status CheckAtLeast(int64_t value, int64_t least, const char* name) {
  if (value >= least) return absl::OkStatus();
  return InvalidArgument(name, " must be at least ", least, ", not ", value);
}

bool HasNoRecords(const DataSource& source) {
  return source.dataset != nullptr && source.dataset->size() <= 0;
}

// The steps that `records` take, the last of which may be short.
int64_t StepsFor(int64_t records, int64_t batch_size) {
  return records / batch_size + (records % batch_size != 0 ? 1 : 0);
}

// Finds what a checkpoint cannot hold, so that a run does not train up to its
// first checkpoint and fail there.
absl::Status CheckCanBeSaved(const TrainingJob& job) {
  for (const auto* names :
       {&job.model.parameters, &job.model.statistics, &job.model.frozen}) {
    for (const std::string& name : *names) {
      STOKER_RETURN_IF_ERROR(CheckWeightName(name));
    }
  }
  for (const auto& [name, value] : job.settings) {
    if (IsSettingOfFields(name)) {
      return InvalidArgument("the setting ", Quoted(name),
                             " is Stoker's own; start yours with \"user.\"");
    }
    if (IsValidUtf8(name) && IsValidUtf8(value)) continue;
    return InvalidArgument("a checkpoint cannot hold the setting ",
                           Quoted(name), ", which is not UTF-8");
  }
  return absl::OkStatus();
}

bool UsesBatchStatistics(const OpDef& op) {
  return op.type == "BatchNormalization" && !op.inputs.empty() &&
         op.Int("training_mode", 0) != 0;
}

// Whether `x`, of [rows, channels, ...], has one value a channel for each
// sample of the net's batches.
bool HasOneValueASample(const TensorSpec& x, const NetDef& net) {
  Expr values = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != 1) values = values * x.shape[axis];
  }
  return std::ranges::any_of(net.declared, [&](const auto& input) {
    return input.second.rank() > 0 && input.second.shape[0] == values &&
           values.number().value_or(1) == 1;
  });
}

}  // namespace

absl::Status CheckJob(const TrainingJob& job) {
  if (job.train.empty() || HasNoRecords(job.train)) {
    return InvalidArgument("the job has no training data");
  }
  if (HasNoRecords(job.evaluation)) {
    return InvalidArgument("the job's evaluation data is empty");
  }
  if (job.evaluation.run_out != RunOut::kContinue) {
    return InvalidArgument(
        "an evaluation sees each record once, so its mix must go on when a "
        "part runs out");
  }
  const CheckpointOptions& checkpoints = job.checkpoints;
  if (checkpoints.resume && checkpoints.dir.empty()) {
    return InvalidArgument("cannot resume without a checkpoint_dir");
  }
  absl::Status status = CheckAtLeast(job.epochs, 1, "epochs");
  status.Update(CheckAtLeast(job.max_steps.value_or(0), 0, "max_steps"));
  status.Update(CheckAtLeast(job.batch_size, 1, "batch_size"));
  status.Update(CheckAtLeast(job.evaluate_every, 0, "evaluate_every"));
  if (job.num_threads != kAutoThreads) {
    status.Update(CheckAtLeast(job.num_threads, 0, "threads"));
  }
  status.Update(CheckAtLeast(checkpoints.every_steps, 0, "every_steps"));
  status.Update(CheckAtLeast(checkpoints.keep, 0, "keep"));
  status.Update(CheckScheduleHasLength(job));
  if (!checkpoints.dir.empty()) status.Update(CheckCanBeSaved(job));
  return status;
}

absl::Status CheckScheduleHasLength(const TrainingJob& job) {
  const RateSchedule& schedule = job.optimizer.schedule;
  if (job.train.is_indexed() || schedule.total_steps != 0 ||
      schedule.kind == ScheduleKind::kConstant ||
      schedule.kind == ScheduleKind::kStep) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "a ", ScheduleKindName(schedule.kind),
      " schedule needs the number of steps, which only indexed data without "
      "buckets can tell; set schedule.total_steps, or for remote files the "
      "option index = true, which reads them once");
}

absl::Status CheckBatchNorm(const TrainingJob& job, const TrainingNets& nets,
                            int ranks, const OperatorRegistry& registry) {
  const int64_t samples =
      job.train.is_indexed()
          ? std::min(job.batch_size, job.train.dataset->size())
          : job.batch_size;
  const NetDef& net = nets.train;
  if (samples / ranks > 1 ||
      std::ranges::none_of(net.ops, UsesBatchStatistics)) {
    return absl::OkStatus();
  }
  const TensorSpecs specs =
      InferAll(net, InferAll(nets.init, {}, registry).blobs, registry).blobs;
  for (const OpDef& op : net.ops) {
    if (!UsesBatchStatistics(op)) continue;
    const std::optional<TensorSpec> x = SpecIn(specs, op.inputs[0]);
    if (!x || !HasOneValueASample(*x, net)) continue;
    return InvalidArgument(
        "the batch normalisation of ", Quoted(op.inputs[0]),
        " would see one value for each channel, and learn nothing, since a "
        "rank has only its own share of a step's ",
        samples, " samples; with ", ranks, ranks == 1 ? " rank" : " ranks",
        ", batch_size and the data need at least ", 2 * int64_t{ranks});
  }
  return absl::OkStatus();
}

int64_t FinalStep(const TrainingJob& job, int64_t step,
                  const DataState& place) {
  if (place.epoch >= job.epochs) return step;
  if (!job.train.is_indexed()) return kUnknownStep;
  const int64_t records = job.train.dataset->size();
  int64_t total = 0;
  if (__builtin_mul_overflow(job.epochs - place.epoch - 1,
                             StepsFor(records, job.batch_size), &total) ||
      __builtin_add_overflow(
          total, StepsFor(records - place.position, job.batch_size), &total) ||
      __builtin_add_overflow(total, step, &total)) {
    return kUnknownStep;
  }
  return total;
}

void FitSchedule(TrainingJob& job, int64_t step, const DataState& place) {
  RateSchedule& schedule = job.optimizer.schedule;
  if (schedule.total_steps != 0 || !job.train.is_indexed()) return;
  schedule.total_steps = FinalStep(job, step, place);
  if (schedule.total_steps <= schedule.warmup_steps &&
      schedule.warmup_steps < kUnknownStep) {
    schedule.total_steps = schedule.warmup_steps + 1;
  }
}

}  // namespace stoker::internal
