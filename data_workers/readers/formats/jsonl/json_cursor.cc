#include "data_workers/readers/formats/jsonl/json_cursor.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "data_workers/readers/formats/jsonl/json_values.h"
#include "data_workers/readers/storage/encoding.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

size_t JsonValueEnd::Find(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    if (in_string_) {
      if (std::exchange(is_escaped_, false)) ++at;
      const size_t quote = std::min(bytes.find('"', at), bytes.size());
      size_t run = quote;
      while (run > at && bytes[run - 1] == '\\') --run;
      const bool escapes = (quote - run) % 2 == 1;
      if (quote == bytes.size()) {
        is_escaped_ = escapes;
        break;
      }
      at = quote + 1;
      in_string_ = escapes;
      if (!in_string_ && depth_ == 0) return at;
      continue;
    }
    const char byte = bytes[at++];
    if (byte == '"') {
      in_string_ = true;
    } else if (byte == '{' || byte == '[') {
      ++depth_;
    } else if (byte == '}' || byte == ']') {
      if (depth_ == 0) return at - 1;
      if (--depth_ == 0) return at;
    } else if (depth_ == 0 && (byte == ',' || kJsonSpace.find(byte) !=
                                                  std::string_view::npos)) {
      return at - 1;
    }
  }
  return std::string_view::npos;
}

JsonCursor::JsonCursor(std::string_view start, char line_end, Fetch fetch)
    : line_end_(line_end), fetch_(std::move(fetch)), rest_(start) {
  Advance(start.size() - WithoutUtf8Mark(start).size());
}

absl::StatusOr<bool> JsonCursor::Refill() {
  if (!rest_.empty()) return true;
  piece_.clear();
  STOKER_RETURN_IF_ERROR(fetch_(piece_));
  rest_ = piece_;
  return !rest_.empty();
}

void JsonCursor::Advance(size_t count) {
  const std::string_view passed = rest_.substr(0, count);
  line_ += std::ranges::count(passed, line_end_);
  offset_ += std::ssize(passed);
  rest_.remove_prefix(passed.size());
}

absl::StatusOr<int> JsonCursor::Peek() {
  while (true) {
    STOKER_ASSIGN_OR_RETURN(const bool has_more, Refill());
    if (!has_more) return EOF;
    Advance(rest_.find_first_not_of(kJsonSpace));
    if (!rest_.empty()) return static_cast<uint8_t>(rest_[0]);
  }
}

absl::StatusOr<bool> JsonCursor::Take(char byte) {
  STOKER_ASSIGN_OR_RETURN(const int next, Peek());
  if (next == EOF) return absl::DataLossError("the file is cut short");
  if (next == byte) Advance(1);
  return next == byte;
}

absl::Status JsonCursor::SkipValue(int64_t depth, std::string* start) {
  constexpr size_t kKeptBytes = 1024;
  STOKER_RETURN_IF_ERROR(Peek().status());
  JsonValueEnd value(depth);
  for (size_t end = std::string_view::npos; end == std::string_view::npos;) {
    STOKER_ASSIGN_OR_RETURN(const bool has_more, Refill());
    if (!has_more) return absl::DataLossError("the file is cut short");
    end = value.Find(rest_);
    if (start != nullptr)
      *start += rest_.substr(0, std::min(end, kKeptBytes - start->size()));
    Advance(end);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::string>> JsonCursor::NextKey() {
  STOKER_ASSIGN_OR_RETURN(const bool is_end, Take('}'));
  if (is_end) return std::nullopt;
  STOKER_RETURN_IF_ERROR(Take(',').status());
  std::string key;
  STOKER_RETURN_IF_ERROR(SkipValue(0, &key));
  STOKER_ASSIGN_OR_RETURN(const bool has_colon, Take(':'));
  if (!has_colon || !key.starts_with('"')) {
    return InvalidArgument(
        "line ", line_, ": ", QuotedStart(key),
        " stands where JSON has a key in quotes and a colon");
  }
  // simdjson resolves the escapes. A key that was too long to keep stays as it
  // is.
  const auto object = ParseJsonObject(Cat("{", key, ":0}"));
  return object.ok() ? std::string(object->begin().key()) : key;
}

}  // namespace stoker::internal
