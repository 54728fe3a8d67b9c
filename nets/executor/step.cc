#include "nets/executor/step.h"

#include <algorithm>
#include <utility>

#include "nets/analysis/check.h"
#include "nets/executor/graph.h"
#include "nets/ops/temporaries.h"
#include "stoker/model.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Allocates exactly `bytes` for a long-lived tensor, where a pool's size
// classes would waste memory.
absl::Status AllocateLongLived(DataType type, const Shape& shape, size_t bytes,
                               MemoryPool& pool, Tensor& tensor) {
  STOKER_ASSIGN_OR_RETURN(Buffer buffer, pool.AllocateExact(bytes));
  STOKER_ASSIGN_OR_RETURN(tensor,
                          Tensor::FromBuffer(type, shape, std::move(buffer)));
  return absl::OkStatus();
}

// The size of a dense tensor in bytes. It is 0 for strings, and for a shape
// that no tensor can have.
size_t DenseBytes(DataType type, const Shape& shape) {
  auto bytes = static_cast<int64_t>(DataTypeSize(type));
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return 0;
  }
  return type == DataType::kBytes ? 0 : bytes;
}

}  // namespace

absl::Status CheckDeclared(const std::string& blob, const Tensor& tensor,
                           const TensorSpec& spec) {
  const auto fits = [](int64_t size, const Expr& declared) {
    return declared.number().value_or(size) == size;
  };
  if (tensor.type() == spec.type &&
      std::ranges::equal(tensor.shape(), spec.shape, fits)) {
    return absl::OkStatus();
  }
  return InvalidArgument(Quoted(blob), " is ", tensor.Describe(),
                         ", but was declared as ", spec.Describe());
}

Step::Step(const OpDef& op, std::shared_ptr<const OperatorSchema> schema,
           Graph& graph, const std::vector<NetBlob*>& inputs,
           const std::vector<NetBlob*>& outputs)
    : op_(op),
      schema_(std::move(schema)),
      graph_(graph),
      state_(graph.state()),
      runs_on_cpu_(state_.options.backend->device().is_cpu()),
      inputs_(inputs.size()),
      outputs_(outputs.size()),
      may_fold_(MayFold(op, *schema_)),
      plans_(state_.options.max_plans),
      backend_(state_.options.backend.get()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs_[i].blob = inputs[i];
    inputs_[i].needs_values = std::ranges::count(schema_->value_inputs, i) > 0;
    inputs_[i].shape_only = std::ranges::count(schema_->shape_inputs, i) > 0;
  }
  const std::vector<bool> in_place = InPlaceOutputs(op);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs_[i].blob = outputs[i];
    outputs_[i].in_place = in_place[i];
    // A published output cannot be folded, since others may write to the
    // Workspace between runs.
    if (outputs[i] != nullptr && outputs[i]->published) may_fold_ = false;
  }
}

absl::Status Step::Bind(const Workspace& workspace,
                        const TensorSpecs& declared) {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const auto spec = declared.find(op_.outputs[i]);
    if (spec != declared.end()) outputs_[i].declared = spec->second;
  }
  const size_t subgraphs = graph_.subgraph_count();
  return CallCatching([&] {
    STOKER_ASSIGN_OR_RETURN(
        kernel_, schema_->kernel(
                     {op_, workspace, state_.options.communicator, &graph_}));
    runs_subgraphs_ = graph_.subgraph_count() > subgraphs;
    return absl::OkStatus();
  });
}

absl::Status Step::Run() {
  if (std::exchange(put_back_, false) && taken_.has_value()) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      SetOutput(i, outputs_[i].taken);
    }
    state_.batch = *taken_;
    return absl::OkStatus();
  }
  if (runs_subgraphs_) return RunKernel();
  STOKER_RETURN_IF_ERROR(ChoosePlan());
  if (plan_->results.empty()) {
    STOKER_RETURN_IF_ERROR(RunKernel());
    if (origin_ != ValueOrigin::kData) KeepResults();
    return absl::OkStatus();
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!HasOutput(i)) continue;
    *outputs_[i].blob->tensor = plan_->results[i];
    outputs_[i].blob->origin = origin_;
  }
  return absl::OkStatus();
}

