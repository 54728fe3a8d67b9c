// What the module that brings a GPU's transport needs from a Communicator.

#ifndef STOKER_COLLECTIVES_DEVICE_HOOKS_H_
#define STOKER_COLLECTIVES_DEVICE_HOOKS_H_

#include <functional>
#include <memory>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "collectives/transport/device_transport.h"
#include "collectives/transport/transport.h"
#include "stoker/communicator.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

struct DeviceHooks {
  Transport& host_transport;
  DeviceTransport* attached_transport;  // Null if there is none yet.
  // The communicator's settings.
  absl::Duration stall_warning;
  absl::Duration timeout;
  absl::Duration start_timeout;
  // Ends the group on all ranks, and blames none of them. Any thread may call
  // it, even after the communicator is gone.
  std::function<void(const absl::Status&)> end_group;
};

DeviceHooks DeviceHooksOf(Communicator& world);

// Call it once on every rank, before any submits an operation on its device.
void AttachDeviceTransport(Communicator& world,
                           std::unique_ptr<DeviceTransport> transport);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_DEVICE_HOOKS_H_
