// An operation that this rank has submitted.

#ifndef STOKER_COLLECTIVES_ENGINE_OPERATION_H_
#define STOKER_COLLECTIVES_ENGINE_OPERATION_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "collectives/engine/request.h"
#include "collectives/transport/device_transport.h"
#include "stoker/clock.h"
#include "stoker/tensor.h"
#include "workspace/base/stall_schedule.h"

namespace stoker::internal {

// The OperationTable owns and reuses these.
struct CollectiveOperation {
  CollectiveKind kind = CollectiveKind::kBarrier;
  std::string name;
  std::string request;  // From EncodeRequest.
  int64_t rows = 0;     // From RowsOf.
  std::vector<Tensor> tensors;
  // Set for tensors on a GPU, until the caller's stream has been made to wait
  // for the results.
  bool on_device = false;
  std::unique_ptr<DeviceTransport::Order> order;

  TimePoint waiting_since;
  StallSchedule reports;
  bool abandoned = false;  // Its handle is gone.

  // Once `done` is set, the handle may read the fields below with no lock.
  std::atomic<bool> done{false};
  absl::Status status;
  Tensor gathered;
  int last_to_join = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_OPERATION_H_
