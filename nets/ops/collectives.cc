// Allreduce. It starts the operation and lets the net go on, up to the first
// operator that reads one of its outputs.

#include <algorithm>
#include <memory>

#include "nets/ops/rules.h"
#include "stoker/communicator.h"

namespace stoker::internal {
namespace {

ReduceOp ReadReduceOp(const OpDef& op) {
  const std::string name = op.String("op", "sum");
  if (name == "average") return ReduceOp::kAverage;
  if (name == "min") return ReduceOp::kMin;
  if (name == "max") return ReduceOp::kMax;
  Require(name == "sum", "op is ", Quoted(name),
          ", but must be sum, average, min or max");
  return ReduceOp::kSum;
}

void RequirePairs(const OpDef& op) {
  Require(CountOutputs(op, 0, Arity::kAny) == std::ssize(op.inputs) &&
              op.outputs.size() == op.inputs.size() &&
              std::ranges::count(op.inputs, "") == 0,
          "it needs one output for each input");
}

class AllreduceRunner {
 public:
  explicit AllreduceRunner(const KernelSetup& setup)
      : communicator_(*setup.communicator),
        name_(setup.op.String("name", setup.op.outputs[0])),
        op_(ReadReduceOp(setup.op)),
        count_(setup.op.outputs.size()) {}

  absl::Status Start(RunContext& run) {
    tensors_.clear();
    for (size_t i = 0; i < count_; ++i) {
      Tensor& tensor = run.output(i);
      if (&tensor != &run.input(i)) {
        STOKER_RETURN_IF_ERROR(run.backend().Copy(run.input(i), tensor));
      }
      tensors_.push_back(tensor);
    }
    pending_ = communicator_.GroupedAllreduceAsync(name_, tensors_, op_);
    // Drop the references to the tensors, or the next run could not reuse their
    // memory.
    tensors_.clear();
    run.FinishLater([this] { return std::exchange(pending_, {}).Wait(); });
    return absl::OkStatus();
  }

 private:
  Communicator& communicator_;
  const std::string name_;
  const ReduceOp op_;
  const size_t count_;
  std::vector<Tensor> tensors_;
  PendingCollective pending_;
};

}  // namespace

Schemas CollectiveOperators() {
  return {{.type = "Allreduce",
           .inputs = {1, Arity::kAny},
           .outputs = {1, Arity::kAny},
           .attributes = {"name", "op"},
           .in_place = [](const OpDef& /*op*/, size_t input,
                          size_t output) { return input == output; },
           .stateful = true,
           .shape =
               [](ShapeContext& context) {
                 RequirePairs(context.op);
                 for (size_t i = 0; i < context.inputs.size(); ++i) {
                   const TensorSpec& x = NumberInput(context, i);
                   context.outputs.emplace_back(TensorSpec{x.type, x.shape});
                 }
                 return absl::OkStatus();
               },
           .kernel = [](const KernelSetup& setup) -> Kernel {
             RequirePairs(setup.op);
             Require(setup.communicator != nullptr,
                     "the net's options have no communicator");
             return [runner = std::make_shared<AllreduceRunner>(setup)](
                        RunContext& run) { return runner->Start(run); };
           }}};
}

}  // namespace stoker::internal
