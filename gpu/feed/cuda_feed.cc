// Each batch takes a slot. Two events order the reuse of a slot's device
// memory:
//
//   copy stream:  wait for `used`, copy, record `copied`
//   user stream:  wait for `copied`, the user's work, record `used`
//
// `used` is recorded once the feed finds itself the only holder of the slot's
// tensors. The host's tensors are held until `copied` is done.

#include "gpu/feed/cuda_feed.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "gpu/feed/normalization.h"
#include "gpu/feed/pinned_arena.h"
#include "gpu/kernels/kernel_queue.h"
#include "gpu/runtime/device_spans.h"
#include "gpu/runtime/pools.h"
#include "gpu/runtime/runtime.h"
#include "gpu/runtime/wait.h"
#include "stoker/mutex.h"
#include "stoker/origin.h"

namespace stoker::internal::gpu {
namespace {

// With only one free slot, each copy would have to wait for the training step
// just before it.
constexpr int kFreeSlotsWanted = 2;
// The host pool caches this many freed bytes. The rest go back to the arena,
// which can reuse them for buffers of any size.
constexpr size_t kMostCachedHostBytes = size_t{256} << 20;

absl::Status CheckFeedOptions(const FeedOptions& options) {
  constexpr int kMostAhead = 64;
  if (options.pinned_bytes < 0 && options.pinned_bytes != kAutoPinnedBytes) {
    return InvalidArgument("`pinned_bytes` cannot be ", options.pinned_bytes);
  }
  if (options.batches_ahead < 0 || options.batches_ahead > kMostAhead) {
    return InvalidArgument("`batches_ahead` must be from 0 to ", kMostAhead,
                           ", not ", options.batches_ahead);
  }
  for (const auto& [blob, normalization] : options.normalize) {
    STOKER_RETURN_IF_ERROR(Annotate(CheckNormalization(normalization),
                                    Cat("normalising ", Quoted(blob))));
    if (std::ranges::count(options.host_blobs, blob) > 0) {
      return InvalidArgument(Quoted(blob),
                             " is normalised on the device, so it cannot stay "
                             "on the host");
    }
  }
  return absl::OkStatus();
}

// The queues' budgets normally bound the pinned memory. The automatic limit, a
// quarter of the RAM, guards against a program that keeps its host blobs.
size_t MostPinnedBytes(const FeedOptions& options) {
  if (options.pinned_bytes != kAutoPinnedBytes) return options.pinned_bytes;
  return sysconf(_SC_PHYS_PAGES) / 4 * sysconf(_SC_PAGESIZE);
}

class CudaFeed final : public DeviceFeed {
 public:
  CudaFeed(UserStream user, FeedOptions options, std::shared_ptr<Stream> copies,
           std::shared_ptr<PinnedArena> arena, const kernels::Queue& queue)
      : user_(std::move(user)),
        options_(std::move(options)),
        kernel_queue_(queue),
        copies_(std::move(copies)),
        arena_(std::move(arena)),
        host_pool_(MemoryPool::Create({.allocator = arena_,
                                       .max_cached_bytes = kMostCachedHostBytes,
                                       .overflow_to_heap = true})),
        device_pool_(CreateDevicePool(copies_)),
        spans_(copies_) {
    // Create all the slots that one queue needs, so that device memory is
    // allocated only during its first batches.
    for (int i = 0; i < options_.batches_ahead + 1 + kFreeSlotsWanted; ++i) {
      free_.push_back(AddSlot());
    }
  }

  ~CudaFeed() override {
    // Wait for the user's work here, with a deadline. Otherwise cudaFree would
    // wait for it without one.
    if (const absl::StatusOr<Event> used = user_.Record(); used.ok()) {
      copies_->WaitFor(*used).IgnoreError();
    }
    const absl::Status drained = copies_->Drain("the last use of batches");
    if (!absl::IsDeadlineExceeded(drained)) return;
    copies_->context()->Log(LogLevel::kError, FromAbsl(drained.message()));
  }

  Device device() const override { return copies_->device(); }
  const FeedOptions& options() const override { return options_; }
  MemoryPool& host_pool() override { return *host_pool_; }

  Stats stats() const override {
    if (origin_.inherited()) return {};
    const MutexLock lock(mutex_);
    Stats stats = stats_;
    stats.overflows = host_pool_->stats().overflows;
    return stats;
  }

  absl::StatusOr<int64_t> Start(const Upload& upload) override {
    STOKER_RETURN_IF_ERROR(origin_.Check("the feed"));
    MutexLock lock(mutex_);
    STOKER_RETURN_IF_ERROR(Reclaim());
    Slot& slot = TakeSlot();
    lock.Unlock();
    Stats counted = {.batches = 1};
    const absl::Status status = Fill(slot, upload, counted);
    lock.Lock();
    // The slot is in use even after an error, since some of its copies may be
    // under way.
    slot.state = SlotState::kInUse;
    STOKER_RETURN_IF_ERROR(status);
    const bool first_overflow = stats_.pageable_bytes == 0 &&
                                counted.pageable_bytes > 0 &&
                                host_pool_->stats().overflows > 0;
    stats_.batches += counted.batches;
    stats_.bytes += counted.bytes;
    stats_.pageable_bytes += counted.pageable_bytes;
    lock.Unlock();
    if (first_overflow) WarnOfOverflow(upload.queue);
    return slot.ticket;
  }

