// Notices when a table's first rows could be meant in another way.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_

#include <string>

#include <absl/status/status.h>

#include "data_workers/readers/formats/table/table_head.h"

namespace stoker::internal {

// For a header that was told without the help of `columns`. An error names the
// option that decides.
absl::Status CheckGuessedHeader(const Candidate& candidate,
                                const TableSettings& settings);

// A warning such as "line 3: ...", or nothing. `candidate` has rows.
std::string LayoutWarning(const Candidate& candidate,
                          const TableSettings& settings);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_
