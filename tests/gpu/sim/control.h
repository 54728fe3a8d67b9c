// How tests steer and inspect the simulated CUDA runtime, cuBLAS, cuDNN and
// NCCL. Safe for several threads. docs/testing.md says what is simulated.

#ifndef STOKER_TESTS_GPU_SIM_CONTROL_H_
#define STOKER_TESTS_GPU_SIM_CONTROL_H_

#include <driver_types.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

namespace stoker::sim {

inline constexpr int kAnyDevice = -1;
inline constexpr int64_t kAlways = std::numeric_limits<int64_t>::max();

struct Options {
  int devices = 4;
  // Chooses the streams' delays and the order of a kernel's threads. 0 gives no
  // delays.
  uint64_t seed = 1;
  int64_t device_bytes = int64_t{1} << 30;
  // Few, so that grids are small and grid-stride loops go round.
  int multiprocessors = 2;
  bool driver = true;
};

// The defaults, as the STOKER_SIM_ variables change them.
Options OptionsFromEnvironment();

// Waits until the streams are quiet, then forgets errors, planned faults,
// counts, contexts and loaded kernels. Memory, streams, events and violations
// stay.
void Reset(const Options& options = {});

enum class Work {
  kKernel,  // Those of cuBLAS and cuDNN too.
  kHostToDevice,
  kDeviceToHost,
  kDeviceToDevice,
  kMemset,
  kCollective,
};

struct HoldState;
struct NextStream {};

// Stops streams until Release() or its end.
class Hold {
 public:
  // Lets `skip` pieces of such work start, and stops each stream before more.
  explicit Hold(Work work, int device = kAnyDevice, int64_t skip = 0);
  // Stops `stream` before whatever it starts next, events included.
  explicit Hold(cudaStream_t stream);
  // The same for the next stream that is made.
  explicit Hold(NextStream);
  ~Hold() { Release(); }

  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  void WaitUntilReached();
  void Release();

 private:
  std::shared_ptr<HoldState> state_;
};

// Returns once each stream is idle, or waits for a Hold, an event or a peer.
void WaitUntilQuiet();

// Copies device memory to the host outside any stream, as a debugger would. The
// streams must be quiet. ThreadSanitizer does not see it.
void Peek(const void* on_device, void* on_host, size_t bytes);

enum class Fault {
  kDeviceAllocation,
  kPinnedAllocation,
  kLaunch,         // The call that would start a kernel fails.
  kExecution,      // A kernel fails as it runs, and the device stays broken.
  kBusyDevice,     // cudaSetDevice finds it held by another process.
  kNoKernelImage,  // A kernel was not compiled for the device.
  kRefusedConvolution,  // cuDNN does not launch an algorithm that it listed.
};

struct FaultPlan {
  int64_t after = 0;  // How many succeed first.
  int64_t times = 1;
  int device = kAnyDevice;
};

void Inject(Fault fault, const FaultPlan& plan = {});

struct PeerLoss {
  int64_t after = 0;  // How many of its collectives finish first.
  // Whether the ranks get an asynchronous error. Either way, their collectives
  // run until the communicator is aborted.
  bool reported = true;
};

void LosePeer(int rank, const PeerLoss& loss = {});

struct Counters {
  int64_t device_allocations = 0;
  int64_t pinned_allocations = 0;
  int64_t frees = 0;
  int64_t host_synchronizations = 0;  // Calls that wait for a device.
  int64_t unready_queries = 0;        // Of streams and events.
  int64_t pageable_copies = 0;
  int64_t kernels = 0;
  int64_t lazy_loads = 0;  // Launches of a .cu kernel that was not loaded.
  int64_t convolutions = 0;
  // Those that did not take the best deterministic algorithm, or left the
  // tensor cores idle though TF32 was allowed.
  int64_t slow_convolutions = 0;
  int64_t collectives = 0;
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
  // Reset() keeps these.
  int64_t live_device_bytes = 0;
  int64_t live_pinned_bytes = 0;
};

Counters GetCounters();

// Whether a call has made a context on it, which takes hundreds of MiB.
bool HasContext(int device);

// A call that breaks a library's rules ends the process with a message. After
// CollectViolations() it returns the library's error, and is noted instead.
void CollectViolations();
std::vector<std::string> TakeViolations();

}  // namespace stoker::sim

#endif  // STOKER_TESTS_GPU_SIM_CONTROL_H_
