#include "workspace/timeline/writer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/text.h"
#include "workspace/timeline/environment.h"

namespace stoker::internal {
namespace {

// Viewers show a rank as a process, and reserve the process id 0.
constexpr int64_t kPidOfRankZero = 1000;

// These bound the writer's memory, whatever is recorded.
constexpr size_t kMaxRememberedRows = 1 << 14;
constexpr size_t kMaxQueuedBytes = 1 << 18;

}  // namespace

TimelineWriter::TimelineWriter(const Context& context,
                               const TimelineOptions& options,
                               TimelineFile file)
    : context_(context), options_(options), file_(std::move(file)) {
  stats_.path = file_.path();
}

absl::Status TimelineWriter::Reset(const DiskReserve& reserve) {
  header_.process = ProcessIdentity();
  origin_ = context_.clock().Now();
  header_.start_unix_ns = std::chrono::system_clock::now().time_since_epoch() /
                          std::chrono::nanoseconds(1);
  return file_.Reset(FormatTimelineHeader(header_), options_.max_file_bytes,
                     reserve);
}

void TimelineWriter::Run(TimelineBuffer& buffer) {
  for (bool last = false; !last; buffer.EndRound()) {
    last = buffer.BeginRound();
    const absl::Status thrown = CallCatching([&] {
      for (size_t lane = 0; lane < TimelineBuffer::kLanes; ++lane) {
        WriteLane(lane, buffer.Take(lane));
      }
      if (last) {
        const TimePoint now = context_.clock().Now();
        for (auto& entry : rows_) EndOpenSpans(entry.second, now);
      }
      WriteQueued();
      Publish();
      if (last) Fail(file_.Close());
      return absl::OkStatus();
    });
    Fail(Annotate(thrown, "writing the timeline"));
  }
}

Timeline::Stats TimelineWriter::stats() const {
  const MutexLock lock(mutex_);
  return stats_;
}

Timeline::Stats TimelineWriter::TakeStats() {
  const MutexLock lock(mutex_);
  return std::move(stats_);
}

absl::Status TimelineWriter::status() const {
  const MutexLock lock(mutex_);
  return status_;
}

void TimelineWriter::WriteLane(size_t lane, TimelineBuffer::Contents contents) {
  TimePoint latest = origin_;
  while (!contents.events.empty()) {
    const TimelineEvent event = UnpackEvent(contents.events);
    latest = std::max(latest, event.end);
    WriteEvent(event, lane);
    if (file_.queued_bytes() >= kMaxQueuedBytes) WriteQueued();
  }
  if (contents.dropped == 0) return;
  header_.dropped_events += contents.dropped;
  // The ends of the lane's open spans may be among the dropped events.
  for (auto& entry : rows_) {
    if (entry.second.lane == lane) EndOpenSpans(entry.second, latest);
  }
  if (!std::exchange(warned_of_drops_, true)) {
    context_.Log(LogLevel::kWarning,
                 Cat("the timeline ", Quoted(file_.path()),
                     " is dropping events, which come faster than they can be "
                     "written"));
  }
}

// Flattening keeps the calls of JsonWriter inline, which this hot path needs.
[[gnu::flatten]] void TimelineWriter::WriteEvent(const TimelineEvent& event,
                                                 size_t lane) {
  if (full_) {
    ++header_.dropped_events;
    return;
  }
  Row& row = FindRow(event, lane);
  // An end without an open span is left out. Its span began before the
  // recording did, or was cut short by a drop.
  if (event.phase == 'E' && row.open_spans == 0) return;

  StartEventLine(event.phase, row, event.start);
  if (event.phase == 'X') {
    const TimePoint start = std::max(event.start, origin_);
    WriteMicroseconds(std::max(event.end, start) - start, line_.Key("dur"));
  } else if (event.phase == 'i') {
    line_.Key("s").String("t");  // The instant belongs to its thread.
  } else if (event.phase == 'B') {
    ++row.open_spans;
  } else if (event.phase == 'E') {
    --row.open_spans;
  }
  std::string_view label = event.label;
  const std::string_view name = UnpackName(label);
  if (event.phase != 'E') line_.Key("name").String(name);
  WriteTimelineArgs(label, line_);
  ++(AppendLine() ? queued_events_ : header_.dropped_events);
}

TimelineWriter::Row& TimelineWriter::FindRow(const TimelineEvent& event,
                                             size_t lane) {
  const int32_t rank = event.rank < 0 ? options_.rank : event.rank;
  const auto found = rows_.find(std::tuple(event.thread, rank, event.row));
  if (found != rows_.end()) return found->second;

  if (rows_.size() >= kMaxRememberedRows) {
    // A forgotten row that is used again is drawn as a new one.
    std::erase_if(
        rows_, [](const auto& entry) { return entry.second.open_spans == 0; });
    if (rows_.size() >= kMaxRememberedRows / 2) {
      for (auto& entry : rows_) EndOpenSpans(entry.second, event.start);
      rows_.clear();
    }
    named_ranks_.clear();
  }
  if (named_ranks_.insert(rank).second) {
    AppendName("process_name", FormatIds(rank, /*tid=*/0), Cat("rank ", rank));
  }
  Row& row = rows_[RowKey(event.thread, rank, event.row)];
  row.ids = FormatIds(rank, ++rows_made_);
  row.lane = lane;
  AppendName("thread_name", row.ids, event.row);
  return row;
}

std::string TimelineWriter::FormatIds(int rank, int64_t tid) {
  line_.Clear().Key("pid").Number(kPidOfRankZero + rank).Key("tid").Number(tid);
  return std::string(line_.text());
}

void TimelineWriter::AppendName(std::string_view kind, std::string_view ids,
                                std::string_view name) {
  StartLine('M', ids);
  line_.Key("name").String(kind);
  line_.Key("args").BeginObject().Key("name").String(name).EndObject();
  AppendLine();
}

void TimelineWriter::EndOpenSpans(Row& row, TimePoint time) {
  for (; row.open_spans > 0; --row.open_spans) {
    StartEventLine('E', row, time);
    line_.Key("args").BeginObject().Key("cut_short").Bool(true).EndObject();
    AppendLine();
  }
}

void TimelineWriter::StartLine(char phase, std::string_view ids) {
  const char letter[] = {'"', phase, '"'};  // Spares the search for escapes.
  line_.Clear().BeginObject().Key("ph").Raw({letter, sizeof(letter)}).Raw(ids);
}

void TimelineWriter::StartEventLine(char phase, const Row& row,
                                    TimePoint time) {
  StartLine(phase, row.ids);
  WriteMicroseconds(std::max(time, origin_) - origin_, line_.Key("ts"));
}

bool TimelineWriter::AppendLine() {
  if (full_) return false;
  if (file_.Append(line_.EndObject().text())) return true;
  full_ = true;
  context_.Log(
      LogLevel::kWarning,
      Cat("the timeline ", Quoted(file_.path()), " has reached its limit of ",
          FormatBytes(static_cast<double>(options_.max_file_bytes)),
          "; further events are dropped"));
  return false;
}

void TimelineWriter::WriteQueued() {
  const absl::Status status = file_.Write();
  (status.ok() ? header_.events : header_.dropped_events) +=
      std::exchange(queued_events_, 0);
  Fail(status);
}

void TimelineWriter::Publish() {
  Fail(file_.RewriteFirst(FormatTimelineHeader(header_)));
  const MutexLock lock(mutex_);
  stats_.events = header_.events;
  stats_.dropped_events = header_.dropped_events;
}

void TimelineWriter::Fail(const absl::Status& status) {
  if (status.ok()) return;
  full_ = true;
  {
    const MutexLock lock(mutex_);
    if (!status_.ok()) return;
    status_ = status;
  }
  CallCatching([&] {
    context_.Log(LogLevel::kError,
                 Cat(status.message(), "; further events are dropped"));
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace stoker::internal
