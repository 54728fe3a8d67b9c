// One operator of a created net, bound to its blobs.

#ifndef STOKER_NETS_EXECUTOR_STEP_H_
#define STOKER_NETS_EXECUTOR_STEP_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nets/executor/net_blob.h"
#include "nets/executor/plan_cache.h"
#include "stoker/net.h"
#include "stoker/operator.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// What the steps of a net and of its subgraphs share.
struct RunState {
  std::shared_ptr<Context> context;
  NetOptions options;  // Its backend is never null.
  // A CPU backend: `options.backend` itself, if that is on the CPU.
  std::shared_ptr<Backend> host;
  OperatorRegistry registry;
  Batch batch;
  int64_t plans_made = 0;
  int64_t calls = 0;  // How often Net::Run has been called.
  // The blob that counts a training net's steps; null in any other net. It is
  // read into `step` at most once in a run.
  const NetBlob* step_blob = nullptr;
  IntegerReader step_reader;
  std::optional<int64_t> step;
};

// Returns an error unless `tensor` has the spec's type and shape. A symbolic
// size matches any size.
absl::Status CheckDeclared(const std::string& blob, const Tensor& tensor,
                           const TensorSpec& spec);

// Runs one operator, and is the RunContext of its kernel. Each run finds or
// makes the plan for the inputs' shapes, and then calls the kernel, which
// allocates the outputs through this class.
//
// The kernel runs on the net's backend in every run, with three exceptions. If
// all inputs are constants, it runs only once. If the inputs and outputs are
// small and the host knows the inputs, it runs on the host. If those inputs
// also follow from shapes alone, it runs once for each plan.
class Step final : public RunContext {
 public:
  // A blob is null where an operand is left out. The arguments must outlive the
  // step.
  Step(const OpDef& op, std::shared_ptr<const OperatorSchema> schema,
       Graph& graph, const std::vector<NetBlob*>& inputs,
       const std::vector<NetBlob*>& outputs);

  // Creates the kernel. Each run checks the outputs against their specs in
  // `declared`.
  absl::Status Bind(const Workspace& workspace, const TensorSpecs& declared);

  // Runs the operator. It may throw as well as return an error.
  absl::Status Run();
  // Whether the outputs are constants that have been computed, so that the step
  // need not run again.
  bool folded() const { return folded_; }
  // Waits for what the kernel left unfinished, if anything.
  absl::Status Finish();
  bool unfinished() const { return wait_ != nullptr; }
  // Empties the outputs that share an input's memory, so that the input's
  // writer finds that memory free and uses it again.
  void ReleaseViews();
  // Ends a run. `put_back` says that the run found no batch in some queue. A
  // batch that this step dequeued then went unused, and its next run gives that
  // batch again.
  void EndRun(bool put_back);

  const OpDef& op() const { return op_; }

  // These two are for Loop and If, which have no plans and leave each blob on
  // the host or the device, wherever it is.
  const NetBlob* input_blob(size_t index) const;
  absl::Status ForwardOutput(size_t index, const NetBlob& from);
  // Like optional_output, with the given type and shape.
  Tensor* AllocateOutput(size_t index, DataType type, const Shape& shape);

  Backend& backend() override { return *backend_; }
  const Tensor* optional_input(size_t index) const override;
  std::span<const int64_t> input_values(size_t index) const override;
  const Shape& output_shape(size_t index) const override;
  Tensor* optional_output(size_t index) override;
  Tensor* SizedOutput(size_t index, const Shape& shape) override;
  void SetOutput(size_t index, Tensor tensor) override;
  const Batch& batch() const override;
  void set_batch(Batch batch) override;
  int64_t run_index() const override;
  int64_t repeat_index() const override;
  std::optional<int64_t> step() override;
  void FinishLater(std::function<absl::Status()> wait) override;

 private:
  struct Input {
    NetBlob* blob = nullptr;
    bool needs_values = false;
    bool shape_only = false;
    bool has_final_values = false;
    IntegerReader reader;
    mutable DeviceCopy device_copy;
  };
  struct Output {
    NetBlob* blob = nullptr;
    std::optional<TensorSpec> declared;
    bool in_place = false;
    bool written = false;  // Whether the current run has written it.
    bool is_view = false;
    Tensor taken;  // This output's tensor from the batch in `taken_`.
  };

  // The next three are defined in step_plan.cc.
  absl::Status ChoosePlan();
  absl::Status ReadSignature(bool with_contents);
  absl::StatusOr<StepPlan> MakePlan() const;

  absl::Status RunKernel();
  void KeepResults();
  bool HasOutput(size_t index) const {
    return index < outputs_.size() && outputs_[index].blob != nullptr;
  }
  absl::Status MakeUnshared(Tensor& tensor);

  const OpDef& op_;
  const std::shared_ptr<const OperatorSchema> schema_;
  Graph& graph_;
  RunState& state_;
  bool runs_subgraphs_ = false;  // If so, no plan gives the outputs' shapes.
  const bool runs_on_cpu_;
  Kernel kernel_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  // Whether results may be reused. It is cleared permanently once the kernel
  // uses anything but its inputs, such as the batch.
  mutable bool may_fold_;
  bool folded_ = false;

  std::vector<int64_t> signature_;
  PlanCache plans_;
  // The state of the current run.
  StepPlan* plan_ = nullptr;
  Backend* backend_;
  ValueOrigin origin_ = ValueOrigin::kData;
  bool on_host_ = false;

  std::function<absl::Status()> wait_;
  std::optional<Batch> taken_;  // The batch that the kernel dequeued.
  bool put_back_ = false;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_STEP_H_
