#include "collectives/engine/device_operations.h"

#include <utility>

namespace stoker::internal {

void DeviceOperations::Attach(std::unique_ptr<DeviceTransport> transport) {
  owned_transport_ = std::move(transport);
  transport_ = owned_transport_.get();
}

bool DeviceOperations::Reaches(Device device) const {
  return transport() != nullptr && transport()->Reaches(device);
}

absl::Status DeviceOperations::MarkInputs(
    CollectiveOperation& operation) const {
  if (operation.order == nullptr) operation.order = transport()->CreateOrder();
  return operation.order->MarkInputs();
}

absl::Status DeviceOperations::AwaitResults(CollectiveOperation& operation) {
  if (std::exchange(operation.on_device, false)) {
    operation.status.Update(operation.order->AwaitResults());
    operation.tensors.clear();
  }
  return operation.status;
}

void DeviceOperations::Interrupt(const absl::Status& reason) const {
  if (transport() != nullptr) transport()->Interrupt(reason);
}

void DeviceOperations::Drain() const {
  if (transport() != nullptr) transport()->Drain();
}

void DeviceOperations::Close() const {
  if (transport() != nullptr) transport()->Close();
}

}  // namespace stoker::internal
