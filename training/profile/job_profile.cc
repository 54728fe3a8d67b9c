#include "stoker/job_profile.h"

#include <algorithm>
#include <map>
#include <utility>

#include "nets/executor/fuse.h"
#include "stoker/trainer.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// The warm-up has more steps than a queue holds batches, so that batches queued
// before the first step do not hide a slow source.
constexpr int64_t kProfileWarmUp = 12;

using OperatorKey = std::pair<std::string, std::string>;  // Type, first output.
using SymbolValues = std::map<std::string, int64_t>;

// What one rank has measured. Only that rank's thread uses it.
struct RankTimes {
  int64_t steps_seen = 0;
  int64_t steps = 0;  // The steps after the warm-up.
  int64_t samples = 0;
  TimePoint start;
  TimePoint end;
  std::map<OperatorKey, absl::Duration> operators;
  // How many steps had a batch of each shape.
  std::map<SymbolValues, int64_t> shapes;
  double source_rate = 0;
};

OperatorRegistry RegistryOfJob(const TrainingJob& job) {
  return job.registry.value_or(OperatorRegistry::Standard());
}

absl::StatusOr<TrainingNets> NetsOfJob(const TrainingJob& job,
                                       const OperatorRegistry& registry) {
  OptimizerOptions optimizer = job.optimizer;
  // The Trainer works out the schedule's length, which changes no cost.
  optimizer.schedule = {};
  return MakeTrainingNets(job.model, optimizer, registry);
}

// Returns the operators of `plain`, with kernels that add their running time to
// their rank's entry in `ranks`.
absl::StatusOr<OperatorRegistry> TimedRegistry(const OperatorRegistry& plain,
                                               Clock& clock,
                                               std::vector<RankTimes>& ranks) {
  OperatorRegistry timed;
  for (const std::string& type : plain.Types()) {
    STOKER_ASSIGN_OR_RETURN(const auto original, plain.Find(type));
    OperatorSchema schema = *original;
    // The operators inside Loop and If are timed themselves. The wait for
    // Allreduce is what remains of a step.
    if (type != "Loop" && type != "If" && type != "Allreduce") {
      schema.kernel = [original, &clock, &ranks](
                          const KernelSetup& setup) -> absl::StatusOr<Kernel> {
        STOKER_ASSIGN_OR_RETURN(Kernel kernel, original->kernel(setup));
        // A gradient may leave out its first output.
        const auto output =
            std::ranges::find_if_not(setup.op.outputs, &std::string::empty);
        if (setup.communicator == nullptr || output == setup.op.outputs.end())
          return kernel;
        absl::Duration& sum = ranks[setup.communicator->rank()]
                                  .operators[{setup.op.type, *output}];
        return Kernel(
            [kernel = std::move(kernel), &clock, &sum](RunContext& run) {
              const TimePoint start = clock.Now();
              absl::Status status = kernel(run);
              if (status.ok()) status = run.backend().Synchronize();
              sum += clock.Since(start);
              return status;
            });
      };
    }
    STOKER_RETURN_IF_ERROR(timed.Add(std::move(schema)));
  }
  return timed;
}

SymbolValues SizesOfBatch(const TensorSpecs& declared, const Batch& batch) {
  SymbolValues values;
  for (const auto& [blob, spec] : declared) {
    const Tensor* tensor = batch.Find(blob).value_or(nullptr);
    if (tensor == nullptr || tensor->rank() != spec.rank()) continue;
    for (int axis = 0; axis < spec.rank(); ++axis) {
      values[spec.shape[axis].ToString()] = tensor->dim(axis);
    }
  }
  return values;
}

void NoteStep(const TrainingProgress& progress, const TensorSpecs& declared,
              int64_t wanted_steps, TimePoint now, RankTimes& times) {
  times.end = now;
  // A job that is too short for the warm-up gives it half of its steps.
  const int64_t warm_up =
      std::max(progress.last_step - 1 - wanted_steps,
               std::min(kProfileWarmUp, progress.last_step / 2));
  if (times.steps_seen++ <= warm_up) {
    times.start = now;
    for (auto& entry : times.operators) entry.second = absl::ZeroDuration();
    return;
  }
  ++times.steps;
  times.samples += progress.batch.size();
  ++times.shapes[SizesOfBatch(declared, progress.batch)];
  const SourceMetrics metrics = progress.source->metrics();
  int64_t delivered = 0;
  for (const EpochCounts& epoch : metrics.epochs) delivered += epoch.delivered;
  times.source_rate =
      static_cast<double>(delivered * progress.source->num_threads()) /
      absl::ToDoubleSeconds(std::max(metrics.work_time, absl::Nanoseconds(1)));
}

