// Defining operators. An OperatorSchema describes one operator completely.
//
// A schema's functions may return an error or throw. Either way the caller gets
// a Status that names the operator. The contexts that they are given are valid
// during the call, and only Stoker implements those.

#ifndef STOKER_OPERATOR_H_
#define STOKER_OPERATOR_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/backend.h"
#include "stoker/batch.h"
#include "stoker/net_def.h"
#include "stoker/workspace.h"

namespace stoker {
#pragma GCC visibility push(default)

class Communicator;
class OperatorRegistry;

namespace internal {
class Graph;
}  // namespace internal

// What shape and cost rules work on. Sizes are symbols when a net is checked,
// and numbers when it first runs with some shapes.
struct ShapeContext {
  const OpDef& op;
  // One for each of op.inputs; empty where an optional one is left out.
  std::vector<std::optional<TensorSpec>> inputs;
  // The shape rule fills in what it knows, and may list more than op has.
  std::vector<std::optional<TensorSpec>> outputs;
  // The shape rule sets this if the kernel will give output 0 the memory of
  // input 0. If it is wrong, that costs a copy or some memory.
  bool is_view = false;
  const OperatorRegistry* registry = nullptr;  // For subgraphs' operators.

  // A symbol for a size that depends on data, named after the operator and
  // `what`. The kernel gives the size to RunContext::SizedOutput.
  Expr UnknownSize(std::string_view what) const;

  bool has_input(size_t index) const {
    return index < inputs.size() && inputs[index].has_value();
  }
  const TensorSpec& input(size_t index) const {
    return inputs.at(index).value();
  }
  const TensorSpec& output(size_t index) const {
    return outputs.at(index).value();
  }
};

// A multiply-add is 2 FLOPs. Arithmetic, comparisons and Relu are 1 an element,
// Softmax 3, Sigmoid 4 and Tanh 6. Moving or selecting data is 0.
struct OperatorCost {
  Expr flops;
  Expr matmul_conv_flops;  // The FLOPs of products alone, without biases.
};

// What a gradient rule uses to append operators to the backward pass.
class GradientContext {
 public:
  virtual ~GradientContext() = default;

  virtual const OpDef& op() const = 0;
  // The blob with an output's gradient; empty if the loss does not depend on
  // it. A gradient that the rule never asks for is an error.
  virtual std::string OutputGradient(size_t index) = 0;
  // Whether this input depends on a parameter, and so needs a gradient.
  virtual bool Wants(size_t index) const = 0;
  // The blob that the rule must write an input's gradient to; empty if it is
  // not wanted. An input that the rule never asks about has no gradient.
  virtual std::string InputGradient(size_t index) = 0;
  // The name of an optional output, which op() is made to write if it leaves it
  // out. That is how a forward pass keeps what the backward pass needs.
  virtual std::string RequestOutput(size_t index) = 0;

  virtual void Add(OpDef op) = 0;
  // Adds an operator with one new output, and returns its name.
  virtual std::string Apply(std::string type, std::vector<std::string> inputs,
                            Attributes attributes = {}) = 0;
};

// What a kernel uses to reach its inputs and outputs. A kernel that computes
// through backend() runs on any device.
class RunContext {
 public:
  virtual ~RunContext() = default;

  virtual Backend& backend() = 0;

  // Returns null if the input is left out.
  virtual const Tensor* optional_input(size_t index) const = 0;
  // input() and output() throw Error if the operand is left out.
  const Tensor& input(size_t index) const {
    return Present(optional_input(index));
  }
  // The values of one of the schema's `value_inputs`; none if it is left out.
  virtual std::span<const int64_t> input_values(size_t index) const = 0;

  // The shape that the shape rule gave for an output.
  virtual const Shape& output_shape(size_t index) const = 0;
  // Writable memory of that shape, or null if the output is left out. One that
  // is updated in place has its values; the others are uninitialised. Throws
  // Error on lack of memory.
  virtual Tensor* optional_output(size_t index) = 0;
  Tensor& output(size_t index) { return Present(optional_output(index)); }
  // Like optional_output, for an output whose shape rule gave an UnknownSize.
  // The kernel gives the shape, and the rule the type.
  virtual Tensor* SizedOutput(size_t index, const Shape& shape) = 0;
  // Makes an output share another tensor's memory instead.
  virtual void SetOutput(size_t index, Tensor tensor) = 0;

