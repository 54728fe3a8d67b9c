#include "data_workers/batching/chunk_draft.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "stoker/fetch.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

bool OffsetsAreSound(std::span<const int64_t> offsets, int64_t total) {
  return offsets.empty() || (offsets.front() == 0 && offsets.back() == total &&
                             std::is_sorted(offsets.begin(), offsets.end()));
}

bool HasSoundOffsets(const Tensor& tensor) {
  if (!tensor.is_ragged() && tensor.type() != DataType::kBytes) return true;
  return OffsetsAreSound(tensor.list_offsets(), tensor.num_values()) &&
         OffsetsAreSound(tensor.string_offsets(),
                         static_cast<int64_t>(tensor.num_bytes()));
}

// Claims the blob `name`, and calls `reallocate` to give it its memory.
template <typename Reallocate>
absl::StatusOr<Tensor*> AllocateBlob(ChunkDraft& draft, std::string_view name,
                                     Reallocate reallocate) {
  STOKER_ASSIGN_OR_RETURN(Tensor * tensor, draft.Claim(name));
  if (const absl::Status status = reallocate(*tensor); !status.ok()) {
    draft.Unclaim(tensor);
    return Annotate(status, "blob " + Quoted(name));
  }
#ifndef NDEBUG
  if (tensor->device().is_cpu()) {
    std::memset(tensor->mutable_data(), 0xff, tensor->num_bytes());
  }
#endif
  return tensor;
}

}  // namespace

BlobLayout::BlobLayout(const std::vector<std::string>& blobs)
    : names(blobs), axes(blobs.size()) {}

BlobLayout::BlobLayout(const std::vector<std::string>& blobs,
                       const std::map<std::string, int>& batch_axes,
                       bool passes_whole)
    : names(blobs), first_blob_counts(passes_whole && batch_axes.empty()) {
  for (const std::string& name : names) {
    const auto found = batch_axes.find(name);
    axes.push_back(found == batch_axes.end() ? 0 : found->second);
  }
}

void ChunkDraft::Begin(OwnedBatch storage) {
  chunk_ = std::move(storage);
  padded_to_ = 0;
  Restart();
}

void ChunkDraft::Restart() {
  std::fill(added_.begin(), added_.end(), 0);
  added_count_ = 0;
  truncated_to_.reset();
}

absl::StatusOr<Tensor*> ChunkDraft::Claim(std::string_view name) {
  const size_t blob = FindBlob(name);
  if (blob == added_.size() || added_[blob] != 0) return CannotClaim(name);
  added_[blob] = 1;
  ++added_count_;
  return &chunk_->tensors[blob];
}

size_t ChunkDraft::FindBlob(std::string_view name) const {
  const std::vector<std::string>& names = layout_.names;
  // Most fetchers add their blobs in order.
  if (added_count_ < names.size() && names[added_count_] == name)
    return added_count_;
  return chunk_->batch_pool->IndexOf(name);
}

[[gnu::cold]] absl::Status ChunkDraft::CannotClaim(
    std::string_view name) const {
  if (FindBlob(name) < added_.size()) {
    return InvalidArgument("blob ", Quoted(name), " was added twice");
  }
  return InvalidArgument("the source has no blob ", Quoted(name), "; it has ",
                         QuotedList(layout_.names));
}

void ChunkDraft::Unclaim(const Tensor* tensor) {
  added_[tensor - chunk_->tensors.data()] = 0;
  --added_count_;
}

int64_t ChunkDraft::SamplesSoFar() const {
  if (truncated_to_.has_value() || IsBlank()) return truncated_to_.value_or(0);
  const size_t blob =
      std::find(added_.begin(), added_.end(), 1) - added_.begin();
  const Tensor& tensor = chunk_->tensors[blob];
  return layout_.axes[blob] < tensor.rank() ? tensor.dim(layout_.axes[blob])
                                            : 1;
}

std::optional<int64_t> ChunkDraft::RowsOf(std::string_view name) const {
  const size_t blob = FindBlob(name);
  if (blob == added_.size() || added_[blob] == 0 ||
      layout_.axes[blob] >= chunk_->tensors[blob].rank()) {
    return std::nullopt;
  }
  return chunk_->tensors[blob].dim(layout_.axes[blob]);
}

absl::StatusOr<OwnedBatch> ChunkDraft::Finish() {
  if (IsBlank()) return OwnedBatch();
  if (!FinishIfPlain()) STOKER_RETURN_IF_ERROR(FinishAny());
  chunk_->padding = std::max<int64_t>(padded_to_ - chunk_->size, 0);
  chunk_->keeps_tensors = chunk_->batch_pool->MayKeepAll(chunk_->tensors);
  return std::move(chunk_);
}

