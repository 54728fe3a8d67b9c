// stoker cost: what an ONNX model or a job costs.

#include "stoker/cost.h"

#include <memory>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "cli/watched.h"
#include "stoker/job_profile.h"
#include "stoker/onnx.h"
#include "training/checkpoint/model_storage.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"
#include "workspace/base/json_writer.h"

namespace stoker::cli {
namespace {

absl::StatusOr<Expr::Bindings> ParseBindings(
    const std::vector<std::string>& words) {
  Expr::Bindings bindings;
  for (const std::string& word : words) {
    const size_t equals = word.rfind('=');
    const std::string value =
        equals == std::string::npos ? "" : word.substr(equals + 1);
    const bool is_name = !value.empty() && !absl::ascii_isdigit(value[0]) &&
                         std::ranges::all_of(value, [](char letter) {
                           return absl::ascii_isalnum(letter) || letter == '_';
                         });
    int64_t number = 0;
    if (!is_name && !(absl::SimpleAtoi(value, &number) && number >= 0)) {
      return UsageError(
          "--bind takes NAME=N, with N from 0 to 2^63 - 1, or NAME=NEW_NAME; "
          "not " +
          internal::Quoted(word));
    }
    const std::string name = word.substr(0, equals);
    if (!bindings.emplace(name, is_name ? Expr::Symbol(value) : number)
             .second) {
      return UsageError("--bind sets " + internal::Quoted(name) + " twice");
    }
  }
  return bindings;
}

// Adds the profile to the report's JSON object, as the member "measured".
std::string WithMeasured(std::string_view report, const JobProfile& profile) {
  const std::string_view members = report.substr(1, report.size() - 2);
  internal::JsonWriter json;
  json.BeginObject().Raw(members).Key("measured").Raw(profile.ToJson());
  return json.EndObject().Take();
}

class CostCommand : public Command {
 public:
  Usage Describe() override {
    return {"cost",
            "Show what a model or a job costs, as formulas",
            {{"FILE", &path_, "An ONNX model, or a job file named *.toml", "",
              /*required=*/true},
             {"--bind", &bindings_,
              "Give a named size a value, or another name", "NAME=N"},
             {.name = "--training",
              .target = &optimizer_,
              .help = "For a model: count a whole step with this optimizer",
              .value_name = "sgd|momentum|adamw",
              .choices = {"sgd", "momentum", "adamw"}},
             SetArgument(overrides_),
             {"--steps", &steps_,
              "For a job: steps to time (default: 50; 0 runs nothing)", "N",
              false, 0, INT32_MAX},
             {"-n,--ranks", &ranks_, "For a job: time it on N ranks", "N",
              false, 1, 1024},
             {"--dot", &drawing_, "Write a drawing for Graphviz", "FILE"},
             {"--json", &json_, "Print the result as one line of JSON"}}};
  }

  absl::Status Run() override {
    STOKER_ASSIGN_OR_RETURN(const Expr::Bindings bindings,
                            ParseBindings(bindings_));
    STOKER_RETURN_IF_ERROR(CheckOverrides(overrides_));
    std::optional<TrainingJob> job;
    if (IsJobFile(path_)) {
      if (!optimizer_.empty())
        return UsageError("--training is for models; a job has its optimizer");
      STOKER_ASSIGN_OR_RETURN(job, LoadJobFile(path_, overrides_));
    } else if (!overrides_.empty() || steps_.has_value() ||
               ranks_.has_value()) {
      return UsageError("--set, --steps and --ranks are for job files");
    }
    STOKER_ASSIGN_OR_RETURN(const CostReport formulas,
                            job ? AnalyzeCost(*job) : AnalyzeModel());
    STOKER_ASSIGN_OR_RETURN(const CostReport report, formulas.Bind(bindings));
    if (!drawing_.empty()) {
      STOKER_RETURN_IF_ERROR(WatchWriting(drawing_, [&] {
        return internal::WriteFileAtomically(drawing_, report.ToDot());
      }));
    }
    std::string text = json_ ? report.ToJson() : report.ToText();
    if (job.has_value() && steps_ != 0) {
      JobProfileOptions options{.num_ranks =
                                    static_cast<int>(ranks_.value_or(1))};
      options.steps = steps_.value_or(options.steps);
      STOKER_ASSIGN_OR_RETURN(const JobProfile profile,
                              ProfileJob(*job, options));
      if (json_) {
        text = WithMeasured(text, profile);
      } else {
        text += "\n" + profile.ToText();
      }
    }
    return PrintResult(json_ ? text + "\n" : text);
  }

 private:
  absl::StatusOr<CostReport> AnalyzeModel() const {
    STOKER_ASSIGN_OR_RETURN(
        Model model, WatchReading(path_, [&] {
          return internal::ModelStorage().LoadOnnx(
              path_, {.keep_unsupported = true, .read_weights = false});
        }));
    if (optimizer_.empty()) return AnalyzeCost(model);
    model.doubts.clear();  // Weights in doubt are counted as trained.
    OptimizerOptions optimizer;
    if (optimizer_ == "adamw") optimizer.kind = OptimizerKind::kAdamW;
    if (optimizer_ == "momentum") optimizer.momentum = 0.9;
    STOKER_ASSIGN_OR_RETURN(model,
                            MakeTrainable(std::move(model), {.queue = ""}));
    STOKER_ASSIGN_OR_RETURN(const TrainingNets nets,
                            MakeTrainingNets(model, optimizer));
    return AnalyzeCost(nets);
  }

  std::string path_;
  std::vector<std::string> bindings_;
  std::string optimizer_;
  std::vector<std::string> overrides_;
  std::optional<int64_t> steps_;
  std::optional<int64_t> ranks_;
  std::string drawing_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCostCommand() {
  return std::make_unique<CostCommand>();
}

}  // namespace stoker::cli
