// Copies from a mapped file without the risk of SIGBUS.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_MAPPED_COPY_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_MAPPED_COPY_H_

#include <sys/uio.h>
#include <unistd.h>

#include <cstddef>
#include <span>

namespace stoker::internal {

inline constexpr size_t kMostMappedPieces = 1024;  // The kernel's limit.

// Has the kernel copy `pieces`, end to end, to fill `out`. That is one system
// call for all, and a page that the file has lost fails it without a signal.
// Returns false then, and where the system does not allow the call.
inline bool CopyFromMapping(std::span<const iovec> pieces,
                            std::span<char> out) {
  const iovec target = {out.data(), out.size()};
  return process_vm_writev(getpid(), pieces.data(), pieces.size(), &target, 1,
                           0) == std::ssize(out);
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_MAPPED_COPY_H_
