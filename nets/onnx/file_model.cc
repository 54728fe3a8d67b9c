#include "nets/onnx/file_model.h"

#include <algorithm>

#include "workspace/base/text.h"

namespace stoker::internal {

void Obstacles::Add(const std::string& cause, std::string_view place) {
  Uses& uses = causes_[cause];
  if (uses.count++ == 0) uses.first_place = place;
}

std::string Obstacles::Describe() const {
  std::string text;
  for (const auto& [cause, uses] : causes_) {
    text += Cat("\n  ", cause);
    if (uses.first_place.empty()) continue;
    text +=
        Cat(" (at ", Quoted(uses.first_place),
            uses.count > 1 ? Cat(" and ", uses.count - 1, " more") : "", ")");
  }
  return text;
}

std::string NameOfNode(const OpDef& op) {
  const auto output = std::ranges::find_if_not(op.outputs, &std::string::empty);
  return op.name.empty() && output != op.outputs.end() ? *output : op.name;
}

OpDef StoredTensor::Operator(const std::string& blob) const {
  if (values.has_value()) return {"Constant", {}, {blob}, {{"value", *values}}};
  return {"ConstantFill",
          {},
          {blob},
          {{"shape", std::vector(shape.begin(), shape.end())},
           {"dtype", std::string(DataTypeName(type))}}};
}

}  // namespace stoker::internal
