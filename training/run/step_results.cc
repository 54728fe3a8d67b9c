#include "training/run/step_results.h"

#include <span>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

StepResult WithValues(StepResult result, const Tensor& loss,
                      const Tensor* correct) {
  if (result.samples == 0) return result;
  result.loss = loss.Span<float>()[0];
  if (correct != nullptr) result.correct = correct->Span<int64_t>()[0];
  return result;
}

}  // namespace

absl::Status StepResults::Add(StepResult result, const Tensor& loss,
                              const Tensor* correct, Reader read) {
  if (device_ == nullptr) return read(WithValues(result, loss, correct));

  while (read_ < added_ && (added_ - read_ == std::ssize(pending_) ||
                            At(read_).readback->done())) {
    STOKER_RETURN_IF_ERROR(ReadOldest(read));
  }
  Pending& next = At(added_);
  if (next.readback == nullptr) {
    STOKER_ASSIGN_OR_RETURN(next.readback, device_->CreateReadback());
  }
  const Tensor* tensors[] = {&loss, correct};
  STOKER_RETURN_IF_ERROR(
      next.readback->Start(std::span(tensors, correct != nullptr ? 2 : 1)));
  next.result = result;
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
  return read(WithValues(oldest.result, values->front(),
                         values->size() > 1 ? &values->back() : nullptr));
}

}  // namespace stoker::internal
