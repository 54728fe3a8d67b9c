// Named tensors in safetensors files, which PyTorch and others can open.

#ifndef STOKER_SAFETENSORS_H_
#define STOKER_SAFETENSORS_H_

#include <functional>
#include <map>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/memory.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

// Names and metadata are UTF-8, and tensors are dense numbers on the host.
struct Safetensors {
  NamedTensors tensors;
  std::map<std::string, std::string, std::less<>> metadata;
};

// Checks the whole layout against the file before it takes memory for tensors,
// from `pool` or else from the heap. An error names the file and the cause. The
// format has no checksum, so a changed number goes unnoticed.
absl::StatusOr<Safetensors> ReadSafetensors(const std::string& path,
                                            MemoryPool* pool = nullptr);

// Replaces `path` atomically and syncs it: after an error, a kill or a power
// cut it holds all of the old contents or all of the new. The same contents
// give the same bytes.
absl::Status WriteSafetensors(const std::string& path,
                              const Safetensors& contents);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_SAFETENSORS_H_
