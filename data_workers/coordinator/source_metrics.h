// The names under which a source's figures go to the metric sink.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_SOURCE_METRICS_H_
#define STOKER_DATA_WORKERS_COORDINATOR_SOURCE_METRICS_H_

#include <string_view>

#include "stoker/context.h"
#include "stoker/data_workers.h"

namespace stoker::internal {

// The sink is users' code, so call these without the source's lock.
void ExportSourceMetrics(const Context& context, std::string_view source,
                         const SourceMetrics& metrics);
void ExportEpochCounts(const Context& context, std::string_view source,
                       const EpochCounts& counts);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_SOURCE_METRICS_H_
