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

absl::Status TimelineWriter::Reset() {
  header_.process = ProcessIdentity();
  origin_ = context_.clock().Now();
  header_.start_unix_ns = std::chrono::system_clock::now().time_since_epoch() /
                          std::chrono::nanoseconds(1);
  return file_.Reset(FormatTimelineHeader(header_), options_.max_file_bytes);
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
  const std::lock_guard lock(mutex_);
  return stats_;
}

absl::Status TimelineWriter::status() const {
  const std::lock_guard lock(mutex_);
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
  // Their ends may be among the dropped events.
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

void TimelineWriter::WriteEvent(const TimelineEvent& event, size_t lane) {
  if (full_) {
    ++header_.dropped_events;
    return;
  }
  Row& row = FindRow(event, lane);
  // Its span began before the recording did, or was cut short by a drop.
  if (event.phase == 'E' && row.open_spans == 0) return;

  StartLine(event.phase, row, event.start);
  if (event.phase == 'X') {
    const TimePoint start = std::max(event.start, origin_);
    line_.Raw(R"(,"dur":)").Microseconds(std::max(event.end, start) - start);
  } else if (event.phase == 'i') {
    line_.Raw(R"(,"s":"t")");
  } else if (event.phase == 'B') {
    ++row.open_spans;
  } else if (event.phase == 'E') {
    --row.open_spans;
  }
  std::string_view label = event.label;
  const std::string_view name = UnpackName(label);
  if (event.phase != 'E') line_.Raw(R"(,"name":)").String(name);
  line_.Args(label).Raw("}");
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
  if (named_ranks_.insert(rank).second) NameRank(rank);
  Row& row = rows_[RowKey(event.thread, rank, event.row)];
  row.ids = Cat(R"("pid":)", kPidOfRankZero + rank, R"(,"tid":)", ++rows_made_);
  row.lane = lane;
  line_.Clear().Raw(R"({"ph":"M",)").Raw(row.ids);
  line_.Raw(R"(,"name":"thread_name","args":{"name":)").String(event.row);
  line_.Raw("}}");
  AppendLine();
  return row;
}

void TimelineWriter::NameRank(int rank) {
  line_.Clear().Raw(R"({"ph":"M","pid":)").Integer(kPidOfRankZero + rank);
  line_.Raw(R"(,"tid":0,"name":"process_name","args":{"name":"rank )");
  line_.Integer(rank).Raw(R"("}})");
  AppendLine();
}

void TimelineWriter::EndOpenSpans(Row& row, TimePoint time) {
  for (; row.open_spans > 0; --row.open_spans) {
    StartLine('E', row, time).Raw(R"(,"args":{"cut_short":true}})");
    AppendLine();
  }
}

TimelineLine& TimelineWriter::StartLine(char phase, const Row& row,
                                        TimePoint time) {
  line_.Clear().Raw(R"({"ph":")").Raw({&phase, 1}).Raw(R"(",)").Raw(row.ids);
  return line_.Raw(R"(,"ts":)").Microseconds(std::max(time, origin_) - origin_);
}

bool TimelineWriter::AppendLine() {
  if (full_) return false;
  if (file_.Append(line_.text())) return true;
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
  const std::lock_guard lock(mutex_);
  stats_.events = header_.events;
  stats_.dropped_events = header_.dropped_events;
}

void TimelineWriter::Fail(const absl::Status& status) {
  if (status.ok()) return;
  full_ = true;
  {
    const std::lock_guard lock(mutex_);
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
