// The bytes of a rank's place in a stream: numbers from AppendVarint.

#ifndef STOKER_DATA_WORKERS_SAMPLING_CURSOR_H_
#define STOKER_DATA_WORKERS_SAMPLING_CURSOR_H_

#include <cstdint>
#include <limits>
#include <string>

#include <absl/status/status.h>

#include "workspace/base/varint.h"

namespace stoker::internal {

inline absl::Status DamagedCursor() {
  return absl::DataLossError("the saved state's cursor is damaged");
}

// The most that a cursor may count, which leaves room to add to it.
inline constexpr int64_t kMaxCursorCount =
    std::numeric_limits<int64_t>::max() / 2;

inline absl::Status CursorStatus(const VarintReader& cursor) {
  return cursor.ok() ? absl::OkStatus() : DamagedCursor();
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_CURSOR_H_
