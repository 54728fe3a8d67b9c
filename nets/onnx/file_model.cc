#include "nets/onnx/file_model.h"

#include <algorithm>
#include <functional>

#include "nets/backend/shapes.h"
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

int64_t StoredTensor::size() const { return SizeFrom(shape, 0); }

std::span<const float> StoredTensor::floats() const {
  if (!values.has_value() || type != DataType::kFloat32) return {};
  return values->Span<float>();
}

bool StoredTensor::is_uniform() const {
  const std::span<const float> all = floats();
  return !all.empty() &&
         std::ranges::adjacent_find(all, std::not_equal_to()) == all.end();
}

const CallNote* FileModel::CallOf(const OpDef& op) const {
  const auto call =
      op.outputs.empty() ? calls.end() : calls.find(op.outputs[0]);
  return call == calls.end() || call->second.function.empty() ? nullptr
                                                              : &call->second;
}

}  // namespace stoker::internal
