// A source's budget of bad records, and its list of those that it has skipped.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_BAD_RECORDS_H_
#define STOKER_DATA_WORKERS_COORDINATOR_BAD_RECORDS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/coordinator/call_order.h"
#include "data_workers/coordinator/source_plan.h"
#include "stoker/data_workers.h"

namespace stoker::internal {

// A call leaves out all its bad records, since it cannot know how many the
// calls before it have found. They are charged to the budget later, in the
// order of the stream, so the record that ends a source is the same on any
// number of threads. Not safe for several threads.
class BadRecords {
 public:
  // `plan` must outlive this object.
  explicit BadRecords(const SourcePlan& plan) : plan_(plan) {}

  // `spent` is the part of the epoch's budget that was used before a resume.
  void BeginEpoch(int64_t spent) { spent_ = spent; }

  // Charges the result's bad records, and counts them as skipped. If one
  // exceeds the budget, this returns its error and cuts the result's chunk back
  // to the samples before it.
  absl::Status Charge(CallResult& result, EpochCounts& counts);

  bool has_warnings() const {
    return logged_ < std::min(messages_.size(), kMostLogged);
  }
  // Returns the log lines for the records that have been skipped since the last
  // call. Needs has_warnings().
  std::vector<std::string> TakeWarnings(std::string_view label);

  // The number of records that have been skipped in this epoch.
  int64_t spent() const { return spent_; }
  // What was wrong with the first records that were skipped, in any epoch.
  const std::vector<std::string>& messages() const { return messages_; }

 private:
  static constexpr size_t kMostListed = 1000;
  static constexpr size_t kMostLogged = 100;

  void EndChunkAt(const BadRecord& bad, CallResult& result) const;

  const SourcePlan& plan_;
  int64_t spent_ = 0;
  std::vector<std::string> messages_;
  size_t logged_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_BAD_RECORDS_H_
