#include "data_workers/serving/batch_runner.h"

#include <algorithm>
#include <utility>

#include "data_workers/batching/padding.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::Status JoinRows(std::span<const TensorRows> rows, MemoryPool& pool,
                      Tensor& out) {
  STOKER_ASSIGN_OR_RETURN(const TensorLayout layout,
                          ConcatenatedLayout(rows, 0, 0));
  STOKER_RETURN_IF_ERROR(out.Reallocate(layout, &pool));
  Concatenate(rows, 0, 0, out);
  return absl::OkStatus();
}

// Copies as much of each sample as both sides have room for.
void CopySampleStarts(const TensorRows& from, Tensor& out, int64_t first_row) {
  const size_t from_bytes = from.tensor->num_bytes() / from.tensor->dim(0);
  const size_t out_bytes = out.num_bytes() / out.dim(0);
  for (int64_t i = 0; i < from.count; ++i) {
    std::copy_n(
        static_cast<const char*>(from.tensor->data()) +
            (from.begin + i) * from_bytes,
        std::min(from_bytes, out_bytes),
        static_cast<char*>(out.mutable_data()) + (first_row + i) * out_bytes);
  }
}

bool SameButForRows(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.is_ragged() == b.is_ragged() &&
         std::equal(a.shape().begin() + 1, a.shape().end(),
                    b.shape().begin() + 1, b.shape().end());
}

}  // namespace

int64_t FillerSamples(const BatcherOptions& options, int64_t size) {
  const auto allowed =
      std::ranges::lower_bound(options.allowed_batch_sizes, size);
  return allowed != options.allowed_batch_sizes.end() ? *allowed - size : 0;
}

Response JoinResults(const std::map<int64_t, NamedTensors>& parts,
                     MemoryPool& pool) {
  const NamedTensors& first = parts.begin()->second;
  NamedTensors joined;
  for (const auto& [name, model] : first) {
    std::vector<TensorRows> rows;
    for (const auto& part : parts) {
      const auto tensor = part.second.find(name);
      if (part.second.size() != first.size() || tensor == part.second.end() ||
          !SameButForRows(tensor->second, model)) {
        return FailedPrecondition(
            "the parts of a split request got outputs "
            "that cannot be joined, such as ",
            Quoted(name));
      }
      rows.push_back({&tensor->second, 0, tensor->second.dim(0)});
    }
    STOKER_RETURN_IF_ERROR(JoinRows(rows, pool, joined[name]));
  }
  return joined;
}

BatchRunner::BatchRunner(const BatcherOptions& options, int runner)
    : options_(options),
      runner_(runner),
      pool_(options.context->pool()),
      free_batches_(std::make_shared<BatchPool>(BatchBlobNames(options),
                                                pool_.shared_from_this())) {
  for (size_t i = 0; i < options.inputs.size(); ++i) {
    const std::optional<RequestPadding>& padding = options.inputs[i].padding;
    if (!padding.has_value()) continue;
    for (const std::string& name : padding->trimmed_outputs)
      trimmed_by_[name] = i;
  }
}

bool BatchRunner::Run(const BatchFunction& function,
                      std::span<const RequestPart> parts,
                      std::span<Response> results) {
  const auto is_answered = [](const RequestPart& part) {
    return part.request->answered.load(std::memory_order_relaxed);
  };
  // A batch with an expired request is halved like one that fails, so that the
  // request is left out.
  const absl::Status status =
      std::ranges::any_of(parts, is_answered)
          ? absl::CancelledError()
          : CallCatching([&] { return RunTogether(function, parts, results); });
  if (status.ok()) return true;
  if (parts.size() == 1) {
    results[0] = WithoutMarks(status);
    return false;
  }
  const size_t half = parts.size() / 2;
  Run(function, parts.first(half), results.first(half));
  Run(function, parts.subspan(half), results.subspan(half));
  return false;
}

absl::Status BatchRunner::RunTogether(const BatchFunction& function,
                                      std::span<const RequestPart> parts,
                                      std::span<Response> results) {
  TimelineSpan span(options_.context->timeline(), "SERVE_BATCH",
                    {{"batcher", options_.name}, {"requests", parts.size()}});
  STOKER_ASSIGN_OR_RETURN(const Batch batch, Gather(parts));
  span.AddArg({"samples", batch.size()});
  STOKER_RETURN_IF_ERROR(function(runner_, batch, outputs_));
  STOKER_RETURN_IF_ERROR(CheckOutputs(batch));
  int64_t row = 0;
  for (size_t i = 0; i < parts.size(); row += parts[i++].count) {
    results[i] = ResultOf(parts[i], row);
  }
  return absl::OkStatus();
}

