// stoker predict: runs an ONNX model, or what a job has trained, on the tensors
// of a file.

#include <memory>
#include <utility>

#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "cli/watched.h"
#include "stoker/accelerator.h"
#include "stoker/onnx.h"
#include "stoker/predictor.h"
#include "stoker/safetensors.h"
#include "stoker/training_job.h"
#include "training/checkpoint/model_storage.h"
#include "workspace/base/errors.h"

namespace stoker::cli {
namespace {

void ReportIgnored(NamedTensors given, const std::vector<std::string>& required,
                   const Model& model) {
  for (const std::string& name : required) given.erase(name);
  std::vector<std::string> ignored;
  for (const auto& tensor : given) {
    if (model.optional_inputs.contains(tensor.first)) continue;
    ignored.push_back(tensor.first);
  }
  if (ignored.empty()) return;
  PrintMessage("ignored, since the net has no such input: " +
               internal::QuotedList(ignored) + "\n");
}

class PredictCommand : public Command {
 public:
  Usage Describe() override {
    return {"predict",
            "Run an ONNX model, or the net that a job has trained",
            {{"FILE", &path_, "An ONNX model, or a job file named *.toml", "",
              /*required=*/true},
             {"--inputs", &inputs_, "A safetensors file with the net's inputs",
              "FILE", /*required=*/true},
             {"--outputs", &outputs_, "The safetensors file to write", "FILE",
              /*required=*/true},
             {"--checkpoint", &checkpoint_,
              "For a job: a checkpoint, or a folder whose newest is taken "
              "(default: its checkpoint_dir)",
              "PATH"},
             SetArgument(overrides_),
             DeviceArgument(device_)}};
  }

  absl::Status Run() override {
    STOKER_RETURN_IF_ERROR(CheckOverrides(overrides_));
    if (path_.ends_with(".safetensors")) {
      return UsageError(
          "a checkpoint holds no net; name its job file, and give the "
          "checkpoint as --checkpoint");
    }
    if (!IsJobFile(path_) && (!checkpoint_.empty() || !overrides_.empty())) {
      return UsageError("--checkpoint and --set are for job files");
    }
    const Workspace workspace;
    std::shared_ptr<Backend> backend;
    if (device_ == "cuda") {
      STOKER_ASSIGN_OR_RETURN(const auto cuda, LoadCudaAccelerator());
      STOKER_ASSIGN_OR_RETURN(const auto device,
                              cuda->Open(workspace.context(), 0, {}));
      backend = device->backend();
    }
    Safetensors outputs;
    STOKER_ASSIGN_OR_RETURN(outputs.tensors,
                            IsJobFile(path_) ? RunJob(workspace, backend)
                                             : RunModel(workspace, backend));
    STOKER_RETURN_IF_ERROR(WatchWriting(
        outputs_, [&] { return storage_.WriteTensors(outputs_, outputs); }));
    for (const auto& [name, tensor] : outputs.tensors) {
      PrintMessage(
          internal::Cat(internal::Quoted(name), ": ", tensor.Describe(), "\n"));
    }
    return absl::OkStatus();
  }

 private:
  // An error says what the file should be, since a job's data is not that.
  absl::StatusOr<NamedTensors> ReadInputs(const TensorSpecs& wanted) const {
    absl::StatusOr<Safetensors> file =
        WatchReading(inputs_, [&] { return storage_.ReadTensors(inputs_); });
    if (file.ok()) return std::move(file->tensors);
    std::string place = "--inputs takes a safetensors file";
    const char* joint = " with ";
    for (const auto& [name, spec] : wanted) {
      place += internal::Cat(std::exchange(joint, " and "),
                             internal::Quoted(name), ", ", spec.Describe());
    }
    return internal::Annotate(file.status(), place);
  }

  absl::StatusOr<NamedTensors> RunModel(
      const Workspace& workspace,
      const std::shared_ptr<Backend>& backend) const {
    STOKER_ASSIGN_OR_RETURN(const Model model, WatchReading(path_, [&] {
                              return storage_.LoadOnnx(path_);
                            }));
    STOKER_ASSIGN_OR_RETURN(const NamedTensors inputs,
                            ReadInputs(model.forward.declared));
    STOKER_ASSIGN_OR_RETURN(
        NamedTensors outputs,
        Predict(model, inputs, workspace, {.backend = backend}));
    ReportIgnored(inputs, model.forward.inputs, model);
    return outputs;
  }

  absl::StatusOr<NamedTensors> RunJob(
      const Workspace& workspace,
      const std::shared_ptr<Backend>& backend) const {
    STOKER_ASSIGN_OR_RETURN(
        const TrainedModel trained,
        LoadTrainedModel(path_, checkpoint_, overrides_, workspace.context()));
    PredictorOptions options = {.context = workspace.context()};
    if (backend != nullptr) options.backends = {backend};
    STOKER_ASSIGN_OR_RETURN(
        const auto predictor,
        Predictor::Create(trained.model, trained.weights, options));
    STOKER_ASSIGN_OR_RETURN(const NamedTensors inputs,
                            ReadInputs(predictor->inputs()));
    std::vector<std::string> required;
    for (const auto& [name, spec] : predictor->inputs()) {
      required.push_back(name);
      if (inputs.contains(name)) continue;
      return internal::InvalidArgument(internal::QuotedPath(inputs_), " lacks ",
                                       internal::Quoted(name), ", ",
                                       spec.Describe());
    }
    NamedTensors outputs;
    STOKER_RETURN_IF_ERROR(predictor->Run(0, inputs, outputs));
    ReportIgnored(inputs, required, trained.model);
    if (!trained.classes.empty()) {
      PrintMessage("the scores are for " +
                   internal::QuotedList(trained.classes) + "\n");
    }
    return outputs;
  }

  internal::ModelStorage storage_;
  std::string path_;
  std::string inputs_;
  std::string outputs_;
  std::string checkpoint_;
  std::vector<std::string> overrides_;
  std::string device_ = "cpu";
};

}  // namespace

std::unique_ptr<Command> MakePredictCommand() {
  return std::make_unique<PredictCommand>();
}

}  // namespace stoker::cli
