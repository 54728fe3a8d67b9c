// Joins timeline files, a line at a time, so their size does not matter.

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <optional>
#include <system_error>
#include <utility>

#include "stoker/timeline.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"
#include "workspace/base/json.h"
#include "workspace/base/json_writer.h"
#include "workspace/base/text.h"
#include "workspace/timeline/elements.h"

namespace stoker {
namespace {

using internal::Cat;
using internal::JsonView;
using internal::Quoted;
using internal::TimelineHeader;

// Gives the elements of a file that has one on each line.
class TimelineReader {
 public:
  // Reads as far as the end of the header.
  static absl::StatusOr<TimelineReader> Open(const std::string& path) {
    STOKER_RETURN_IF_ERROR(
        internal::OpenRegularFile(path, O_RDONLY,
                                  Cat("cannot read ", Quoted(path)))
            .status());
    TimelineReader reader(path);
    if (!reader.ReadHeader()) {
      return internal::InvalidArgument(
          Quoted(path), " is not a timeline as Stoker writes them");
    }
    if (reader.version_ != internal::kTimelineVersion) {
      return internal::FailedPrecondition(
          Quoted(path), " is a timeline of version ", reader.version_,
          ", but this release of Stoker reads version ",
          internal::kTimelineVersion);
    }
    return reader;
  }

  const TimelineHeader& header() const { return header_; }

  // Returns the next element, which is valid until the next call, or nothing at
  // the end. A last line that is cut off counts as a dropped event.
  absl::StatusOr<std::optional<JsonView>> Next() {
    while (std::getline(stream_, line_)) {
      ++line_number_;
      line_.erase(line_.find_last_not_of(" \r,]") + 1);
      if (line_.empty()) continue;
      const absl::StatusOr<JsonView> element = JsonView::Parse(line_);
      if (element.ok() && element->is_object()) return *element;
      if (!stream_.eof()) return Damaged("it is not an event");
      ++header_.dropped_events;
    }
    if (stream_.bad()) {
      // The stream has swallowed the exception, but errno has the cause.
      const int error_number = errno;
      return internal::SystemError(
          error_number,
          Cat("cannot read ", Quoted(path_), " beyond line ", line_number_));
    }
    return std::nullopt;
  }

  absl::Status Damaged(std::string_view cause) const {
    return absl::DataLossError(
        Cat(Quoted(path_), ", line ", line_number_, ": ", cause));
  }

 private:
  explicit TimelineReader(const std::string& path)
      : path_(path), stream_(path, std::ios::binary) {}

  bool ReadHeader() {
    if (stream_.get() != '[' || stream_.get() != '\n') return false;
    const std::optional<JsonView> first = Next().value_or(std::nullopt);
    if (!first ||
        first->Member("name").AsString() != internal::kTimelineHeaderName) {
      return false;
    }
    const auto read = [&](std::string_view key, int64_t& value) {
      value = first->Member("args").Member(key).AsCount().value_or(-1);
      return value >= 0;
    };
    if (!read("version", version_)) return false;
    if (version_ != internal::kTimelineVersion) return true;
    constexpr int64_t kMaxCount = int64_t{1} << 48;  // Sums cannot overflow.
    return read("start_unix_ns", header_.start_unix_ns) &&
           read("events", header_.events) &&
           read("dropped_events", header_.dropped_events) &&
           std::max(header_.events, header_.dropped_events) < kMaxCount;
  }

  std::string path_;
  std::ifstream stream_;
  std::string line_;
  int64_t line_number_ = 1;
  int64_t version_ = 0;
  TimelineHeader header_;
};

// Refuses an input that is given twice, or that the output would replace.
absl::Status CheckMergePaths(const std::vector<std::string>& inputs,
                             const std::string& output) {
  if (inputs.empty()) return internal::InvalidArgument("no timelines to merge");
  std::error_code missing;
  std::vector<std::filesystem::path> seen;
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(input, output, missing)) {
      return internal::InvalidArgument(
          Quoted(input), " is both an input and the output of the merge");
    }
    std::filesystem::path path = std::filesystem::canonical(input, missing);
    if (!missing && std::find(seen.begin(), seen.end(), path) != seen.end()) {
      return internal::InvalidArgument(Quoted(input), " is given twice");
    }
    seen.push_back(std::move(path));
  }
  return absl::OkStatus();
}

