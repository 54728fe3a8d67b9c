// The engine's operations on a device, which are done once they are enqueued.

#include <utility>

#include "collectives/engine/engine.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

void CollectiveEngine::Attach(std::unique_ptr<DeviceTransport> transport) {
  Lock lock(mutex_);
  owned_device_transport_ = std::move(transport);
  device_transport_ = owned_device_transport_.get();
  const absl::Status ended = ended_;
  lock.unlock();
  if (!ended.ok()) device_transport()->Interrupt(ended);
}

bool CollectiveEngine::Reaches(Device device) const {
  return transport_->Reaches(device) ||
         (device_transport() != nullptr && device_transport()->Reaches(device));
}

void CollectiveEngine::MarkInputs(CollectiveOperation& operation) {
  if (operation.order == nullptr) {
    operation.order = device_transport()->CreateOrder();
  }
  if (const absl::Status status = operation.order->MarkInputs(); !status.ok()) {
    End(Annotate(status, Cat("rank ", place_.rank)),
        EndCause::FailureOf(place_.rank));
  }
}

absl::Status CollectiveEngine::Conclude(CollectiveOperation& operation) {
  if (std::exchange(operation.on_device, false)) {
    operation.status.Update(operation.order->AwaitResults());
    operation.tensors.clear();
  }
  return operation.status;
}

void CollectiveEngine::ReleaseAbandoned(Lock& lock) {
  while (!abandoned_on_device_.empty()) {
    CollectiveOperation* operation = abandoned_on_device_.back();
    abandoned_on_device_.pop_back();
    lock.unlock();
    Release(operation);
    lock.lock();
  }
}

}  // namespace stoker::internal
