#include "stoker/timeline.h"

#include <unistd.h>

#include <thread>
#include <utility>
#include <vector>

#include "stoker/context.h"
#include "stoker/mutex.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"
#include "workspace/base/threads.h"
#include "workspace/timeline/buffer.h"
#include "workspace/timeline/collector.h"
#include "workspace/timeline/disk_reserve.h"
#include "workspace/timeline/elements.h"
#include "workspace/timeline/environment.h"
#include "workspace/timeline/event.h"
#include "workspace/timeline/file.h"
#include "workspace/timeline/writer.h"

namespace stoker {
namespace {

using internal::MutexLock;
using internal::TimelineFile;

// A thread's id and name. It has no destructor, so the destructors of other
// thread-local objects can still record events.
struct TimelineThread {
  int32_t id;
  size_t name_size;
  char name[internal::kMaxTimelineText];
};

const TimelineThread& ThisTimelineThread() {
  thread_local TimelineThread thread;
  if (thread.id == 0) {
    // Spans end in destructors, so lack of memory must not throw from here.
    internal::CallCatching([] {
      thread.name_size =
          internal::CurrentThreadName().copy(thread.name, sizeof(thread.name));
      thread.id = gettid();
      return absl::OkStatus();
    }).IgnoreError();
  }
  return thread;
}

absl::Status CheckTimelineOptions(const TimelineOptions& options) {
  if (options.path.empty()) {
    return internal::InvalidArgument("the timeline needs a path");
  }
  if (options.rank < kProcessRank) {
    return internal::InvalidArgument("the timeline's rank is ", options.rank,
                                     ", but ranks count from 0");
  }
  if (options.max_file_bytes < TimelineFile::kPage) {
    return internal::InvalidArgument(
        "the timeline's max_file_bytes is ", options.max_file_bytes,
        ", but must be at least ", TimelineFile::kPage);
  }
  if (options.max_buffered_bytes < internal::TimelineBuffer::kMinBytes) {
    return internal::InvalidArgument(
        "the timeline's max_buffered_bytes is ", options.max_buffered_bytes,
        ", but must be at least ", internal::TimelineBuffer::kMinBytes);
  }
  return absl::OkStatus();
}

// Locks the first numbered copy of `path` that is neither being written nor
// holds events of this process. That is read from the files, so no global list
// is needed.
absl::StatusOr<TimelineFile> LockUnusedTimelineFile(const std::string& path,
                                                    int rank) {
  constexpr int kMaxCopies = 1000;
  const std::string process = internal::ProcessIdentity();
  for (int copy = 1; copy <= kMaxCopies; ++copy) {
    absl::StatusOr<TimelineFile> file =
        TimelineFile::Lock(internal::TimelinePath(path, rank, copy));
    const bool taken =
        file.ok() ? internal::HoldsEventsOf(file->ReadFirstPage(), process)
                  : absl::IsAlreadyExists(file.status());
    if (!taken) return file;
  }
  return absl::ResourceExhaustedError(
      internal::Cat("cannot write the timeline ", internal::Quoted(path), ": ",
                    kMaxCopies, " others have been written beside it"));
}

}  // namespace

struct Timeline::State {
  void Collect() {
    const MutexLock lock(collectors_mutex);
    for (const std::function<void()>* collect : collectors) (*collect)();
  }

  internal::TimelineBuffer buffer;
  internal::DiskReserve reserve;

  internal::Mutex control_mutex;  // Held throughout Start, Flush and Stop.
  std::thread thread ABSL_GUARDED_BY(control_mutex);

  // This is never held during a write, so stats() does not wait for the disk.
  internal::Mutex writer_mutex;
  std::shared_ptr<internal::TimelineWriter> writer
      ABSL_GUARDED_BY(writer_mutex);  // Null while the timeline is off.
  Stats last_stats ABSL_GUARDED_BY(writer_mutex);

