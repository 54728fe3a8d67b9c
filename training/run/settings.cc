#include "training/run/settings.h"

#include <charconv>
#include <cstdint>
#include <iterator>
#include <span>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "data_workers/sampling/source_kind.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"
#include "workspace/base/json.h"
#include "workspace/base/json_writer.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

std::string BoolText(bool flag) { return flag ? "true" : "false"; }

std::string SourceText(const DataSource& source) {
  if (source.empty()) return "none";
  return Cat(KindOf(source).Describe(source),
             source.buckets ? " in buckets" : "", " with ",
             FingerprintText(source.fingerprint()));
}

// Ranks compare the content too. A checkpoint has that in its data state.
std::string SourceAndContentText(const DataSource& source) {
  const uint64_t content = KindOf(source).ContentDigest(source);
  if (content == 0) return SourceText(source);
  return Cat(SourceText(source), " and content ",
             absl::Hex(content, absl::kZeroPad16));
}

std::string OptimizerText(const OptimizerOptions& optimizer) {
  const std::string decay = ExactText(optimizer.weight_decay);
  if (optimizer.kind == OptimizerKind::kSgd) {
    return Cat("sgd(momentum=", ExactText(optimizer.momentum),
               ", nesterov=", BoolText(optimizer.nesterov),
               ", weight_decay=", decay, ")");
  }
  return Cat("adamw(beta1=", ExactText(optimizer.beta1),
             ", beta2=", ExactText(optimizer.beta2),
             ", epsilon=", ExactText(optimizer.epsilon),
             ", weight_decay=", decay, ")");
}

std::string ScheduleText(const RateSchedule& schedule) {
  std::string text = Cat(ScheduleKindName(schedule.kind),
                         "(warmup_steps=", schedule.warmup_steps);
  if (schedule.kind == ScheduleKind::kStep) {
    text += Cat(", step_size=", schedule.step_size,
                ", gamma=", ExactText(schedule.gamma));
  } else if (schedule.kind != ScheduleKind::kConstant) {
    text += Cat(", total_steps=", schedule.total_steps,
                ", final_rate=", ExactText(schedule.final_rate));
  }
  return text + ")";
}

Settings SettingsOfFields(const TrainingJob& job) {
  return {
      {"train_data", SourceText(job.train)},
      {"seed", Cat(job.seed)},
      {"shuffle", BoolText(job.shuffle)},
      {"surplus", job.surplus == Surplus::kKeep ? "keep" : "drop"},
      {"epochs", Cat(job.epochs)},
      {"batch_size", Cat(job.batch_size)},
      {"optimizer", OptimizerText(job.optimizer)},
      {"learning_rate", ExactText(job.optimizer.schedule.rate)},
      {"schedule", ScheduleText(job.optimizer.schedule)},
      {"matrix_product", job.cpu.matrix_product == MatrixProduct::kOneDnn
                             ? "onednn"
                             : "built_in"},
  };
}

// The settings that all ranks must share. Besides SettingsOfFields, they cover
// what decides which collectives a rank calls, and when.
Settings RunSettings(const TrainingJob& job) {
  Settings settings = SettingsOfFields(job);
  settings["net"] = FingerprintText(job.model.forward.Fingerprint());
  settings["trained_weights"] =
      Cat(job.model.parameters.size(), " with ",
          FingerprintText(HashBytes(NamesAsJson(job.model.parameters) +
                                    NamesAsJson(job.model.statistics))));
  settings["max_steps"] = job.max_steps ? Cat(*job.max_steps) : "none";
  settings["train_data"] = SourceAndContentText(job.train);
  settings["evaluation_data"] = SourceAndContentText(job.evaluation);
  settings["evaluate_every"] = Cat(job.evaluate_every);
  settings["checkpoint_dir"] = job.checkpoints.dir.empty() ? "none" : "one";
  settings["checkpoint_every"] = Cat(job.checkpoints.every_steps);
  settings["device"] = job.accelerator == nullptr ? "cpu"
                       : job.device.tf32          ? "cuda with tf32"
                                                  : "cuda";
  settings["resume"] = BoolText(job.checkpoints.resume);
  for (const auto& [name, value] : job.settings) {
    if (name == kColumnsSetting || name.starts_with(kOptionSettingPrefix)) {
      settings[name] = value;
    }
  }
  return settings;
}

