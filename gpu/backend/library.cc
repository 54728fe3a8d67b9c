#include "gpu/backend/library.h"

#include "gpu/runtime/growth.h"
#include "gpu/runtime/runtime.h"

namespace stoker::internal::gpu {

absl::Status LibraryError(const Stream& stream, std::string_view call,
                          std::string_view error, absl::StatusCode code) {
  // Each library links its own copy of the runtime, with its own last error,
  // and this thread's last error may be one that the host program has yet to
  // check. So the stream is queried instead.
  const absl::Status device = stream.Idle().status();
  return absl::Status(
      code, Cat(call, " failed on ", stream.device().ToString(), ": ", error,
                device.ok() ? "" : "; then ", device.message()));
}

absl::Status LoadedKernels::Launch(const Stream& stream, const Kind& kind,
                                   absl::FunctionRef<absl::Status()> launch) {
  constexpr size_t kMostKinds = 1 << 14;
  if (kinds_.contains(kind)) {
    const DeviceGuard guard(stream.device().index);
    STOKER_RETURN_IF_ERROR(guard.status());
    return launch();
  }
  STOKER_RETURN_IF_ERROR(Grow(stream, launch));
  if (kinds_.size() == kMostKinds) kinds_.clear();
  kinds_.insert(kind);
  return absl::OkStatus();
}

}  // namespace stoker::internal::gpu
