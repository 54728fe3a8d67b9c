#include "tests/gpu/sim/control.h"

#include <algorithm>
#include <utility>

#include "tests/gpu/sim/stream.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {
namespace {

bool AllStreamsAreQuiet() {
  for (const DeviceState& device : GetWorld().devices) {
    for (const std::shared_ptr<Stream>& stream : device.streams) {
      if (!stream->IsQuiet()) return false;
    }
  }
  return true;
}

}  // namespace

void Reset(const Options& options) {
  Call call("Reset");
  if (options.devices < 0 || options.devices > kMaxDevices) {
    Die("there can be 0 to 16 devices");
  }
  call.Await(AllStreamsAreQuiet);
  World& world = GetWorld();
  world.options = options;
  for (DeviceState& device : world.devices) {
    device.sticky_error = cudaSuccess;
    device.has_context = false;
    device.loaded_kernels.clear();
  }
  world.counters = {.live_device_bytes = world.counters.live_device_bytes,
                    .live_pinned_bytes = world.counters.live_pinned_bytes};
  world.streams_made = 0;
  world.faults.clear();
  world.peer_losses.clear();
  ThisThread() = {.has_context = ThisThread().has_context};
}

Hold::Hold(Work work, int device, int64_t skip) {
  const Call call("Hold");
  state_ = std::make_shared<HoldState>(
      HoldState{.work = work, .device = device, .skip = skip});
  GetWorld().holds.push_back(state_);
}

Hold::Hold(cudaStream_t stream) {
  Call call("Hold");
  const std::shared_ptr<Stream> found = Stream::Find(call, stream);
  if (!found) Die("there is no such stream to hold");
  state_ = std::make_shared<HoldState>(HoldState{.stream = found.get()});
  GetWorld().holds.push_back(state_);
}

Hold::Hold(NextStream /*unused*/) {
  const Call call("Hold");
  state_ = std::make_shared<HoldState>(HoldState{.takes_next_stream = true});
  GetWorld().holds.push_back(state_);
}

void Hold::WaitUntilReached() {
  Call call("WaitUntilReached");
  call.Await([this] { return state_->reached; });
}

void Hold::Release() {
  const Call call("Release");
  state_->released = true;
  std::erase(GetWorld().holds, state_);
  GetWorld().Changed();
}

void WaitUntilQuiet() {
  Call call("WaitUntilQuiet");
  call.Await(AllStreamsAreQuiet);
}

void Inject(Fault fault, const FaultPlan& plan) {
  const Call call("Inject");
  GetWorld().faults.emplace(fault, plan);
}

void LosePeer(int rank, const PeerLoss& loss) {
  const Call call("LosePeer");
  GetWorld().peer_losses[rank] = loss;
}

Counters GetCounters() {
  const Call call("GetCounters");
  return GetWorld().counters;
}

bool HasContext(int device) {
  const Call call("HasContext");
  return GetWorld().devices.at(device).has_context;
}

void CollectViolations() {
  const Call call("CollectViolations");
  GetWorld().collect_violations = true;
}

std::vector<std::string> TakeViolations() {
  const Call call("TakeViolations");
  return std::exchange(GetWorld().violations, {});
}

}  // namespace stoker::sim
