#include "gpu/backend/staging.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal::gpu {

absl::Status StagingRing::Start(MemoryPool& pinned_pool) {
  STOKER_ASSIGN_OR_RETURN(memory_, pinned_pool.Allocate(kPages * kPageBytes));
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> StagingRing::Take(size_t bytes) {
  if (used_ + bytes > kPageBytes) {
    const size_t next = (page_ + 1) % kPages;
    STOKER_ASSIGN_OR_RETURN(last_use_[page_], stream_.Record());
    STOKER_RETURN_IF_ERROR(stream_.Await(last_use_[next], "an earlier copy"));
    page_ = next;
    used_ = 0;
  }
  std::byte* room =
      static_cast<std::byte*>(memory_.data()) + page_ * kPageBytes + used_;
  used_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return room;
}

absl::Status StagingRing::Upload(void* to, const void* from, size_t bytes) {
  const MutexLock lock(mutex_);
  for (size_t done = 0; done < bytes; done += kPageBytes) {
    const size_t size = std::min(kPageBytes, bytes - done);
    STOKER_ASSIGN_OR_RETURN(std::byte* const room, Take(size));
    std::memcpy(room, static_cast<const std::byte*>(from) + done, size);
    STOKER_RETURN_IF_ERROR(stream_.CopyAsync(static_cast<std::byte*>(to) + done,
                                             room, size,
                                             cudaMemcpyHostToDevice));
  }
  return absl::OkStatus();
}

absl::Status StagingRing::Download(void* to, const void* from, size_t bytes) {
  struct Piece {
    size_t offset = 0;
    size_t size = 0;
    std::byte* room = nullptr;
    Event copied;
  };
  const auto deliver = [&](const Piece& piece) {
    if (piece.size == 0) return absl::OkStatus();
    STOKER_RETURN_IF_ERROR(stream_.Await(piece.copied, "a copy to the host"));
    std::memcpy(static_cast<std::byte*>(to) + piece.offset, piece.room,
                piece.size);
    return absl::OkStatus();
  };
  const MutexLock lock(mutex_);
  Piece previous;
  for (size_t done = 0; done < bytes; done += kPageBytes) {
    Piece piece{done, std::min(kPageBytes, bytes - done)};
    STOKER_ASSIGN_OR_RETURN(piece.room, Take(piece.size));
    STOKER_RETURN_IF_ERROR(stream_.CopyAsync(
        piece.room, static_cast<const std::byte*>(from) + done, piece.size,
        cudaMemcpyDeviceToHost));
    STOKER_ASSIGN_OR_RETURN(piece.copied, stream_.Record());
    STOKER_RETURN_IF_ERROR(deliver(std::exchange(previous, std::move(piece))));
  }
  return deliver(previous);
}

}  // namespace stoker::internal::gpu
