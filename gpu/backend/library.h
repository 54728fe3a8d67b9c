// What calls to cuBLAS and cuDNN share.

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

// "cublasSgemm failed on cuda:0: " and `error`. The libraries' codes hide an
// earlier kernel's fault, so that is added.
absl::Status LibraryError(const Stream& stream, std::string_view call,
                          std::string_view error, absl::StatusCode code);

// From the widest load, which is one thing that a library picks kernels by.
inline int64_t Misalignment(const float* data) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % 16);
}

// A library loads each kernel at its first launch, so the first call of each
// kind goes through Grow. For one thread at a time.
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