absl::Status Step::RunKernel() {
  for (Output& output : outputs_) {
    output.written = false;
    if (output.blob != nullptr) output.blob->origin = origin_;
  }
  STOKER_RETURN_IF_ERROR(kernel_(*this));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    if (output.blob == nullptr) continue;
    const Tensor& tensor = *output.blob->tensor;
    if (taken_.has_value()) output.taken = tensor;
    if (!output.written && !output.in_place) {
      return absl::InternalError(
          Cat("its kernel did not write ", Quoted(op_.outputs[i])));
    }
    if (output.declared.has_value()) {
      STOKER_RETURN_IF_ERROR(
          CheckDeclared(op_.outputs[i], tensor, *output.declared));
    }
  }
  if (!unfinished()) return absl::OkStatus();
  // The next operators may reuse the arena's memory, so a kernel that is still
  // using it must finish now.
  const auto in_arena = [&](const auto& side) {
    return side.blob != nullptr && graph_.arena().Holds(*side.blob->tensor);
  };
  return std::ranges::any_of(inputs_, in_arena) ||
                 std::ranges::any_of(outputs_, in_arena)
             ? Finish()
             : absl::OkStatus();
}

void Step::KeepResults() {
  if (!may_fold_)
    origin_ = on_host_ ? ValueOrigin::kCounter : ValueOrigin::kData;
  folded_ = origin_ == ValueOrigin::kConstant;
  for (Output& output : outputs_) {
    if (origin_ == ValueOrigin::kShapes) {
      plan_->results.push_back(output.blob != nullptr ? *output.blob->tensor
                                                      : Tensor());
    }
    if (output.blob != nullptr) output.blob->origin = origin_;
    if (folded_) output.is_view = false;
  }
}

absl::Status Step::Finish() {
  return unfinished() ? CallCatching(std::exchange(wait_, nullptr))
                      : absl::OkStatus();
}

void Step::ReleaseViews() {
  for (Output& output : outputs_) {
    if (std::exchange(output.is_view, false)) *output.blob->tensor = Tensor();
  }
}

void Step::EndRun(bool put_back) {
  if (!taken_.has_value()) return;
  // `put_back_` is still set if this run ended before it reached this step.
  put_back_ = put_back_ || put_back;
  if (put_back_) return;
  for (Output& output : outputs_) output.taken = Tensor();
  taken_.reset();
}

const NetBlob* Step::input_blob(size_t index) const {
  return index < inputs_.size() ? inputs_[index].blob : nullptr;
}

absl::Status Step::ForwardOutput(size_t index, const NetBlob& from) {
  if (!HasOutput(index)) return absl::OkStatus();
  const Tensor& tensor = *from.tensor;
  NetBlob& blob = *outputs_[index].blob;
  if (from.on_host() && blob.published) {
    return backend().Copy(
        tensor, *AllocateOutput(index, tensor.type(), tensor.shape()));
  }
  SetOutput(index, tensor);
  if (from.on_host()) blob.origin = ValueOrigin::kCounter;
  return absl::OkStatus();
}

const Tensor* Step::optional_input(size_t index) const {
  const NetBlob* blob = input_blob(index);
  if (blob == nullptr) return nullptr;
  const Input& input = inputs_[index];
  if (runs_on_cpu_ || on_host_ || input.shape_only || !blob->on_host()) {
    return blob->tensor.get();
  }
  return &input.device_copy.Of(*backend_, *blob->tensor);
}

std::span<const int64_t> Step::input_values(size_t index) const {
  if (index >= inputs_.size()) return {};
  return inputs_[index].reader.values();
}

const Shape& Step::output_shape(size_t index) const {
  if (plan_ != nullptr) {
    const std::optional<Shape>& shape = plan_->outputs.at(index).shape;
    if (shape.has_value()) return *shape;
  }
  throw Error(absl::InternalError(
      Cat("its shape rule gave no shape for ", Quoted(op_.outputs[index]))));
}

Tensor* Step::optional_output(size_t index) {
  if (!HasOutput(index)) return nullptr;
  Output& output = outputs_[index];
  if (output.written) return output.blob->tensor.get();
  if (!output.in_place) return SizedOutput(index, output_shape(index));
  ThrowIfError(MakeUnshared(*output.blob->tensor));
  output.written = true;
  return output.blob->tensor.get();
}

