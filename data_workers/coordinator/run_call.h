// The part of a call that runs without the source's lock.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_RUN_CALL_H_
#define STOKER_DATA_WORKERS_COORDINATOR_RUN_CALL_H_

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/coordinator/call_order.h"
#include "data_workers/coordinator/source_plan.h"
#include "data_workers/workers/call.h"

namespace stoker::internal {

// Runs the plan's fetch function on `draft`, checks the chunk, and sorts it
// into buckets if the source has them. Whatever fails or is thrown becomes the
// result's error, which does not yet name the source or the call.
CallResult RunCall(const SourcePlan& plan, Call& call, ChunkDraft& draft);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_RUN_CALL_H_
