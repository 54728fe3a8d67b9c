#include "stoker/communicator.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "collectives/engine/engine.h"
#include "collectives/threads/thread_group.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker {
namespace {

using internal::CollectiveCall;
using internal::CollectiveKind;

CollectiveCall AllreduceCall(std::string_view name,
                             std::span<const Tensor> tensors, ReduceOp op) {
  return {CollectiveKind::kAllreduce, name, tensors, op};
}

CollectiveCall BroadcastCall(std::string_view name, const Tensor& tensor,
                             int root) {
  return {CollectiveKind::kBroadcast, name, {&tensor, 1}, ReduceOp::kSum, root};
}

CollectiveCall AllgatherCall(std::string_view name, const Tensor& tensor) {
  return {CollectiveKind::kAllgather, name, {&tensor, 1}};
}

}  // namespace

PendingCollective::PendingCollective(PendingCollective&& other) noexcept
    : engine_(std::move(other.engine_)),
      operation_(std::exchange(other.operation_, nullptr)) {}

PendingCollective& PendingCollective::operator=(
    PendingCollective&& other) noexcept {
  PendingCollective taken(std::move(other));
  std::swap(engine_, taken.engine_);
  std::swap(operation_, taken.operation_);
  return *this;
}

PendingCollective::~PendingCollective() {
  if (operation_ != nullptr && !inherited()) engine_->Release(*operation_);
}

bool PendingCollective::inherited() const {
  return engine_ != nullptr && engine_->inherited();
}

bool PendingCollective::done() const {
  return operation_ == nullptr || inherited() ||
         operation_->done.load(std::memory_order_acquire);
}

absl::Status PendingCollective::Wait(absl::Duration timeout) {
  if (inherited()) return engine_->status();
  if (operation_ == nullptr) return absl::OkStatus();
  return engine_->Wait(*operation_, timeout);
}

Tensor PendingCollective::result() const {
  if (operation_ == nullptr || inherited() || !done() ||
      !operation_->status.ok())
    return {};
  return operation_->gathered;
}

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Create(
    const CommunicatorOptions& options) {
  STOKER_ASSIGN_OR_RETURN(auto ranks, ForThreads(1, options));
  return std::move(ranks[0]);
}

absl::StatusOr<std::vector<std::unique_ptr<Communicator>>>
Communicator::ForThreads(int size, const CommunicatorOptions& options) {
  if (size < 1 || size > internal::kMaxRanks) {
    return internal::InvalidArgument("a communicator has 1 to ",
                                     internal::kMaxRanks, " ranks, not ", size);
  }
  STOKER_ASSIGN_OR_RETURN(const auto settings,
                          internal::CollectiveSettings::Resolve(options));
  auto channels = internal::MakeThreadChannels(size);
  auto transports = internal::MakeThreadTransports(size);
  const auto board =
      std::make_shared<internal::NegotiationBoard>(0, size, size, settings);
  const int cores = std::max(1, internal::AvailableCores() / size);
  std::vector<std::unique_ptr<Communicator>> ranks(size);
  for (int rank = 0; rank < size; ++rank) {
    STOKER_ASSIGN_OR_RETURN(
        ranks[rank],
        internal::CollectiveEngine::Start(
            {rank, size, rank, size, cores}, settings, board,
            std::move(channels[rank]), std::move(transports[rank])));
  }
  return ranks;
}

Communicator::Communicator(std::shared_ptr<internal::CollectiveEngine> engine)
    : engine_(std::move(engine)) {}

Communicator::~Communicator() { engine_->Leave(); }

int Communicator::rank() const { return engine_->place().rank; }
int Communicator::size() const { return engine_->place().size; }
int Communicator::local_rank() const { return engine_->place().local_rank; }
int Communicator::local_size() const { return engine_->place().local_size; }
int Communicator::num_cores() const { return engine_->place().num_cores; }

const std::shared_ptr<Context>& Communicator::context() const {
  return engine_->settings().context;
}

absl::Status Communicator::Allreduce(std::string_view name,
                                     const Tensor& tensor, ReduceOp op) {
  return GroupedAllreduce(name, {&tensor, 1}, op);
}

PendingCollective Communicator::AllreduceAsync(std::string_view name,
                                               const Tensor& tensor,
                                               ReduceOp op) {
  return GroupedAllreduceAsync(name, {&tensor, 1}, op);
}

absl::Status Communicator::GroupedAllreduce(std::string_view name,
                                            std::span<const Tensor> tensors,
                                            ReduceOp op) {
  return engine_->SubmitToWait(AllreduceCall(name, tensors, op)).Wait();
}

PendingCollective Communicator::GroupedAllreduceAsync(
    std::string_view name, std::span<const Tensor> tensors, ReduceOp op) {
  return engine_->Submit(AllreduceCall(name, tensors, op));
}

absl::Status Communicator::Broadcast(std::string_view name,
                                     const Tensor& tensor, int root) {
  return engine_->SubmitToWait(BroadcastCall(name, tensor, root)).Wait();
}

PendingCollective Communicator::BroadcastAsync(std::string_view name,
                                               const Tensor& tensor, int root) {
  return engine_->Submit(BroadcastCall(name, tensor, root));
}

absl::StatusOr<Tensor> Communicator::Allgather(std::string_view name,
                                               const Tensor& tensor) {
  PendingCollective pending =
      engine_->SubmitToWait(AllgatherCall(name, tensor));
  STOKER_RETURN_IF_ERROR(pending.Wait());
  return pending.result();
}

PendingCollective Communicator::AllgatherAsync(std::string_view name,
                                               const Tensor& tensor) {
  return engine_->Submit(AllgatherCall(name, tensor));
}

absl::Status Communicator::Barrier(std::string_view name) {
  return engine_->SubmitToWait({CollectiveKind::kBarrier, name}).Wait();
}

PendingCollective Communicator::BarrierAsync(std::string_view name) {
  return engine_->Submit({CollectiveKind::kBarrier, name});
}

absl::StatusOr<int> Communicator::Join() { return engine_->Join(); }

void Communicator::Abort(const absl::Status& reason) {
  engine_->End(internal::Annotate(
                   reason.ok() ? absl::AbortedError("no reason given") : reason,
                   internal::Cat("rank ", rank(), " aborted")),
               internal::EndCause::FailureOf(rank()));
}

absl::Status Communicator::status() const { return engine_->status(); }

Communicator::Stats Communicator::stats() const { return engine_->stats(); }

}  // namespace stoker
