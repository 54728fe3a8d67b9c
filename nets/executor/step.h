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
  NetOptions options;             // With a backend.
  std::shared_ptr<Backend> host;  // The same, if that is the CPU's.
  OperatorRegistry registry;
  Batch batch;
  int64_t plans_made = 0;
};

// An error unless `tensor` has the spec's type, and those sizes that are
// numbers.
absl::Status CheckDeclared(const std::string& blob, const Tensor& tensor,
                           const TensorSpec& spec);

// An operator runs on the net's backend, with three exceptions. If all its
// inputs are constants, it runs once. If they and its outputs are small and
// known to the host, it runs there. If they also follow from shapes alone, it
// runs once for each plan.
class Step final : public RunContext {
 public:
  // The blobs are null where one is left out. All must outlive the step.
  Step(const OpDef& op, std::shared_ptr<const OperatorSchema> schema,
       Graph& graph, const std::vector<NetBlob*>& inputs,
       const std::vector<NetBlob*>& outputs);

  // Makes the kernel. `declared` is what each run must check.
  absl::Status Bind(const Workspace& workspace, const TensorSpecs& declared);

  // It may throw.
  absl::Status Run();
  // Whether its outputs are there for good.
  bool folded() const { return folded_; }
  // Waits for what the kernel left unfinished, if anything.
  absl::Status Finish();
  bool unfinished() const { return wait_ != nullptr; }
  // Empties the outputs that share an input's memory, so that the input's
  // writer finds that memory free and uses it again.
  void ReleaseViews();
  // Ends a run. With `put_back`, a batch that this step took in it went unused,
  // and its next run gives that batch again.
  void EndRun(bool put_back);

  const OpDef& op() const { return op_; }

  // For Loop and If, which have no plans and leave blobs where they are.
  const NetBlob* input_blob(size_t index) const;
  absl::Status ForwardOutput(size_t index, const NetBlob& from);
  // As optional_output.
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
  void FinishLater(std::function<absl::Status()> wait) override;

 private:
  struct Input {
    NetBlob* blob = nullptr;
    bool needs_values = false;
    bool shape_only = false;
    bool has_final_values = false;
    IntegerReader reader;
    mutable DeviceTwin twin;
  };
  struct Output {
    NetBlob* blob = nullptr;
    std::optional<TensorSpec> declared;
    bool in_place = false;
    bool written = false;  // In this run.
    bool is_view = false;
    Tensor taken;  // What came with `taken_`.
  };

  // In step_plan.cc.
  absl::Status ChoosePlan();
  absl::Status ReadSignature(bool with_contents);
  absl::StatusOr<StepPlan> MakePlan() const;

  absl::Status RunKernel();
  void KeepResults();
  bool HasOutput(size_t index) const {
    return index < outputs_.size() && outputs_[index].blob != nullptr;
  }
  absl::Status Own(Tensor& tensor);

  const OpDef& op_;
  const std::shared_ptr<const OperatorSchema> schema_;
  Graph& graph_;
  RunState& state_;
  bool runs_subgraphs_ = false;  // Then no plan gives its outputs' shapes.
  const bool runs_on_cpu_;
  Kernel kernel_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  // Cleared for good if the kernel looks at anything but its inputs.
  mutable bool may_fold_;
  bool folded_ = false;

  std::vector<int64_t> signature_;
  PlanCache plans_;
  // Of this run.
  StepPlan* plan_ = nullptr;
  Backend* backend_;
  Origin origin_ = Origin::kData;
  bool on_host_ = false;

  std::function<absl::Status()> wait_;
  std::optional<Batch> taken_;  // The batch that the kernel dequeued.
  bool put_back_ = false;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_STEP_H_
