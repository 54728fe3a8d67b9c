#include "training/job_file/job_plan.h"

#include <limits>

#include "training/job_file/table.h"
#include "training/job_file/value.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

constexpr int64_t kJobFileVersion = 1;
constexpr IntegerRange kAnyCount = {0, std::numeric_limits<int64_t>::max()};
constexpr IntegerRange kThreadCount = {0, 1024};

void ReadThreads(JobTable& top, int& threads) {
  const JobValue* value = top.Take("threads");
  if (value == nullptr || value->kind != JobValue::Kind::kString) {
    top.ReadInteger("threads", threads, kThreadCount);
  } else if (value->text == "auto") {
    threads = kAutoThreads;
  } else {
    top.Reject("threads", Cat("must be a whole number or \"auto\", not ",
                              value->Describe()));
  }
}

void ReadRunSettings(JobTable& top, TrainingJob& job) {
  top.ReadInteger("epochs", job.epochs, kPositiveInteger);
  if (int64_t steps = 0; top.ReadInteger("max_steps", steps, kAnyCount)) {
    job.max_steps = steps;
  }
  top.ReadInteger("batch_size", job.batch_size, kPositiveInteger);
  if (int64_t seed = 0; top.ReadInteger("seed", seed, kAnyCount)) {
    job.seed = seed;
  }
  top.ReadBool("shuffle", job.shuffle);
  ReadThreads(top, job.num_threads);
  top.ReadInteger("compute_threads", job.cpu.num_threads, kThreadCount);
  if (std::string product;
      top.ReadChoice("matrix_product", product, {"built_in", "onednn"})) {
    job.cpu.matrix_product =
        product == "onednn" ? MatrixProduct::kOneDnn : MatrixProduct::kBuiltIn;
  }
  if (double seconds = 0; top.ReadNumber("timeout", seconds, kPositive)) {
    job.timeout = absl::Seconds(seconds);
  }
  top.ReadPath("checkpoint_dir", job.checkpoints.dir);
  top.ReadInteger("checkpoint_every", job.checkpoints.every_steps, kAnyCount);
  top.ReadInteger("checkpoint_keep", job.checkpoints.keep, kAnyCount);
}

void ReadSchedule(JobTable& table, RateSchedule& schedule) {
  std::string type = "constant";
  const bool is_known =
      table.ReadChoice("type", type, {"constant", "step", "cosine", "linear"});
  schedule.kind = ValueOrThrow(ParseScheduleKind(type));
  table.ReadInteger("warmup_steps", schedule.warmup_steps, kAnyCount);
  table.ReadInteger("step_size", schedule.step_size, kPositiveInteger);
  table.ReadNumber("gamma", schedule.gamma, kPositive);
  table.ReadNumber("final_rate", schedule.final_rate, kNotNegative);
  table.ReadInteger("total_steps", schedule.total_steps, kPositiveInteger);

  if (is_known && type == "step") table.Require("step_size");
  const auto allow_only_if = [&](bool applies, const char* key) {
    if (applies || !table.Has(key)) return;
    table.Reject(key, Cat("has no effect on a ", type, " schedule"));
  };
  allow_only_if(type == "step", "step_size");
  allow_only_if(type == "step", "gamma");
  allow_only_if(type == "cosine" || type == "linear", "final_rate");
  allow_only_if(type == "cosine" || type == "linear", "total_steps");
}

void ReadOptimizer(JobTable& table, OptimizerOptions& optimizer) {
  std::string type = "sgd";
  table.ReadChoice("type", type, {"sgd", "adamw"});
  const bool is_sgd = type == "sgd";
  optimizer.kind = is_sgd ? OptimizerKind::kSgd : OptimizerKind::kAdamW;
  table.Require("learning_rate");
  table.ReadNumber("learning_rate", optimizer.schedule.rate, kNotNegative);
  table.ReadNumber("weight_decay", optimizer.weight_decay, kNotNegative);
  table.ReadNumber("momentum", optimizer.momentum, kBelowOne);
  table.ReadBool("nesterov", optimizer.nesterov);
  table.ReadNumber("beta1", optimizer.beta1, kBelowOne);
  table.ReadNumber("beta2", optimizer.beta2, kBelowOne);
  table.ReadNumber("epsilon", optimizer.epsilon, kPositive);

  const auto allow_only_if = [&](bool applies, const char* key) {
    if (applies || !table.Has(key)) return;
    table.Reject(key, Cat("has no effect on ", type));
  };
  for (const char* key : {"momentum", "nesterov"}) allow_only_if(is_sgd, key);
  for (const char* key : {"beta1", "beta2", "epsilon"}) {
    allow_only_if(!is_sgd, key);
  }
  if (optimizer.nesterov && optimizer.momentum == 0) {
    table.Reject("nesterov", "needs a momentum above 0");
  }
}

