// Pieces that many gradient rules share.

#ifndef STOKER_NETS_OPS_GRADIENT_RULES_H_
#define STOKER_NETS_OPS_GRADIENT_RULES_H_

#include <functional>
#include <string>
#include <vector>

#include "stoker/operator.h"

namespace stoker::internal {

using GradientRule = std::function<absl::Status(GradientContext&)>;

// The rule of an operator whose outputs are integers, or step functions whose
// derivative is 0 almost everywhere. No gradient flows back through them.
struct NoGradient {
  absl::Status operator()(GradientContext& context) const;
};
bool StopsGradients(const OperatorSchema& schema);

// Adds an operator that writes the gradient of `input`, if that gradient is
// wanted.
void GiveGradient(GradientContext& context, size_t input, std::string type,
                  std::vector<std::string> inputs, Attributes attributes = {});
// Sums a blob down to the shape of `input`, and makes that the input's gradient
// if it is wanted.
void GiveSummed(GradientContext& context, size_t input,
                const std::string& grad);

// The next five functions add operators, and return the blob with the result.
std::string ScalarLike(GradientContext& context, double value,
                       const std::string& like);
// 1 where the two are equal and 0 elsewhere, in the type of the first.
std::string EqualMask(GradientContext& context, const std::string& a,
                      const std::string& b);
std::string ZeroMask(GradientContext& context, const std::string& blob);
std::string ZerosLike(GradientContext& context, const std::string& like);
// The gradient of output 0, taken back through a fused Relu.
std::string GradientBeforeRelu(GradientContext& context);
// Gives the gradient of a p-norm, y = sum(|x|^p)^(1/p). `spread` takes a blob
// of y's shape back to a shape that broadcasts to x's.
absl::Status GiveNormGradient(
    GradientContext& context, int64_t p,
    const std::function<std::string(const std::string&)>& spread);

// The gradient rule of an operator TYPE that has a gradient operator
// "TYPEGradient". That operator takes the gradient of output 0 followed by the
// forward inputs, and gives the gradient of input 0.
absl::Status AddGradientOperator(GradientContext& context);
// Derives the schema of that gradient operator, for a forward operator that is
// linear in input 0. Both use one kernel, which tells them apart by FirstInput.
OperatorSchema GradientSchemaOf(const OperatorSchema& schema);
// Derives the same schema, but one that accepts only a float32 gradient.
OperatorSchema Float32GradientSchemaOf(const OperatorSchema& schema);
// The index of the first forward input: 1 in a gradient operator, and 0
// otherwise.
size_t FirstInput(const OpDef& op);

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_GRADIENT_RULES_H_
