// Chunks that a call makes on the way to its own.

#ifndef STOKER_DATA_WORKERS_BATCHING_SCRATCH_CHUNK_H_
#define STOKER_DATA_WORKERS_BATCHING_SCRATCH_CHUNK_H_

#include <memory>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/workers/call.h"
#include "stoker/fetch.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

// Makes intermediate chunks, such as the input of a transform, and reuses their
// memory. For one thread.
class ScratchChunk {
 public:
  ScratchChunk(const std::vector<std::string>& blobs, MemoryPool& pool)
      : layout_(blobs),
        free_chunks_(
            std::make_shared<BatchPool>(blobs, pool.shared_from_this())),
        draft_(layout_, pool) {}
  ScratchChunk(const ScratchChunk&) = delete;
  ScratchChunk& operator=(const ScratchChunk&) = delete;
  ~ScratchChunk() { free_chunks_->Close(); }

  // Returns the checked chunk that `fill` makes, or null if it adds nothing.
  absl::StatusOr<OwnedBatch> Make(
      absl::FunctionRef<absl::Status(Chunk&)> fill) {
    draft_.Begin(free_chunks_->Take());
    Chunk chunk = FetchAccess::ChunkOf(draft_);
    STOKER_RETURN_IF_ERROR(fill(chunk));
    return draft_.Finish();
  }

 private:
  const BlobLayout layout_;
  const std::shared_ptr<BatchPool> free_chunks_;
  ChunkDraft draft_;
};

// The error for a Read or Parse that added nothing.
inline absl::Status AddedNoBlob(const char* function) {
  return FailedPrecondition(function,
                            " added no blob; without samples it must add empty "
                            "ones, so that the ranks stay in step");
}

// Checks that the records gave as many samples as their `yields` say.
inline absl::Status CheckYields(const std::vector<int64_t>& yields,
                                int64_t samples) {
  int64_t declared = 0;
  for (const int64_t count : yields) declared += count;
  if (declared == samples) return absl::OkStatus();
  return FailedPrecondition(
      yields.size(), " records gave ", samples, " samples instead of ",
      declared, "; use SetYield for each that does not give exactly one");
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_SCRATCH_CHUNK_H_
