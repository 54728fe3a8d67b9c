#include "tests/gpu/sim/world.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

namespace stoker::sim {
namespace {

int64_t NumberFromEnvironment(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  if (text == nullptr) return otherwise;
  char* end = nullptr;
  const int64_t number = std::strtoll(text, &end, 10);
  if (end == text || *end != '\0') Die(std::string(name) + " is no number");
  return number;
}

cudaError_t Remember(cudaError_t error) {
  if (error != cudaSuccess && error != cudaErrorNotReady) {
    ThisThread().last_error = error;
  }
  return error;
}

}  // namespace

Options OptionsFromEnvironment() {
  Options options;
  const int64_t devices =
      NumberFromEnvironment("STOKER_SIM_DEVICES", options.devices);
  options.driver = devices >= 0;
  options.devices = std::clamp<int64_t>(devices, 0, kMaxDevices);
  options.seed = NumberFromEnvironment("STOKER_SIM_SEED", options.seed);
  options.device_bytes =
      NumberFromEnvironment("STOKER_SIM_MIB", options.device_bytes >> 20) << 20;
  options.multiprocessors = NumberFromEnvironment("STOKER_SIM_MULTIPROCESSORS",
                                                  options.multiprocessors);
  return options;
}

World& GetWorld() {
  static World* const world = new World{.options = OptionsFromEnvironment()};
  return *world;
}

HostThread& ThisThread() {
  thread_local HostThread thread;
  return thread;
}

void HostThread::BindContext() {
  has_context = GetWorld().devices[device].has_context = true;
}

// Also called from a signal handler.
void Die(std::string_view message) {
  const std::string_view parts[] = {"Simulated CUDA: ", message, ".\n"};
  for (const std::string_view part : parts) {
    if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
  }
  std::abort();
}

uintptr_t NextHandleNumber() {
  static uintptr_t last = 0x100;  // Above the special streams.
  return last += 0x10;
}

bool World::Strikes(Fault fault, int device) {
  bool strikes = false;
  for (auto& [planned, plan] : faults) {
    if (planned != fault) continue;
    if (plan.device != kAnyDevice && plan.device != device) continue;
    if (plan.after > 0) {
      --plan.after;
    } else if (plan.times > 0) {
      --plan.times;
      strikes = true;
    }
  }
  return strikes;
}

void World::Changed() {
  for (Waiter* waiter : waiters) {
    if (waiter->ready()) waiter->wake.notify_one();
  }
}

void Call::Violate(std::string_view why) {
  std::string message = std::string(name_) + ": " + std::string(why);
  if (!GetWorld().collect_violations) Die(message);
  GetWorld().violations.push_back(std::move(message));
}

void Call::Await(const std::function<bool()>& ready, bool poll) {
  if (ready()) return;
  World& world = GetWorld();
  Waiter waiter{ready};
  world.waiters.push_back(&waiter);
  world.Changed();  // The streams may be quiet now.
  while (!ready()) {
    if (poll) {
      waiter.wake.wait_for(lock_, std::chrono::microseconds(500));
    } else {
      waiter.wake.wait(lock_);
    }
  }
  std::erase(world.waiters, &waiter);
}

void Call::Unlocked(const std::function<void()>& function) {
  lock_.unlock();
  function();
  lock_.lock();
}

cudaError_t Call::CheckDevice() {
  const World& world = GetWorld();
  if (!world.options.driver) return cudaErrorInsufficientDriver;
  if (world.options.devices == 0) return cudaErrorNoDevice;
  return world.devices[ThisThread().device].sticky_error;
}

void Call::CheckCaptures() {
  if (!GetWorld().captured.empty() &&
      ThisThread().capture_mode != cudaStreamCaptureModeRelaxed) {
    Violate("it ruins the capture of a graph");
  }
}

cudaError_t RuntimeCall(const char* name,
                        const std::function<cudaError_t(Call&)>& body) {
  Call call(name);
  const cudaError_t error = call.CheckDevice();
  ThisThread().BindContext();
  return Remember(error != cudaSuccess ? error : body(call));
}

cudaError_t ReleasingCall(const char* name,
                          const std::function<cudaError_t(Call&)>& body) {
  Call call(name);
  cudaError_t error = call.CheckDevice();
  if (error == cudaSuccess || error == cudaErrorLaunchFailure) {
    ThisThread().BindContext();
    const cudaError_t own = body(call);
    if (error == cudaSuccess) error = own;
  }
  return Remember(error);
}

}  // namespace stoker::sim
