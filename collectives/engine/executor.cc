#include "collectives/engine/executor.h"

#include <bitset>
#include <string>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

bool IsAgreedAllreduce(const Negotiation& negotiation) {
  return negotiation.verdict.ok() &&
         negotiation.request().kind == CollectiveKind::kAllreduce;
}

// The lists are compared only if some rank has joined.
bool HaveSameContributors(const Negotiation& left, const Negotiation& right) {
  return left.contributors.size() == right.contributors.size() &&
         (left.contributors.size() == left.offers.size() ||
          left.contributors == right.contributors);
}

bool CanFuse(const Negotiation& left, const Negotiation& right) {
  return IsAgreedAllreduce(left) && IsAgreedAllreduce(right) &&
         left.request().op == right.request().op &&
         left.request().device == DeviceType::kCpu &&
         right.request().device == DeviceType::kCpu &&
         HaveSameContributors(left, right);
}

}  // namespace

std::span<const CollectiveTask> CollectiveExecutor::FirstBatch(
    std::span<const CollectiveTask> tasks, size_t fusion_threshold) {
  const Negotiation& first = *tasks[0].negotiation;
  size_t bytes = first.request().bytes;
  size_t length = 1;
  for (; length < tasks.size(); ++length) {
    const Negotiation& next = *tasks[length].negotiation;
    bytes += next.request().bytes;
    if (bytes > fusion_threshold || !CanFuse(first, next)) break;
  }
  return tasks.first(length);
}

absl::Status CollectiveExecutor::Run(std::span<const CollectiveTask> batch,
                                     size_t fusion_threshold,
                                     DeviceTransport* device_transport) {
  const Negotiation& first = *batch[0].negotiation;
  if (!first.verdict.ok()) {
    context_.timeline().Instant(
        {first.request().row, rank_}, "ERROR",
        {{"message", FromAbsl(first.verdict.message())}});
    return absl::OkStatus();
  }
  batch_ = batch;
  BeginSpans();
  absl::Status status;
  if (first.request().device == DeviceType::kCpu) {
    status = Transfer(host_transport_, fusion_threshold);
  } else if (device_transport != nullptr) {
    status = TransferOnDevice(*device_transport, fusion_threshold);
  } else {
    status =
        FailedPrecondition(first.request().Title(), " is on a GPU, but rank ",
                           rank_, " has none attached");
  }
  EndSpans();
  return status;
}

absl::Status CollectiveExecutor::Transfer(Transport& transport,
                                          size_t fusion_threshold) {
  const CollectiveRequest& request = batch_[0].negotiation->request();
  transport_ = &transport;
  try {
    if (request.kind == CollectiveKind::kAllreduce) {
      return Allreduce(fusion_threshold);
    }
    if (request.kind == CollectiveKind::kBroadcast) return Broadcast();
    if (request.kind == CollectiveKind::kAllgather) return Allgather();
    return absl::OkStatus();
  } catch (...) {
    return Annotate(CurrentExceptionStatus(),
                    Cat(request.Title(), " on rank ", rank_));
  }
}

absl::Status CollectiveExecutor::TransferOnDevice(DeviceTransport& transport,
                                                  size_t fusion_threshold) {
  const auto& [negotiation, operation] = batch_[0];
  DeviceTransport::Order* order =
      operation != nullptr ? operation->order.get() : nullptr;
  absl::Status status = transport.Begin(
      order, negotiation->request().name,
      negotiation->contributors.size() == negotiation->offers.size());
  if (status.ok()) status = Transfer(transport, fusion_threshold);
  status.Update(transport.End(order));
  if (status.ok()) return status;
  return Annotate(status,
                  Cat(negotiation->request().Title(), " on rank ", rank_));
}

Device CollectiveExecutor::device() const {
  const CollectiveOperation* operation = batch_[0].operation;
  if (operation != nullptr && !operation->tensors.empty()) {
    return operation->tensors[0].device();
  }
  return {batch_[0].negotiation->request().device};
}

absl::Status CollectiveExecutor::Allreduce(size_t fusion_threshold) {
  std::bitset<static_cast<size_t>(DataType::kBytes)> types;
  for (const CollectiveTask& task : batch_) {
    for (const auto& part : task.negotiation->request().parts) {
      types.set(static_cast<size_t>(part.type));
    }
  }
  for (size_t type = 0; type < types.size(); ++type) {
    if (!types[type]) continue;
    STOKER_RETURN_IF_ERROR(
        AllreduceType(static_cast<DataType>(type), fusion_threshold));
  }
  return absl::OkStatus();
}

