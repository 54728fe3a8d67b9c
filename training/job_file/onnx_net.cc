// A classifier from a job file's `model`.

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "nets/analysis/check.h"
#include "nets/analysis/specs.h"
#include "stoker/onnx.h"
#include "stoker/random.h"
#include "stoker/training_job.h"
#include "training/job_file/fixed_batch.h"
#include "training/job_file/net_plan.h"
#include "training/job_file/onnx_inputs.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Checkpoints of release 1.0.0 lack this setting. They hold the weights that
// its rules chose, so their runs keep those rules.
constexpr char kWeightRulesSetting[] = "weight_rules";

absl::StatusOr<Model> LoadModelOfRun(const NetPlan& plan, const BlobSpecs& data,
                                     const Settings& saved, JobNet& built) {
  STOKER_ASSIGN_OR_RETURN(Model model, LoadOnnx(plan.model));
  if (saved.empty() || saved.contains(kWeightRulesSetting)) {
    built.settings[kWeightRulesSetting] = "2";
    // An input keeps its default only if the job has nothing for it.
    std::vector<std::string> given;
    for (const auto& input : model.optional_inputs) {
      const std::string& name = input.first;
      if (plan.model_inputs.contains(name) ||
          (data.Has(name) && name != plan.label)) {
        given.push_back(name);
      }
    }
    return WithoutDefaults(std::move(model), given);
  }
  STOKER_ASSIGN_OR_RETURN(Model earlier,
                          LoadOnnx(plan.model, {.weights_as_in_1_0 = true}));
  if (earlier.parameters != model.parameters || !model.doubts.empty() ||
      !model.training_ops.empty()) {
    built.warnings.push_back(
        Cat(plan.model_place,
            ": this run began with release 1.0.0, and goes on by its rules, "
            "which train unmarked buffers and can lose scalars, ties and "
            "padding_idx; a run in a new checkpoint_dir follows today's"));
  }
  return earlier;
}

absl::Status CheckKeysApply(const NetPlan& plan, const Model& model) {
  const std::vector<std::string>& inputs = model.forward.inputs;
  const std::set<std::string> known(inputs.begin(), inputs.end());
  for (const auto& [name, input] : plan.model_inputs) {
    if (known.contains(name)) continue;
    return InvalidArgument(input.place,
                           ": the model has no such input; it has ",
                           QuotedList(inputs));
  }
  if (plan.batch_statistics && model.statistics.empty()) {
    return InvalidArgument(
        plan.batch_statistics_place,
        " has no effect, since the model has no batch normalisation; "
        "torch.onnx.export folds it away unless it is given optimize=False");
  }
  return absl::OkStatus();
}

// Infers the shape of `scores` to find the number of classes, and warns if the
// model already ends in a Softmax.
void InspectScores(const NetPlan& plan, const Model& model,
                   const std::string& scores, JobNet& built) {
  const OperatorRegistry registry = OperatorRegistry::Standard();
  const TensorSpecs weights = InferAll(model.init, {}, registry).blobs;
  const std::optional<TensorSpec> spec =
      SpecIn(InferAll(model.forward, weights, registry).blobs, scores);
  if (spec && spec->rank() == 2) built.classes = spec->shape[1].number();
  for (const OpDef& op : model.forward.ops) {
    if (op.type != "Softmax" || op.outputs[0] != scores) continue;
    built.warnings.push_back(
        Cat(plan.model_place,
            " ends in Softmax, which the loss applies again, so it will learn "
            "slowly; export it without that"));
  }
}

bool TakesPixelsAsFloats(const BlobSpecs& data, const std::string& blob,
                         const std::optional<TensorSpec>& input) {
  const absl::StatusOr<TensorSpec> given = data.Spec(blob);
  return given.ok() && given->type == DataType::kUint8 && given->rank() > 2 &&
         input && input->type == DataType::kFloat32;
}

