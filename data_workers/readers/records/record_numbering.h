// Maps a data set's record numbers, which run on from file to file, to their
// files.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_NUMBERING_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_NUMBERING_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "workspace/base/errors.h"

namespace stoker::internal {

// Where the run of consecutive numbers that starts at `records[begin]` ends.
inline size_t EndOfConsecutive(std::span<const int64_t> records, size_t begin) {
  size_t end = begin + 1;
  while (end < records.size() && records[end] == records[end - 1] + 1) ++end;
  return end;
}

class RecordNumbering {
 public:
  void AddFile(int64_t records) { firsts_.push_back(size() + records); }

  int64_t size() const { return firsts_.back(); }
  bool Has(int64_t record) const { return record >= 0 && record < size(); }
  int64_t first(int file) const { return firsts_[file]; }

  absl::Status Check(std::span<const int64_t> records) const {
    for (const int64_t record : records) {
      if (!Has(record))
        return InvalidArgument("there is no record ", record, " among ",
                               size());
    }
    return absl::OkStatus();
  }

  int FileOf(int64_t record) const {
    return static_cast<int>(std::ranges::upper_bound(firsts_, record) -
                            firsts_.begin() - 1);
  }

  // Removes the leading `records` that lie in `file`, and returns them.
  std::span<const int64_t> TakeLeadingInFile(
      int file, std::span<const int64_t>& records) const {
    const auto is_elsewhere = [&](int64_t record) {
      return record < firsts_[file] || record >= firsts_[file + 1];
    };
    const std::span<const int64_t> own(
        records.begin(), std::ranges::find_if(records, is_elsewhere));
    records = records.subspan(own.size());
    return own;
  }

  // Calls `visit(file, row, count)` for each run of consecutive records in a
  // file, up to the first record that does not exist.
  template <typename Visit>
  void ForEachRun(std::span<const int64_t> records, const Visit& visit) const {
    while (!records.empty() && Has(records[0])) {
      const int file = FileOf(records[0]);
      const std::span<const int64_t> own = TakeLeadingInFile(file, records);
      for (size_t i = 0, end = 0; i < own.size(); i = end) {
        end = EndOfConsecutive(own, i);
        visit(file, own[i] - first(file), static_cast<int64_t>(end - i));
      }
    }
  }

 private:
  std::vector<int64_t> firsts_ = {0};  // Each file's first record, and the end.
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_NUMBERING_H_
