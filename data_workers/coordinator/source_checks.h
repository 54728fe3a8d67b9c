// Checks a DataSource, and the saved state from which it is to resume.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_SOURCE_CHECKS_H_
#define STOKER_DATA_WORKERS_COORDINATOR_SOURCE_CHECKS_H_

#include <absl/status/status.h>

#include "stoker/data_source.h"

namespace stoker::internal {

// Whether the lists are equal but for their order.
bool AreSameNames(std::vector<std::string> a, std::vector<std::string> b);

absl::Status CheckDataSource(const DataSource& source);

// `fresh` is the source's state at its very start.
absl::Status CheckSampling(const SamplingOptions& sampling,
                           const DataState& fresh);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_SOURCE_CHECKS_H_
