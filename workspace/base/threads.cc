#include "workspace/base/threads.h"

#include <pthread.h>

#include <array>
#include <new>
#include <system_error>
#include <utility>

#include "workspace/base/cores.h"
#include "workspace/base/process_limits.h"
#include "workspace/base/signal_block.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

constexpr size_t kSystemNameLength = 15;

// This is a pointer because a thread_local string would need a destructor, and
// the C library aborts if it has no memory to register one.
thread_local const std::string* started_thread_name = nullptr;

void RunNamed(const std::string& name, const std::function<void()>& body) {
  std::array<char, kSystemNameLength + 1> system_name = {};
  name.copy(system_name.data(), kSystemNameLength);
  pthread_setname_np(pthread_self(), system_name.data());
  started_thread_name = &name;
  body();
  started_thread_name = nullptr;
}

// Whether a new stack would leave some memory over. Otherwise the thread could
// neither work nor report that memory has run out.
bool HasMemoryForThread() {
  constexpr size_t kSpareBytes = 2 << 20;
  size_t stack_bytes = 0;
  if (pthread_attr_t defaults; pthread_attr_init(&defaults) == 0) {
    pthread_attr_getstacksize(&defaults, &stack_bytes);
    pthread_attr_destroy(&defaults);
  }
  return MemoryLimitAllows(stack_bytes + kSpareBytes);
}

}  // namespace

int AvailableCores(const std::string& root) {
  const CoreAllowance own = CoreAllowance::Own(root);
  return own.ShareAmong({&own, 1});
}

absl::StatusOr<std::thread> StartThread(const std::string& name,
                                        std::function<void()> body) {
  const ScopedSignalBlock block;
  std::string cause;
  try {
    if (HasMemoryForThread())
      return std::thread(RunNamed, name, std::move(body));
  } catch (const std::system_error& error) {
    // The system gives the same error whichever limit was reached.
    if (HasMemoryForThread()) {
      cause = Cat(error.what(), " (see ulimit -u, and the cgroup's pids.max)");
    }
  } catch (const std::bad_alloc&) {
    // With no `cause`, the error below says that memory ran out.
  }
  if (cause.empty()) cause = "out of memory" + MemoryLimitNote();
  return absl::ResourceExhaustedError(
      Cat("cannot start thread ", Quoted(name), ": ", cause));
}

std::string CurrentThreadName() {
  if (started_thread_name != nullptr) return *started_thread_name;
  std::array<char, kSystemNameLength + 1> name = {};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

}  // namespace stoker::internal
