// The state that the simulated libraries share, under one lock.

#ifndef STOKER_TESTS_GPU_SIM_WORLD_H_
#define STOKER_TESTS_GPU_SIM_WORLD_H_

#include <driver_types.h>

#include <array>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tests/gpu/sim/control.h"
#include "tests/gpu/sim/sanitizers.h"

namespace stoker::sim {

inline constexpr int kMaxDevices = 16;

class Stream;

struct HoldState {
  bool takes_next_stream = false;  // Until one is made.
  const Stream* stream = nullptr;  // If null, the next three choose.
  Work work = Work::kKernel;
  int device = kAnyDevice;
  int64_t skip = 0;
  bool reached = false;
  bool released = false;
};

struct DeviceState {
  cudaError_t sticky_error = cudaSuccess;
  bool has_context = false;
  int64_t used_bytes = 0;
  std::set<const void*> loaded_kernels;
  std::shared_ptr<Stream> default_stream;  // Made when first used.
  std::vector<std::shared_ptr<Stream>> streams;
  Edge closed_streams;  // From the work of those that have left the list.
};

struct Waiter {
  const std::function<bool()>& ready;
  std::condition_variable wake;
};

struct World {
  // Whether this occasion is one of a planned fault.
  bool Strikes(Fault fault, int device);
  // Wakes the waiters that can go on. Follows each change that they may await.
  void Changed();

  std::mutex mutex;
  Options options;
  std::array<DeviceState, kMaxDevices> devices;
  Counters counters;
  uint64_t streams_made = 0;
  std::vector<Waiter*> waiters;
  std::vector<std::shared_ptr<HoldState>> holds;
  std::multimap<Fault, FaultPlan> faults;
  std::map<int, PeerLoss> peer_losses;  // By rank.
  std::set<const Stream*> captured;     // Into a graph, in the global mode.
  bool collect_violations = false;
  std::vector<std::string> violations;
};

// Starts from OptionsFromEnvironment(), and is never destroyed.
World& GetWorld();

struct HostThread {
  // Gives it the context of its device, which is made if there is none.
  void BindContext();

  int device = 0;
  cudaError_t last_error = cudaSuccess;
  // From cudaSetDevice or a call that does work, but not from cudaGetDevice.
  bool has_context = false;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
};

HostThread& ThisThread();

[[noreturn]] void Die(std::string_view message);

// One call into a simulated library. Holds the world's lock.
class Call {
 public:
  explicit Call(const char* name) : name_(name), lock_(GetWorld().mutex) {}

  // Reports a broken rule, and returns the library's `error` for it.
  template <typename Error>
  Error Refuse(Error error, std::string_view why) {
    Violate(why);
    return error;
  }
  void Violate(std::string_view why);

  // Gives up the lock until `ready`. With `poll`, another process may be the
  // one that makes it so.
  void Await(const std::function<bool()>& ready, bool poll = false);
  void Unlocked(const std::function<void()>& function);

  // Why the calling thread cannot use its device, or cudaSuccess.
  cudaError_t CheckDevice();
  // For queries and allocations, which a capture forbids unless this thread is
  // relaxed.
  void CheckCaptures();

 private:
  const char* name_;
  Hidden hidden_;
  std::unique_lock<std::mutex> lock_;
};

// Runs `body` as the runtime's function `name`, unless the device is unusable.
cudaError_t RuntimeCall(const char* name,
                        const std::function<cudaError_t(Call&)>& body);
// The same for a function that frees, which it does on a broken device too.
cudaError_t ReleasingCall(const char* name,
                          const std::function<cudaError_t(Call&)>& body);

uintptr_t NextHandleNumber();

// The objects behind one type of opaque handle. No handle is given out twice.
// Needs the lock.
template <typename Handle, typename Object>
class Handles {
 public:
  static Handle Add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(NextHandleNumber());
    Table()[handle] = std::move(object);
    return handle;
  }

  static std::shared_ptr<Object> Find(Call& call, Handle handle) {
    const auto found = Table().find(handle);
    if (found != Table().end()) return found->second;
    call.Violate("a handle was destroyed or never made");
    return nullptr;
  }

  static std::shared_ptr<Object> Remove(Call& call, Handle handle) {
    std::shared_ptr<Object> object = Find(call, handle);
    Table().erase(handle);
    return object;
  }

 private:
  static auto& Table() {
    static auto& table = *new std::map<const void*, std::shared_ptr<Object>>;
    return table;
  }
};

// SplitMix64.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
  uint64_t Below(uint64_t limit) { return Next() % limit; }

 private:
  uint64_t state_;
};

}  // namespace stoker::sim

#endif  // STOKER_TESTS_GPU_SIM_WORLD_H_
