// Notices when a table's first rows could be meant in another way.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_

#include <string>

#include <absl/status/status.h>

#include "data_workers/readers/formats/table/table_head.h"

namespace stoker::internal {

// Checks a header that was chosen without the help of `columns`. If it may also
// be a title or data, the error names the option that decides.
absl::Status CheckGuessedHeader(const Candidate& candidate,
                                const TableSettings& settings);

// Returns a warning such as "line 3: ..." if data seems to lie above the
// header, or if quoted fields are being read as text. Otherwise the result is
// empty. `candidate` must have rows.
std::string LayoutWarning(const Candidate& candidate,
                          const TableSettings& settings);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_
