#include "gpu/nccl/nccl_transport.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "gpu/runtime/pools.h"
#include "nets/backend/shapes.h"
#include "workspace/base/errors.h"

namespace stoker::internal::gpu {
namespace {

// The timeline's name for the time that the host spends on an operation. The
// GPU's time is drawn on the stream's row.
constexpr char kNcclHostStep[] = "NCCL_ENQUEUE";

std::optional<ncclDataType_t> NcclTypeOf(DataType type) {
  constexpr std::pair<DataType, ncclDataType_t> kTypes[] = {
      {DataType::kFloat32, ncclFloat32},   {DataType::kFloat16, ncclFloat16},
      {DataType::kBfloat16, ncclBfloat16}, {DataType::kFloat64, ncclFloat64},
      {DataType::kInt8, ncclInt8},         {DataType::kUint8, ncclUint8},
      {DataType::kInt32, ncclInt32},       {DataType::kUint32, ncclUint32},
      {DataType::kInt64, ncclInt64},       {DataType::kUint64, ncclUint64}};
  for (const auto& [ours, theirs] : kTypes) {
    if (ours == type) return theirs;
  }
  return std::nullopt;
}

ncclRedOp_t NcclOpOf(ReduceOp op) {
  if (op == ReduceOp::kAverage) return ncclAvg;
  if (op == ReduceOp::kMin) return ncclMin;
  return op == ReduceOp::kMax ? ncclMax : ncclSum;
}

}  // namespace

class NcclTransport::EventOrder final : public Order {
 public:
  explicit EventOrder(NcclTransport& transport) : transport_(transport) {}

  absl::Status MarkInputs() override {
    user_ = transport_.user();
    results_ = Event();
    STOKER_ASSIGN_OR_RETURN(inputs_, user_->Record());
    return absl::OkStatus();
  }
  absl::Status AwaitInputs() {
    return transport_.stream_->WaitFor(inputs_);  // Backward before allreduce.
  }
  absl::Status MarkResults() {
    STOKER_ASSIGN_OR_RETURN(results_, transport_.stream_->Record());
    return absl::OkStatus();
  }
  absl::Status AwaitResults() override {
    // The caller's later work, such as the update, waits for the results.
    return user_->WaitFor(results_);
  }

