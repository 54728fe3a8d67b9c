// A place in a source's stream, to save and to resume from.

#ifndef STOKER_DATA_STATE_H_
#define STOKER_DATA_STATE_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace stoker {
#pragma GCC visibility push(default)

// A data set's state holds on any number of ranks, and is the same on all but
// for the count of bad records that each has skipped. That of any other source
// has a cursor for each rank, and holds on the same number only. Both hold on
// any number of threads.
struct DataState {
  uint64_t fingerprint = 0;
  int64_t size = 0;  // A data set's records; else 0.
  uint64_t seed = 0;
  bool shuffle = false;
  int64_t epoch = 0;
  // BatchInfo::global_end of the last batch: for a data set, the records of
  // that epoch that are done, on all ranks.
  int64_t position = 0;
  int world_size = 0;                  // 0 for a data set.
  std::map<int, std::string> cursors;  // By rank. None at an epoch's start.
  uint64_t content_digest = 0;         // Dataset::content_digest; 0 if unknown.

  // One line of text with a version and a checksum.
  std::string Serialize() const;
  static absl::StatusOr<DataState> Parse(std::string_view text);

  // One state for all ranks, from the states of each after the same step.
  static absl::StatusOr<DataState> Merge(std::span<const DataState> states);
  // The start of the next epoch, which holds on any number of ranks. A stream's
  // last batch cannot know that it is the last, so call this at the epoch's
  // end.
  DataState NextEpoch() const;

  friend bool operator==(const DataState&, const DataState&) = default;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_DATA_STATE_H_
