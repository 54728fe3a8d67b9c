// In a ring, the order in which a value's parts are added depends on its place
// in the buffer, and so on what it happens to be fused with. Gloo's ring is
// therefore used for two ranks only. More ranks move their values with Gloo's
// all-to-all and allgather, which send as many bytes as the ring, and each adds
// up one slice in the order of the ranks.

#include "collectives/gloo/gloo_transport.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "collectives/transport/reduce.h"
#include "stoker/mutex.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// From this size on, copying a tensor costs more than sending it by itself.
constexpr size_t kUnfusedBytes = size_t{1} << 20;
// If all ranks' values together are at most this large, each rank gathers and
// reduces all of them.
constexpr size_t kGatherAllBytes = size_t{128} << 10;
// The most that a rank adds up at once, from each of the others.
constexpr size_t kLargestSliceBytes = size_t{1} << 20;

// A broken connection is mostly a sign of something that the store is about to
// explain better, such as which rank has died.
constexpr std::chrono::seconds kExplanationPatience(2);

class GlooTransport final : public Transport {
 public:
  GlooTransport(std::unique_ptr<GlooMesh> mesh, int rank, int size,
                std::shared_ptr<Context> context)
      : context_(std::move(context)),
        mesh_(std::move(mesh)),
        rank_(rank),
        size_(size),
        slices_(size),
        sent_(size),
        received_(size) {}

  absl::Status Allreduce(const AllreduceTransfer& transfer,
                         TransferSteps& steps) override {
    const size_t value_size = DataTypeSize(transfer.type);
    fused_.clear();
    for (const TransferSegment& segment : transfer.segments) {
      if (transfer.segments.size() > 1 &&
          segment.count * value_size < kUnfusedBytes) {
        fused_.push_back(segment);
        continue;
      }
      steps.Begin("GLOO_ALLREDUCE");
      STOKER_ASSIGN_OR_RETURN(
          char* data, DataOrScratch(segment.data, segment.count * value_size));
      STOKER_RETURN_IF_ERROR(Reduce(transfer, data, segment.count));
    }
    return fused_.empty() ? absl::OkStatus() : ReduceFused(transfer, steps);
  }

  absl::Status Broadcast(const BroadcastTransfer& transfer,
                         TransferSteps& steps) override {
    steps.Begin("GLOO_BCAST");
    STOKER_ASSIGN_OR_RETURN(char* data,
                            DataOrScratch(transfer.data, transfer.bytes));
    return Explained(mesh_->Broadcast(data, transfer.bytes, transfer.root));
  }

  absl::Status Allgather(const AllgatherTransfer& transfer,
                         TransferSteps& steps) override {
    steps.Begin("GLOO_ALLGATHER");
    const auto own = transfer.bytes.begin() + rank_;
    const size_t before =
        std::accumulate(transfer.bytes.begin(), own, size_t{0});
    const size_t total = std::accumulate(own, transfer.bytes.end(), before);
    STOKER_ASSIGN_OR_RETURN(char* output,
                            DataOrScratch(transfer.output, total));
    if (*own > 0) std::memcpy(output + before, transfer.input, *own);
    return Explained(mesh_->Allgather(output, transfer.bytes));
  }

  void Interrupt(const absl::Status& reason) override {
    {
      const MutexLock lock(mutex_);
      interruption_.Update(reason);
      interrupted_.notify_all();
    }
    mesh_->Interrupt();
  }

 private:
  absl::Status ReduceFused(const AllreduceTransfer& transfer,
                           TransferSteps& steps) {
    const size_t value_size = DataTypeSize(transfer.type);
    size_t count = 0;
    for (const TransferSegment& segment : fused_) count += segment.count;
    STOKER_ASSIGN_OR_RETURN(char* buffer,
                            Reserve(fusion_buffer_, count * value_size));
    const auto copy = [&](bool inward) {
      char* place = buffer;
      for (const TransferSegment& segment : fused_) {
        if (segment.data == nullptr) return;
        const size_t bytes = segment.count * value_size;
        std::memcpy(inward ? place : segment.data,
                    inward ? segment.data : place, bytes);
        place += bytes;
      }
    };
    if (fused_[0].data == nullptr) std::memset(buffer, 0, count * value_size);

    steps.Begin("MEMCPY_IN_FUSION_BUFFER");
    copy(/*inward=*/true);
    steps.Begin("GLOO_ALLREDUCE");
    STOKER_RETURN_IF_ERROR(Reduce(transfer, buffer, count));
    steps.Begin("MEMCPY_OUT_FUSION_BUFFER");
    copy(/*inward=*/false);
    return absl::OkStatus();
  }

  absl::Status Reduce(const AllreduceTransfer& transfer, char* data,
                      size_t count) {
    const size_t value_size = DataTypeSize(transfer.type);
    if (count * value_size * size_ <= kGatherAllBytes) {
      return ReduceEverywhere(transfer, data, count);
    }
    if (size_ == 2 && transfer.contributors.size() == 2) {
      return ReduceInRing(transfer, data, count);
    }
    const size_t window = kLargestSliceBytes / value_size * size_;
    for (size_t start = 0; start < count; start += window) {
      STOKER_RETURN_IF_ERROR(ReduceBySlices(transfer, data + start * value_size,
                                            std::min(window, count - start)));
    }
    return absl::OkStatus();
  }

