#include "data_workers/readers/formats/jsonl/json_layout.h"

#include <algorithm>
#include <cstdio>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "data_workers/readers/formats/jsonl/json_cursor.h"
#include "data_workers/readers/formats/jsonl/json_values.h"
#include "data_workers/readers/records/text_file.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kNoByte = std::string_view::npos;

// Gives what follows `head` in the file, which is opened only if that is
// needed.
JsonCursor::Fetch FetchAfterHead(const FileSet& files, int file,
                                 const TextHead& head) {
  return [&files, file, &head,
          stream = std::shared_ptr<ByteStream>()](std::string& piece) mutable {
    if (head.is_whole) return absl::OkStatus();
    if (stream == nullptr) {
      STOKER_ASSIGN_OR_RETURN(stream, OpenBytes(files, file, head.encoding));
      STOKER_RETURN_IF_ERROR(stream->Skip(std::ssize(head.text)));
    }
    return stream->ReadUpTo(kStreamStepBytes, piece);
  };
}

// Moves into the list under `path`, and returns how many objects enclose it.
absl::StatusOr<int64_t> EnterJsonList(JsonCursor& json,
                                      const std::string& path) {
  constexpr size_t kMostKeys = 100;
  const auto absent = [&](std::string_view why) {
    return InvalidArgument("records=", path, " names no list: ", why);
  };
  STOKER_ASSIGN_OR_RETURN(const bool is_object, json.Take('{'));
  if (!is_object) {
    return absent(json.Peek().value_or(0) == '['
                      ? "the file is a list itself, so leave out that option"
                      : "the file does not start with a JSON object");
  }
  std::string_view rest = path;
  std::vector<std::string> others;
  for (int64_t depth = 1;;) {
    STOKER_ASSIGN_OR_RETURN(const std::optional<std::string> key,
                            json.NextKey());
    if (!key)
      return absent(
          Cat("there is no key ", Quoted(rest), " among ", QuotedList(others)));
    if (*key == rest) {
      STOKER_ASSIGN_OR_RETURN(const bool is_list, json.Take('['));
      if (!is_list) return absent("that key has another kind of value");
      return depth;
    }
    if (rest.starts_with(*key + ".") && json.Take('{').value_or(false)) {
      rest.remove_prefix(key->size() + 1);
      others.clear();
      ++depth;
      continue;
    }
    if (others.size() < kMostKeys) others.push_back(*key);
    STOKER_RETURN_IF_ERROR(json.SkipValue());
  }
}

// What a file's first object holds.
struct JsonOutline {
  std::vector<std::string> lists;  // The first keys that have lists of objects.
  bool has_column = false;         // It has a field that the user named.
  bool is_nested = false;          // It has a list or an object.
};

// Adds the members of an object that has just been entered.
absl::Status OutlineObject(JsonCursor& json, const std::string& prefix,
                           const std::vector<Column>& wanted,
                           JsonOutline& outline) {
  constexpr int kDeepest = 3;
  constexpr size_t kMostLists = 8;
  while (true) {
    STOKER_ASSIGN_OR_RETURN(const std::optional<std::string> key,
                            json.NextKey());
    if (!key) return absl::OkStatus();
    const std::string name = prefix + *key;
    outline.has_column = outline.has_column ||
                         std::ranges::any_of(wanted, [&](const Column& column) {
                           return std::ranges::count(column.fields, name) > 0;
                         });
    STOKER_ASSIGN_OR_RETURN(const int first, json.Peek());
    if (first == '{' || first == '[') outline.is_nested = true;
    if (json.Take('[').value_or(false)) {
      if (json.Peek().value_or(0) == '{' && outline.lists.size() < kMostLists) {
        outline.lists.push_back(name);
      }
      STOKER_RETURN_IF_ERROR(json.SkipValue(1));
    } else if (std::ranges::count(prefix, '.') < kDeepest &&
               json.Take('{').value_or(false)) {
      STOKER_RETURN_IF_ERROR(OutlineObject(json, name + ".", wanted, outline));
    } else {
      STOKER_RETURN_IF_ERROR(json.SkipValue());
    }
  }
}

