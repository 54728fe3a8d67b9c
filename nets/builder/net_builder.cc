#include "stoker/net_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <absl/strings/ascii.h>

#include "nets/analysis/check.h"
#include "nets/ops/optimize.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

OpDef FillOperator(const std::string& blob, const Shape& shape, double value) {
  return {
      "ConstantFill",
      {},
      {blob},
      {{"shape", std::vector(shape.begin(), shape.end())}, {"value", value}}};
}

}  // namespace
}  // namespace internal

TensorSpec BatchOf(DataType type, const Shape& sample) {
  TensorSpec spec{type, {Expr::Symbol("batch")}};
  spec.shape.insert(spec.shape.end(), sample.begin(), sample.end());
  return spec;
}

NetBuilder::NetBuilder(BuilderOptions options)
    : seed_(options.seed),
      registry_(options.registry.has_value() ? *std::move(options.registry)
                                             : OperatorRegistry::Standard()) {
  model_.init.name = options.name + ".init";
  model_.forward.name = std::move(options.name);
  AddState(internal::StepCounterInit());
}

std::string NetBuilder::Declare(const std::string& blob, TensorSpec spec) {
  if (written_.contains(blob) || specs_.contains(blob)) {
    status_.Update(internal::InvalidArgument(
        internal::Quoted(blob),
        " must be declared once, before it is written"));
  }
  specs_[blob] = spec;
  model_.forward.declared[blob] = std::move(spec);
  return blob;
}

void NetBuilder::Dequeue(const std::string& queue,
                         const std::vector<std::string>& blobs,
                         const DequeueOptions& options) {
  Add({"Dequeue",
       {},
       blobs,
       {{"queue", queue}, {"in_epoch", options.in_epoch ? 1 : 0}}});
}

std::string NetBuilder::Rescale(const std::string& x, double scale,
                                double shift) {
  return Apply("Rescale", {x}, {{"scale", scale}, {"shift", shift}});
}

std::string NetBuilder::Reshape(const std::string& x, const Shape& sample) {
  std::vector<int64_t> shape = {0};  // In ONNX, 0 keeps the input's size.
  shape.insert(shape.end(), sample.begin(), sample.end());
  return Apply("Reshape",
               {x, Constant(Tensor::FromValues({std::ssize(shape)}, shape))});
}

std::string NetBuilder::Flatten(const std::string& x) {
  return Apply("Flatten", {x});
}

std::string NetBuilder::FC(const std::string& x, int64_t units,
                           const FcOptions& options) {
  std::string name = NewName(options.name, "fc");
  const std::string flat = SpatialAxes(x) > 0 ? Flatten(x) : x;
  if (const std::optional<int64_t> features = Channels(name, flat)) {
    AddWeightedLayer({"Gemm", {flat}, {name}, {{"transB", 1}}},
                     {units, *features}, options.bias);
  }
  return name;
}

std::string NetBuilder::Conv(const std::string& x, int64_t filters,
                             int64_t size, const ConvOptions& options) {
  std::string name = NewName(options.name, "conv");
  const std::optional<int64_t> channels = Channels(name, x);
  if (!channels.has_value()) return name;
  const size_t axes = SpatialAxes(x);
  // Conv's shape rule reports an invalid number of groups later.
  Shape weights = {
      filters,
      std::max<int64_t>(1, *channels / std::max<int64_t>(options.groups, 1))};
  weights.insert(weights.end(), axes, size);
  AddWeightedLayer({"Conv",
                    {x},
                    {name},
                    {{"strides", std::vector(axes, options.stride)},
                     {"pads", std::vector(2 * axes, options.padding)},
                     {"dilations", std::vector(axes, options.dilation)},
                     {"group", options.groups}}},
                   weights, options.bias);
  return name;
}

std::string NetBuilder::MaxPool(const std::string& x, int64_t size,
                                const PoolOptions& options) {
  return Pool("MaxPool", x, size, options, {});
}

std::string NetBuilder::AveragePool(const std::string& x, int64_t size,
                                    const PoolOptions& options) {
  return Pool("AveragePool", x, size, options, {{"count_include_pad", 1}});
}

std::string NetBuilder::GlobalAveragePool(const std::string& x) {
  return Apply("GlobalAveragePool", {x});
}

