#include "data_workers/serving/request.h"

#include <algorithm>
#include <set>
#include <utility>

#include <absl/strings/str_replace.h>

#include "data_workers/batching/padding.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::Status CheckRequestInput(const RequestInput& input) {
  const Shape& shape = input.sample_shape;
  if (std::ranges::any_of(shape,
                          [](int64_t size) { return size < kAnySize; })) {
    return InvalidArgument("its sample_shape is ", ShapeToString(shape));
  }
  if (!input.padding.has_value()) return absl::OkStatus();
  if (shape.empty() || shape[0] != kAnySize || input.type == DataType::kBytes) {
    return InvalidArgument(
        "padding needs numbers whose sample_shape starts with kAnySize");
  }
  Tensor trial = Tensor::Zeros(input.type, {1});
  STOKER_RETURN_IF_ERROR(
      FillWithPadding(input.padding->value, input.name, trial));
  const int64_t multiple = input.padding->multiple_of;
  if (multiple < 1 || multiple > INT32_MAX) {
    return InvalidArgument("its padding's multiple_of is ", multiple);
  }
  return absl::OkStatus();
}

absl::Status CheckBatcherNames(const BatcherOptions& options) {
  std::set<std::string> blobs;
  for (const std::string& name : BatchBlobNames(options)) {
    if (name.empty()) return InvalidArgument("an input has no name");
    if (!blobs.insert(name).second) {
      return InvalidArgument("two blobs are named ", Quoted(name));
    }
  }
  std::set<std::string> trimmed;
  for (const RequestInput& input : options.inputs) {
    if (!input.padding.has_value()) continue;
    for (const std::string& name : input.padding->trimmed_outputs) {
      if (trimmed.insert(name).second) continue;
      return InvalidArgument("the output ", Quoted(name), " is trimmed twice");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRequestTensor(const RequestInput& input,
                                const Tensor& tensor) {
  Shape wanted = input.sample_shape;
  wanted.insert(wanted.begin(), kAnySize);
  const auto fits = [](int64_t size, int64_t rule) {
    return rule == kAnySize || size == rule;
  };
  if (tensor.type() != input.type || tensor.is_ragged() ||
      !std::ranges::equal(tensor.shape(), wanted, fits)) {
    return InvalidArgument(
        "input ", Quoted(input.name), " is ", tensor.Describe(),
        ", but must be ", DataTypeName(input.type), " ",
        absl::StrReplaceAll(ShapeToString(wanted), {{"-1", "any"}}));
  }
  if (!tensor.device().is_cpu()) {
    return InvalidArgument("input ", Quoted(input.name), " is on ",
                           tensor.device().ToString(), ", not on the host");
  }
  if (tensor.dim(0) == 0) {
    return InvalidArgument("input ", Quoted(input.name), " has no samples");
  }
  return absl::OkStatus();
}

absl::Status WrongInputNames(const BatcherOptions& options,
                             const NamedTensors& inputs) {
  std::vector<std::string> given;
  std::vector<std::string> wanted;
  for (const auto& entry : inputs) given.push_back(entry.first);
  wanted.reserve(options.inputs.size());
  for (const RequestInput& input : options.inputs) wanted.push_back(input.name);
  return InvalidArgument("the request's inputs are ", QuotedList(given),
                         ", but must be ", QuotedList(wanted));
}

}  // namespace

void AnswerList::Add(std::shared_ptr<ServedRequest> request,
                     Response response) {
  request->response = std::move(response);
  std::shared_ptr<ServedRequest>& link =
      first_ == nullptr ? first_ : last_->next_answered;
  link = std::move(request);
  last_ = link.get();
}

std::shared_ptr<ServedRequest> AnswerList::TakeFirst() {
  if (first_ == nullptr) return nullptr;
  return std::exchange(first_, std::move(first_->next_answered));
}

absl::Status CheckBatcherOptions(const BatcherOptions& options) {
  const std::pair<const char*, bool> positives[] = {
      {"max_batch_size", options.max_batch_size > 0},
      {"num_runners", options.num_runners > 0},
      {"max_queued_samples", options.max_queued_samples > 0},
      {"max_queued_bytes", options.max_queued_bytes > 0},
      {"timeout", options.timeout > absl::ZeroDuration()},
      {"metrics_interval", options.metrics_interval > absl::ZeroDuration()}};
  for (const auto& [name, positive] : positives) {
    if (!positive) return InvalidArgument(name, " must be positive");
  }
  if (options.max_delay < absl::ZeroDuration()) {
    return InvalidArgument("max_delay must not be negative");
  }
  const std::vector<int64_t>& sizes = options.allowed_batch_sizes;
  if (!sizes.empty() &&
      (sizes.front() < 1 || sizes.back() != options.max_batch_size ||
       std::ranges::adjacent_find(sizes, std::greater_equal()) !=
           sizes.end())) {
    return InvalidArgument(
        "allowed_batch_sizes must be positive and rise to max_batch_size, ",
        options.max_batch_size);
  }
  if (options.inputs.empty()) return InvalidArgument("it has no inputs");
  for (const RequestInput& input : options.inputs) {
    STOKER_RETURN_IF_ERROR(
        Annotate(CheckRequestInput(input), Cat("input ", Quoted(input.name))));
  }
  return CheckBatcherNames(options);
}

std::vector<std::string> BatchBlobNames(const BatcherOptions& options) {
  std::vector<std::string> names;
  names.reserve(2 * options.inputs.size());
  for (const RequestInput& input : options.inputs) names.push_back(input.name);
  for (const RequestInput& input : options.inputs) {
    if (input.padding.has_value() && !input.padding->lengths.empty()) {
      names.push_back(input.padding->lengths);
    }
  }
  return names;
}

absl::StatusOr<std::shared_ptr<ServedRequest>> MakeServedRequest(
    const BatcherOptions& options, const NamedTensors& inputs) {
  if (inputs.size() != options.inputs.size()) {
    return WrongInputNames(options, inputs);
  }
  auto request = std::make_shared<ServedRequest>();
  request->inputs.reserve(inputs.size());
  for (const RequestInput& input : options.inputs) {
    const auto given = inputs.find(input.name);
    if (given == inputs.end()) return WrongInputNames(options, inputs);
    const Tensor& tensor = request->inputs.emplace_back(given->second);
    STOKER_RETURN_IF_ERROR(CheckRequestTensor(input, tensor));
    request->size = request->inputs[0].dim(0);
    if (tensor.dim(0) != request->size) {
      return InvalidArgument("input ", Quoted(input.name), " has ",
                             tensor.dim(0), " samples, but ",
                             Quoted(options.inputs[0].name), " has ",
                             request->size);
    }
    request->bytes += static_cast<int64_t>(tensor.num_bytes());
  }
  return request;
}

bool CanShareBatch(const BatcherOptions& options, const ServedRequest& a,
                   const ServedRequest& b) {
  for (size_t i = 0; i < options.inputs.size(); ++i) {
    const Shape& x = a.inputs[i].shape();
    const int free_axes = options.inputs[i].padding.has_value() ? 2 : 1;
    if (!std::equal(x.begin() + free_axes, x.end(),
                    b.inputs[i].shape().begin() + free_axes)) {
      return false;
    }
  }
  return true;
}

}  // namespace stoker::internal