  absl::Status Deliver(int64_t ticket) override {
    STOKER_RETURN_IF_ERROR(origin_.Check("the feed"));
    const MutexLock lock(mutex_);
    const Slot& slot = slots_.at(ticket);
    // A batch with no tensors on the device may have lost its slot already.
    if (slot.state != SlotState::kInUse) return absl::OkStatus();
    return user_.WaitFor(slot.copied);  // Copy before use.
  }

 private:
  enum class SlotState { kFree, kFilling, kInUse };

  // While a slot is kFilling, only the thread that fills it uses its tensors
  // and events, without the lock. Otherwise `mutex_` guards them.
  struct Slot {
    int64_t ticket = 0;
    SlotState state = SlotState::kFree;
    std::vector<Tensor> on_host;
    std::vector<Tensor> on_device;  // Indexed like the upload's blobs.
    Event copied;
    Event used;
  };

  Slot* AddSlot() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Slot& slot = slots_.emplace_back();
    slot.ticket = std::ssize(slots_) - 1;
    return &slot;
  }

  Slot& TakeSlot() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (std::ssize(free_) < kFreeSlotsWanted) {
      free_.insert(free_.begin(), AddSlot());
    }
    Slot& slot = *free_.front();
    free_.erase(free_.begin());
    slot.state = SlotState::kFilling;
    return slot;
  }

