#include "collectives/device_hooks.h"

#include <utility>

#include "collectives/engine/engine.h"

namespace stoker::internal {

DeviceHooks DeviceHooksOf(Communicator& world) {
  CollectiveEngine& engine = CollectiveEngine::Of(world);
  return {.host_transport = engine.host_transport(),
          .attached_transport = engine.device_transport(),
          .stall_warning = engine.settings().stall_warning,
          .timeout = engine.settings().timeout,
          .start_timeout = engine.settings().start_timeout,
          .end_group =
              [weak = engine.weak_from_this()](const absl::Status& reason) {
                if (const auto alive = weak.lock()) {
                  alive->End(reason, EndCause::Unattributed());
                }
              }};
}

void AttachDeviceTransport(Communicator& world,
                           std::unique_ptr<DeviceTransport> transport) {
  CollectiveEngine::Of(world).Attach(std::move(transport));
}

}  // namespace stoker::internal
