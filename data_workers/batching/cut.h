// The recipe for one batch, and the copying that it calls for.

#ifndef STOKER_DATA_WORKERS_BATCHING_CUT_H_
#define STOKER_DATA_WORKERS_BATCHING_CUT_H_

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/batching/concatenate.h"
#include "stoker/data_source.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {

// Says which runs of which chunks make up a batch. The Rebatcher fills it under
// the source's lock, and the worker assembles it outside. A worker keeps one
// and reuses it.
struct Cut {
  struct Piece {
    OwnedBatch chunk;
    int64_t begin = 0;
    int64_t count = 0;
    // If set, `begin` and `count` select from these BucketedRows.
    Buffer buckets;
  };

  // Copies the pieces into `batch`. It needs no lock. The batch has the
  // layout's blobs, and then the lengths of `pads` in their order.
  absl::Status Assemble(const BlobLayout& layout,
                        std::span<const PadOptions> pads, MemoryPool& pool,
                        BatchData& batch);
  // Sets all of `batch` but its tensors.
  void Label(BatchData& batch) const;

  std::vector<Piece> pieces;
  // An empty batch has no pieces, and takes its types and shapes from these.
  std::vector<TensorLayout> models;
  // Whether the only piece's tensors can serve as the batch's, apart from any
  // that are padded.
  bool is_one_chunk = false;
  bool is_dropped = false;
  int64_t size = 0;
  int64_t padding = 0;
  int64_t bytes = 0;  // For lists and strings, this is an estimate.
  MarkedInfo info;

 private:
  absl::Status ListRows(const BlobLayout& layout, size_t blob,
                        MemoryPool& pool);

  std::vector<char> is_padded_;  // For each blob.
  std::vector<TensorRows> rows_;
  Tensor no_rows_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_CUT_H_
