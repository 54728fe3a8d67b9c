#include "data_workers/batching/cut.h"

#include "data_workers/batching/buckets.h"
#include "data_workers/batching/padding.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

absl::Status Cut::ListRows(const BlobLayout& layout, size_t blob,
                           MemoryPool& pool) {
  const int axis = layout.axes[blob];
  rows_.clear();
  for (const Piece& piece : pieces) {
    const Tensor* tensor = &piece.chunk->tensors[blob];
    // In this case the chunk's own checks have let any shape pass.
    if (layout.first_blob_counts &&
        (tensor->rank() == 0 || tensor->dim(0) < piece.begin + piece.count)) {
      return InvalidArgument(
          "blob ", Quoted(layout.names[blob]), " is ", tensor->Describe(),
          ", but to be padded or cut it needs a row for each of the chunk's ",
          piece.chunk->size, " samples");
    }
    const BucketedRow* bucketed = BucketedRowsIn(piece.buckets);
    if (bucketed == nullptr) {
      rows_.push_back({tensor, piece.begin, piece.count});
      continue;
    }
    for (int64_t i = 0; i < piece.count; ++i) {
      rows_.push_back({tensor, bucketed[piece.begin + i].row, 1});
    }
  }
  if (!pieces.empty()) return CheckJoinable(rows_, axis, layout.names[blob]);

  if (models.empty() || axis >= std::ssize(models[blob].shape)) {
    return FailedPrecondition(
        "this rank needs an empty batch, but has not seen the type and shape "
        "of blob ",
        Quoted(layout.names[blob]),
        "; add empty blobs in the call that ends the data");
  }
  TensorLayout none{models[blob].type, models[blob].shape, models[blob].ragged};
  none.shape[axis] = 0;
  rows_.push_back({&no_rows_, 0, 0});
  return no_rows_.Reallocate(none, &pool);
}

absl::Status Cut::Assemble(const BlobLayout& layout,
                           std::span<const PadOptions> pads, MemoryPool& pool,
                           BatchData& batch) {
  is_padded_.assign(layout.names.size(), 0);
  size_t next_lengths = layout.names.size();
  for (const PadOptions& pad : pads) {
    const size_t blob = batch.batch_pool->IndexOf(pad.blob);
    is_padded_[blob] = 1;
    STOKER_RETURN_IF_ERROR(ListRows(layout, blob, pool));
    STOKER_RETURN_IF_ERROR(PadToLongest(
        rows_, padding, pad, pool, batch.tensors[blob],
        pad.lengths.empty() ? nullptr : &batch.tensors[next_lengths++]));
    batch.tensors[blob].MakeReadOnly();
  }
  for (size_t blob = 0; blob < layout.names.size(); ++blob) {
    if (is_padded_[blob] != 0) continue;
    Tensor& tensor = batch.tensors[blob];
    if (is_one_chunk) {
      tensor = pieces[0].chunk->tensors[blob];
      continue;
    }
    STOKER_RETURN_IF_ERROR(ListRows(layout, blob, pool));
    const int axis = layout.axes[blob];
    STOKER_ASSIGN_OR_RETURN(const TensorLayout joined,
                            ConcatenatedLayout(rows_, axis, padding));
    STOKER_RETURN_IF_ERROR(tensor.Reallocate(joined, &pool));
    Concatenate(rows_, axis, padding, tensor);
    tensor.MakeReadOnly();
  }
  no_rows_ = Tensor();
  return absl::OkStatus();
}

void Cut::Label(BatchData& batch) const {
  batch.size = size;
  batch.padding = padding;
  batch.info = info;
}

}  // namespace stoker::internal