// The rate of `formula` in billions a second, over all the measured steps. It
// is empty if the batches leave a symbol unknown.
std::optional<double> GigaRate(const Expr& formula, const RankTimes& times,
                               absl::Duration time) {
  if (time <= absl::ZeroDuration()) return std::nullopt;
  double total = 0;
  for (const auto& [sizes, steps] : times.shapes) {
    const std::optional<double> value =
        formula.Substitute({sizes.begin(), sizes.end()})
            .value_or(formula)
            .ToDouble();
    if (!value.has_value()) return std::nullopt;
    total += *value * static_cast<double>(steps);
  }
  return total / absl::ToDoubleNanoseconds(time);
}

std::vector<OperatorTiming> OperatorTimings(const CostReport& cost,
                                            const RankTimes& times) {
  std::vector<OperatorTiming> timings;
  for (const OperatorReport& op : cost.operators) {
    if (op.outputs.empty() || op.type == "Dequeue") continue;
    const auto time = times.operators.find({op.type, op.outputs[0].name});
    if (time == times.operators.end() || time->second == absl::ZeroDuration())
      continue;
    OperatorTiming& timing = timings.emplace_back(
        OperatorTiming{op.name, op.type, time->second / times.steps});
    if (!op.problem.empty()) continue;
    timing.gflops_per_s = GigaRate(op.cost.flops, times, time->second);
    timing.gb_per_s = GigaRate(op.cost.bytes_accessed, times, time->second);
  }
  return timings;
}

JobProfile SummedUp(const std::vector<RankTimes>& ranks) {
  const absl::Duration elapsed =
      absl::FromChrono(ranks[0].end - ranks[0].start);
  JobProfile profile{.steps = ranks[0].steps,
                     .num_ranks = static_cast<int>(ranks.size()),
                     .step_time = elapsed / ranks[0].steps};
  for (const RankTimes& times : ranks) {
    absl::Duration input;
    absl::Duration compute;
    for (const auto& [key, time] : times.operators) {
      (key.first == "Dequeue" ? input : compute) += time / profile.steps;
    }
    profile.input_wait = std::max(profile.input_wait, input);
    profile.compute_time = std::max(profile.compute_time, compute);
    profile.samples_per_s +=
        static_cast<double>(times.samples) /
        absl::ToDoubleSeconds(std::max(elapsed, absl::Nanoseconds(1)));
    profile.source_samples_per_s += times.source_rate;
  }
  if (profile.num_ranks > 1) {
    profile.allreduce_wait =
        std::max(profile.step_time - profile.input_wait - profile.compute_time,
                 absl::ZeroDuration());
  }
  return profile;
}

}  // namespace
}  // namespace internal

absl::StatusOr<CostReport> AnalyzeCost(const TrainingJob& job) {
  const OperatorRegistry registry = internal::RegistryOfJob(job);
  STOKER_ASSIGN_OR_RETURN(const TrainingNets nets,
                          internal::NetsOfJob(job, registry));
  return AnalyzeCost(nets, {.registry = &registry});
}

absl::StatusOr<JobProfile> ProfileJob(TrainingJob job,
                                      const JobProfileOptions& options) {
  if (options.steps < 1 || options.steps > INT32_MAX || options.num_ranks < 1) {
    return internal::InvalidArgument("cannot profile ", options.steps,
                                     " steps on ", options.num_ranks, " ranks");
  }
  const OperatorRegistry registry = internal::RegistryOfJob(job);
  STOKER_ASSIGN_OR_RETURN(TrainingNets nets,
                          internal::NetsOfJob(job, registry));
  nets.train = internal::Fused(std::move(nets.train));
  STOKER_ASSIGN_OR_RETURN(const CostReport cost,
                          AnalyzeCost(nets, {.registry = &registry}));

  const auto context =
      options.context != nullptr ? options.context : Context::Create();
  std::vector<internal::RankTimes> ranks(options.num_ranks);
  STOKER_ASSIGN_OR_RETURN(
      job.registry, internal::TimedRegistry(registry, context->clock(), ranks));
  job.max_steps = internal::kProfileWarmUp + 1 + options.steps;
  job.checkpoints = {};
  job.evaluation = {};
  const auto on_step = [&](const TrainingProgress& progress) {
    internal::NoteStep(progress, nets.train.declared, options.steps,
                       context->clock().Now(), ranks[progress.rank]);
    return absl::OkStatus();
  };
  STOKER_RETURN_IF_ERROR(
      Trainer(std::move(job), {.on_step = on_step})
          .RunOnThreads(options.num_ranks, {.context = context})
          .status());
  if (ranks[0].steps == 0) {
    return internal::FailedPrecondition(
        "the job ended after ", ranks[0].steps_seen,
        " steps, too few to time; give it more epochs");
  }
  JobProfile profile = internal::SummedUp(ranks);
  profile.operators = internal::OperatorTimings(cost, ranks[0]);
  return profile;
}

}  // namespace stoker
