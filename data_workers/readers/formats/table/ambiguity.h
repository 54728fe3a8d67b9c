// Notices when a table's first rows could be meant in another way.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_

#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/table/table_head.h"

namespace stoker::internal {

// Checks a header that was chosen without the help of `columns`. If it may also
// be a title or data, the error names the option that decides.
absl::Status CheckGuessedHeader(const Candidate& candidate,
                                const TableSettings& settings);

// Checks a header that was found by the names in `columns`. It fails if the
// rows above it may be data.
absl::Status CheckRowsAboveHeader(const Candidate& candidate,
                                  const std::vector<Column>& columns);

// Whether the row below the header is to be passed over as one of units. It
// fails if that row has words above numbers, and nothing says what it is.
absl::StatusOr<bool> SkipsUnitsRow(const Candidate& candidate,
                                   const TableSettings& settings,
                                   const std::vector<Column>& columns);

// Fails if quotes are text by default, but all cells of a column have them.
absl::Status CheckQuotedColumns(const Candidate& candidate,
                                const TableSettings& settings);

// The error for a row whose quotes are text by default, but do not seem to be.
absl::Status QuotedFieldError();

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_AMBIGUITY_H_
