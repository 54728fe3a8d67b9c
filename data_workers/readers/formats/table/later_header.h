// Recognises a table's header when it comes again, as in files that were
// joined.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_LATER_HEADER_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_LATER_HEADER_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/table/table_layout.h"

namespace stoker::internal {

class LaterHeader {
 public:
  // This one matches no row.
  LaterHeader() = default;
  explicit LaterHeader(const TableLayout& layout);

  // Whether the row has the header's letters, which is quicker to tell than Is.
  bool MayBe(std::string_view row) const;
  // Whether the row repeats the header, in any case, spacing and quoting. It
  // fails if the row has the names in another order, or may also be data.
  absl::StatusOr<bool> Is(std::string_view row) const;
  // Fails if a bad record seems to be a header with other columns, since the
  // rows below it would be misread.
  absl::Status CheckBadRecord(std::span<const std::string_view> fields) const;

 private:
  Dialect dialect_;
  std::vector<std::string> names_;  // As ComparableName makes them.
  // The names are numbers, and rows of data could be the same.
  bool may_be_data_ = false;
  bool has_words_ = false;
  int64_t line_ = 0;
  // The weights of a row's bytes add up to `weight_` if it has the header's
  // names, whatever their order and case.
  std::array<uint8_t, 256> weights_ = {};
  size_t weight_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_LATER_HEADER_H_
