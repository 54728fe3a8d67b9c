// Loading ONNX models, to run or to train them.
//
//   Model model = ValueOrThrow(LoadOnnx("model.onnx"));
//   NamedTensors outputs = ValueOrThrow(Predict(model, {{"x", x}}));

#ifndef STOKER_ONNX_H_
#define STOKER_ONNX_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/model.h"
#include "stoker/net.h"

namespace stoker {
#pragma GCC visibility push(default)

struct OnnxOptions {
  // Null: the standard operators. An operator of another ONNX domain has the
  // type "DOMAIN.TYPE".
  const OperatorRegistry* registry = nullptr;
  // Keeps the operators that cannot run, for analysis, instead of refusing.
  bool keep_unsupported = false;
  // If false, weights are zeros of their shapes, and external files are read
  // only for small constants.
  bool read_weights = true;
  // Gives the weights the names and roles that release 1.0.0 gave them, as the
  // checkpoints of its runs need. Job files choose this by themselves.
  bool weights_as_in_1_0 = false;
};

// `init` gives the weights their values from the file. `parameters` are the
// trainable ones, `statistics` the running means and variances, and `frozen`
// the other buffers. The remaining initializers are Constant operators of
// `forward`. That has the file's `inputs` and `outputs`, and declares each
// input, with a symbol for each named size.
//
// A model that cannot run gets an error for which absl::IsUnimplemented holds,
// and which lists all that it lacks. External weights must be in the model's
// folder or below it.
absl::StatusOr<Model> LoadOnnx(const std::string& path,
                               const OnnxOptions& options = {});

// Runs a model from LoadOnnx once on the options' backend, with the weights
// that `workspace` has on that device, and otherwise the model's own. Inputs
// and outputs are on the host. An optional input replaces its default. Other
// tensors are ignored, unless they have the name of a weight, or nearly that of
// an optional input. For any other model, or to run one often, use a Predictor.
absl::StatusOr<NamedTensors> Predict(const Model& model,
                                     const NamedTensors& inputs,
                                     const Workspace& workspace = Workspace(),
                                     const NetOptions& options = {});

// How a blob of each batch becomes an input of a model.
struct BatchInput {
  std::string blob;  // Empty: the input's own name.
  // The blob's type and shape in the batches, if known. It is cast to the
  // input's type, and its samples take the input's shape if they have another
  // number of axes.
  std::optional<TensorSpec> spec;
  // For a float input: x * scale + shift.
  double scale = 1;
  double shift = 0;
};

struct TrainableOptions {
  std::string queue = "train";  // Empty: the blobs are fed.
  bool in_epoch = false;        // As in DequeueOptions.
  // The conversions, by the input's name. An input that is not listed takes the
  // blob of its own name unchanged, or keeps its default if it is optional.
  std::map<std::string, BatchInput> inputs;
  std::string label = "label";  // The blob of class numbers.
  std::string scores;           // [batch, classes, ...]. Empty: output 0.
  uint64_t seed = 0;            // For Dropout.
  // Whether batch normalisation that was exported for inference uses each
  // batch's statistics in training, and updates the stored ones.
  bool batch_statistics = false;
  // The type and shape of the labels in the batches, if known. Otherwise the
  // net gets only a hint for them.
  std::optional<TensorSpec> label_spec;
};

// Adds a Dequeue for the inputs and the label, and the mean cross-entropy and
// accuracy of the scores, under the names that NetBuilder gives them. The
// result is for MakeTrainingNets and MakeEvaluationNet.
absl::StatusOr<Model> MakeTrainable(
    Model model, const TrainableOptions& options = {},
    const OperatorRegistry& registry = OperatorRegistry::Standard());

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_ONNX_H_