std::string NetBuilder::BatchNorm(const std::string& x,
                                  const BatchNormOptions& options) {
  std::string name = NewName(options.name, "bn");
  const std::optional<int64_t> channels = Channels(name, x);
  if (!channels.has_value()) return name;
  const std::string mean = name + ".running_mean";
  const std::string variance = name + ".running_var";
  AddState(internal::FillOperator(mean, {*channels}, 0));
  AddState(internal::FillOperator(variance, {*channels}, 1));
  model_.statistics.insert(model_.statistics.end(), {mean, variance});
  Add({"BatchNormalization",
       {x, Parameter(name + ".weight", {*channels}, 1, 1),
        Parameter(name + ".bias", {*channels}, 0, 0), mean, variance},
       {name, mean, variance},
       {{"training_mode", 1},
        {"momentum", 1 - options.momentum},
        {"epsilon", options.epsilon},
        {"unbiased_running_var", 1}}});
  return name;
}

std::string NetBuilder::Dropout(const std::string& x, double ratio) {
  std::string name = NewName("", "dropout");
  if (!(ratio >= 0 && ratio < 1)) {
    status_.Update(internal::InvalidArgument(
        "the ratio of layer ", internal::Quoted(name), " is ", ratio,
        ", but must be at least 0 and below 1"));
  }
  Add({"Dropout",
       {x, Constant(Tensor::FromValues<float>({}, {static_cast<float>(ratio)})),
        Constant(Tensor::FromValues<bool>({}, {true})), kStepBlob},
       {name},
       {{"seed", BlobSeed(name)}}});
  return name;
}

std::string NetBuilder::SoftmaxCrossEntropy(const std::string& scores,
                                            const std::string& labels) {
  Add({"SoftmaxCrossEntropyLoss",
       {scores, labels},
       {kLossBlob, "", kLossSumBlob}});
  Keep(scores);
  SetLoss(kLossBlob);
  return kLossBlob;
}

std::string NetBuilder::Accuracy(const std::string& scores,
                                 const std::string& labels) {
  Add({"Accuracy", {scores, labels}, {kAccuracyBlob, kCorrectBlob}});
  return kAccuracyBlob;
}

void NetBuilder::Add(OpDef op) {
  for (const std::string& blob : op.inputs) {
    if (!blob.empty() && !IsVisible(blob)) {
      status_.Update(internal::InvalidArgument(
          internal::PlaceOf(model_.forward, op), ": ", internal::Quoted(blob),
          enclosed_.contains(blob)
              ? " exists only inside a loop or a branch"
              : " is neither declared nor written by an earlier operator"));
    }
  }
  if (Check(op)) model_.forward.ops.push_back(std::move(op));
}

std::string NetBuilder::Apply(const std::string& type,
                              std::vector<std::string> inputs,
                              Attributes attributes) {
  std::string name = NewName("", absl::AsciiStrToLower(type));
  Add({type, std::move(inputs), {name}, std::move(attributes)});
  return name;
}

std::string NetBuilder::Constant(Tensor value) {
  return Apply("Constant", {}, {{"value", std::move(value)}});
}

std::string NetBuilder::Parameter(const std::string& name, const Shape& shape,
                                  double low, double high) {
  AddState(low == high
               ? internal::FillOperator(name, shape, low)
               : OpDef{"RandomUniform",
                       {},
                       {name},
                       {{"shape", std::vector(shape.begin(), shape.end())},
                        {"low", low},
                        {"high", high},
                        {"seed", BlobSeed(name)}}});
  model_.parameters.push_back(name);
  return name;
}

void NetBuilder::SetLoss(const std::string& blob) {
  model_.loss = blob;
  Keep(blob);
}

void NetBuilder::Keep(const std::string& blob) {
  if (!IsVisible(blob)) {
    status_.Update(
        internal::InvalidArgument("net ", internal::Quoted(model_.forward.name),
                                  " has no blob ", internal::Quoted(blob)));
  }
  if (kept_.insert(blob).second) {
    model_.forward.outputs.push_back(blob);
  }
}

const TensorSpec* NetBuilder::Spec(const std::string& blob) const {
  const auto found = specs_.find(blob);
  return found != specs_.end() ? &found->second : nullptr;
}

