// A classifier from a job file's `model`.

#include <algorithm>
#include <set>
#include <utility>

#include "nets/analysis/check.h"
#include "nets/analysis/specs.h"
#include "stoker/onnx.h"
#include "stoker/random.h"
#include "stoker/training_job.h"
#include "training/job_file/final_softmax.h"
#include "training/job_file/fixed_batch.h"
#include "training/job_file/net_plan.h"
#include "training/job_file/onnx_inputs.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Checkpoints of release 1.0.0 lack this setting. They hold the weights that
// its rules chose, so their runs keep those rules.
constexpr char kWeightRulesSetting[] = "weight_rules";

bool BeganWithRelease100(const Settings& saved) {
  return !saved.empty() && !saved.contains(kWeightRulesSetting);
}

absl::StatusOr<Model> LoadModelOfRun(const NetPlan& plan,
                                     const ModelStorage& storage,
                                     const BlobSpecs& data,
                                     const Settings& saved, JobNet& built) {
  STOKER_ASSIGN_OR_RETURN(ModelFiles files, storage.ReadOnnx(plan.model));
  // The digest decides whether a checkpoint of another release, whose graph
  // cannot be compared, is this model's.
  built.settings["model"] =
      Cat("a file with digest ",
          absl::Hex(HashBytes(files.bytes), absl::kZeroPad16));
  if (BeganWithRelease100(saved)) {
    built.warnings.push_back(
        Cat(plan.model_place,
            ": this run began with release 1.0.0, and goes on by its rules, "
            "which train any buffers and can lose scalars, ties and "
            "padding_idx; a run in a new checkpoint_dir follows today's"));
    return LoadOnnxFiles(std::move(files), {.weights_as_in_1_0 = true});
  }
  STOKER_ASSIGN_OR_RETURN(Model model, LoadOnnxFiles(std::move(files), {}));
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

std::optional<TensorSpec> SpecOfScores(const Model& model,
                                       const std::string& scores) {
  const OperatorRegistry registry = OperatorRegistry::Standard();
  const TensorSpecs weights = InferAll(model.init, {}, registry).blobs;
  return SpecIn(InferAll(model.forward, weights, registry).blobs, scores);
}

// A file does not say which range of pixels its model was made for.
absl::Status CheckPixelRange(const BlobSpecs& data, const std::string& blob,
                             const std::string& input, const NetDef& net,
                             const Normalization* by) {
  absl::StatusOr<TensorSpec> given = data.Spec(blob);
  if (!given.ok()) return absl::OkStatus();
  const std::optional<TensorSpec> wanted = SpecIn(net.declared, input);
  // Rows of pixels are reshaped to the images that the model takes.
  if (wanted && wanted->rank() > given->rank()) given->shape = wanted->shape;
  if (by != nullptr && by->is_stated) return by->CheckFitsPixels(*given);
  if (given->type != DataType::kUint8 || given->rank() < 3 || !wanted ||
      wanted->type != DataType::kFloat32) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "it takes floats, and would get pixels from 0 to 255. Set inputs.", input,
      ".divide_by = 255 if the model takes them from 0 to 1, with any `mean` "
      "and `std` beside it, or 1 if it takes them as they are");
}

// Connects each input of the model to its blobs. Adds to `options`, and to the
// blobs of `built`.
absl::Status FeedInputs(const NetPlan& plan, const BlobSpecs& data,
                        const std::string& scores, bool is_new_run,
                        Model& model, TrainableOptions& options,
                        JobNet& built) {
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
    const Normalization* by = is_named ? &named->second.normalization : nullptr;
    if (is_new_run) {
      STOKER_RETURN_IF_ERROR(Annotate(
          CheckPixelRange(data, blobs[i][0], inputs[i], model.forward, by),
          place));
    }
    const absl::Status added = CallCatching([&] {
      return AddModelInput(data, i, blobs[i], by, model.forward, prelude,
                           options);
    });
    STOKER_RETURN_IF_ERROR(Annotate(added, place));
    built.blobs.insert(built.blobs.end(), blobs[i].begin(), blobs[i].end());
  }
  model.forward.ops.insert(model.forward.ops.begin(), prelude.ops.begin(),
                           prelude.ops.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<JobNet> BuildFromOnnx(const NetPlan& plan,
                                     const ModelStorage& storage,
                                     const BlobSpecs& data,
                                     const TensorSpec& label, uint64_t seed,
                                     const Settings& saved) {
  JobNet built;
  absl::StatusOr<Model> model =
      LoadModelOfRun(plan, storage, data, saved, built);
  if (!model.ok()) return Annotate(model.status(), plan.model_place);
  STOKER_RETURN_IF_ERROR(CheckKeysApply(plan, *model));
  const std::vector<std::string>& outputs = model->forward.outputs;
  const std::string scores =
      plan.output.empty() && !outputs.empty() ? outputs[0] : plan.output;

  const std::optional<TensorSpec> spec = SpecOfScores(*model, scores);
  if (spec && spec->rank() == 2) built.classes = spec->shape[1].number();
  TrainableOptions options = {.queue = kTrainQueue,
                              .label = plan.label,
                              .scores = plan.output,
                              .seed = seed,
                              .batch_statistics = plan.batch_statistics,
                              .label_spec = label};
  STOKER_RETURN_IF_ERROR(
      FeedInputs(plan, data, scores, saved.empty(), *model, options, built));
  built.blobs.push_back(plan.label);
  model = MakeTrainable(*std::move(model), options);
  if (!model.ok()) return Annotate(model.status(), plan.model_place);
  if (model->parameters.empty()) {
    return InvalidArgument(plan.model_place, " has no weights to train");
  }
  if (!BeganWithRelease100(saved)) {
    STOKER_RETURN_IF_ERROR(
        Annotate(UndoFinalSoftmax(*model), plan.model_place));
  }
  built.model = *std::move(model);
  return built;
}

}  // namespace stoker::internal
