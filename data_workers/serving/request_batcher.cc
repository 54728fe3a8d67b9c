#include "stoker/request_batcher.h"

#include "data_workers/serving/request_scheduler.h"
#include "workspace/base/errors.h"

namespace stoker {

absl::StatusOr<std::unique_ptr<RequestBatcher>> RequestBatcher::Create(
    BatcherOptions options, BatchFunction function) {
  STOKER_RETURN_IF_ERROR(internal::Annotate(
      internal::CheckBatcherOptions(options),
      internal::Cat("batcher ", internal::Quoted(options.name))));
  if (options.context == nullptr) options.context = Context::Create();
  std::unique_ptr<RequestBatcher> batcher(new RequestBatcher(
      internal::MakeSharedInProcess<internal::RequestScheduler>(
          std::move(options))));
  STOKER_RETURN_IF_ERROR(batcher->SetFunction(std::move(function)));
  STOKER_RETURN_IF_ERROR(batcher->scheduler_->Start());
  return batcher;
}

RequestBatcher::RequestBatcher(
    std::shared_ptr<internal::RequestScheduler> scheduler)
    : scheduler_(std::move(scheduler)) {}

RequestBatcher::~RequestBatcher() {
  Stop(absl::InfiniteDuration()).IgnoreError();
}

absl::Status RequestBatcher::Submit(const NamedTensors& inputs,
                                    std::optional<absl::Duration> timeout,
                                    std::function<void(Response)> done) {
  return scheduler_->Submit(inputs, timeout, std::move(done));
}

std::future<Response> RequestBatcher::Submit(
    const NamedTensors& inputs, std::optional<absl::Duration> timeout) {
  const auto promise = std::make_shared<std::promise<Response>>();
  std::future<Response> future = promise->get_future();
  const absl::Status status =
      Submit(inputs, timeout, [promise](Response response) {
        promise->set_value(std::move(response));
      });
  if (!status.ok()) promise->set_value(status);
  return future;
}

absl::Status RequestBatcher::SetFunction(BatchFunction function) {
  return scheduler_->SetFunction(std::move(function));
}

absl::Status RequestBatcher::Stop(absl::Duration timeout) {
  return scheduler_->Stop(timeout);
}

BatcherMetrics RequestBatcher::metrics() const { return scheduler_->metrics(); }

}  // namespace stoker