absl::Status CollectiveExecutor::AllreduceType(DataType type,
                                               size_t fusion_threshold) {
  const Negotiation& first = *batch_[0].negotiation;
  size_t bytes = 0;
  segments_.clear();
  const auto flush = [&] {
    if (segments_.empty()) return absl::OkStatus();
    ++transfers_;
    absl::Status status = transport_->Allreduce(
        {device(), type, first.request().op, first.contributors, segments_},
        *this);
    bytes = 0;
    segments_.clear();
    return status;
  };

  for (const CollectiveTask& task : batch_) {
    const auto& parts = task.negotiation->request().parts;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].type != type || parts[i].count == 0) continue;
      const size_t part_bytes = parts[i].count * DataTypeSize(type);
      if (bytes + part_bytes > fusion_threshold) {
        STOKER_RETURN_IF_ERROR(flush());
      }
      bytes += part_bytes;
      segments_.push_back({task.operation != nullptr
                               ? task.operation->tensors[i].mutable_data()
                               : nullptr,
                           parts[i].count});
    }
  }
  return flush();
}

absl::Status CollectiveExecutor::Broadcast() {
  const CollectiveRequest& request = batch_[0].negotiation->request();
  if (request.bytes == 0) return absl::OkStatus();
  const CollectiveOperation* operation = batch_[0].operation;
  // Only the root's tensor may be read-only, and that one is only read.
  void* data = operation != nullptr
                   ? const_cast<void*>(operation->tensors[0].data())
                   : nullptr;
  ++transfers_;
  return transport_->Broadcast({device(), data, request.bytes, request.root},
                               *this);
}

absl::Status CollectiveExecutor::Allgather() {
  const Negotiation& negotiation = *batch_[0].negotiation;
  const CollectiveRequest& request = negotiation.request();
  int64_t rows = 0;
  gathered_bytes_.assign(negotiation.offers.size(), 0);
  for (const int rank : negotiation.contributors) {
    const int64_t more = negotiation.offers[rank].rows;
    int64_t all_bytes = 0;
    if (__builtin_add_overflow(rows, more, &rows) ||
        __builtin_mul_overflow(rows, request.bytes, &all_bytes)) {
      return InvalidArgument(request.Title(), " has too many rows");
    }
    gathered_bytes_[rank] = more * request.bytes;
  }

  AllgatherTransfer transfer = {device(), nullptr, nullptr, gathered_bytes_};
  if (CollectiveOperation* operation = batch_[0].operation) {
    Shape shape = request.parts[0].shape;
    shape.insert(shape.begin(), rows);
    const absl::Status allocated = operation->gathered.Reallocate(
        request.parts[0].type, shape,
        &transport_->PoolFor(transfer.device, context_.pool()));
    if (!allocated.ok()) {
      return Annotate(allocated, Cat(request.Title(), " on rank ", rank_));
    }
    transfer.input = operation->tensors[0].data();
    transfer.output = operation->gathered.mutable_data();
  }
  if (rows == 0 || request.bytes == 0) return absl::OkStatus();
  ++transfers_;
  return transport_->Allgather(transfer, *this);
}

void CollectiveExecutor::BeginSpans() {
  Timeline& timeline = context_.timeline();
  drawing_ = timeline.enabled();
  if (!drawing_) return;
  for (const CollectiveTask& task : batch_) {
    const CollectiveRequest& request = task.negotiation->request();
    const TimelineRow row = {request.row, rank_};
    const std::string_view name = WordsFor(request.kind).span;
    if (request.parts.size() != 1) {
      timeline.Begin(
          row, name,
          {{"tensors", request.parts.size()}, {"bytes", request.bytes}});
      continue;
    }
    const std::string shape = ShapeToString(
        task.operation != nullptr ? task.operation->tensors[0].shape()
                                  : request.parts[0].shape);
    timeline.Begin(row, name,
                   {{"dtype", DataTypeName(request.parts[0].type)},
                    {"shape", std::string_view(shape)}});
  }
}

void CollectiveExecutor::Begin(std::string_view step) {
  if (!drawing_) return;
  EndStep();
  for (const CollectiveTask& task : batch_) {
    context_.timeline().Begin({task.negotiation->request().row, rank_}, step);
  }
  in_step_ = true;
}

void CollectiveExecutor::EndStep() {
  if (!std::exchange(in_step_, false)) return;
  for (const CollectiveTask& task : batch_) {
    context_.timeline().End({task.negotiation->request().row, rank_});
  }
}

void CollectiveExecutor::EndSpans() {
  if (!drawing_) return;
  EndStep();
  for (const CollectiveTask& task : batch_) {
    context_.timeline().End({task.negotiation->request().row, rank_});
  }
}

}  // namespace stoker::internal