Settings ParseSettings(const std::string& text) {
  Settings settings;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    settings.insert(absl::StrSplit(line, absl::MaxSplits('=', 1)));
  }
  return settings;
}

}  // namespace

std::string SettingOf(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found != settings.end() ? found->second : "nothing";
}

std::string FingerprintText(uint64_t fingerprint) {
  return Cat("fingerprint ", absl::Hex(fingerprint, absl::kZeroPad16));
}

std::string ExactText(double number) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number).ptr};
}

std::string NamesAsJson(const std::vector<std::string>& names) {
  // Checkpoints hold the list with spaces, and it is compared as text.
  JsonWriter json(JsonWriter::Style::kSpaced);
  json.BeginArray();
  for (const std::string& name : names) json.String(name);
  return json.EndArray().Take();
}

absl::StatusOr<std::vector<std::string>> NamesFromJson(
    const std::string& text) {
  STOKER_ASSIGN_OR_RETURN(const JsonView list, JsonView::Parse(text));
  if (!list.is_array()) return InvalidArgument("it is no list");
  std::vector<std::string> names;
  STOKER_RETURN_IF_ERROR(
      list.ForEach([&](const std::string& /*key*/, JsonView item) {
        const std::optional<std::string> name = item.AsString();
        if (!name) return InvalidArgument("it lists what is no name");
        names.push_back(*name);
        return absl::OkStatus();
      }));
  return names;
}

bool IsSettingOfFields(const std::string& name) {
  return name == kGraphSetting || SettingsOfFields({}).contains(name);
}

Settings TrainingSettings(const TrainingJob& job) {
  Settings settings = SettingsOfFields(job);
  settings.insert(job.settings.begin(), job.settings.end());
  return settings;
}

absl::Status AgreeOnJob(const TrainingJob& job, Communicator& world) {
  const std::string own =
      absl::StrJoin(RunSettings(job), "\n", absl::PairFormatter("="));
  STOKER_ASSIGN_OR_RETURN(const bool same,
                          IsSameOnAllRanks(world, "trainer.job", own));
  if (same) return absl::OkStatus();
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> texts,
                          GatherText(world, "trainer.job", own));
  std::vector<Settings> ranks;
  ranks.reserve(texts.size());
  for (const std::string& text : texts) ranks.push_back(ParseSettings(text));

  std::string differences;
  for (const auto& [name, first] : ranks[0]) {
    std::map<std::string, std::vector<size_t>> others;  // Ranks, by value.
    for (size_t rank = 1; rank < ranks.size(); ++rank) {
      const std::string value = SettingOf(ranks[rank], name);
      if (value != first) others[value].push_back(rank);
    }
    if (others.empty()) continue;
    differences += Cat("\n  ", name, ": rank 0 has ", first);
    for (const auto& [value, holders] : others) {
      const bool several = holders.size() > 1;
      differences +=
          Cat(several ? "; ranks " : "; rank ", absl::StrJoin(holders, ", "),
              several ? " have " : " has ", value);
    }
  }
  if (differences.empty()) return absl::OkStatus();
  return FailedPrecondition("the ranks' jobs differ:", differences);
}

absl::StatusOr<std::vector<std::string>> GatherText(Communicator& world,
                                                    const std::string& name,
                                                    const std::string& text) {
  std::vector<uint8_t> bytes(text.begin(), text.end());
  bytes.push_back(0);
  STOKER_ASSIGN_OR_RETURN(
      const Tensor gathered,
      world.Allgather(name, Tensor::FromValues({std::ssize(bytes)}, bytes)));
  const std::span<const uint8_t> all = gathered.Span<uint8_t>();
  const std::string joined(all.begin(), all.end() - 1);
  return std::vector<std::string>(absl::StrSplit(joined, '\0'));
}

absl::StatusOr<bool> IsSameOnAllRanks(Communicator& world,
                                      const std::string& name,
                                      const std::string& text) {
  const uint64_t hash = HashBytes(text);
  const Tensor most = Tensor::FromValues<uint64_t>({2}, {hash, ~hash});
  STOKER_RETURN_IF_ERROR(world.Allreduce(name, most, ReduceOp::kMax));
  return most.Span<uint64_t>()[0] == ~most.Span<uint64_t>()[1];
}

}  // namespace stoker::internal
