// ONNX operators that are defined by other ones, which an importer puts in
// their place. Their costs and gradients are then those of the parts.

#ifndef STOKER_NETS_OPS_EXPANSIONS_H_
#define STOKER_NETS_OPS_EXPANSIONS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "stoker/operator.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Returns the operators that replace Attention or Einsum, and any other
// operator unchanged. These three functions throw Error.
std::vector<OpDef> Expanded(const OpDef& op);
std::vector<OpDef> ExpandAttention(const OpDef& op);
std::vector<OpDef> ExpandEinsum(const OpDef& op);

// Collects the operators that replace one operator. Apply and the helpers after
// it add operators, and return the name of the blob with their result.
class OperatorParts {
 public:
  using Names = std::vector<std::string>;

  explicit OperatorParts(const OpDef& whole) : op_(whole) {}

  const OpDef& op() const { return op_; }
  // Throws Error unless the operator has the schema's arity and attributes.
  void Check(const OperatorSchema& signature) const;
  std::string Input(size_t index) const;  // Empty if it is left out.

  std::string Apply(std::string type, Names inputs, Attributes attributes = {});
  std::string Float(double value);
  std::string List(int64_t value);  // A constant list of one integer.
  std::string AsFloat(const std::string& x);
  // Sizes lists the sizes of x's axes from `start` to `end`, as the Shape
  // operator does. Product gives their product as a list of one.
  std::string Sizes(const std::string& x, int64_t start, int64_t end);
  std::string Product(const std::string& x, int64_t start, int64_t end);
  std::string Join(Names lists);
  std::string Reshape(const std::string& x, Names lists);
  std::string Permute(const std::string& x, const std::vector<int64_t>& perm);

  // Makes a blob one of the operator's outputs, unless that is left out.
  void Give(size_t output, const std::string& blob);
  std::vector<OpDef> Take() { return std::move(parts_); }

 private:
  const OpDef& op_;
  std::vector<OpDef> parts_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_EXPANSIONS_H_
