// The bytes of a rank's place in a stream: numbers from AppendVarint.

#ifndef STOKER_DATA_WORKERS_SAMPLING_CURSOR_H_
#define STOKER_DATA_WORKERS_SAMPLING_CURSOR_H_

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "workspace/base/varint.h"

namespace stoker::internal {

inline absl::Status DamagedCursor() {
  return absl::DataLossError("the saved state's cursor is damaged");
}

// Reads a cursor's numbers. After a failure it gives zeros, so a caller may
// check once at the end.
class CursorReader {
 public:
  explicit CursorReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t TakeBits() {
    uint64_t number = 0;
    ok_ = ok_ && TakeVarint(rest_, number);
    return ok_ ? number : 0;
  }

  // A number from 0 to `most`.
  int64_t Take(int64_t most = std::numeric_limits<int64_t>::max() / 2) {
    const uint64_t number = TakeBits();
    if (most < 0 || number > static_cast<uint64_t>(most)) ok_ = false;
    return ok_ ? static_cast<int64_t>(number) : 0;
  }

  std::string_view rest() const { return rest_; }
  absl::Status status() const {
    return ok_ ? absl::OkStatus() : DamagedCursor();
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_CURSOR_H_