// Appends the events of `reader`, on a clock that starts at `start_unix_ns`.
// Their rows are numbered after `last_tid`, which is raised to the highest
// number used.
absl::Status CopyTimelineEvents(TimelineReader& reader, int64_t start_unix_ns,
                                int64_t& last_tid, internal::AtomicFile& out) {
  constexpr size_t kPieceBytes = 1 << 18;
  constexpr double kMaxMicroseconds = 1e15;  // Over 30 years.
  const int64_t shift_ns = reader.header().start_unix_ns - start_unix_ns;
  const int64_t tid_shift = last_tid;
  std::string piece;
  internal::JsonWriter line;
  const auto copy_member = [&](const std::string& key, JsonView value) {
    line.Key(key);
    if (key == "ts") {
      const double time = value.AsNumber().value_or(-1);
      int64_t time_ns = 0;
      if (time < 0 || time > kMaxMicroseconds ||
          __builtin_add_overflow(std::llround(time * 1000), shift_ns,
                                 &time_ns)) {
        return reader.Damaged("it has a bad time");
      }
      internal::WriteMicroseconds(std::chrono::nanoseconds(time_ns), line);
    } else if (key == "tid" && value.text() != "0") {
      const int64_t tid = value.AsCount().value_or(-1);
      if (tid < 0 || tid > INT32_MAX) {
        return reader.Damaged("its row has a bad number");
      }
      last_tid = std::max(last_tid, tid + tid_shift);
      line.Number(tid + tid_shift);
    } else {
      line.Raw(value.text());
    }
    return absl::OkStatus();
  };
  while (true) {
    STOKER_ASSIGN_OR_RETURN(const std::optional<JsonView> event, reader.Next());
    if (!event) return out.Append(piece);
    line.Clear().BeginObject();
    STOKER_RETURN_IF_ERROR(event->ForEach(copy_member));
    piece.append(",\n").append(line.EndObject().text());
    if (piece.size() >= kPieceBytes) {
      STOKER_RETURN_IF_ERROR(out.Append(piece));
      piece.clear();
    }
  }
}

}  // namespace

absl::StatusOr<Timeline::Stats> MergeTimelines(
    const std::vector<std::string>& inputs, const std::string& output) {
  STOKER_RETURN_IF_ERROR(CheckMergePaths(inputs, output));
  TimelineHeader merged = {.process = "merged", .start_unix_ns = INT64_MAX};
  for (const std::string& input : inputs) {
    STOKER_ASSIGN_OR_RETURN(const TimelineReader reader,
                            TimelineReader::Open(input));
    merged.start_unix_ns =
        std::min(merged.start_unix_ns, reader.header().start_unix_ns);
  }

  STOKER_ASSIGN_OR_RETURN(internal::AtomicFile out,
                          internal::AtomicFile::Create(output));
  const auto opening = [&] { return "[\n" + FormatTimelineHeader(merged); };
  STOKER_RETURN_IF_ERROR(out.Append(opening()));
  int64_t last_tid = 0;
  for (const std::string& input : inputs) {
    STOKER_ASSIGN_OR_RETURN(TimelineReader reader, TimelineReader::Open(input));
    STOKER_RETURN_IF_ERROR(
        CopyTimelineEvents(reader, merged.start_unix_ns, last_tid, out));
    merged.events += reader.header().events;
    merged.dropped_events += reader.header().dropped_events;
  }
  STOKER_RETURN_IF_ERROR(out.Append("\n]\n"));
  STOKER_RETURN_IF_ERROR(out.WriteAt(0, opening()));
  STOKER_RETURN_IF_ERROR(out.Commit());
  return Timeline::Stats{output, merged.events, merged.dropped_events};
}

}  // namespace stoker
