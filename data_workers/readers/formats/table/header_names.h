// Finds columns in a header, whatever its case and spacing.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_HEADER_NAMES_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_HEADER_NAMES_H_

#include <map>
#include <string>
#include <vector>

#include "data_workers/readers/columns/columns.h"

namespace stoker::internal {

class HeaderNames {
 public:
  explicit HeaderNames(const std::vector<std::string>& names);

  // The places of the column's first field that is there: those that match
  // exactly, or else those that differ only in case, spaces, "_" and "-".
  std::vector<int> Find(const Column& column) const;
  // The first of `columns` that is not there, or null.
  const Column* FirstAbsent(const std::vector<Column>& columns) const;

 private:
  std::map<std::string, std::vector<int>> exact_;
  std::map<std::string, std::vector<int>> loose_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_HEADER_NAMES_H_