// Refuses a file of one object that seems to hold many records, as it would
// give one sample.
absl::Status CheckNotWrapped(const FileSet& files, int file,
                             const TextHead& head,
                             const std::vector<Column>& wanted) {
  int64_t room = files.environment().max_record_bytes;
  JsonCursor json(
      head.text, head.line_end,
      [&room, fetch = FetchAfterHead(files, file, head)](std::string& piece) {
        // An object that is too large for a record is not read to its end.
        if (room < 0) return absl::OutOfRangeError("");
        absl::Status status = fetch(piece);
        room -= std::ssize(piece);
        return status;
      });
  JsonOutline outline;
  if (!json.Take('{').value_or(false)) return absl::OkStatus();
  absl::Status status = OutlineObject(json, "", wanted, outline);
  if (!status.ok() && !IsFaultOfRecord(status)) return status;
  // Damage is left for the reading itself to report.
  const absl::StatusOr<int> next = status.ok() ? json.Peek() : status;
  if (!next.ok() && !IsFaultOfRecord(next.status())) return next.status();
  const bool is_alone = status.ok() ? next.value_or(0) == EOF : room < 0;
  if (!is_alone || outline.has_column) return absl::OkStatus();
  if (!outline.lists.empty()) {
    return InvalidArgument(
        "it is one object, with a list of objects under ",
        QuotedList(outline.lists), "; set records=", outline.lists[0],
        " to read such a list, or records=. if the whole object is one sample");
  }
  if (files.count() > 1 || !outline.is_nested) return absl::OkStatus();
  return InvalidArgument(
      "it is one object with lists or objects in it, like a table that is "
      "saved by columns or by keys; save it as a list of objects, as pandas "
      "does with orient=\"records\", or set records=. if it is one sample");
}

bool IsNamedAsLines(std::string_view path) {
  const std::string name = absl::AsciiStrToLower(ToAbsl(BaseName(path)));
  return absl::StrContains(name, ".jsonl") ||
         absl::StrContains(name, ".ndjson");
}

// Whether the first object spans lines. Unless a line has only its bracket, it
// must end within `text`, for it may be a damaged line.
bool StartsWithTallObject(std::string_view text) {
  const size_t line = text.find_first_of("\r\n");
  if (!text.starts_with('{') || line == kNoByte) return false;
  if (text.find_first_not_of(" \t", 1) == line) return true;
  const size_t end = JsonValueEnd().Find(text);
  return end != kNoByte && end > line &&
         ParseJsonObject(text.substr(0, end)).ok();
}

}  // namespace

absl::Status JsonFraming::FindLayout(const FileSet& files, int file,
                                     const std::string& stated_encoding,
                                     const std::string& records,
                                     const std::vector<Column>& wanted) {
  STOKER_ASSIGN_OR_RETURN(
      const TextHead head,
      ReadTextHead(files, file, stated_encoding, /*whole_lines=*/false));
  encoding = head.encoding;
  line_end = head.line_end;
  JsonCursor json(head.text, line_end, FetchAfterHead(files, file, head));
  STOKER_ASSIGN_OR_RETURN(const int first, json.Peek());
  const bool is_under_key = !records.empty() && records != "." && first != EOF;
  if (is_under_key || first == '[') {
    layout_ = Layout::kList;
    has_trailer = is_under_key;
    if (is_under_key) {
      STOKER_ASSIGN_OR_RETURN(depth_, EnterJsonList(json, records));
    } else {
      STOKER_RETURN_IF_ERROR(json.Take('[').status());
    }
    STOKER_ASSIGN_OR_RETURN(const int item, json.Peek());
    if (item == EOF) return absl::DataLossError("the file is cut short");
    // In a list on one line, an offset says more than the line.
    const bool is_one_line = head.text.find(line_end) >= head.text.size() - 1;
    start = {json.offset(), is_one_line ? 0 : json.line()};
    return absl::OkStatus();
  }
  const std::string_view text = head.text;
  if (StartsWithTallObject(
          text.substr(std::min<size_t>(json.offset(), text.size())))) {
    layout_ = Layout::kObjects;
  }
  if (records.empty() && !(has_lines() && IsNamedAsLines(files.path(file)))) {
    STOKER_RETURN_IF_ERROR(CheckNotWrapped(files, file, head, wanted));
  }
  start.line = 1;
  if (has_lines() && !head.is_whole && text.find(line_end) == kNoByte) {
    STOKER_ASSIGN_OR_RETURN(const TextHead longer,
                            ReadTextHead(files, file, stated_encoding));
    line_end = longer.line_end;
  }
  return absl::OkStatus();
}