absl::StatusOr<Model> NetBuilder::Build() const {
  STOKER_RETURN_IF_ERROR(status_);
  STOKER_RETURN_IF_ERROR(internal::ExternalInputs(model_.forward).status());
  // Blobs that no operator reads become outputs, since only the caller can use
  // them.
  Model model = model_;
  std::set<std::string> settled(model.forward.outputs.begin(),
                                model.forward.outputs.end());
  for (const OpDef& op : model.forward.ops) {
    settled.insert(op.inputs.begin(), op.inputs.end());
  }
  for (const OpDef& op : model.forward.ops) {
    for (const std::string& blob : op.outputs) {
      if (!blob.empty() && !settled.contains(blob)) {
        model.forward.outputs.push_back(blob);
      }
    }
  }
  return model;
}

std::string NetBuilder::NewName(const std::string& wanted,
                                const std::string& kind) {
  std::string name = wanted;
  while (name.empty() || (wanted.empty() &&
                          (written_.contains(name) || specs_.contains(name)))) {
    name = internal::Cat(kind, ++counts_[kind]);
  }
  return name;
}

bool NetBuilder::IsVisible(const std::string& blob) const {
  return (written_.contains(blob) || specs_.contains(blob)) &&
         !enclosed_.contains(blob);
}

size_t NetBuilder::SpatialAxes(const std::string& x) const {
  const TensorSpec* spec = Spec(x);
  return spec != nullptr ? std::max(spec->rank() - 2, 0) : 0;
}

std::optional<int64_t> NetBuilder::Channels(const std::string& layer,
                                            const std::string& x) {
  const TensorSpec* spec = Spec(x);
  if (spec != nullptr && spec->rank() >= 2 && spec->shape[1].number()) {
    return spec->shape[1].number();
  }
  status_.Update(internal::InvalidArgument(
      "layer ", internal::Quoted(layer),
      " needs the size of its input's second axis, but ", internal::Quoted(x),
      spec != nullptr ? " is " + spec->Describe()
                      : " has no known shape: declare the blob it comes from"));
  return std::nullopt;
}

void NetBuilder::AddState(OpDef fill) {
  if (Check(fill)) model_.init.ops.push_back(std::move(fill));
}

void NetBuilder::AddWeightedLayer(OpDef op, const Shape& weights, bool bias) {
  const std::string name = op.outputs[0];
  if (std::ranges::min(weights) < 1) {
    status_.Update(internal::InvalidArgument("layer ", internal::Quoted(name),
                                             " cannot have weights of shape ",
                                             ShapeToString(weights)));
    return;
  }
  double fan_in = 1;
  for (size_t axis = 1; axis < weights.size(); ++axis) {
    fan_in *= static_cast<double>(weights[axis]);
  }
  const double bound = 1 / std::sqrt(fan_in);
  op.inputs.push_back(Parameter(name + ".weight", weights, -bound, bound));
  if (bias) {
    op.inputs.push_back(Parameter(name + ".bias", {weights[0]}, -bound, bound));
  }
  Add(std::move(op));
}

std::string NetBuilder::Pool(const std::string& type, const std::string& x,
                             int64_t size, const PoolOptions& options,
                             Attributes attributes) {
  // With more padding, a window could hold padding alone, whose maximum is
  // -infinity.
  if (size > 0 && options.padding > size / 2) {
    status_.Update(internal::InvalidArgument(
        "the padding of the ", type, " of ", internal::Quoted(x), " is ",
        options.padding, ", but must be at most half of its size ", size));
  }
  const size_t axes = Spec(x) != nullptr ? SpatialAxes(x) : 2;
  attributes["kernel_shape"] = std::vector(axes, size);
  attributes["strides"] =
      std::vector(axes, options.stride != 0 ? options.stride : size);
  attributes["pads"] = std::vector(2 * axes, options.padding);
  return Apply(type, {x}, std::move(attributes));
}

// The key of the random numbers that belong to a blob.
int64_t NetBuilder::BlobSeed(const std::string& blob) const {
  return static_cast<int64_t>(CombineKeys({seed_, HashBytes(blob)}));
}

bool NetBuilder::Check(const OpDef& op) {
  if (!status_.ok()) return false;
  const std::vector<bool> in_place = internal::InPlaceOutputs(op);
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    const std::string& blob = op.outputs[i];
    if (!blob.empty() && !written_.insert(blob).second && !in_place[i]) {
      status_.Update(internal::InvalidArgument(
          "the name ", internal::Quoted(blob), " is taken"));
    }
  }
  if (status_.ok()) status_ = internal::CheckOperator(op, registry_, specs_);
  if (status_.ok()) return true;
  status_ = internal::Annotate(status_, internal::PlaceOf(model_.forward, op));
  return false;
}

}  // namespace stoker
