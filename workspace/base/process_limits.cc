#include "workspace/base/process_limits.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

rlim_t SoftLimit(int resource) {
  rlimit limit;
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

rlim_t TightestMemoryLimit() {
  return std::min(SoftLimit(RLIMIT_AS), SoftLimit(RLIMIT_DATA));
}

}  // namespace

uint64_t DescriptorLimit() { return SoftLimit(RLIMIT_NOFILE); }

std::string DescriptorLimitNote() {
  const rlim_t limit = SoftLimit(RLIMIT_NOFILE);
  return limit == RLIM_INFINITY ? "" : Cat(" (ulimit -n is ", limit, ")");
}

std::string MemoryLimitNote() {
  const rlim_t limit = TightestMemoryLimit();
  if (limit == RLIM_INFINITY) return "";
  return Cat(" (ulimit ", limit == SoftLimit(RLIMIT_AS) ? "-v" : "-d",
             " allows ", FormatBytes(static_cast<double>(limit)), ")");
}

bool MemoryLimitAllows(size_t bytes) {
  if (TightestMemoryLimit() == RLIM_INFINITY) return true;
  void* probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) return false;
  munmap(probe, bytes);
  return true;
}

}  // namespace stoker::internal