 private:
  NcclTransport& transport_;
  std::optional<UserStream> user_;
  Event inputs_;
  Event results_;
};

NcclTransport::NcclTransport(std::shared_ptr<NcclRank> nccl,
                             std::shared_ptr<Stream> stream, int rank, int size,
                             Transport& host, UserStream user)
    : nccl_(std::move(nccl)),
      stream_(std::move(stream)),
      rank_(rank),
      host_(host),
      pool_(CreateDevicePool(stream_)),
      all_ranks_(size),
      user_(std::move(user)) {
  std::iota(all_ranks_.begin(), all_ranks_.end(), 0);
}

void NcclTransport::SetUser(UserStream user) {
  const MutexLock lock(user_mutex_);
  user_ = std::move(user);
}

UserStream NcclTransport::user() {
  const MutexLock lock(user_mutex_);
  return user_;
}

std::unique_ptr<DeviceTransport::Order> NcclTransport::CreateOrder() {
  return std::make_unique<EventOrder>(*this);
}

absl::Status NcclTransport::Begin(Order* order, std::string_view name,
                                  bool all_take_part) {
  name_ = name;
  all_take_part_ = all_take_part;
  if (order == nullptr) return absl::OkStatus();
  return static_cast<EventOrder*>(order)->AwaitInputs();
}

absl::Status NcclTransport::End(Order* order) {
  if (order == nullptr) return absl::OkStatus();
  return static_cast<EventOrder*>(order)->MarkResults();
}

// NCCL joins the calls of a group itself, so the tensors stay where they are.
absl::Status NcclTransport::Allreduce(const AllreduceTransfer& transfer,
                                      TransferSteps& steps) {
  const std::optional<ncclDataType_t> type = NcclTypeOf(transfer.type);
  // NCCL would divide a sum that has wrapped.
  const bool may_wrap =
      transfer.op == ReduceOp::kAverage && !IsFloating(transfer.type);
  if (!type || may_wrap || !all_take_part_)
    return AllreduceOnHost(transfer, steps);
  steps.Begin(kNcclHostStep);
  size_t count = 0;
  for (const TransferSegment& segment : transfer.segments) {
    count += segment.count;
  }
  return nccl_->Launch(
      "NCCL_ALLREDUCE", name_, count * DataTypeSize(transfer.type),
      [&](ncclComm_t communicator) {
        for (const TransferSegment& segment : transfer.segments) {
          STOKER_RETURN_IF_ERROR(NcclStatus(
              ncclAllReduce(segment.data, segment.data, segment.count, *type,
                            NcclOpOf(transfer.op), communicator,
                            stream_->get()),
              "ncclAllReduce"));
        }
        return absl::OkStatus();
      });
}

absl::Status NcclTransport::Broadcast(const BroadcastTransfer& transfer,
                                      TransferSteps& steps) {
  if (!all_take_part_) return BroadcastOnHost(transfer, steps);
  steps.Begin(kNcclHostStep);
  return nccl_->Launch(
      "NCCL_BCAST", name_, transfer.bytes, [&](ncclComm_t communicator) {
        return NcclStatus(
            ncclBroadcast(transfer.data, transfer.data, transfer.bytes,
                          ncclUint8, transfer.root, communicator,
                          stream_->get()),
            "ncclBroadcast");
      });
}

absl::Status NcclTransport::Allgather(const AllgatherTransfer& transfer,
                                      TransferSteps& steps) {
  const std::span<const size_t> bytes = transfer.bytes;
  const size_t total = std::accumulate(bytes.begin(), bytes.end(), size_t{0});
  // The output was allocated just now, so the user's stream may have used its
  // memory after the inputs were marked.
  STOKER_ASSIGN_OR_RETURN(const Event last_use, user().Record());
  STOKER_RETURN_IF_ERROR(stream_->WaitFor(last_use));
  if (!all_take_part_) return AllgatherOnHost(transfer, total, steps);
  // No rank may launch while another is still allocating its output, since that
  // allocation could wait for the launched kernel.
  STOKER_RETURN_IF_ERROR(MeetOnHost(steps));
  steps.Begin(kNcclHostStep);
  return nccl_->Launch(
      "NCCL_ALLGATHER", name_, total, [&](ncclComm_t communicator) {
        if (std::ranges::count(bytes, bytes[0]) == std::ssize(bytes)) {
          return NcclStatus(
              ncclAllGather(transfer.input, transfer.output, bytes[0],
                            ncclUint8, communicator, stream_->get()),
              "ncclAllGather");
        }
        auto* output = static_cast<char*>(transfer.output);
        for (const int root : all_ranks_) {
          if (bytes[root] == 0) continue;
          STOKER_RETURN_IF_ERROR(
              NcclStatus(ncclBroadcast(root == rank_ ? transfer.input : output,
                                       output, bytes[root], ncclUint8, root,
                                       communicator, stream_->get()),
                         "ncclBroadcast"));
          output += bytes[root];
        }
        return absl::OkStatus();
      });
}

absl::Status NcclTransport::MeetOnHost(TransferSteps& steps) {
  if (all_ranks_.size() == 1) return absl::OkStatus();
  int32_t value = 0;
  const TransferSegment segment = {&value, 1};
  return host_.Allreduce(
      {Device(), DataType::kInt32, ReduceOp::kSum, all_ranks_, {&segment, 1}},
      steps);
}

absl::Status NcclTransport::AllreduceOnHost(AllreduceTransfer transfer,
                                            TransferSteps& steps) {
  const std::span<const TransferSegment> on_device = transfer.segments;
  const size_t value_size = DataTypeSize(transfer.type);
  std::vector<Buffer> buffers;
  std::vector<TransferSegment> on_host;
  steps.Begin("D2H_COPY");
  for (const TransferSegment& segment : on_device) {
    STOKER_ASSIGN_OR_RETURN(buffers.emplace_back(),
                            ToHost(segment.data, segment.count * value_size));
    on_host.push_back({buffers.back().data(), segment.count});
  }
  transfer.device = Device();
  transfer.segments = on_host;
  STOKER_RETURN_IF_ERROR(host_.Allreduce(transfer, steps));
  steps.Begin("H2D_COPY");
  for (size_t i = 0; i < on_device.size(); ++i) {
    STOKER_RETURN_IF_ERROR(FromHost(on_device[i].data, buffers[i],
                                    on_device[i].count * value_size));
  }
  return absl::OkStatus();
}

absl::Status NcclTransport::BroadcastOnHost(BroadcastTransfer transfer,
                                            TransferSteps& steps) {
  steps.Begin("D2H_COPY");
  STOKER_ASSIGN_OR_RETURN(const Buffer buffer,
                          ToHost(transfer.data, transfer.bytes));
  void* on_device = std::exchange(transfer.data, buffer.data());
  transfer.device = Device();
  STOKER_RETURN_IF_ERROR(host_.Broadcast(transfer, steps));
  if (transfer.root == rank_) return absl::OkStatus();
  steps.Begin("H2D_COPY");
  return FromHost(on_device, buffer, transfer.bytes);
}

absl::Status NcclTransport::AllgatherOnHost(AllgatherTransfer transfer,
                                            size_t total,
                                            TransferSteps& steps) {
  steps.Begin("D2H_COPY");
  STOKER_ASSIGN_OR_RETURN(const Buffer input,
                          ToHost(transfer.input, transfer.bytes[rank_]));
  Buffer output;
  if (transfer.output != nullptr) {
    STOKER_ASSIGN_OR_RETURN(output, stream_->context()->pool().Allocate(total));
  }
  void* on_device = std::exchange(transfer.output, output.data());
  transfer.input = input.data();
  transfer.device = Device();
  STOKER_RETURN_IF_ERROR(host_.Allgather(transfer, steps));
  steps.Begin("H2D_COPY");
  return FromHost(on_device, output, total);
}

absl::StatusOr<Buffer> NcclTransport::ToHost(const void* from, size_t bytes) {
  if (from == nullptr) return Buffer();
  STOKER_ASSIGN_OR_RETURN(Buffer buffer,
                          stream_->context()->pool().Allocate(bytes));
  STOKER_RETURN_IF_ERROR(
      CopyAndWait(buffer.data(), from, bytes, cudaMemcpyDeviceToHost));
  return buffer;
}

absl::Status NcclTransport::FromHost(void* to, const Buffer& from,
                                     size_t bytes) {
  if (to == nullptr) return absl::OkStatus();
  return CopyAndWait(to, from.data(), bytes, cudaMemcpyHostToDevice);
}

absl::Status NcclTransport::CopyAndWait(void* to, const void* from,
                                        size_t bytes, cudaMemcpyKind kind) {
  // A copy of pageable memory would wait for the stream with no deadline.
  STOKER_RETURN_IF_ERROR(stream_->Drain("the inputs of a collective"));
  STOKER_RETURN_IF_ERROR(stream_->CopyAsync(to, from, bytes, kind));
  return stream_->Drain("a copy for a collective");
}

}  // namespace stoker::internal::gpu