// Connects each input of the model to its blobs. Adds to `options`, and to the
// blobs and warnings of `built`.
absl::Status FeedInputs(const NetPlan& plan, const BlobSpecs& data,
                        const std::string& scores, Model& model,
                        TrainableOptions& options, JobNet& built) {
  const std::vector<std::string> inputs = model.forward.inputs;
  std::vector<std::vector<std::string>> blobs;
  bool samples_come_first = true;
  for (const std::string& input : inputs) {
    STOKER_ASSIGN_OR_RETURN(
        blobs.emplace_back(),
        BlobsForInput(plan, data, input, inputs.size() == 1));
    const absl::StatusOr<TensorSpec> spec = data.Spec(blobs.back()[0]);
    if (!spec.ok() || !HasSamplesFirst(*spec)) samples_come_first = false;
  }
  if (samples_come_first) {
    STOKER_RETURN_IF_ERROR(
        Annotate(FreeBatchSize(model, scores), plan.model_place));
  }
  InputPrelude prelude = {.taken = BlobNames(model.forward)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto named = plan.model_inputs.find(inputs[i]);
    const bool is_named = named != plan.model_inputs.end();
    const std::string place =
        is_named ? named->second.place
                 : Cat(plan.model_place, ": its input ", Quoted(inputs[i]));
    if (!is_named &&
        TakesPixelsAsFloats(data, blobs[i][0],
                            SpecIn(model.forward.declared, inputs[i]))) {
      built.warnings.push_back(
          Cat(place,
              " gets values from 0 to 255; set its `mean` and `std` "
              "under `inputs`, with std = 1 if that is meant"));
    }
    if (const auto given = data.Spec(blobs[i][0]); is_named && given.ok()) {
      named->second.normalization.WarnIfForUnitRange(*given, place,
                                                     built.warnings);
    }
    const absl::Status added = CallCatching([&] {
      return AddModelInput(data, i, blobs[i],
                           is_named ? &named->second.normalization : nullptr,
                           model.forward, prelude, options);
    });
    STOKER_RETURN_IF_ERROR(Annotate(added, place));
    built.blobs.insert(built.blobs.end(), blobs[i].begin(), blobs[i].end());
  }
  model.forward.ops.insert(model.forward.ops.begin(), prelude.ops.begin(),
                           prelude.ops.end());
  return absl::OkStatus();
}

// Describes the file by its digest, for checkpoints. Resuming with a different
// file is reported but allowed, since a job may export its model with new
// initial weights each time that it starts.
absl::StatusOr<std::string> DescribeModelFile(const std::string& path) {
  STOKER_ASSIGN_OR_RETURN(const std::string bytes,
                          ReadFile(path, std::numeric_limits<int32_t>::max()));
  return Cat("a file with digest ",
             absl::Hex(HashBytes(bytes), absl::kZeroPad16));
}

}  // namespace

absl::StatusOr<JobNet> BuildFromOnnx(const NetPlan& plan, const BlobSpecs& data,
                                     const TensorSpec& label, uint64_t seed,
                                     const Settings& saved) {
  JobNet built;
  absl::StatusOr<Model> model = LoadModelOfRun(plan, data, saved, built);
  if (!model.ok()) return Annotate(model.status(), plan.model_place);
  STOKER_RETURN_IF_ERROR(CheckKeysApply(plan, *model));
  const std::vector<std::string>& outputs = model->forward.outputs;
  const std::string scores =
      plan.output.empty() && !outputs.empty() ? outputs[0] : plan.output;

  STOKER_ASSIGN_OR_RETURN(built.settings["model"],
                          DescribeModelFile(plan.model));
  InspectScores(plan, *model, scores, built);
  TrainableOptions options = {.queue = kTrainQueue,
                              .label = plan.label,
                              .scores = plan.output,
                              .seed = seed,
                              .batch_statistics = plan.batch_statistics,
                              .label_spec = label};
  STOKER_RETURN_IF_ERROR(
      FeedInputs(plan, data, scores, *model, options, built));
  built.blobs.push_back(plan.label);
  model = MakeTrainable(*std::move(model), options);
  if (!model.ok()) return Annotate(model.status(), plan.model_place);
  if (model->parameters.empty()) {
    return InvalidArgument(plan.model_place, " has no weights to train");
  }
  built.model = *std::move(model);
  return built;
}

}  // namespace stoker::internal