  // Releases the host tensors whose copies are done, and frees the slots whose
  // device tensors nobody else holds.
  absl::Status Reclaim() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto is_unshared = [&](const Tensor& tensor) {
      return tensor.buffer().data() == nullptr ||
             tensor.buffer().IsReusableIn(*device_pool_);
    };
    for (Slot& slot : slots_) {
      if (slot.state == SlotState::kFilling) continue;
      if (!slot.on_host.empty()) {
        STOKER_ASSIGN_OR_RETURN(const bool copied, slot.copied.Done());
        if (copied) slot.on_host.clear();
      }
      if (slot.state == SlotState::kInUse &&
          std::ranges::all_of(slot.on_device, is_unshared)) {
        STOKER_ASSIGN_OR_RETURN(slot.used, user_.Record());
        slot.state = SlotState::kFree;
        free_.push_back(&slot);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Fill(Slot& slot, const Upload& upload, Stats& counted) {
    STOKER_RETURN_IF_ERROR(AwaitEarlierCopy(slot, upload));
    STOKER_RETURN_IF_ERROR(copies_->WaitFor(slot.used));  // Use before reuse.
    for (const auto& entry : options_.normalize) {
      if (std::ranges::count(upload.names, entry.first) > 0) continue;
      return InvalidArgument("there is no blob ", Quoted(entry.first),
                             " to normalise; the blobs are ",
                             QuotedList(upload.names));
    }
    slot.on_device.resize(upload.tensors.size());
    absl::Status status;
    for (size_t i = 0; status.ok() && i < upload.tensors.size(); ++i) {
      status = Send(slot, upload, i, counted);
      if (!status.ok()) {
        status = Annotate(status, Cat("blob ", Quoted(upload.names[i])));
      }
    }
    STOKER_ASSIGN_OR_RETURN(slot.copied, copies_->Record());
    return status;
  }

  // Waits for the slot's previous copy. This bounds how far the host runs ahead
  // of the device, and so how much pinned memory is in use.
  absl::Status AwaitEarlierCopy(Slot& slot, const Upload& upload) {
    if (slot.on_host.empty()) return absl::OkStatus();
    STOKER_RETURN_IF_ERROR(PollUntil(
        *copies_->context(), upload.timeout,
        [&]() -> absl::StatusOr<bool> {
          if (upload.cancelled()) return absl::CancelledError("stopped");
          return slot.copied.Done();
        },
        [&] {
          return Cat("batch ", upload.batch_index, " of queue ",
                     Quoted(upload.queue), " has waited for ",
                     device().ToString(), " to finish with earlier batches");
        }));
    slot.on_host.clear();
    return absl::OkStatus();
  }

  absl::Status Send(Slot& slot, const Upload& upload, size_t index,
                    Stats& counted) {
    const std::string& name = upload.names[index];
    Tensor& tensor = upload.tensors[index];
    Tensor& target = slot.on_device[index];
    const auto normalization = options_.normalize.find(name);
    if (normalization != options_.normalize.end()) {
      Shape shape;
      STOKER_ASSIGN_OR_RETURN(
          NormalizeArgs args,
          PlanNormalization(normalization->second, tensor, shape));
      // Only the copy stream uses `raw`, so it may return to the pool before
      // the kernel has run.
      Tensor raw;
      STOKER_RETURN_IF_ERROR(Copy(slot, name, tensor, raw, counted));
      STOKER_RETURN_IF_ERROR(
          target.Reallocate(DataType::kFloat32, shape, device_pool_.get()));
      args.in = static_cast<const uint8_t*>(raw.data());
      args.out = static_cast<float*>(target.mutable_data());
      STOKER_RETURN_IF_ERROR(Normalize(name, args));
    } else if (!tensor.device().is_cpu() || tensor.is_ragged() ||
               tensor.type() == DataType::kBytes ||
               std::ranges::count(options_.host_blobs, name) > 0) {
      return absl::OkStatus();
    } else {
      STOKER_RETURN_IF_ERROR(Copy(slot, name, tensor, target, counted));
    }
    tensor = target;
    tensor.MakeReadOnly();
    return absl::OkStatus();
  }

  absl::Status Copy(Slot& slot, std::string_view name, const Tensor& from,
                    Tensor& to, Stats& counted) {
    STOKER_RETURN_IF_ERROR(
        to.Reallocate(from.type(), from.shape(), device_pool_.get()));
    const auto bytes = static_cast<int64_t>(from.num_bytes());
    if (bytes == 0) return absl::OkStatus();
    counted.bytes += bytes;
    if (!IsPinned(from.data())) counted.pageable_bytes += bytes;
    slot.on_host.push_back(from);
    const DeviceSpan span(spans_, "H2D_COPY", name, bytes);
    return copies_->CopyAsync(to.mutable_data(), from.data(), bytes,
                              cudaMemcpyHostToDevice);
  }

  absl::Status Normalize(std::string_view name, const NormalizeArgs& args) {
    const DeviceGuard guard(device().index);
    STOKER_RETURN_IF_ERROR(guard.status());
    const DeviceSpan span(spans_, "NORMALIZE", name);
    STOKER_CUDA_CALL(LaunchNormalize, kernel_queue_, args);
    return absl::OkStatus();
  }

  // Memory outside this arena may be pinned too, by another replica's feed or
  // by the user.
  bool IsPinned(const void* data) const {
    if (arena_->Contains(data)) return true;
    const DeviceGuard guard(device().index);
    cudaPointerAttributes attributes = {};
    return CudaStatus(cudaPointerGetAttributes(&attributes, data),
                      "cudaPointerGetAttributes")
               .ok() &&
           attributes.type == cudaMemoryTypeHost;
  }

  void WarnOfOverflow(std::string_view queue) const {
    const absl::Status refusal = arena_->refusal();
    const std::string cause =
        !refusal.ok()
            ? std::string(refusal.message())
            : Cat("the limit is ",
                  FormatBytes(static_cast<double>(MostPinnedBytes(options_))),
                  ", and `pinned_bytes` sets it");
    copies_->context()->Log(
        LogLevel::kWarning,
        Cat("the batches of queue ", Quoted(queue),
            " do not all fit in pinned memory, so some reach ",
            device().ToString(), " more slowly: ", cause));
  }

  const Origin origin_;
  const UserStream user_;
  const FeedOptions options_;
  const kernels::Queue kernel_queue_;  // Set only if some blob is normalised.
  const std::shared_ptr<Stream> copies_;
  const std::shared_ptr<PinnedArena> arena_;
  const std::shared_ptr<MemoryPool> host_pool_;
  // A buffer returns to this pool only after the copy stream has been told to
  // wait for the user's work on it.
  const std::shared_ptr<MemoryPool> device_pool_;
  DeviceSpans spans_;

  mutable Mutex mutex_;
  std::deque<Slot> slots_ ABSL_GUARDED_BY(mutex_);
  // The free slots, the least recently used first.
  std::vector<Slot*> free_ ABSL_GUARDED_BY(mutex_);
  Stats stats_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<DeviceFeed>> CreateCudaFeed(
    std::shared_ptr<Context> context, UserStream user,
    const FeedOptions& options, absl::Duration timeout) {
  STOKER_RETURN_IF_ERROR(CheckFeedOptions(options));
  const int device = user.device().index;
  STOKER_ASSIGN_OR_RETURN(
      std::shared_ptr<Stream> copies,
      Stream::Create(std::move(context),
                     {.device = device, .name = "copy", .timeout = timeout}));
  kernels::Queue queue;
  if (!options.normalize.empty()) {
    STOKER_ASSIGN_OR_RETURN(queue, OpenKernelQueue(*copies));
  }
  auto arena = std::make_shared<PinnedArena>(CreatePinnedPool(copies),
                                             MostPinnedBytes(options));
  if (options.pinned_bytes != kAutoPinnedBytes) {
    STOKER_RETURN_IF_ERROR(arena->TakeAllAtOnce());
  }
  return MakeSharedInProcess<CudaFeed>(
      std::move(user), options, std::move(copies), std::move(arena), queue);
}

}  // namespace stoker::internal::gpu
