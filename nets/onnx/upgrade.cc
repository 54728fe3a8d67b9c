#include "nets/onnx/upgrade.h"

#include <string_view>
#include <utility>

#include "nets/analysis/check.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Before these versions, each operator had another meaning, which its
// attributes do not reveal. Other old forms are refused because they have
// unknown attributes.
constexpr std::pair<std::string_view, int64_t> kOldestVersions[] = {
    {"DFT", 20},  {"GridSample", 20}, {"GroupNormalization", 21},
    {"PRelu", 7}, {"Resize", 11},     {"RoiAlign", 16},
    {"Selu", 6},  {"Tile", 6}};

// An attribute that became an input in version `since`.
struct MovedAttribute {
  std::string_view type;
  int64_t since;
  const char* attribute;
  size_t input;
};
constexpr MovedAttribute kMovedAttributes[] = {
    {"Clip", 11, "min", 1},      {"Clip", 11, "max", 2},
    {"Dropout", 12, "ratio", 1}, {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2},     {"Reshape", 5, "shape", 1},
    {"Slice", 10, "starts", 1},  {"Slice", 10, "ends", 2},
    {"Slice", 10, "axes", 3},    {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1},  {"TopK", 10, "k", 1},
    {"Unsqueeze", 13, "axes", 1}};

// A number becomes a scalar, and a list a vector.
Tensor AttributeTensor(const OpDef& op, const std::string& key) {
  const Attribute& value = op.attributes.at(key);
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return Tensor::FromValues<int64_t>({}, {*number});
  }
  if (const auto* number = std::get_if<double>(&value)) {
    return Tensor::FromValues<float>({}, {static_cast<float>(*number)});
  }
  if (const auto* list = std::get_if<std::vector<double>>(&value)) {
    return Tensor::FromValues<float>({std::ssize(*list)},
                                     {list->begin(), list->end()});
  }
  const std::vector<int64_t> list = op.Ints(key);
  return Tensor::FromValues({std::ssize(list)}, list);
}

class Upgrade {
 public:
  Upgrade(OpDef op, int64_t version, FileModel& model, std::vector<OpDef>& ops)
      : op_(std::move(op)), version_(version), model_(model), ops_(ops) {}

  void Append() && {
    if (version_ > kNewestOpset) {
      model_.obstacles.Add(
          Cat("opset ", version_, "; the newest known is ", kNewestOpset));
    }
    for (const auto& [type, oldest] : kOldestVersions) {
      if (Before(type, oldest)) RefuseForm();
    }
    while (!op_.inputs.empty() && op_.inputs.back().empty()) {
      op_.inputs.pop_back();
    }
    DropOldHints();
    if (op_.type == "Constant") GiveConstantItsValue();
    if (op_.type == "Scatter") op_.type = "ScatterElements";
    if (Before("Concat", 4)) op_.attributes.emplace("axis", 1);
    if (Before("BatchNormalization", 14) && op_.outputs.size() > 1) {
      op_.attributes["training_mode"] = 1;
    }
    if (Before("OneHot", 11) && !op_.inputs.empty())
      PutNegativeIndicesOutside();
    for (const MovedAttribute& moved : kMovedAttributes) {
      if (Before(moved.type, moved.since) && op_.Has(moved.attribute)) {
        MakeInput(moved.attribute, moved.input);
      }
    }
    if (Before("Softmax", 13) || Before("LogSoftmax", 13) ||
        Before("Hardmax", 13)) {
      AppendOverTrailingAxes();
    } else {
      ops_.push_back(WithCaptures(std::move(op_)));
    }
  }

 private:
  bool Before(std::string_view type, int64_t version) const {
    return op_.type == type && version_ < version;
  }

  void RefuseForm() {
    model_.obstacles.Add(
        Cat("operator ", Quoted(op_.type), " as opset ", version_, " has it"),
        NameOfNode(op_));
  }

  std::string NewBlob(std::string_view role) {
    return ClaimName(Cat(NameOfNode(op_), ".", role), model_.names);
  }

  // Removes attributes of the first opsets where their values state what is now
  // the default.
  void DropOldHints() {
    if (version_ < 6) op_.attributes.erase("consumed_inputs");
    if (version_ < 7 && (!op_.Has("axis") || op_.Int("broadcast", 0) == 0) &&
        op_.attributes.erase("broadcast") > 0) {
      op_.attributes.erase("axis");
    }
    if (Before("BatchNormalization", 9) && op_.Int("spatial", 1) == 1) {
      op_.attributes.erase("spatial");
    }
    if (Before("BatchNormalization", 7) || Before("Dropout", 7)) {
      if (op_.Int("is_test", 0) == 0) RefuseForm();
      op_.attributes.erase("is_test");
    }
  }

  void GiveConstantItsValue() {
    for (const char* key :
         {"value_int", "value_ints", "value_float", "value_floats"}) {
      if (!op_.Has(key) || op_.Has("value")) continue;
      op_.attributes["value"] = AttributeTensor(op_, key);
      op_.attributes.erase(key);
    }
  }

  void MakeInput(const std::string& key, size_t input) {
    if (op_.inputs.size() <= input) op_.inputs.resize(input + 1);
    Tensor value = AttributeTensor(op_, key);
    if (op_.type == "TopK") value = ValueOrThrow(value.Reshaped({1}));
    op_.attributes.erase(key);
    op_.inputs[input] = Prepend("Constant", key, {}, {{"value", value}});
  }

  // Adds an operator ahead of this one, and returns its output.
  std::string Prepend(std::string type, std::string_view role,
                      std::vector<std::string> inputs,
                      Attributes attributes = {}) {
    ops_.push_back({std::move(type),
                    std::move(inputs),
                    {NewBlob(role)},
                    std::move(attributes)});
    return ops_.back().outputs[0];
  }

  // Before opset 11, a negative index gave OneHot a row of "off" values,
  // whereas it now counts from the end. This moves such indices out of range.
  void PutNegativeIndicesOutside() {
    const auto number = [&](std::string_view role, int64_t value) {
      return Prepend("Constant", role, {},
                     {{"value", Tensor::FromValues<int64_t>({}, {value})}});
    };
    const std::string whole =
        Prepend("Cast", "whole", {op_.inputs[0]}, {{"to", "int64"}});
    const std::string negative =
        Prepend("Less", "negative", {whole, number("zero", 0)});
    op_.inputs[0] = Prepend("Where", "indices",
                            {negative, number("outside", INT64_MAX), whole});
  }

  // Before opset 13, Softmax, LogSoftmax and Hardmax treated all axes from
  // `axis` on as one.
  void AppendOverTrailingAxes() {
    const int64_t axis = op_.Int("axis", 1);
    op_.attributes["axis"] = -1;
    if (axis == -1 || op_.inputs.size() != 1 || op_.outputs.size() != 1) {
      ops_.push_back(std::move(op_));
      return;
    }
    const OpDef flatten{
        "Flatten", op_.inputs, {NewBlob("rows")}, {{"axis", axis}}};
    const OpDef restore{
        "ReshapeLike", {NewBlob("flat"), op_.inputs[0]}, op_.outputs};
    op_.inputs = flatten.outputs;
    op_.outputs = {restore.inputs[0]};
    ops_.insert(ops_.end(), {flatten, op_, restore});
  }

  OpDef op_;
  const int64_t version_;
  FileModel& model_;
  std::vector<OpDef>& ops_;
};

}  // namespace

void AppendUpgraded(OpDef op, int64_t version, FileModel& model,
                    std::vector<OpDef>& ops) {
  Upgrade(std::move(op), version, model, ops).Append();
}

}  // namespace stoker::internal
