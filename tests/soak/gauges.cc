#include "tests/soak/gauges.h"

#include <malloc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include <absl/time/clock.h>

#include "tests/soak/check.h"

namespace stoker::soak {
namespace {

int64_t CountEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

int64_t CountThreads() { return CountEntries("/proc/self/task"); }

}  // namespace

Gauges Gauges::Read(MemoryPool& pool) {
  pool.Trim();
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;  // The second number.
  return {.threads = CountThreads(),
          // Less the one that lists them.
          .descriptors = CountEntries("/proc/self/fd") - 1,
          .pool_bytes = static_cast<int64_t>(pool.stats().bytes_in_use),
          .heap_bytes = static_cast<int64_t>(heap.uordblks + heap.hblkhd),
          .resident_bytes = pages * sysconf(_SC_PAGESIZE)};
}

Gauges AwaitIdle(MemoryPool& pool, const Gauges& idle) {
  const absl::Time deadline = absl::Now() + absl::Seconds(10);
  while (CountThreads() > idle.threads && absl::Now() < deadline) {
    absl::SleepFor(absl::Milliseconds(1));
  }
  const Gauges now = Gauges::Read(pool);
  Check(now.threads == idle.threads, now.threads, " threads are left, not ",
        idle.threads);
  Check(now.descriptors == idle.descriptors, now.descriptors,
        " descriptors are open, not ", idle.descriptors);
  Check(now.pool_bytes == idle.pool_bytes, now.pool_bytes,
        " bytes of the pool are in use, not ", idle.pool_bytes);
  return now;
}

void CheckMemoryIsFlat(const Gauges& warm, const Gauges& now) {
  constexpr int64_t kHeapSlack = 256 << 10;
  constexpr int64_t kResidentSlack = 8 << 20;
  Check(now.heap_bytes <= warm.heap_bytes + kHeapSlack,
        "the heap has grown from ", warm.heap_bytes, " to ", now.heap_bytes,
        " bytes");
  Check(now.resident_bytes <= warm.resident_bytes + kResidentSlack,
        "resident memory has grown from ", warm.resident_bytes, " to ",
        now.resident_bytes, " bytes");
}

}  // namespace stoker::soak
