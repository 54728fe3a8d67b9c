// Turns the events of one recording into a file.

#ifndef STOKER_WORKSPACE_TIMELINE_WRITER_H_
#define STOKER_WORKSPACE_TIMELINE_WRITER_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include <absl/status/status.h>

#include "stoker/context.h"
#include "stoker/mutex.h"
#include "stoker/timeline.h"
#include "workspace/base/json_writer.h"
#include "workspace/timeline/buffer.h"
#include "workspace/timeline/elements.h"
#include "workspace/timeline/event.h"
#include "workspace/timeline/file.h"

namespace stoker::internal {

// Runs on the timeline's thread. In each round it unpacks the buffer's events,
// formats each as a line of JSON, appends those to the file, and rewrites the
// counts in the file's header. It names each row and rank before its first
// event, and ends the spans that a drop or a stop leaves open.
class TimelineWriter {
 public:
  // `options.rank` must be a real rank.
  TimelineWriter(const Context& context, const TimelineOptions& options,
                 TimelineFile file);

  // Makes the file an empty trace whose time starts now.
  absl::Status Reset(const DiskReserve& reserve);
  // Writes what arrives in `buffer` until that finishes, and closes the file.
  void Run(TimelineBuffer& buffer);

  // These two may be called from any thread.
  Timeline::Stats stats() const;
  absl::Status status() const;
  // Moves the stats out, once Run has returned. It does not allocate, so a
  // destructor may call it.
  Timeline::Stats TakeStats();

 private:
  struct Row {
    std::string ids;  // The "pid" and "tid" members, formatted once.
    int64_t open_spans = 0;
    size_t lane = 0;
  };
  // Thread, rank and name.
  using RowKey = std::tuple<int32_t, int32_t, std::string>;
  // Lets a row be found without a copy of its name.
  struct RowOrder {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
    using View = std::tuple<int32_t, int32_t, std::string_view>;
    bool operator()(const View& a, const View& b) const { return a < b; }
  };

  void WriteLane(size_t lane, TimelineBuffer::Contents contents);
  void WriteEvent(const TimelineEvent& event, size_t lane);
  Row& FindRow(const TimelineEvent& event, size_t lane);
  std::string FormatIds(int rank, int64_t tid);  // Overwrites `line_`.
  // Appends the metadata element that gives a process or a row its name.
  void AppendName(std::string_view kind, std::string_view ids,
                  std::string_view name);
  void EndOpenSpans(Row& row, TimePoint time);
  // Starts `line_` with the members that every element has.
  void StartLine(char phase, std::string_view ids);
  void StartEventLine(char phase, const Row& row, TimePoint time);
  // Ends `line_` and queues it. Returns false if the file takes no more.
  bool AppendLine();
  void WriteQueued();
  void Publish();
  void Fail(const absl::Status& status);

  const Context& context_;
  const TimelineOptions options_;
  TimelineFile file_;
  TimelineHeader header_;
  TimePoint origin_;
  JsonWriter line_;
  std::map<RowKey, Row, RowOrder> rows_;
  std::set<int> named_ranks_;
  int64_t rows_made_ = 0;
  int64_t queued_events_ = 0;
  bool full_ = false;  // Set at the file's limit, or after a write error.
  bool warned_of_drops_ = false;

  mutable Mutex mutex_;
  Timeline::Stats stats_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_WRITER_H_
