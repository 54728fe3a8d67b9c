// A transport whose transfers run on a device, after its calls have returned.

#ifndef STOKER_COLLECTIVES_TRANSPORT_DEVICE_TRANSPORT_H_
#define STOKER_COLLECTIVES_TRANSPORT_DEVICE_TRANSPORT_H_

#include <memory>
#include <string_view>

#include <absl/status/status.h>

#include "collectives/transport/transport.h"

namespace stoker::internal {

// It works beside the host's transport, on a stream of its own. Operations are
// not fused, since a device's result may depend on a value's place in a
// transfer, and what travels together depends on timing.
class DeviceTransport : public Transport {
 public:
  // Orders one operation against the stream of the caller who submitted it.
  class Order {
   public:
    virtual ~Order() = default;
    // Notes that the inputs are ready once the work that is now in the caller's
    // stream has run.
    virtual absl::Status MarkInputs() = 0;
    // Makes the caller's stream wait for the results. The operation's tensors
    // must be held until then.
    virtual absl::Status AwaitResults() = 0;
  };

  // An Order may be used again once its operation is over.
  virtual std::unique_ptr<Order> CreateOrder() = 0;

  // These are called before and after the transfers of each operation. `order`
  // is null on a rank that has joined. End is called even after an error.
  virtual absl::Status Begin(Order* order, std::string_view name,
                             bool all_take_part) = 0;
  virtual absl::Status End(Order* order) = 0;

  // Waits until the transfers so far have run, or the group has ended.
  virtual void Drain() = 0;
  // Call it after Interrupt. It waits, for a bounded time, until the transport
  // has released the device.
  virtual void Close() = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_TRANSPORT_DEVICE_TRANSPORT_H_
