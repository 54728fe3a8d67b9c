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

// A worker keeps one and reuses it.
struct Cut {
  struct Piece {
    OwnedBatch chunk;
    int64_t begin = 0;
    int64_t count = 0;
    Buffer buckets;  // If set, the run is one of these BucketedRows.
  };

  // Copies the pieces into `batch`. It needs no lock.
  absl::Status Assemble(const BlobLayout& layout,
                        std::span<const PadOptions> pads, MemoryPool& pool,
                        BatchData& batch);
  // Sets all of `batch` but its tensors.
  void Label(BatchData& batch) const;

  std::vector<Piece> pieces;
  // Without pieces: what the blobs of some chunk were like.
  std::vector<TensorLayout> models;
  // The only piece's tensors are the batch's, apart from any that are padded.
  bool is_one_chunk = false;
  bool is_dropped = false;
  int64_t size = 0;
  int64_t padding = 0;
  int64_t bytes = 0;  // An estimate, for lists and strings.
  MarkedInfo info;

 private:
  absl::Status ListRows(const BlobLayout& layout, size_t blob,
                        MemoryPool& pool);

  std::vector<TensorRows> rows_;
  Tensor no_rows_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_CUT_H_
