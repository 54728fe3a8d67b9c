// A quick test of a row's first two bytes, which spares nearly all rows of data
// the tests for a blank row, another header and a row of totals.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_ROW_STARTS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_ROW_STARTS_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "data_workers/readers/formats/table/dialect.h"

namespace stoker::internal {

class RowStarts {
 public:
  RowStarts() = default;
  // At first it matches only the rows that may be blank.
  explicit RowStarts(const Dialect& dialect);

  // Adds the rows whose first word is `word`, in any case, spacing and quoting.
  void Add(std::string_view word);

  // It may also be true of a row that was not added.
  bool MayHave(std::string_view row) const {
    return row.size() < 2 ||
           (seconds_[ClassOf(row[0])] >> ClassOf(row[1]) & 1) != 0;
  }

 private:
  // Both cases of a letter have one class, and no ASCII digit shares it.
  static size_t ClassOf(char byte) { return (byte & 31) | (byte & 64) >> 1; }
  static uint64_t BitOf(char byte) { return uint64_t{1} << ClassOf(byte); }

  std::string fillers_;  // The bytes that may lie around and within a name.
  uint64_t filler_bits_ = 0;
  // For each class of the first byte, a bit for each class of the second.
  std::array<uint64_t, 64> seconds_ = {};
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_ROW_STARTS_H_
