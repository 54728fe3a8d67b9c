// A model, and the nets that train and evaluate it.

#ifndef STOKER_MODEL_H_
#define STOKER_MODEL_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/net_def.h"
#include "stoker/operator.h"
#include "stoker/optimizer.h"

namespace stoker {
#pragma GCC visibility push(default)

// The number of finished steps, an int64 scalar. Schedules, AdamW and Dropout
// read it, and each run of a training net adds one.
inline constexpr char kStepBlob[] = "step";
// The rate that the latest step used, a float32 scalar.
inline constexpr char kRateBlob[] = "learning_rate";

struct Model {
  NetDef init;     // Creates parameters, statistics and kStepBlob.
  NetDef forward;  // In training mode.
  std::vector<std::string> parameters;  // The trainable weights.
  std::vector<std::string> statistics;  // Running means and variances.
  std::string loss;  // A mean over the batch's samples; empty if there is none.
  // Weights that are saved and served, but never change: buffers, and what
  // ChooseWeights has frozen. `init` creates them.
  std::vector<std::string> frozen;

  // The rest comes from LoadOnnx.

  // Parameters that perhaps should not be trained, or that the file has lost,
  // with the reasons. MakeTrainingNets refuses until ChooseWeights settles it.
  std::map<std::string, std::string> doubts;
  // Maps the other names of tied weights to the names of their blobs.
  std::map<std::string, std::string> aliases;
  // Parameters that the exporter computed from the module's own, so that they
  // do not load into it.
  std::vector<std::string> folded;
  // Inputs that have a default: a weight or a constant of the same name.
  TensorSpecs optional_inputs;
  // What the module does in training where the file's operator does not, by
  // that operator's first output. MakeTrainable puts these in its place.
  std::map<std::string, std::vector<OpDef>> training_ops;
};

// Names of weights, or shell patterns such as "layer1.*". Where both lists
// match a weight, the pattern with more literal characters decides.
struct WeightChoice {
  // These do not change. Batch normalisation whose statistics are frozen uses
  // them in training too.
  std::vector<std::string> freeze;
  // These are trained, although they are in doubt or `freeze` covers them. A
  // buffer must be named in full. Other weights keep their roles.
  std::vector<std::string> trainable;
};

// It is an error if a pattern matches no weight.
absl::StatusOr<Model> ChooseWeights(Model model, const WeightChoice& choice);

// Turns those of `names` that are `optional_inputs` into inputs like any other.
Model WithoutDefaults(Model model, const std::vector<std::string>& names);

struct Gradient {
  std::string of;    // The parameter's name.
  std::string blob;  // The parameter's name and "_grad", unless that is taken.
};

// Appends the operators that compute the gradients of the sum of `loss`'s
// elements. Only what leads to one of `parameters` is computed. Returns those
// that the loss depends on, in the order in which they become ready. On failure
// `net` is unchanged.
absl::StatusOr<std::vector<Gradient>> AddGradients(
    NetDef& net, std::string_view loss,
    const std::vector<std::string>& parameters,
    const OperatorRegistry& registry = OperatorRegistry::Standard());

struct TrainingNets {
  NetDef init;   // Creates all of State().
  NetDef train;  // One step: forward, backward and update.
  std::vector<std::string> parameters;
  std::vector<std::string> statistics;
  // kStepBlob, and for each parameter P either "P.momentum" (SGD with
  // momentum), or "P.exp_avg" and "P.exp_avg_sq" (AdamW).
  std::vector<std::string> optimizer_state;
  std::string loss;
  std::vector<Gradient> gradients;
  std::vector<std::string> frozen;
  std::map<std::string, std::string> aliases;

  // Returns `parameters`, `statistics`, `frozen` and `optimizer_state`
  // together, which is all that one step hands to the next. To resume, Feed
  // these blobs, before or after the nets are created.
  std::vector<std::string> State() const;
  // The parameters that the optimizer updates, in the model's order.
  std::vector<std::string> Trained() const;
  // The weights that never change: the parameters that the loss does not depend
  // on, and `frozen`.
  std::vector<std::string> Untrained() const;
};

absl::StatusOr<TrainingNets> MakeTrainingNets(
    const Model& model, const OptimizerOptions& optimizer,
    const OperatorRegistry& registry = OperatorRegistry::Standard());

// The forward pass with running statistics and without dropout. It reads the
// model's parameters and changes no state. It dequeues from `queue` and reports
// the end of each epoch; if `queue` is empty, its inputs are fed instead.
NetDef MakeEvaluationNet(const Model& model, std::string_view queue);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_MODEL_H_
