// What an engine does in addition for operations on a GPU.

#ifndef STOKER_COLLECTIVES_ENGINE_DEVICE_OPERATIONS_H_
#define STOKER_COLLECTIVES_ENGINE_DEVICE_OPERATIONS_H_

#include <atomic>
#include <memory>

#include <absl/status/status.h>

#include "collectives/engine/operation.h"
#include "collectives/transport/device_transport.h"
#include "stoker/memory.h"

namespace stoker::internal {

// Holds a rank's device transport, if one is attached, and orders operations
// against their callers' streams. An operation on a device is done as soon as
// it is enqueued there. So its inputs are marked in the caller's stream when it
// is submitted, and that stream is made to wait for its results when the caller
// waits for the handle or drops it.
//
// Safe for several threads, without a lock.
class DeviceOperations {
 public:
  // Call it at most once.
  void Attach(std::unique_ptr<DeviceTransport> transport);
  // Null until a transport is attached.
  DeviceTransport* transport() const { return transport_.load(); }
  bool Reaches(Device device) const;

  // Call it on the thread that submits `operation`, which is on the device.
  absl::Status MarkInputs(CollectiveOperation& operation) const;
  // Returns the outcome of any operation that is done. For one on the device,
  // the first call also makes the caller's stream wait for the results.
  static absl::Status AwaitResults(CollectiveOperation& operation);

  // These call the transport's methods of the same names, if one is attached.
  void Interrupt(const absl::Status& reason) const;
  void Drain() const;
  void Close() const;

 private:
  std::unique_ptr<DeviceTransport> owned_transport_;
  std::atomic<DeviceTransport*> transport_{nullptr};
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_DEVICE_OPERATIONS_H_