// A job on the CPU reads these too, and does not use them.
void ReadGpuSettings(JobTable& table, TrainingJob& job) {
  constexpr int64_t kMib = int64_t{1} << 20;
  table.ReadBool("tf32", job.device.tf32);
  if (int64_t mib = 0; table.ReadInteger("pinned_mib", mib, {})) {
    job.feed.pinned_bytes = mib * kMib;
  }
  table.ReadInteger("batches_ahead", job.feed.batches_ahead, {.max = 64});
  job.device.timeout = job.timeout;
}

DataPlan ReadTrain(JobTable& table, TrainingJob& job) {
  std::string surplus = "keep";
  table.ReadChoice("surplus", surplus, {"keep", "drop"});
  job.surplus = surplus == "keep" ? Surplus::kKeep : Surplus::kDrop;
  return ReadDataPlan(table);
}

EvaluationPlan ReadEvaluation(JobTable& top, TrainingJob& job) {
  JobTable& table = top.Table("evaluation");
  EvaluationPlan plan = {.split_place = table.Locate("split")};
  table.ReadInteger("every", job.evaluate_every, {});
  SplitOptions split;
  int64_t split_seed = 0;
  table.ReadInteger("split_seed", split_seed, kAnyCount);
  split.seed = split_seed;
  table.ReadNumber(
      "split", split.validation_fraction,
      {.min = 0, .max = 1, .excludes_min = true, .excludes_max = true});
  if (table.Has("split")) {
    plan.split = split;
    if (NamesData(table)) {
      table.Reject("split", "cannot be combined with data of its own");
      ReadDataPlan(table);
    }
  } else if (top.Has("evaluation")) {
    if (table.Has("split_seed")) table.Reject("split_seed", "needs a split");
    plan.data = ReadDataPlan(table);
    if (plan.data->run_out != RunOut::kContinue) {
      table.Reject(
          "run_out",
          "must be \"continue\", so that an evaluation sees each record once");
    }
  }
  return plan;
}

void IgnoreClasses(DataPlan& plan) {
  for (ReaderPlan& reader : plan.readers) reader.uses_classes = false;
}

}  // namespace

absl::StatusOr<JobPlan> ReadJobPlan(const std::string& path,
                                    const std::vector<std::string>& overrides) {
  STOKER_ASSIGN_OR_RETURN(JobValue root, ParseJobFile(path));
  for (const std::string& assignment : overrides) {
    STOKER_RETURN_IF_ERROR(ApplyOverride(assignment, root));
  }
  JobTable top(root);
  // Another version may have other keys, so it is reported before them. A file
  // that states none has version 1, in later releases too.
  if (int64_t version = 0; top.ReadInteger("version", version, kAnyCount) &&
                           version != kJobFileVersion) {
    return InvalidArgument(top.Locate("version"), " is ", version,
                           ", but this release of Stoker reads version ",
                           kJobFileVersion);
  }
  JobPlan plan;
  TrainingJob& job = plan.job;
  ReadRunSettings(top, job);
  plan.net = ReadNetPlan(top);
  plan.train = ReadTrain(top.Table("train"), job);
  plan.evaluation = ReadEvaluation(top, job);
  ReadOptimizer(top.Table("optimizer"), job.optimizer);
  JobTable& schedule = top.Table("schedule");
  ReadSchedule(schedule, job.optimizer.schedule);
  plan.schedule_place = schedule.Locate("type");
  ReadGpuSettings(top.Table("gpu"), job);
  STOKER_RETURN_IF_ERROR(top.Finish());
  if (plan.net.label != kLabelBlob) {
    IgnoreClasses(plan.train);
    if (plan.evaluation.data) IgnoreClasses(*plan.evaluation.data);
  }
  return plan;
}

}  // namespace stoker::internal
