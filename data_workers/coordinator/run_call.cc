#include "data_workers/coordinator/run_call.h"

#include <algorithm>
#include <utility>

#include "data_workers/batching/buckets.h"
#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::Status SortIntoBuckets(const SourcePlan& plan, Call& call,
                             CallResult& result) {
  BatchData& chunk = *result.chunk;
  ResumeMark& mark = chunk.info.mark;
  const size_t blob = std::ranges::find(plan.chunk_blobs, plan.buckets->blob) -
                      plan.chunk_blobs.begin();
  STOKER_ASSIGN_OR_RETURN(
      result.buckets,
      PlanBuckets(*plan.buckets, chunk.tensors[blob], chunk.size,
                  plan.sampling.shuffle, mark.call, call));
  mark.bucket_digest =
      DigestOfBuckets(result.buckets, chunk.size, call.bad_records);
  const bool is_partly_done = call.index == 0 &&
                              call.epoch == plan.start->epoch &&
                              plan.start_mark.used > 0;
  if (!is_partly_done || mark.bucket_digest == plan.start_mark.bucket_digest) {
    return absl::OkStatus();
  }
  return FailedPrecondition(
      "the state was saved within a window of buckets that now has other "
      "lengths or other bad records, so samples would be lost or repeated; "
      "resume with the options as they were");
}

absl::Status FinishChunk(const SourcePlan& plan, Call& call, ChunkDraft& draft,
                         CallResult& result) {
  STOKER_ASSIGN_OR_RETURN(result.chunk, draft.Finish());
  if (result.chunk == nullptr) return absl::OkStatus();
  // If chunks pass whole, an empty chunk is an empty batch, unless it only says
  // that the data has ended. A stream keeps an empty first or last chunk, which
  // shows the types and shapes for the empty batches that the ranks agree on.
  const bool rebatching = plan.chunking == Chunking::kRebatch;
  const bool is_needed_if_empty = plan.is_stream()
                                      ? call.saw_end || call.index == 0
                                      : !rebatching && !call.saw_end;
  const int64_t samples = result.chunk->size;
  if (call.cancelled || (samples == 0 && !is_needed_if_empty)) {
    result.chunk.reset();
    return absl::OkStatus();
  }
  result.has_spare_rows = draft.has_spare_rows();
  result.bytes = result.chunk->CountBytes();
  if (rebatching) result.weight = std::max<int64_t>(samples, 1);
  return plan.buckets ? SortIntoBuckets(plan, call, result) : absl::OkStatus();
}

}  // namespace

CallResult RunCall(const SourcePlan& plan, Call& call, ChunkDraft& draft) {
  call.late_error = absl::OkStatus();
  call.bad_records.clear();
  CallResult result{.index = call.index, .worker_id = call.worker_id};
  absl::Status status = CallCatching([&]() -> absl::Status {
    const TimelineSpan span(call.context->timeline(), "FETCH",
                            {{"source", plan.options.name},
                             {"epoch", call.epoch},
                             {"call", call.index}});
    if (plan.is_stream()) {
      draft.chunk().info.mark = {.call = call.earlier_calls + call.index};
    }
    STOKER_RETURN_IF_ERROR(plan.fetch(call, draft));
    return FinishChunk(plan, call, draft, result);
  });
  draft.Discard();
  if (!status.ok()) {
    result.chunk.reset();
    result.error = std::move(status);
    return result;
  }
  if (!call.late_error.ok()) result.error = call.late_error;
  result.saw_end = call.saw_end;
  result.counts = call.counts;
  result.bad_records.swap(call.bad_records);
  return result;
}

}  // namespace stoker::internal