// Makes `tensor` safe to update in place, by copying it if its memory is shared
// or read-only. Whoever shares the memory, such as the caller who fed it, keeps
// the old values.
absl::Status Step::MakeUnshared(Tensor& tensor) {
  MemoryPool& pool = backend().pool();
  if (!tensor.is_read_only() && tensor.buffer().IsReusableIn(pool)) {
    return absl::OkStatus();
  }
  Tensor own;
  STOKER_RETURN_IF_ERROR(

      graph_.runs() == 0
          ? AllocateLongLived(tensor.type(), tensor.shape(), tensor.num_bytes(),
                              pool, own)
          : own.Reallocate(tensor.type(), tensor.shape(), &pool));
  STOKER_RETURN_IF_ERROR(backend().Copy(tensor, own));
  tensor = std::move(own);
  return absl::OkStatus();
}

Tensor* Step::SizedOutput(size_t index, const Shape& shape) {
  if (!HasOutput(index)) return nullptr;
  if (plan_ != nullptr) {
    const std::optional<DataType>& type = plan_->outputs[index].type;
    if (type.has_value()) return AllocateOutput(index, *type, shape);
  }
  throw Error(absl::InternalError(
      Cat("its shape rule gave no type for ", Quoted(op_.outputs[index]))));
}

Tensor* Step::AllocateOutput(size_t index, DataType type, const Shape& shape) {
  if (!HasOutput(index)) return nullptr;
  NetBlob& blob = *outputs_[index].blob;
  Tensor& tensor = *blob.tensor;
  const size_t bytes = DenseBytes(type, shape);
  const auto is_temporary = [&] {
    return blob.kind == Lifetime::Kind::kTemporary &&
           origin_ == ValueOrigin::kData && bytes > 0;
  };
  if (is_temporary() && bytes > blob.capacity) {
    ThrowIfError(graph_.MakeRoom(op_.outputs[index], type, shape));
  }
  if (is_temporary() && bytes <= blob.capacity) {
    ThrowIfError(graph_.arena().Place(blob, type, shape));
  } else if (is_temporary()) {  // The layout was put off.
    tensor = ValueOrThrow(Tensor::Allocate(type, shape, &backend().pool()));
  } else if (graph_.runs() == 0 && tensor.data() == nullptr && bytes > 0 &&
             !on_host_) {
    ThrowIfError(
        AllocateLongLived(type, shape, bytes, backend().pool(), tensor));
  } else if (bytes > 0 && bytes <= tensor.buffer().capacity() / 2 &&
             tensor.buffer().IsReusableIn(backend().pool())) {
    // Keep the larger buffer. Reallocate would trade it for a smaller one,
    // which the pool might have to allocate.
    tensor = ValueOrThrow(Tensor::FromBuffer(type, shape, tensor.buffer()));
  } else {
    ThrowIfError(tensor.Reallocate(type, shape, &backend().pool()));
  }
  outputs_[index].written = true;
  outputs_[index].is_view = false;
  return &tensor;
}

void Step::SetOutput(size_t index, Tensor tensor) {
  if (!HasOutput(index)) return;
  Output& output = outputs_[index];
  if (graph_.arena().Holds(tensor)) {
    // The arena reserves memory for a view only if the layout predicted that
    // view. Any other tensor in the arena must be copied.
    const NetBlob* source = input_blob(0);
    if (output.blob->kind != Lifetime::Kind::kView || source == nullptr ||
        tensor.data() != source->tensor->data()) {
      ThrowIfError(backend().Copy(
          tensor, *AllocateOutput(index, tensor.type(), tensor.shape())));
      return;
    }
  }
  output.written = true;
  output.is_view = !inputs_.empty() && !output.in_place;
  *output.blob->tensor = std::move(tensor);
}

const Batch& Step::batch() const {
  may_fold_ = false;
  return state_.batch;
}

void Step::set_batch(Batch batch) {
  may_fold_ = false;
  taken_ = batch;
  state_.batch = std::move(batch);
}

int64_t Step::run_index() const {
  may_fold_ = false;
  return graph_.runs();
}

int64_t Step::repeat_index() const {
  may_fold_ = false;
  return graph_.repeats();
}

std::optional<int64_t> Step::step() {
  may_fold_ = false;
  if (state_.step_blob != nullptr && !state_.step.has_value()) {
    state_.step = ValueOrThrow(state_.step_reader.ReadOne(
        *state_.options.backend, *state_.step_blob->tensor, kStepBlob));
  }
  return state_.step;
}

void Step::FinishLater(std::function<absl::Status()> wait) {
  may_fold_ = false;
  wait_ = std::move(wait);
}

}  // namespace stoker::internal