  // What this run last dequeued; a batch without blobs if nothing.
  virtual const Batch& batch() const = 0;
  virtual void set_batch(Batch batch) = 0;  // Internal to Stoker.
  // The number of earlier runs of this net, not counting those that met a
  // queue's timeout or the end of an epoch.
  virtual int64_t run_index() const = 0;
  // How often this operator has run before in this run of the outermost net. It
  // is 0 outside a Loop.
  virtual int64_t repeat_index() const = 0;
  // The number of finished steps, if the outermost net increments kStepBlob as
  // a training net does. Random numbers that are keyed by it and repeat_index()
  // are the same after a resume. It waits for a device, and may throw Error.
  virtual std::optional<int64_t> step() = 0;

  // For a kernel whose outputs are not ready when it returns. `wait` is called
  // once, before they are read or the run ends, even if the run fails.
  virtual void FinishLater(std::function<absl::Status()> wait) = 0;

 private:
  template <typename Operand>
  static Operand& Present(Operand* operand) {
    if (operand == nullptr) ThrowLeftOut();
    return *operand;
  }
  [[noreturn]] static void ThrowLeftOut() {
    throw Error(absl::InvalidArgumentError(
        "an input or output that it needs is left out"));
  }
};

// Runs one operator of one net, and may keep state between runs.
using Kernel = std::function<absl::Status(RunContext&)>;

// What an operator may look at while its net is being created.
struct KernelSetup {
  const OpDef& op;
  const Workspace& workspace;
  Communicator* communicator = nullptr;  // From the net's options.
  internal::Graph* graph = nullptr;      // Private to Loop and If.
};

struct Arity {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();
  size_t min = 1;  // The first `min` operands cannot be left out.
  size_t max = min;
};

struct OperatorSchema {
  std::string type;
  Arity inputs;
  Arity outputs;
  std::vector<std::string> attributes;  // Any other is an error.
  // Small integer or boolean inputs whose values the shape rule or the kernel
  // needs on the host, such as Reshape's shape.
  std::vector<size_t> value_inputs;
  // Inputs of which only the type and the shape are used. Their memory may have
  // gone to another blob, and may be on any device.
  std::vector<size_t> shape_inputs;
  // Whether an output may name an input, and so update it. Null: none may.
  std::function<bool(const OpDef&, size_t input, size_t output)> in_place;
  bool accepts_ragged = false;
  // Whether the same inputs may give other outputs, or the kernel has other
  // effects. If not, an operator on constants or shapes alone runs just once.
  bool stateful = false;

  // Checks the inputs, and gives the outputs' types and shapes.
  std::function<absl::Status(ShapeContext&)> shape;
  // Called after `shape`. Null: no arithmetic.
  std::function<OperatorCost(const ShapeContext&)> cost;
  // Null: differentiating through this operator is an error.
  std::function<absl::Status(GradientContext&)> gradient;
  // Called when a net is created, to read attributes and find other blobs.
  std::function<absl::StatusOr<Kernel>(const KernelSetup&)> kernel;
};

// A set of operators. Copy Standard() to add your own. Const calls are safe
// from several threads. A net keeps what it needs, so the registry may go.
class OperatorRegistry {
 public:
  static OperatorRegistry Standard();

  // The type must be new, and the schema have a shape rule and a kernel.
  absl::Status Add(OperatorSchema schema);
  absl::StatusOr<std::shared_ptr<const OperatorSchema>> Find(
      std::string_view type) const;
  std::vector<std::string> Types() const;  // Sorted.

 private:
  std::map<std::string, std::shared_ptr<const OperatorSchema>, std::less<>>
      schemas_;
};

// Checks `net`, and gives the spec of every blob that follows from its declared
// blobs and from `known`.
absl::StatusOr<TensorSpecs> InferSpecs(
    const NetDef& net, TensorSpecs known = {},
    const OperatorRegistry& registry = OperatorRegistry::Standard());

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_OPERATOR_H_
