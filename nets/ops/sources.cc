// Operators that bring data into a net: batches and constants.

#include <map>
#include <memory>

#include "nets/ops/rules.h"
#include "nets/ops/values.h"
#include "stoker/blobs_queue.h"

namespace stoker::internal {
namespace {

absl::StatusOr<Kernel> DequeueKernel(const KernelSetup& setup) {
  const OpDef& op = setup.op;
  STOKER_ASSIGN_OR_RETURN(std::shared_ptr<BlobsQueue> queue,
                          setup.workspace.Get<BlobsQueue>(op.String("queue")));
  const std::vector<std::string> wanted =
      op.Has("blobs") ? op.Strings("blobs") : op.outputs;
  Require(wanted.size() == op.outputs.size(), "it names ", wanted.size(),
          " blobs for ", op.outputs.size(), " outputs");
  const std::vector<std::string>& offered = queue->blobs();
  std::map<std::string_view, size_t> indices;
  for (size_t i = 0; i < offered.size(); ++i) indices.emplace(offered[i], i);
  std::vector<size_t> places;
  for (const std::string& blob : wanted) {
    const auto index = indices.find(blob);
    if (index == indices.end()) {
      return InvalidArgument("queue ", Quoted(queue->name()), " has no blob ",
                             Quoted(blob), "; it has ", QuotedList(offered));
    }
    places.push_back(index->second);
  }
  std::optional<absl::Duration> timeout;
  if (op.Has("timeout_s")) {
    const double seconds = op.Float("timeout_s");
    Require(seconds >= 0, "timeout_s is ", seconds, ", but must be at least 0");
    timeout = absl::Seconds(seconds);
  }
  const bool in_epoch = op.Int("in_epoch", 0) != 0;

  return [queue, places, timeout, in_epoch](RunContext& run) {
    STOKER_ASSIGN_OR_RETURN(Batch batch, in_epoch
                                             ? queue->DequeueInEpoch(timeout)
                                             : queue->Dequeue(timeout));
    for (size_t i = 0; i < places.size(); ++i) {
      run.SetOutput(i, batch.tensors()[places[i]]);
    }
    run.set_batch(std::move(batch));
    return absl::OkStatus();
  };
}

absl::Status ConstantShape(ShapeContext& context) {
  const Tensor& value = context.op.TensorValue("value");
  Require(!value.is_ragged() && value.type() != DataType::kBytes &&
              value.device().is_cpu(),
          "its value must be dense numbers on the host, not ",
          value.Describe());
  return Outputs(context, {SpecWithValues(value)});
}

absl::StatusOr<Kernel> ConstantKernel(const KernelSetup& setup) {
  return [value = setup.op.TensorValue("value"),
          placed = false](RunContext& run) mutable {
    // A read-only value, such as a file's weights, needs no copy if it is on
    // the right device.
    if (!placed &&
        (!value.is_read_only() || value.device() != run.backend().device())) {
      STOKER_ASSIGN_OR_RETURN(
          Buffer memory, run.backend().pool().AllocateExact(value.num_bytes()));
      STOKER_ASSIGN_OR_RETURN(
          Tensor copy,
          Tensor::FromBuffer(value.type(), value.shape(), std::move(memory)));
      STOKER_RETURN_IF_ERROR(run.backend().Copy(value, copy));
      value = std::move(copy);
      value.MakeReadOnly();
      placed = true;
    }
    run.SetOutput(0, value);
    return absl::OkStatus();
  };
}

absl::Status FillShape(ShapeContext& context) {
  TensorSpec spec{context.op.Type("dtype", DataType::kFloat32)};
  Require(spec.type != DataType::kBytes, "it cannot make strings");
  if (context.has_input(0)) {
    spec.shape = context.input(0).shape;
  } else {
    for (const int64_t size : context.op.Ints("shape")) {
      Require(size >= 0, "a size cannot be ", size);
      spec.shape.emplace_back(size);
    }
  }
  return Outputs(context, {spec});
}

absl::StatusOr<Kernel> FillKernel(const KernelSetup& setup) {
  return [value = setup.op.Float("value", 0)](RunContext& run) {
    return run.backend().Fill(value, run.output(0));
  };
}

}  // namespace

Schemas SourceOperators() {
  return {
      {.type = "Dequeue",
       .inputs = {0},
       .outputs = {1, Arity::kAny},
       .attributes = {"queue", "blobs", "in_epoch", "timeout_s"},
       .shape = [](ShapeContext& context) { return Outputs(context, {}); },
       .kernel = DequeueKernel},
      {.type = "BatchSize",
       .inputs = {0},
       .shape =
           [](ShapeContext& context) { return Outputs(context, {Floats({})}); },
       .kernel = Plain([](RunContext& run) {
         Require(!run.batch().names().empty(), "no batch has been dequeued");
         return run.backend().Fill(static_cast<double>(run.batch().size()),
                                   run.output(0));
       })},
      {.type = "Constant",
       .inputs = {0},
       .attributes = {"value"},
       .shape = ConstantShape,
       .kernel = ConstantKernel},
      {.type = "ConstantFill",
       .inputs = {0, 1},
       .attributes = {"shape", "value", "dtype"},
       .shape = FillShape,
       .gradient =
           [](GradientContext& context) {
             context.OutputGradient(0);  // The shape input gets no gradient.
             return absl::OkStatus();
           },
       .kernel = FillKernel},
  };
}

}  // namespace stoker::internal
