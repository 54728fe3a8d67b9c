#include "training/job_file/onnx_inputs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "nets/analysis/check.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Returns the end of an error message that suggests reader options to make the
// images fit, or "" if none would help.
std::string ImageAdvice(const TensorSpec& given, const TensorSpec& wanted) {
  const auto is_channels = [](const Expr& size) {
    return size == Expr(1) || size == Expr(3);
  };
  if (wanted.rank() != 4 || !is_channels(wanted.shape[1])) return "";
  SymbolicShape shape = given.shape;
  std::string options;
  if (!is_channels(shape[1]) && is_channels(shape[3])) {
    std::rotate(shape.begin() + 1, shape.begin() + 3, shape.end());
    options += ", layout = \"chw\"";
  }
  if (!is_channels(shape[1])) return "";
  if (shape[1] != wanted.shape[1]) {
    options += ", channels = " + wanted.shape[1].ToString();
  }
  const std::optional<int64_t> height = wanted.shape[2].number();
  const std::optional<int64_t> width = wanted.shape[3].number();
  if (height && width &&
      (shape[2] != Expr(*height) || shape[3] != Expr(*width))) {
    options += Cat(", size = \"", *height, "x", *width, "\"");
  }
  return options.empty() ? ""
                         : Cat("; images need the options", options.substr(1));
}

// Checks the sizes of a sample against those that `input` declares. Samples
// with a different number of axes pass, since they are reshaped later.
absl::Status CheckFitsInput(const TensorSpec& given, const NetDef& net,
                            const std::string& input) {
  const auto declared = net.declared.find(input);
  if (declared == net.declared.end()) return absl::OkStatus();
  const TensorSpec& wanted = declared->second;
  if (wanted.rank() != given.rank()) return absl::OkStatus();
  for (int axis = 1; axis < given.rank(); ++axis) {
    const std::optional<int64_t> size = given.shape[axis].number();
    if (size && wanted.shape[axis].number().value_or(*size) != *size) {
      return InvalidArgument("it takes ", wanted.Describe(),
                             ", but the data is ", given.Describe(),
                             ImageAdvice(given, wanted));
    }
  }
  return absl::OkStatus();
}

// Puts a normalisation before `input`, and returns the input that replaces it.
std::string NormalizeChannels(const Normalization& by, const std::string& input,
                              NetDef& net, InputPrelude& prelude) {
  auto declared = net.declared.extract(input);
  const TensorSpec* spec = declared ? &declared.mapped() : nullptr;
  const auto name = [&](const char* part) {
    return ClaimName(Cat(input, ".", part), prelude.taken);
  };
  std::string raw = name("raw");
  const std::string scales = name("scales");
  const std::string shifts = name("shifts");
  const std::string scaled = name("scaled");
  prelude.ops.insert(prelude.ops.begin(),
                     {{"Constant", {}, {scales}, {{"value", by.Scales(spec)}}},
                      {"Constant", {}, {shifts}, {{"value", by.Shifts(spec)}}},
                      {"Mul", {raw, scales}, {scaled}},
                      {"Add", {scaled, shifts}, {input}}});
  declared.key() = raw;
  net.declared.insert(std::move(declared));
  return raw;
}

// Replaces the model's `input` by one input for each blob, and adds operators
// that flatten those and concatenate them.
absl::Status JoinIntoInput(const BlobSpecs& data, const std::string& input,
                           const std::vector<std::string>& blobs,
                           const BatchInput& scaling, NetDef& net,
                           InputPrelude& prelude, TrainableOptions& options) {
  std::set<std::string>& taken = prelude.taken;
  std::vector<OpDef> ops;
  OpDef join = {"Concat", {}, {input}, {{"axis", 1}}};
  Expr width;
  for (const std::string& blob : blobs) {
    STOKER_ASSIGN_OR_RETURN(TensorSpec spec, data.Spec(blob));
    const std::string part = ClaimName(blob, taken);
    const std::string floats = ClaimName(blob + ".floats", taken);
    join.inputs.push_back(ClaimName(blob + ".row", taken));
    ops.push_back({"Rescale",
                   {part},
                   {floats},
                   {{"scale", scaling.scale}, {"shift", scaling.shift}}});
    ops.push_back({"Flatten", {floats}, {join.inputs.back()}, {{"axis", 1}}});
    net.inputs.push_back(part);
    net.declared[part] = spec;
    options.inputs[part] = {.blob = blob, .spec = spec};
    spec.shape[0] = 1;
    width = width + spec.num_elements();
  }
  const TensorSpec joined = {
      .shape = {net.declared.at(net.inputs.back()).shape[0], width}};
  if (const auto wanted = net.declared.extract(input)) {
    const TensorSpec& spec = wanted.mapped();
    if (spec.type != joined.type || spec.rank() != 2 ||
        (spec.shape[1].number() && spec.shape[1] != width)) {
      return InvalidArgument("it takes ", spec.Describe(), ", but the ",
                             blobs.size(), " blobs of `input` make ",
                             joined.Describe());
    }
  }
  std::erase(net.inputs, input);
  ops.push_back(std::move(join));
  prelude.ops.insert(prelude.ops.begin(), ops.begin(), ops.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> BlobsForInput(const NetPlan& plan,
                                                       const BlobSpecs& data,
                                                       const std::string& input,
                                                       bool is_alone) {
  const auto named = plan.model_inputs.find(input);
  if (named != plan.model_inputs.end() && !named->second.blob.empty()) {
    if (plan.input.empty()) return std::vector{named->second.blob};
    return InvalidArgument(named->second.place,
                           ".blob cannot be combined with `input`");
  }
  if (plan.input.empty() && (!is_alone || data.Has(input))) {
    return std::vector{input};
  }
  if (is_alone) return InputBlobs(plan, data);
  return InvalidArgument(plan.input_place,
                         " is for a model with one input; name each input's "
                         "blob as inputs.NAME.blob");
}

absl::Status AddModelInput(const BlobSpecs& data, size_t index,
                           const std::vector<std::string>& blobs,
                           const Normalization* by, NetDef& net,
                           InputPrelude& prelude, TrainableOptions& options) {
  std::string input = net.inputs[index];
  BatchInput batch = {.blob = blobs[0]};
  if (blobs.size() == 1) {
    STOKER_ASSIGN_OR_RETURN(batch.spec, data.Spec(batch.blob));
    STOKER_RETURN_IF_ERROR(CheckFitsInput(*batch.spec, net, input));
  }
  if (by != nullptr && by->is_uniform()) {
    batch.scale = by->scales[0];
    batch.shift = by->shifts[0];
  } else if (by != nullptr) {
    input = net.inputs[index] = NormalizeChannels(*by, input, net, prelude);
  }
  if (blobs.size() > 1) {
    return JoinIntoInput(data, input, blobs, batch, net, prelude, options);
  }
  options.inputs[input] = batch;
  return absl::OkStatus();
}

}  // namespace stoker::internal
