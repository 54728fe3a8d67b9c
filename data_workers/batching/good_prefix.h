// Lets a call deliver the samples that come before an error.

#ifndef STOKER_DATA_WORKERS_BATCHING_GOOD_PREFIX_H_
#define STOKER_DATA_WORKERS_BATCHING_GOOD_PREFIX_H_

#include <cstdint>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/workers/call.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

// Calls `fill(count)`, which makes the chunk of the call's first `count`
// records. An error does not say which record failed, so this finds the record
// by bisection. It leaves the samples of the earlier records in `draft`, and
// the error in `call.late_error`.
inline absl::Status FillUpToError(
    Call& call, ChunkDraft& draft, int64_t count,
    absl::FunctionRef<absl::Status(int64_t)> fill) {
  const auto try_with = [&](int64_t records) {
    draft.Restart();
    call.bad_records.clear();
    call.yields.clear();
    call.counts.skipped = call.counts.filtered = 0;
    return CallCatching([&]() -> absl::Status {
      STOKER_RETURN_IF_ERROR(fill(records));
      return call.LocateBadRecords(records);
    });
  };
  absl::Status error = try_with(count);
  if (error.ok()) return error;
  int64_t good = 0;
  for (int64_t bad = count; bad - good > 1 && !call.cancelled;) {
    const int64_t middle = good + (bad - good) / 2;
    if (absl::Status status = try_with(middle); status.ok()) {
      good = middle;
    } else {
      bad = middle;
      error = std::move(status);
    }
  }
  if (good == 0 || !try_with(good).ok()) return error;
  call.late_error = std::move(error);
  return absl::OkStatus();
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_GOOD_PREFIX_H_
