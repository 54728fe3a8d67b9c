// Counts calls to the C allocator, so that those of any library are seen.

#include "tests/heap_counter.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

#include "tests/sanitizers/detect.h"

namespace {
std::atomic<int64_t> heap_calls{0};
std::atomic<int64_t> first_refused{0};
std::atomic<int64_t> last_refused{-1};

// Whether the call is to fail.
bool CountHeapCall() {
  const int64_t call = heap_calls.fetch_add(1, std::memory_order_relaxed);
  return call <= last_refused.load(std::memory_order_relaxed) &&
         call >= first_refused.load(std::memory_order_relaxed);
}
}  // namespace

// NOLINTBEGIN: the names are those of the sanitizers and of glibc.
extern "C" {
#ifdef STOKER_SANITIZER_OWNS_HEAP
void __sanitizer_malloc_hook(const volatile void*, size_t) { CountHeapCall(); }
#else
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

static void* Refuse() {
  errno = ENOMEM;
  return nullptr;
}
void* malloc(size_t bytes) noexcept {
  return CountHeapCall() ? Refuse() : __libc_malloc(bytes);
}
void* calloc(size_t count, size_t bytes) noexcept {
  return CountHeapCall() ? Refuse() : __libc_calloc(count, bytes);
}
void* realloc(void* memory, size_t bytes) noexcept {
  return CountHeapCall() ? Refuse() : __libc_realloc(memory, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return CountHeapCall() ? Refuse() : __libc_memalign(alignment, bytes);
}
int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
#endif
}
// NOLINTEND

namespace stoker::test {

int64_t HeapAllocations() { return heap_calls.load(); }

HeapFailure::HeapFailure(int64_t after, int64_t count) {
  first_refused = heap_calls + after;
  last_refused = first_refused + count - 1;
}

HeapFailure::~HeapFailure() { last_refused = -1; }

bool HeapFailure::has_begun() const { return heap_calls > first_refused; }

}  // namespace stoker::test
