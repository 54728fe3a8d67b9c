// A chunk while a call fills it, and the checks on it when the call returns.

#ifndef STOKER_DATA_WORKERS_BATCHING_CHUNK_DRAFT_H_
#define STOKER_DATA_WORKERS_BATCHING_CHUNK_DRAFT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/batching/concatenate.h"
#include "stoker/fetch.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {

// The names of a source's blobs, in order, and the batch axis of each.
struct BlobLayout {
  // Gives every blob the batch axis 0.
  explicit BlobLayout(const std::vector<std::string>& blobs);
  // `passes_whole` says that each chunk becomes a batch whatever its
  // dimensions.
  BlobLayout(const std::vector<std::string>& blobs,
             const std::map<std::string, int>& batch_axes, bool passes_whole);

  std::vector<std::string> names;
  std::vector<int> axes;
  // If chunks pass whole and no axis was given, the first blob alone tells the
  // number of samples.
  bool first_blob_counts = false;
};

// The state behind a Chunk. Begin gives it storage, the call claims and fills a
// tensor for each blob, and Finish checks that the blobs fit together. A worker
// keeps one and reuses it.
class ChunkDraft {
 public:
  ChunkDraft(const BlobLayout& layout, MemoryPool& pool)
      : layout_(layout), pool_(pool), added_(layout.names.size()) {}

  void Begin(OwnedBatch storage);
  // Forgets what has been added.
  void Restart();
  // Returns the tensor to fill for a blob that has not been added yet.
  absl::StatusOr<Tensor*> Claim(std::string_view name);
  // Undoes Claim.
  void Unclaim(const Tensor* tensor);
  void Truncate(int64_t samples) { truncated_to_ = samples; }

  // Asks for padding, if the chunk has fewer samples than this.
  void PadTo(int64_t samples) { padded_to_ = samples; }
  // Whether the call has added nothing.
  bool IsBlank() const { return added_count_ == 0; }
  int64_t SamplesSoFar() const;
  // Returns nothing if that blob has not been added, or lacks its batch axis.
  std::optional<int64_t> RowsOf(std::string_view name) const;

  // Returns the checked, read-only chunk, or null if the call added nothing.
  absl::StatusOr<OwnedBatch> Finish();
  void Discard() { chunk_.reset(); }

  // Whether the finished chunk's tensors have more rows than it has samples.
  bool has_spare_rows() const { return has_spare_rows_; }
  BatchData& chunk() const { return *chunk_; }
  MemoryPool& pool() const { return pool_; }

 private:
  size_t FindBlob(std::string_view name) const;
  absl::Status CannotClaim(std::string_view name) const;
  bool FinishIfPlain();
  absl::Status FinishAny();
  // Returns the rows of the longest blob, if the blobs agree.
  absl::StatusOr<int64_t> CountRows() const;

  const BlobLayout& layout_;
  MemoryPool& pool_;
  OwnedBatch chunk_;
  std::vector<char> added_;
  size_t added_count_ = 0;
  std::optional<int64_t> truncated_to_;
  int64_t padded_to_ = 0;
  bool has_spare_rows_ = false;
};

// Adds a copy of `rows`, along the first axis, as the blob `name`.
absl::Status AddRows(std::span<const TensorRows> rows, std::string_view name,
                     Chunk& out);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_CHUNK_DRAFT_H_