absl::StatusOr<Batch> BatchRunner::Gather(std::span<const RequestPart> parts) {
  OwnedBatch batch = free_batches_->Take();
  batch->size = 0;
  for (const RequestPart& part : parts) batch->size += part.count;
  batch->padding = FillerSamples(options_, batch->size);
  batch->info = {{.index = batches_++}};
  size_t next_lengths = options_.inputs.size();
  for (size_t i = 0; i < options_.inputs.size(); ++i) {
    rows_.clear();
    for (const RequestPart& part : parts) {
      rows_.push_back({&part.request->inputs[i], part.begin, part.count});
    }
    // The filler is a copy of a real sample, since the model may not accept
    // zeros.
    rows_.resize(parts.size() + batch->padding,
                 {rows_[0].tensor, rows_[0].begin, 1});
    const std::optional<RequestPadding>& padding = options_.inputs[i].padding;
    Tensor* lengths = padding.has_value() && !padding->lengths.empty()
                          ? &batch->tensors[next_lengths++]
                          : nullptr;
    STOKER_RETURN_IF_ERROR(padding.has_value()
                               ? GatherPadded(options_.inputs[i],
                                              batch->size + batch->padding,
                                              batch->tensors[i], lengths)
                               : JoinRows(rows_, pool_, batch->tensors[i]));
  }
  for (Tensor& tensor : batch->tensors) tensor.MakeReadOnly();
  return BatchData::Adopt(batch.release());
}

absl::Status BatchRunner::GatherPadded(const RequestInput& input,
                                       int64_t samples, Tensor& out,
                                       Tensor* lengths) {
  const RequestPadding& padding = *input.padding;
  const DataType type = rows_[0].tensor->type();
  Shape shape = rows_[0].tensor->shape();
  shape[0] = samples;
  for (const TensorRows& rows : rows_) {
    shape[1] = std::max(shape[1], rows.tensor->dim(1));
  }
  shape[1] += (padding.multiple_of - shape[1] % padding.multiple_of) %
              padding.multiple_of;
  STOKER_RETURN_IF_ERROR(out.Reallocate(type, shape, &pool_));
  STOKER_RETURN_IF_ERROR(FillWithPadding(padding.value, input.name, out));
  if (lengths != nullptr) {
    STOKER_RETURN_IF_ERROR(
        lengths->Reallocate(DataType::kInt64, {samples}, &pool_));
  }
  int64_t row = 0;
  for (const TensorRows& rows : rows_) {
    CopySampleStarts(rows, out, row);
    if (lengths != nullptr) {
      std::ranges::fill(
          lengths->MutableSpan<int64_t>().subspan(row, rows.count),
          rows.tensor->dim(1));
    }
    row += rows.count;
  }
  return absl::OkStatus();
}

absl::Status BatchRunner::CheckOutputs(const Batch& batch) const {
  const int64_t rows = batch.size() + batch.padding();
  for (const auto& [name, tensor] : outputs_) {
    if (tensor.rank() > 0 && tensor.dim(0) == rows && tensor.device().is_cpu())
      continue;
    return FailedPrecondition(
        "output ", Quoted(name), " is ", tensor.Describe(), " on ",
        tensor.device().ToString(), ", but needs ", rows, " rows on the host");
  }
  for (const auto& [name, input] : trimmed_by_) {
    const int64_t length = batch.tensors()[input].dim(1);
    const auto output = outputs_.find(name);
    if (output == outputs_.end() || output->second.rank() < 2 ||
        output->second.dim(1) != length || output->second.is_ragged() ||
        output->second.type() == DataType::kBytes) {
      return FailedPrecondition("output ", Quoted(name),
                                " is to be trimmed, so it needs numbers with "
                                "the padded length, ",
                                length, ", as axis 1");
    }
  }
  return absl::OkStatus();
}

Response BatchRunner::ResultOf(const RequestPart& part,
                               int64_t first_row) const {
  NamedTensors result;
  for (const auto& [name, tensor] : outputs_) {
    const TensorRows rows = {&tensor, first_row, part.count};
    Tensor& out = result[name];
    const auto trimmed = trimmed_by_.find(name);
    if (trimmed == trimmed_by_.end()) {
      STOKER_RETURN_IF_ERROR(JoinRows({&rows, 1}, pool_, out));
      continue;
    }
    Shape shape = tensor.shape();
    shape[0] = part.count;
    shape[1] = part.request->inputs[trimmed->second].dim(1);
    STOKER_RETURN_IF_ERROR(out.Reallocate(tensor.type(), shape, &pool_));
    CopySampleStarts(rows, out, 0);
  }
  return result;
}

}  // namespace stoker::internal