  internal::Mutex collectors_mutex;
  std::vector<const std::function<void()>*> collectors
      ABSL_GUARDED_BY(collectors_mutex);
};

Timeline::Timeline(const Context& context)
    : context_(context), state_(std::make_unique<State>()) {}

// The writer has already logged any error that Stop returns.
Timeline::~Timeline() { Stop().IgnoreError(); }

absl::Status Timeline::Start(const TimelineOptions& options) {
  return Open(options, /*find_free_file=*/false);
}

absl::Status Timeline::StartFromEnvironment() {
  STOKER_ASSIGN_OR_RETURN(const TimelineOptions options,
                          internal::TimelineOptionsFromEnvironment());
  if (options.path.empty()) return absl::OkStatus();
  return Open(options, /*find_free_file=*/true);
}

absl::Status Timeline::Open(TimelineOptions options, bool find_free_file) {
  STOKER_RETURN_IF_ERROR(origin_.Check("the Timeline"));
  STOKER_RETURN_IF_ERROR(CheckTimelineOptions(options));
  if (options.rank == kProcessRank) {
    STOKER_ASSIGN_OR_RETURN(options.rank,
                            internal::TimelineRankFromEnvironment());
  }
  const MutexLock control(state_->control_mutex);
  if (enabled()) {
    return internal::FailedPrecondition("the timeline is already writing ",
                                        internal::Quoted(stats().path));
  }
  // Collecting while the timeline is off discards events from before the start.
  state_->Collect();
  // The buffer is opened before the file, so that an earlier file is kept if
  // there is no memory.
  STOKER_RETURN_IF_ERROR(state_->buffer.Open(options.max_buffered_bytes));
  // This closes the buffer after an error. With absl::Cleanup, g++ 12 gives a
  // false warning under ThreadSanitizer.
  const auto close_unless_on = [this](State* state) {
    if (!enabled()) state->buffer.Close();
  };
  const std::unique_ptr<State, decltype(close_unless_on)> closer(
      state_.get(), close_unless_on);
  STOKER_ASSIGN_OR_RETURN(
      TimelineFile file,
      find_free_file ? LockUnusedTimelineFile(options.path, options.rank)
                     : TimelineFile::Lock(internal::TimelinePath(
                           options.path, options.rank, /*copy=*/1)));
  auto writer = std::make_shared<internal::TimelineWriter>(context_, options,
                                                           std::move(file));
  STOKER_RETURN_IF_ERROR(writer->Reset(state_->reserve));
  STOKER_ASSIGN_OR_RETURN(state_->thread,
                          internal::StartThread("timeline", [this, writer] {
                            writer->Run(state_->buffer);
                          }));
  {
    const MutexLock lock(state_->writer_mutex);
    state_->writer = std::move(writer);
  }
  mark_cycles_ = options.mark_cycles;
  enabled_ = true;
  return absl::OkStatus();
}

absl::Status Timeline::Flush() {
  STOKER_RETURN_IF_ERROR(origin_.Check("the Timeline"));
  const MutexLock control(state_->control_mutex);
  if (!enabled()) return absl::OkStatus();
  state_->Collect();
  state_->buffer.Flush();
  const MutexLock lock(state_->writer_mutex);
  return state_->writer->status();
}

absl::Status Timeline::Stop() {
  STOKER_RETURN_IF_ERROR(origin_.Check("the Timeline"));
  const MutexLock control(state_->control_mutex);
  if (!enabled()) return absl::OkStatus();
  state_->Collect();
  enabled_ = false;
  state_->buffer.Finish();
  state_->thread.join();
  state_->buffer.Close();
  const MutexLock lock(state_->writer_mutex);
  const auto writer = std::exchange(state_->writer, nullptr);
  state_->last_stats = writer->TakeStats();
  return writer->status();
}

void Timeline::KeepFree(const std::string& folder, int64_t bytes) {
  if (!origin_.inherited()) state_->reserve.Raise(folder, bytes);
}

Timeline::Stats Timeline::stats() const {
  if (origin_.inherited()) return {};
  const MutexLock lock(state_->writer_mutex);
  return state_->writer != nullptr ? state_->writer->stats()
                                   : state_->last_stats;
}

TimePoint Timeline::Now() const { return context_.clock().Now(); }

void Timeline::RecordNow(char phase, TimelineRow row, std::string_view name,
                         TimelineArgs args) {
  internal::TimelineLabel label;
  label.Set(name, args);
  const TimePoint now = Now();
  Record(phase, row, label, now, now);
}

void Timeline::RecordSpan(TimelineRow row, std::string_view name,
                          TimePoint start, TimePoint end, TimelineArgs args) {
  internal::TimelineLabel label;
  label.Set(name, args);
  Record('X', row, label, start, end);
}

void Timeline::Record(char phase, TimelineRow row,
                      const internal::TimelineLabel& label, TimePoint start,
                      TimePoint end) {
  // A span may have begun before a fork.
  if (origin_.inherited()) return;
  internal::TimelineEvent event = {
      .phase = phase,
      .rank = row.rank,
      .start = start,
      .end = end,
      .row = row.name.substr(0, internal::kMaxTimelineText),
      .label = label.bytes()};
  if (row.name.empty()) {
    const TimelineThread& thread = ThisTimelineThread();
    event.thread = thread.id;
    event.row = {thread.name, thread.name_size};
  }
  state_->buffer.Add(event);
}

void TimelineSpan::Open(Timeline& timeline, std::string_view name,
                        TimelineArgs args) {
  timeline_ = &timeline;
  label_.Set(name, args);
  start_ = timeline.Now();
}

void TimelineSpan::Close() {
  timeline_->Record('X', {}, label_, start_, timeline_->Now());
}

namespace internal {

TimelineCollector::TimelineCollector(Timeline& timeline,
                                     std::function<void()> collect)
    : timeline_(timeline), collect_(std::move(collect)) {
  const MutexLock lock(timeline_.state_->collectors_mutex);
  timeline_.state_->collectors.push_back(&collect_);
}

TimelineCollector::~TimelineCollector() {
  if (timeline_.origin_.inherited()) return;
  const MutexLock lock(timeline_.state_->collectors_mutex);
  std::erase(timeline_.state_->collectors, &collect_);
}

}  // namespace internal
}  // namespace stoker
