#include <utility>

#include "data_workers/coordinator/source.h"
#include "stoker/data_workers.h"
#include "workspace/base/errors.h"

namespace stoker {

Coordinator::Coordinator(std::shared_ptr<internal::Source> source)
    : source_(std::move(source)) {
  for (const auto& ring : source_->rings()) {
    queues_.push_back(internal::BatchRing::MakeQueue(ring));
  }
}

BlobsQueue& Coordinator::queue(int replica) const {
  if (replica < 0 || replica >= std::ssize(queues_)) {
    throw Error(internal::InvalidArgument(source_->label(), " has no replica ",
                                          replica, "; it has ",
                                          queues_.size()));
  }
  return *queues_[replica];
}

absl::StatusOr<int64_t> Coordinator::SetBatchSize(
    int64_t batch_size, std::optional<int64_t> from_batch) {
  STOKER_RETURN_IF_ERROR(source_->origin().Check(source_->label()));
  return source_->SetBatchSize(batch_size, from_batch);
}

absl::StatusOr<DataState> Coordinator::StateAfter(const Batch& batch) const {
  return source_->StateAfter(batch);
}

SourceMetrics Coordinator::metrics() const {
  return source_->origin().inherited() ? SourceMetrics() : source_->metrics();
}

const std::string& Coordinator::name() const { return source_->name(); }

int Coordinator::num_threads() const {
  return source_->origin().inherited() ? 0 : source_->CountActiveThreads();
}

}  // namespace stoker
