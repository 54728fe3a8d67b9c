#include "gpu/runtime/device_spans.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

#include "gpu/runtime/runtime.h"

namespace stoker::internal::gpu {
namespace {

// This is cheap: without a profiler, an NVTX push or pop only tests a pointer.
void PushNvtxRange(std::string_view name) {
  // NVTX sets itself up in its first call, which must not race with another.
  static std::once_flag set_up;
  std::call_once(set_up, [] { nvtxInitialize(nullptr); });
  char text[128];
  text[name.copy(text, sizeof(text) - 1)] = '\0';
  nvtxRangePushA(text);
}

absl::StatusOr<TimePoint::duration> TimeBetween(const Event& first,
                                                const Event& second) {
  float milliseconds = 0;
  STOKER_CUDA_CALL(cudaEventElapsedTime, &milliseconds, first.get(),
                   second.get());
  return std::chrono::duration_cast<TimePoint::duration>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

}  // namespace

DeviceSpans::DeviceSpans(std::shared_ptr<Stream> stream, int rank)
    : stream_(std::move(stream)),
      rank_(rank),
      events_(std::make_shared<EventPool>(stream_->device().index,
                                          /*timed=*/true)),
      collector_(timeline(), [this] { Collect(); }) {}

void DeviceSpans::Begin(std::string_view name, std::string_view subject,
                        int64_t bytes) {
  PushNvtxRange(name);
  const MutexLock lock(mutex_);
  if (timeline().enabled() &&
      Open({std::string(name), std::string(subject), bytes}).ok()) {
    return;
  }
  if (Span* outer = InnermostOfThisThread()) ++outer->unrecorded_inside;
}

void DeviceSpans::End() {
  nvtxRangePop();
  const MutexLock lock(mutex_);
  Span* span = InnermostOfThisThread();
  if (span == nullptr) return;
  if (span->unrecorded_inside > 0) {
    --span->unrecorded_inside;
    return;
  }
  if (absl::StatusOr<Event> end = stream_->Record(*events_); end.ok()) {
    span->end = *std::move(end);
    span->inner = open_.size() > 1;
    ended_.push_back(std::move(*span));
  }
  open_.erase(open_.begin() + (span - open_.data()));
  CollectLocked();
}

void DeviceSpans::Collect() {
  const MutexLock lock(mutex_);
  CollectLocked();
}

DeviceSpans::Span* DeviceSpans::InnermostOfThisThread() {
  for (auto span = open_.rbegin(); span != open_.rend(); ++span) {
    if (span->thread == std::this_thread::get_id()) return &*span;
  }
  return nullptr;
}

absl::Status DeviceSpans::Open(Span span) {
  STOKER_RETURN_IF_ERROR(RenewAnchor());
  span.thread = std::this_thread::get_id();
  span.anchor = anchor_;
  span.queued = timeline().Now();
  STOKER_ASSIGN_OR_RETURN(span.begin, stream_->Record(*events_));
  open_.push_back(std::move(span));
  return absl::OkStatus();
}

absl::Status DeviceSpans::RenewAnchor() {
  // An anchor is replaced when it gets old, because CUDA gives elapsed times as
  // floats, and the device's and the host's clocks drift apart.
  constexpr std::chrono::seconds kLifetime(1);
  if (anchor_ != nullptr &&
      (!open_.empty() || timeline().Now() - anchor_->recorded < kLifetime)) {
    return absl::OkStatus();
  }
  if (idle_stream_ == nullptr) {
    STOKER_ASSIGN_OR_RETURN(
        idle_stream_,
        Stream::Create(stream_->context(), {.device = stream_->device().index,
                                            .name = "clock",
                                            .high_priority = true}));
  }
  const TimePoint now = timeline().Now();
  STOKER_ASSIGN_OR_RETURN(Event event, idle_stream_->Record(*events_));
  anchor_ = std::make_shared<Anchor>(Anchor{std::move(event), now, now});
  return absl::OkStatus();
}

void DeviceSpans::CollectLocked() {
  while (!ended_.empty() && Write(ended_.front()).value_or(true)) {
    ended_.pop_front();
  }
}

absl::StatusOr<bool> DeviceSpans::Write(Span& span) {
  STOKER_ASSIGN_OR_RETURN(const bool done, span.end.Done());
  if (!done) return false;
  // Nothing orders the anchor's stream before this one, and nobody waits for
  // it. If the anchor's event has still not run, the span's begin event takes
  // its place.
  Anchor& anchor = *span.anchor;
  STOKER_ASSIGN_OR_RETURN(const bool anchor_ran, anchor.event.Done());
  if (!anchor_ran) anchor.event = std::move(span.begin);
  const Event& begin = anchor_ran ? span.begin : anchor.event;
  const DeviceGuard guard(stream_->device().index);
  STOKER_ASSIGN_OR_RETURN(const auto to_begin,
                          TimeBetween(anchor.event, begin));
  STOKER_ASSIGN_OR_RETURN(const auto to_end,
                          TimeBetween(anchor.event, span.end));
  // No work starts before it is queued, or before earlier work ends. If a span
  // seems to, the anchor's event ran later than assumed, so its time is
  // corrected. That is done only at the first span of a nested group, so that
  // the whole group shifts together.
  if (!std::exchange(wrote_inner_, span.inner)) {
    nest_from_ = written_until_;
    anchor.time =
        std::max(anchor.time, std::max(span.queued, written_until_) - to_begin);
  }
  const TimePoint start = std::max(anchor.time + to_begin, nest_from_);
  written_until_ = anchor.time + to_end;
  const auto write = [&](TimelineArgs args)
                         ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                           timeline().Span({stream_->name(), rank_}, span.name,
                                           start, written_until_, args);
                         };
  const TimelineArg subject("subject", std::string_view(span.subject));
  const TimelineArg bytes("bytes", span.bytes);
  if (span.subject.empty()) {
    span.bytes < 0 ? write({}) : write({bytes});
  } else {
    span.bytes < 0 ? write({subject}) : write({subject, bytes});
  }
  return true;
}

}  // namespace stoker::internal::gpu
