// Finds columns in a header, whatever its case and spacing.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_HEADER_NAMES_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_HEADER_NAMES_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/columns/columns.h"

namespace stoker::internal {

// The name without its case, spaces, "_" and "-". It is empty for a name that
// is not UTF-8, which can then only match exactly.
std::string LooseName(std::string_view name);

class HeaderNames {
 public:
  explicit HeaderNames(const std::vector<std::string>& names);

  // Returns the indices of the names that match the column. It takes the first
  // of the column's alternative fields that has a match. Exact matches win over
  // those that differ in case, spaces, "_" and "-".
  std::vector<int> Find(const Column& column) const;
  // Returns the first of `columns` that the header lacks, or null.
  const Column* FirstAbsent(const std::vector<Column>& columns) const;

 private:
  std::map<std::string, std::vector<int>> exact_;
  std::map<std::string, std::vector<int>> loose_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_HEADER_NAMES_H_
