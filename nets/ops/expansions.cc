#include "nets/ops/expansions.h"

#include "nets/analysis/check.h"
#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"

namespace stoker::internal {

std::vector<OpDef> Expanded(const OpDef& op) {
  if (op.type == "Attention") return ExpandAttention(op);
  if (op.type == "Einsum") return ExpandEinsum(op);
  return {op};
}

void OperatorParts::Check(const OperatorSchema& signature) const {
  ThrowIfError(CheckSignature(op_, signature));
}

std::string OperatorParts::Input(size_t index) const {
  return index < op_.inputs.size() ? op_.inputs[index] : "";
}

std::string OperatorParts::Apply(std::string type, Names inputs,
                                 Attributes attributes) {
  std::string blob = Cat(op_.outputs[0], ".", type, parts_.size());
  parts_.push_back({std::move(type),
                    std::move(inputs),
                    {blob},
                    std::move(attributes),
                    op_.name});
  return blob;
}

std::string OperatorParts::Float(double value) {
  return Apply(
      "Constant", {},
      {{"value", Tensor::FromValues<float>({}, {static_cast<float>(value)})}});
}

std::string OperatorParts::List(int64_t value) {
  return Apply("Constant", {},
               {{"value", Tensor::FromValues<int64_t>({1}, {value})}});
}

std::string OperatorParts::AsFloat(const std::string& x) {
  return Apply("Cast", {x}, {{"to", "float32"}});
}

std::string OperatorParts::Sizes(const std::string& x, int64_t start,
                                 int64_t end) {
  return Apply("Shape", {x}, {{"start", start}, {"end", end}});
}

std::string OperatorParts::Product(const std::string& x, int64_t start,
                                   int64_t end) {
  return Apply("ReduceProd", {Join({List(1), Sizes(x, start, end)})});
}

std::string OperatorParts::Join(Names lists) {
  return Apply("Concat", std::move(lists), {{"axis", 0}});
}

std::string OperatorParts::Reshape(const std::string& x, Names lists) {
  return Apply("Reshape", {x, Join(std::move(lists))}, {{"allowzero", 1}});
}

std::string OperatorParts::Permute(const std::string& x,
                                   const std::vector<int64_t>& perm) {
  return Apply("Transpose", {x}, {{"perm", perm}});
}

void OperatorParts::Give(size_t output, const std::string& blob) {
  if (CountOutputs(op_, output, output + 1) == 0) return;
  parts_.push_back({"Identity", {blob}, {op_.outputs[output]}, {}, op_.name});
}

}  // namespace stoker::internal