  absl::Status ReduceEverywhere(const AllreduceTransfer& transfer, char* data,
                                size_t count) {
    const size_t bytes = count * DataTypeSize(transfer.type);
    STOKER_ASSIGN_OR_RETURN(char* parts, Reserve(parts_, bytes * size_));
    std::memcpy(parts + bytes * rank_, data, bytes);
    slices_.assign(size_, bytes);
    STOKER_RETURN_IF_ERROR(Explained(mesh_->Allgather(parts, slices_)));
    AddUp(transfer, parts, count, data);
    return absl::OkStatus();
  }

  absl::Status ReduceInRing(const AllreduceTransfer& transfer, char* data,
                            size_t count) {
    const auto combine = [&](void* result, const void* own, const void* other,
                             size_t length) {
      std::array<const void*, 2> sources = {other, other};
      sources[rank_] = own;
      ReduceInOrder(transfer.type, transfer.op, sources, {&result, 1}, length);
    };
    return Explained(mesh_->RingAllreduce(
        data, count, DataTypeSize(transfer.type), combine));
  }

  absl::Status ReduceBySlices(const AllreduceTransfer& transfer, char* data,
                              size_t count) {
    const size_t value_size = DataTypeSize(transfer.type);
    const auto start_of = [&](int rank) {
      return count * rank / size_ * value_size;
    };
    for (int rank = 0; rank < size_; ++rank) {
      sent_[rank] = slices_[rank] = start_of(rank + 1) - start_of(rank);
    }
    const size_t own_bytes = slices_[rank_];
    received_.assign(size_, own_bytes);
    STOKER_ASSIGN_OR_RETURN(char* parts, Reserve(parts_, own_bytes * size_));
    STOKER_RETURN_IF_ERROR(
        Explained(mesh_->AllToAll(data, sent_, parts, received_)));
    AddUp(transfer, parts, own_bytes / value_size, data + start_of(rank_));
    return Explained(mesh_->Allgather(data, slices_));
  }

  // `parts` has `count` values for each rank, whether it contributes or not.
  void AddUp(const AllreduceTransfer& transfer, const char* parts, size_t count,
             void* result) {
    sources_.clear();
    for (const int rank : transfer.contributors) {
      sources_.push_back(parts + rank * count * DataTypeSize(transfer.type));
    }
    ReduceInOrder(transfer.type, transfer.op, sources_, {&result, 1}, count);
  }

  absl::StatusOr<char*> Reserve(Buffer& buffer, size_t bytes) {
    if (buffer.data() == nullptr || buffer.capacity() < bytes) {
      buffer = {};
      absl::StatusOr<Buffer> larger =
          context_->pool().Allocate(std::max<size_t>(bytes, 1));
      if (!larger.ok()) {
        return Annotate(larger.status(), Cat("a transfer on rank ", rank_));
      }
      buffer = *std::move(larger);
    }
    return static_cast<char*>(buffer.data());
  }

  // Returns `data`, or zeroed scratch memory if that is null. A rank that has
  // joined has no tensor, but still passes bytes on.
  absl::StatusOr<char*> DataOrScratch(void* data, size_t bytes) {
    if (data != nullptr) return static_cast<char*>(data);
    STOKER_ASSIGN_OR_RETURN(char* scratch, Reserve(fusion_buffer_, bytes));
    std::memset(scratch, 0, bytes);
    return scratch;
  }

  // Replaces an error of Gloo's with the group's reason to end, if one comes
  // soon enough.
  absl::Status Explained(const absl::Status& status) {
    if (status.ok()) return status;
    MutexLock lock(mutex_);
    if (interrupted_.wait_for(lock, kExplanationPatience,
                              [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                                return !interruption_.ok();
                              })) {
      return interruption_;
    }
    return Annotate(status, Cat("Gloo failed on rank ", rank_));
  }

  const std::shared_ptr<Context> context_;
  const std::unique_ptr<GlooMesh> mesh_;
  const int rank_;
  const int size_;

  Buffer fusion_buffer_;
  Buffer parts_;
  std::vector<TransferSegment> fused_;
  std::vector<size_t> slices_;  // These three hold byte counts, by rank.
  std::vector<int64_t> sent_;
  std::vector<int64_t> received_;
  std::vector<const void*> sources_;

  Mutex mutex_;
  std::condition_variable interrupted_;
  absl::Status interruption_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Transport> MakeGlooTransport(std::unique_ptr<GlooMesh> mesh,
                                             int rank, int size,
                                             std::shared_ptr<Context> context) {
  return std::make_unique<GlooTransport>(std::move(mesh), rank, size,
                                         std::move(context));
}

}  // namespace stoker::internal