absl::Status JsonFraming::FindFrame(std::string_view bytes, bool at_end,
                                    Frame& frame) const {
  if (has_lines()) return FindLine(bytes, at_end, frame);
  if (layout_ == Layout::kObjects) {
    FindObject(bytes, frame);
  } else {
    STOKER_RETURN_IF_ERROR(FindItem(bytes, frame));
  }
  if (start.line > 0)
    frame.lines = std::ranges::count(bytes.substr(0, frame.size), line_end);
  return absl::OkStatus();
}

absl::Status JsonFraming::FindLine(std::string_view bytes, bool at_end,
                                   Frame& frame) const {
  const size_t end = FindLineEnd(bytes, 0, line_end, at_end);
  if (end == kNoByte) return absl::OkStatus();
  EndFrameAt(bytes, end, frame);
  const std::string_view line = bytes.substr(0, frame.length);
  frame.is_record = WithoutUtf8Mark(line).find_first_not_of(" \t") != kNoByte;
  // A file that ends within a record is a framing error, so that
  // on_error=skip cannot hide it.
  if (frame.is_record && end == bytes.size()) {
    if (absl::Status status = ParseJsonLine(line).status(); !status.ok()) {
      if (absl::IsResourceExhausted(status)) return status;
      return Annotate(absl::DataLossError(status.message()),
                      "the file seems cut short, as no line break ends it");
    }
  }
  return absl::OkStatus();
}

void JsonFraming::FindObject(std::string_view bytes, Frame& frame) {
  const std::string_view text = WithoutUtf8Mark(bytes);
  frame.size = bytes.size() - text.size() +
               std::min(text.find_first_not_of(kJsonSpace), text.size());
  if (frame.size > 0) return;
  // A stray comma or bracket becomes a record, which fails to parse.
  const size_t end = std::max<size_t>(JsonValueEnd().Find(bytes), 1);
  if (end != kNoByte) frame = {end, true, end};
}

// An item's frame reaches to the start of the next one, or to the list's end.
// So a file cannot end in silence between two frames.
absl::Status JsonFraming::FindItem(std::string_view bytes, Frame& frame) {
  if (bytes[0] == ']') {
    frame = {.size = 1, .ends_records = true};
    return absl::OkStatus();
  }
  const size_t end = JsonValueEnd().Find(bytes);
  const size_t mark = bytes.find_first_not_of(kJsonSpace, end);
  if (mark == kNoByte) return absl::OkStatus();
  const size_t next =
      bytes[mark] == ',' ? bytes.find_first_not_of(kJsonSpace, mark + 1) : mark;
  if (next == kNoByte) return absl::OkStatus();
  // A comma after the last item leaves nothing in doubt.
  if (end == 0 || (next == mark && bytes[mark] != ']')) {
    return InvalidArgument(
        "the list's items must have one comma between them, but ",
        QuotedStart(bytes.substr(mark)), " follows ",
        end == 0 ? "a comma or bracket" : "this one");
  }
  frame = {next, true, end};
  return absl::OkStatus();
}

std::string_view JsonFraming::Trim(std::string_view bytes) const {
  return has_lines() ? FileParser::Trim(bytes)
                     : bytes.substr(0, JsonValueEnd().Find(bytes));
}

absl::Status JsonFraming::CheckTrailer(
    std::string_view buffered, ByteStream& rest,
    absl::FunctionRef<bool()> cancelled) const {
  JsonCursor json(buffered, line_end, [&](std::string& piece) {
    return cancelled() ? ReadingStopped()
                       : rest.ReadUpTo(kStreamStepBytes, piece);
  });
  if (depth_ > 0) STOKER_RETURN_IF_ERROR(json.SkipValue(depth_));
  STOKER_ASSIGN_OR_RETURN(const int next, json.Peek());
  if (next == EOF) return absl::OkStatus();
  return InvalidArgument("more follows the ",
                         depth_ > 0 ? "object that has the " : "",
                         "list of records. A file must be one list of objects, "
                         "or have an object on each line");
}

}  // namespace stoker::internal
