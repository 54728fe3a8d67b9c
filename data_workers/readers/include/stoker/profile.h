// Running a source alone, to see how fast it is and what holds it back.

#ifndef STOKER_PROFILE_H_
#define STOKER_PROFILE_H_

#include <cstdint>
#include <limits>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/data_workers.h"

namespace stoker {
#pragma GCC visibility push(default)

// The run ends with the source's data, or at the first batch that reaches one
// of these.
struct ProfileLimits {
  absl::Duration time = absl::Seconds(30);
  int64_t batches = std::numeric_limits<int64_t>::max();
};

struct ProfileAdvice {
  std::string setting;  // Such as "threads"; empty if no setting would help.
  std::string text;
};

struct SourceProfile {
  double samples_per_s() const;
  double mb_per_s() const;  // Of `bytes_read`, in 10^6 bytes.
  ProfileAdvice Advice() const;
  std::string ToText() const;
  std::string ToJson() const;  // One object, on one line.

  int64_t samples = 0;
  int64_t batches = 0;
  int64_t bytes_read = 0;       // From storage, with what was read ahead.
  int64_t bytes_delivered = 0;  // In the batches.
  bool reached_end = false;
  bool has_images = false;  // Going by the batches' shapes.
  int num_threads = 0;      // At the end.
  int cores = 0;
  Batch last_batch;  // For Coordinator::StateAfter.

  // Before the run, to list and index files. The caller may fill it in.
  absl::Duration open_time;
  absl::Duration elapsed;
  absl::Duration first_batch;
  absl::Duration cpu_time;  // Of the whole process.

  // Summed over the source's threads.
  absl::Duration read;
  absl::Duration decompress;
  absl::Duration decode;
  absl::Duration transform;
  absl::Duration batch;  // All other work: shuffling, rebatching, padding.
  absl::Duration wait;   // For room in the queue, or for another thread.
};

// Starts `workers`, and drops the batches of `source`, which is one of theirs
// and has one replica, as fast as they come. The caller then stops them.
absl::StatusOr<SourceProfile> ProfileSource(DataWorkers& workers,
                                            Coordinator& source,
                                            const ProfileLimits& limits = {});

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_PROFILE_H_
