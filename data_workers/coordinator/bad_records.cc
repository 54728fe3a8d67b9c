#include "data_workers/coordinator/bad_records.h"

#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {

absl::Status BadRecords::Charge(CallResult& result, EpochCounts& counts) {
  for (BadRecord& bad : result.bad_records) {
    if (spent_ >= plan_.max_bad_records) {
      EndChunkAt(bad, result);
      return absl::DataLossError(Cat("more than ", plan_.max_bad_records,
                                     " bad records in one epoch; the next is ",
                                     bad.message));
    }
    ++spent_;
    ++counts.skipped;
    if (messages_.size() < kMostListed) {
      messages_.push_back(std::move(bad.message));
    }
  }
  return absl::OkStatus();
}

void BadRecords::EndChunkAt(const BadRecord& bad, CallResult& result) const {
  if (result.chunk == nullptr) return;
  BatchData& chunk = *result.chunk;
  const int64_t kept = std::min(bad.samples_before, chunk.size);
  if (plan_.chunking == Chunking::kDatasetSlices) {
    chunk.info.global_end = chunk.info.global_begin + bad.input;
    if (plan_.options.last_batch == LastBatch::kPad) {
      chunk.padding += chunk.size - kept;
    }
  }
  chunk.size = kept;
  result.has_spare_rows = true;
}

std::vector<std::string> BadRecords::TakeWarnings(std::string_view label) {
  std::vector<std::string> lines;
  for (; has_warnings(); ++logged_) {
    lines.push_back(Cat(label, " skipped a bad record: ", messages_[logged_]));
  }
  if (logged_ == kMostLogged) {
    lines.push_back(Cat(label, " will count further bad records in silence"));
  }
  return lines;
}

}  // namespace stoker::internal
