#include "workspace/tensor/host_memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>

namespace stoker::internal {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// For smaller blocks, aligning to a huge page would waste too much address
// space.
constexpr size_t kMinHugeBlock = 2 * kHugePage;

}  // namespace

void* AllocateOnHost(size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, bytes >= kMinHugeBlock ? kHugePage : kAlignment,
                     std::max<size_t>(bytes, 1)) != 0) {
    return nullptr;
  }
  AdviseHugePages(data, bytes);
  return data;
}

void AdviseHugePages(void* data, size_t bytes) {
  if (bytes < kMinHugeBlock) return;
  std::align(kHugePage, kHugePage, data, bytes);
  // A refusal only leaves the pages small.
  madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace stoker::internal
