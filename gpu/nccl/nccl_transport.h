// The transport between GPUs.

#ifndef STOKER_GPU_NCCL_NCCL_TRANSPORT_H_
#define STOKER_GPU_NCCL_NCCL_TRANSPORT_H_

#include <memory>
#include <string_view>
#include <vector>

#include "collectives/transport/device_transport.h"
#include "gpu/nccl/nccl_rank.h"
#include "gpu/runtime/user_stream.h"
#include "stoker/mutex.h"

namespace stoker::internal::gpu {

// Enqueues each transfer as NCCL calls on a stream of its own, which events
// order against the user's stream.
//
// What NCCL cannot do goes through the host's transport, and waits for the GPU:
// reductions of 16-bit integers, averages of any integers, and operations that
// run while some rank waits in a join.
class NcclTransport final : public DeviceTransport {
 public:
  // `nccl` is connected, and launches into `stream`.
  NcclTransport(std::shared_ptr<NcclRank> nccl, std::shared_ptr<Stream> stream,
                int rank, int size, Transport& host, UserStream user);
  ~NcclTransport() override { Close(); }

  // Sets the stream that later operations are ordered against. Any thread may
  // call it.
  void SetUser(UserStream user);

  bool Reaches(Device device) const override {
    return device == stream_->device();
  }
  MemoryPool& PoolFor(Device /*device*/, MemoryPool& /*host_pool*/) override {
    return *pool_;
  }
  std::unique_ptr<Order> CreateOrder() override;
  absl::Status Begin(Order* order, std::string_view name,
                     bool all_take_part) override;
  absl::Status Allreduce(const AllreduceTransfer& transfer,
                         TransferSteps& steps) override;
  absl::Status Broadcast(const BroadcastTransfer& transfer,
                         TransferSteps& steps) override;
  absl::Status Allgather(const AllgatherTransfer& transfer,
                         TransferSteps& steps) override;
  absl::Status End(Order* order) override;
  void Interrupt(const absl::Status& reason) override {
    nccl_->Interrupt(reason);
  }
  void Drain() override { nccl_->Drain(); }
  void Close() override { nccl_->Close(); }

 private:
  class EventOrder;

  UserStream user();
  absl::Status MeetOnHost(TransferSteps& steps);
  absl::Status AllreduceOnHost(AllreduceTransfer transfer,
                               TransferSteps& steps);
  absl::Status BroadcastOnHost(BroadcastTransfer transfer,
                               TransferSteps& steps);
  absl::Status AllgatherOnHost(AllgatherTransfer transfer, size_t total,
                               TransferSteps& steps);
  // Each waits for the GPU. For a null device address, ToHost returns an empty
  // buffer and FromHost does nothing.
  absl::StatusOr<Buffer> ToHost(const void* from, size_t bytes);
  absl::Status FromHost(void* to, const Buffer& from, size_t bytes);
  absl::Status CopyAndWait(void* to, const void* from, size_t bytes,
                           cudaMemcpyKind kind);

  const std::shared_ptr<NcclRank> nccl_;
  const std::shared_ptr<Stream> stream_;
  const int rank_;
  Transport& host_;
  const std::shared_ptr<MemoryPool> pool_;  // For allgathers' results.
  std::vector<int> all_ranks_;

  Mutex user_mutex_;
  UserStream user_ ABSL_GUARDED_BY(user_mutex_);

  // These describe the operation between Begin and End.
  std::string_view name_;
  bool all_take_part_ = true;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_NCCL_NCCL_TRANSPORT_H_
