// Finds where JSON values end, in documents too large to hold. It follows only
// brackets and strings, and leaves all other checks to simdjson.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_CURSOR_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_CURSOR_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace stoker::internal {

// JSON's white space, and Ctrl-Z, which ends the files of some old programs.
inline constexpr std::string_view kJsonSpace = " \t\r\n\x1a";

// Takes one value in pieces.
class JsonValueEnd {
 public:
  // `depth` is how many of the value's brackets are open already.
  explicit JsonValueEnd(int64_t depth = 0) : depth_(depth) {}

  // Returns where the value ends in its next piece, or npos if it goes on.
  size_t Find(std::string_view bytes);

 private:
  int64_t depth_;
  bool in_string_ = false;
  bool is_escaped_ = false;  // The last piece ended in an escape's backslash.
};

// Walks through a document, and holds one piece of it at a time.
class JsonCursor {
 public:
  // `fetch` fills an empty string with the next piece, or leaves it at the end.
  using Fetch = std::function<absl::Status(std::string&)>;

  // `start` is the first piece.
  JsonCursor(std::string_view start, char line_end, Fetch fetch);

  int64_t offset() const { return offset_; }
  int64_t line() const { return line_; }

  // Skips white space, and returns the next byte, or EOF.
  absl::StatusOr<int> Peek();
  // Skips white space, and then `byte` if it comes next. The end of the
  // document is an error.
  absl::StatusOr<bool> Take(char byte);
  // Skips a value, or the rest of one in which `depth` brackets are open. Its
  // first KiB is appended to `start`, unless that is null.
  absl::Status SkipValue(int64_t depth = 0, std::string* start = nullptr);
  // Within an object, moves to the next member's value and returns its key. At
  // the object's end, it moves past that and returns nothing.
  absl::StatusOr<std::optional<std::string>> NextKey();

 private:
  // Returns false at the end of the document.
  absl::StatusOr<bool> Refill();
  void Advance(size_t count);

  const char line_end_;
  const Fetch fetch_;
  std::string piece_;
  std::string_view rest_;
  int64_t offset_ = 0;
  int64_t line_ = 1;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_JSONL_JSON_CURSOR_H_
