#include "training/run/step_results.h"

#include <span>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr std::pair<const Tensor * StepBlobs::*, double StepResult::*>
    kResultFields[] = {{&StepBlobs::loss, &StepResult::loss},
                       {&StepBlobs::correct, &StepResult::correct},
                       {&StepBlobs::loss_weight, &StepResult::loss_weight},
                       {&StepBlobs::labels, &StepResult::labels}};

// `blobs` are on the host.
StepResult WithValues(StepResult result, const StepBlobs& blobs) {
  if (result.samples == 0) return result;
  result.loss_weight = result.labels = static_cast<double>(result.samples);
  for (const auto& [blob, field] : kResultFields) {
    const Tensor* scalar = blobs.*blob;
    if (scalar == nullptr) continue;
    result.*field = scalar->type() == DataType::kFloat32
                        ? scalar->Span<float>()[0]
                        : static_cast<double>(scalar->Span<int64_t>()[0]);
  }
  return result;
}

}  // namespace

absl::Status StepResults::Add(StepResult result, const StepBlobs& blobs,
                              Reader read) {
  if (device_ == nullptr) return read(WithValues(result, blobs));

  while (read_ < added_ && (added_ - read_ == std::ssize(pending_) ||
                            At(read_).readback->done())) {
    STOKER_RETURN_IF_ERROR(ReadOldest(read));
  }
  Pending& next = At(added_);
  if (next.readback == nullptr) {
    STOKER_ASSIGN_OR_RETURN(next.readback, device_->CreateReadback());
  }
  const Tensor* tensors[std::size(kResultFields)];
  size_t count = 0;
  for (const auto& field : kResultFields) {
    if (blobs.*field.first != nullptr) tensors[count++] = blobs.*field.first;
  }
  STOKER_RETURN_IF_ERROR(next.readback->Start(std::span(tensors, count)));
  next.result = result;
  next.blobs = blobs;
  ++added_;
  return absl::OkStatus();
}

absl::Status StepResults::Flush(Reader read) {
  while (read_ < added_) STOKER_RETURN_IF_ERROR(ReadOldest(read));
  return absl::OkStatus();
}

absl::Status StepResults::ReadOldest(Reader read) {
  Pending& oldest = At(read_++);
  const absl::StatusOr<std::span<const Tensor>> values =
      oldest.readback->Await();
  // An aborted collective leaves arbitrary values, which must not be reported.
  STOKER_RETURN_IF_ERROR(world_.status());
  STOKER_RETURN_IF_ERROR(values.status());
  const Tensor* copy = values->data();
  for (const auto& field : kResultFields) {
    const Tensor*& blob = oldest.blobs.*field.first;
    if (blob != nullptr) blob = copy++;
  }
  return read(WithValues(oldest.result, oldest.blobs));
}

}  // namespace stoker::internal