// This is the fast path, for dense numbers with equally many rows in each blob.
bool ChunkDraft::FinishIfPlain() {
  if (added_count_ < added_.size() || truncated_to_.has_value()) return false;
  int64_t rows = -1;
  const int* axis = layout_.axes.data();
  for (Tensor& tensor : chunk_->tensors) {
    if (tensor.is_ragged() || tensor.type() == DataType::kBytes ||
        *axis >= tensor.rank())
      return false;
    const int64_t own = tensor.shape()[*axis++];
    if (rows >= 0 && own != rows) return false;
    rows = own;
    tensor.MakeReadOnly();
  }
  chunk_->size = rows;
  has_spare_rows_ = false;
  return true;
}

absl::Status ChunkDraft::FinishAny() {
  for (size_t blob = 0; blob < added_.size(); ++blob) {
    Tensor& tensor = chunk_->tensors[blob];
    if (added_[blob] == 0) {
      return InvalidArgument("blob ", Quoted(layout_.names[blob]),
                             " is missing; a chunk needs all of ",
                             QuotedList(layout_.names));
    }
    if (!HasSoundOffsets(tensor)) {
      return InvalidArgument("the offsets of blob ",
                             Quoted(layout_.names[blob]),
                             " do not rise from 0 to the total");
    }
    tensor.MakeReadOnly();
  }
  STOKER_ASSIGN_OR_RETURN(const int64_t rows, CountRows());
  chunk_->size = truncated_to_.value_or(rows);
  if (chunk_->size < 0 || chunk_->size > rows) {
    return InvalidArgument("a chunk of ", rows,
                           " samples cannot be truncated to ", chunk_->size);
  }
  has_spare_rows_ = chunk_->size < rows;
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ChunkDraft::CountRows() const {
  const std::vector<Tensor>& tensors = chunk_->tensors;
  if (layout_.first_blob_counts && !truncated_to_.has_value()) {
    return tensors[0].rank() > 0 ? tensors[0].shape()[0] : 1;
  }
  const auto describe = [&](size_t blob) {
    return Cat("blob ", Quoted(layout_.names[blob]), " is ",
               tensors[blob].Describe(), " with batch axis ",
               layout_.axes[blob]);
  };
  const auto rows = [&](size_t blob) {
    return tensors[blob].shape()[layout_.axes[blob]];
  };
  int64_t most = 0;
  for (size_t blob = 0; blob < tensors.size(); ++blob) {
    if (layout_.axes[blob] >= tensors[blob].rank()) {
      return InvalidArgument(describe(blob), ", which it does not have");
    }
    most = std::max(most, rows(blob));
    const bool has_enough =
        truncated_to_ && std::min(rows(blob), rows(0)) >= *truncated_to_;
    if (rows(blob) != rows(0) && !has_enough) {
      return InvalidArgument("the blobs differ in their number of samples: ",
                             describe(0), ", but ", describe(blob));
    }
  }
  return most;
}

absl::Status AddRows(std::span<const TensorRows> rows, std::string_view name,
                     Chunk& out) {
  STOKER_ASSIGN_OR_RETURN(const TensorLayout layout,
                          ConcatenatedLayout(rows, 0, 0));
  STOKER_ASSIGN_OR_RETURN(Tensor * tensor, out.TryAllocate(name, layout));
  Concatenate(rows, 0, 0, *tensor);
  return absl::OkStatus();
}

}  // namespace internal

absl::StatusOr<Tensor*> Chunk::TryAllocate(std::string_view name, DataType type,
                                           const Shape& shape) {
  return internal::AllocateBlob(draft_, name, [&](Tensor& tensor) {
    return tensor.Reallocate(type, shape, &draft_.pool());
  });
}

absl::StatusOr<Tensor*> Chunk::TryAllocate(std::string_view name,
                                           const TensorLayout& layout) {
  return internal::AllocateBlob(draft_, name, [&](Tensor& tensor) {
    return tensor.Reallocate(layout, &draft_.pool());
  });
}

void Chunk::AddTensor(std::string_view name, const Tensor& tensor) {
  *ValueOrThrow(draft_.Claim(name)) = tensor;
}

absl::Status Chunk::TryAddTensor(std::string_view name, const Tensor& tensor) {
  STOKER_ASSIGN_OR_RETURN(Tensor * claimed, draft_.Claim(name));
  *claimed = tensor;
  return absl::OkStatus();
}

void Chunk::Truncate(int64_t samples) { draft_.Truncate(samples); }

int64_t Chunk::size() const { return draft_.SamplesSoFar(); }

}  // namespace stoker
