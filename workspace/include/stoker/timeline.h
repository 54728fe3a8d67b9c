// A trace of what threads and collectives do, in Chrome's JSON format.

#ifndef STOKER_TIMELINE_H_
#define STOKER_TIMELINE_H_

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/clock.h"
#include "stoker/origin.h"

namespace stoker {
#pragma GCC visibility push(default)

class Context;

// Stands for the rank of this process.
inline constexpr int kProcessRank = -1;

struct TimelineOptions {
  // Rank 0 writes "trace.json" as given, and rank 3 "trace.rank3.json".
  std::string path;
  bool mark_cycles = false;
  // By default read from the variables of stoker launch, torchrun, mpirun or
  // srun; 0 if there are none.
  int rank = kProcessRank;
  // Events that would exceed these are dropped and counted.
  int64_t max_file_bytes = int64_t{1} << 30;
  int64_t max_buffered_bytes = int64_t{64} << 20;
};

// A number or a text that a viewer shows with an event. It copies nothing.
struct TimelineArg {
  template <std::integral T>
  TimelineArg(std::string_view name, T number)
      : key(name), value(static_cast<int64_t>(number)) {}
  TimelineArg(std::string_view name, double number)
      : key(name), value(number) {}
  TimelineArg(std::string_view name, std::string_view text)
      : key(name), value(text) {}

  std::string_view key;
  std::variant<int64_t, double, std::string_view> value;
};
using TimelineArgs = std::initializer_list<TimelineArg>;

// Where an event is drawn. It copies nothing.
struct TimelineRow {
  std::string_view name;    // Such as "allreduce.loss". Empty: this thread.
  int rank = kProcessRank;  // Separates ranks that share a Context.
};

namespace internal {

class TimelineCollector;

// An event's name and arguments, packed. What does not fit is cut.
class TimelineLabel {
 public:
  void Set(std::string_view name, TimelineArgs args);
  void Add(const TimelineArg& arg);
  std::string_view bytes() const { return {bytes_, size_}; }

 private:
  size_t size_ = 0;
  char bytes_[512];
};

}  // namespace internal

// Part of a Context. Safe for several threads.
//
// The calls that record do nothing but test a flag while the timeline is off.
// While it is on, they copy their text, which may be any bytes, and neither
// allocate, format nor wait for the disk. So build names ahead, and guard the
// building of arguments with enabled().
class Timeline {
 public:
  struct Stats {
    std::string path;            // The file in use, or last used.
    int64_t events = 0;          // In the file.
    int64_t dropped_events = 0;  // For lack of room in memory or in the file.
  };

  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  // Replaces the file and starts recording. Fails if this timeline is on, or if
  // another one is writing that file.
  absl::Status Start(const TimelineOptions& options);
  // Starts if STOKER_TIMELINE or HOROVOD_TIMELINE names a path. If another
  // timeline is writing "trace.json", or one in this process has filled it,
  // this one takes "trace.2.json", and so on. A new Context calls this.
  absl::Status StartFromEnvironment();
  // Returns once the events so far are in the file, with the first write error.
  // They get there within 100 ms without this call.
  absl::Status Flush();
  // Flushes, ends open spans and closes the file. Does nothing while off.
  absl::Status Stop();

  // Makes this and later recordings leave `bytes` free on the disk of `folder`.
  // In any case they leave 1 GiB, or half of what was free at their start.
  void KeepFree(const std::string& folder, int64_t bytes);

  bool enabled() const {
    return enabled_.load(std::memory_order_relaxed) && !origin_.inherited();
  }
  Stats stats() const;
  // The context's time, for Span.
  TimePoint Now() const;

  // Opens a span, inside those that are open on `row`. It is in the file before
  // it ends, so it shows in the trace of a hang.
  void Begin(TimelineRow row, std::string_view name, TimelineArgs args = {}) {
    if (enabled()) RecordNow('B', row, name, args);
  }
  // Ends the innermost open span of `row`, if there is one. Any thread may end
  // a span on a named row.
  void End(TimelineRow row, TimelineArgs args = {}) {
    if (enabled()) RecordNow('E', row, "", args);
  }
  void Instant(TimelineRow row, std::string_view name, TimelineArgs args = {}) {
    if (enabled()) RecordNow('i', row, name, args);
  }
  // A span whose times are already known.
  void Span(TimelineRow row, std::string_view name, TimePoint start,
            TimePoint end, TimelineArgs args = {}) {
    if (enabled()) RecordSpan(row, name, start, end, args);
  }
  // A point of the graph called `name`.
  void Counter(std::string_view name, double value, int rank = kProcessRank) {
    if (enabled()) RecordNow('C', {{}, rank}, name, {{"value", value}});
  }
  // Stoker's own. A CYCLE_START mark, if the options ask for them.
  void MarkCycle(int rank = kProcessRank) {
    if (enabled() && mark_cycles_.load(std::memory_order_relaxed)) {
      RecordNow('i', {"cycles", rank}, "CYCLE_START", {});
    }
  }

 private:
  friend class Context;
  friend class TimelineSpan;
  friend class internal::TimelineCollector;
  struct State;

  explicit Timeline(const Context& context);

  absl::Status Open(TimelineOptions options, bool find_free_file);
  void RecordNow(char phase, TimelineRow row, std::string_view name,
                 TimelineArgs args);
  void RecordSpan(TimelineRow row, std::string_view name, TimePoint start,
                  TimePoint end, TimelineArgs args);
  void Record(char phase, TimelineRow row, const internal::TimelineLabel& label,
              TimePoint start, TimePoint end);

  std::atomic<bool> enabled_{false};
  std::atomic<bool> mark_cycles_{false};
  const internal::Origin origin_;
  const Context& context_;
  const std::unique_ptr<State> state_;
};

// Draws the scope that it lives in on this thread's row, when the scope ends.
//
//   TimelineSpan span(context.timeline(), "decode", {{"index", index}});
class TimelineSpan {
 public:
  TimelineSpan(Timeline& timeline, std::string_view name,
               TimelineArgs args = {}) {
    if (timeline.enabled()) Open(timeline, name, args);
  }
  TimelineSpan(const TimelineSpan&) = delete;
  TimelineSpan& operator=(const TimelineSpan&) = delete;
  ~TimelineSpan() {
    if (recording()) Close();
  }

  bool recording() const { return timeline_ != nullptr; }
  // For what is known only later, such as a result's size.
  void AddArg(const TimelineArg& arg) {
    if (recording()) label_.Add(arg);
  }

 private:
  void Open(Timeline& timeline, std::string_view name, TimelineArgs args);
  void Close();

  Timeline* timeline_ = nullptr;
  TimePoint start_;
  internal::TimelineLabel label_;
};

// Joins the files of several processes into `output`, which it replaces
// atomically. Times are set against each other by the hosts' wall clocks.
absl::StatusOr<Timeline::Stats> MergeTimelines(
    const std::vector<std::string>& inputs, const std::string& output);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_TIMELINE_H_
