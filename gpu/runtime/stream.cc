#include "gpu/runtime/stream.h"

#include "gpu/runtime/runtime.h"
#include "gpu/runtime/wait.h"

namespace stoker::internal::gpu {
namespace {

absl::StatusOr<bool> QueryResult(cudaError_t error, std::string_view call) {
  if (error == cudaErrorNotReady) {
    // Clear only our own "not ready". Any other last error may be one that the
    // host program has yet to check.
    if (cudaPeekAtLastError() == cudaErrorNotReady) cudaGetLastError();
    return false;
  }
  STOKER_RETURN_IF_ERROR(CudaStatus(error, call));
  return true;
}

}  // namespace

Event::~Event() {
  if (event_ == nullptr) return;
  const MutexLock lock(pool_->mutex_);
  pool_->free_.push_back(event_);
}

absl::StatusOr<bool> Event::Done() const {
  if (event_ == nullptr) return true;
  const DeviceGuard guard(pool_->device_);
  STOKER_RETURN_IF_ERROR(guard.status());
  return QueryResult(cudaEventQuery(event_), "cudaEventQuery");
}

absl::Status Event::Precede(int device, cudaStream_t stream) const {
  if (event_ == nullptr) return absl::OkStatus();
  const DeviceGuard guard(device);
  STOKER_RETURN_IF_ERROR(guard.status());
  STOKER_CUDA_CALL(cudaStreamWaitEvent, stream, event_, 0);
  return absl::OkStatus();
}

EventPool::~EventPool() {
  if (free_.empty()) return;
  const DeviceGuard guard(device_);
  for (cudaEvent_t event : free_) {
    CudaStatus(cudaEventDestroy(event), "cudaEventDestroy").IgnoreError();
  }
}

absl::StatusOr<Event> EventPool::Record(cudaStream_t stream) {
  const DeviceGuard guard(device_);
  STOKER_RETURN_IF_ERROR(guard.status());
  Event event;
  event.pool_ = shared_from_this();
  if (const MutexLock lock(mutex_); !free_.empty()) {
    event.event_ = free_.back();
    free_.pop_back();
  }
  if (event.event_ == nullptr) {
    cudaEvent_t made = nullptr;
    STOKER_CUDA_CALL(cudaEventCreateWithFlags, &made,
                     timed_ ? cudaEventDefault : cudaEventDisableTiming);
    event.event_ = made;
  }
  STOKER_CUDA_CALL(cudaEventRecord, event.event_, stream);
  return event;
}

Stream::Stream(std::shared_ptr<Context> context, StreamOptions options)
    : context_(std::move(context)),
      options_(std::move(options)),
      name_(Cat(device().ToString(), " ", options_.name)),
      events_(std::make_shared<EventPool>(options_.device, /*timed=*/false)) {}

absl::StatusOr<std::shared_ptr<Stream>> Stream::Create(
    std::shared_ptr<Context> context, StreamOptions options) {
  STOKER_RETURN_IF_ERROR(CheckDeviceIndex(options.device));
  const DeviceGuard guard(options.device);
  STOKER_RETURN_IF_ERROR(guard.status());
  int least = 0;
  int greatest = 0;
  STOKER_CUDA_CALL(cudaDeviceGetStreamPriorityRange, &least, &greatest);
  const int priority = options.high_priority ? greatest : least;
  std::shared_ptr<Stream> stream(
      new Stream(std::move(context), std::move(options)));
  cudaStream_t made = nullptr;
  STOKER_CUDA_CALL(cudaStreamCreateWithPriority, &made, cudaStreamNonBlocking,
                   priority);
  stream->stream_ = made;
  return stream;
}

Stream::~Stream() {
  if (stream_ == nullptr) return;
  const DeviceGuard guard(options_.device);
  CudaStatus(cudaStreamDestroy(stream_), "cudaStreamDestroy").IgnoreError();
}

absl::Status Stream::CopyAsync(void* to, const void* from, size_t bytes,
                               cudaMemcpyKind kind) {
  if (bytes == 0) return absl::OkStatus();
  const DeviceGuard guard(options_.device);
  STOKER_RETURN_IF_ERROR(guard.status());
  ++launches_;
  STOKER_CUDA_CALL(cudaMemcpyAsync, to, from, bytes, kind, stream_);
  return absl::OkStatus();
}

absl::Status Stream::SetBytesAsync(void* to, unsigned char value,
                                   size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  const DeviceGuard guard(options_.device);
  STOKER_RETURN_IF_ERROR(guard.status());
  ++launches_;
  STOKER_CUDA_CALL(cudaMemsetAsync, to, value, bytes, stream_);
  return absl::OkStatus();
}

absl::StatusOr<bool> Stream::Idle() const {
  const DeviceGuard guard(options_.device);
  STOKER_RETURN_IF_ERROR(guard.status());
  return QueryResult(cudaStreamQuery(stream_), "cudaStreamQuery");
}

absl::Status Stream::Await(const Event& event, std::string_view what) const {
  absl::Status status = PollUntil(
      *context_, options_.timeout, [&] { return event.Done(); },
      [&] {
        return Cat("the host has waited on the stream ", Quoted(name_), " (",
                   what, ")");
      });
  if (event.get() != nullptr) timed_out_ = absl::IsDeadlineExceeded(status);
  return status;
}

bool Stream::DrainUnlessHung(std::string_view what) {
  if (timed_out_ && !Idle().value_or(true)) return false;
  // Only a timeout matters here. Any other error has been reported already, or
  // concerns results that nobody read.
  const absl::Status drained = Drain(what);
  if (!absl::IsDeadlineExceeded(drained)) return true;
  context_->Log(LogLevel::kError, FromAbsl(drained.message()));
  return false;
}

absl::Status Stream::Drain(std::string_view what) {
  STOKER_ASSIGN_OR_RETURN(const Event event, Record());
  return Await(event, what);
}

}  // namespace stoker::internal::gpu
