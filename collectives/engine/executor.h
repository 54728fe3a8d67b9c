// Turns agreed operations into calls to a transport: fuses allreduces, makes
// room for allgathers, and draws both on the timeline.

#ifndef STOKER_COLLECTIVES_ENGINE_EXECUTOR_H_
#define STOKER_COLLECTIVES_ENGINE_EXECUTOR_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "collectives/engine/negotiator.h"
#include "collectives/engine/operation.h"
#include "collectives/transport/device_transport.h"
#include "collectives/transport/transport.h"
#include "stoker/context.h"

namespace stoker::internal {

struct CollectiveTask {
  const Negotiation* negotiation;
  CollectiveOperation* operation;  // Null if this rank has joined.
};

// Runs the ready operations of a cycle, one batch at a time. A batch is a
// single operation, or several allreduces that are fused. For one thread at a
// time.
class CollectiveExecutor final : private TransferSteps {
 public:
  CollectiveExecutor(int rank, Context& context, Transport& transport)
      : rank_(rank), context_(context), host_transport_(transport) {}

  // Returns the first of `tasks`, and the following ones that can be fused with
  // it.
  static std::span<const CollectiveTask> FirstBatch(
      std::span<const CollectiveTask> tasks, size_t fusion_threshold);

  // The caller must end the group if this fails. A task whose verdict is an
  // error is skipped.
  absl::Status Run(std::span<const CollectiveTask> batch,
                   size_t fusion_threshold, DeviceTransport* device_transport);

  int64_t transfers() const { return transfers_; }

 private:
  absl::Status Transfer(Transport& transport, size_t fusion_threshold);
  absl::Status TransferOnDevice(DeviceTransport& transport,
                                size_t fusion_threshold);
  absl::Status Allreduce(size_t fusion_threshold);
  absl::Status AllreduceType(DataType type, size_t fusion_threshold);
  absl::Status Broadcast();
  absl::Status Allgather();
  Device device() const;

  void BeginSpans();
  void Begin(std::string_view step) override;
  void EndStep();
  void EndSpans();

  const int rank_;
  Context& context_;
  Transport& host_transport_;
  int64_t transfers_ = 0;

  std::span<const CollectiveTask> batch_;
  Transport* transport_ = nullptr;  // The transport that moves `batch_`.
  bool drawing_ = false;
  bool in_step_ = false;
  std::vector<TransferSegment> segments_;
  std::vector<size_t> gathered_bytes_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_EXECUTOR_H_
