// Helpers that the cuBLAS and cuDNN wrappers share.

#ifndef STOKER_GPU_BACKEND_LIBRARY_H_
#define STOKER_GPU_BACKEND_LIBRARY_H_

#include <array>
#include <cstdint>
#include <set>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "gpu/runtime/stream.h"

namespace stoker::internal::gpu {

// Returns an error such as "cublasSgemm failed on cuda:0: " followed by
// `error`. A library's code does not show that an earlier kernel crashed, so
// any error of the stream is appended.
absl::Status LibraryError(const Stream& stream, std::string_view call,
                          std::string_view error, absl::StatusCode code);

// The offset of `data` from a multiple of 16 bytes, which is the widest load.
// The libraries choose their kernels partly by this.
inline int64_t Misalignment(const float* data) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % 16);
}

// Remembers which kinds of library call have run. A library loads each kernel
// at its first launch, so the first call of each kind goes through Grow. Not
// safe for several threads.
class LoadedKernels {
 public:
  using Kind = std::array<int64_t, 8>;

  // Calls `launch` with the stream's device current.
  absl::Status Launch(const Stream& stream, const Kind& kind,
                      absl::FunctionRef<absl::Status()> launch);

 private:
  std::set<Kind> kinds_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_LIBRARY_H_
