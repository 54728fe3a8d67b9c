// Reads JSON, and quotes its strings; json_writer.h writes whole values. This
// is no third-party library, so that the data workers need only Abseil.

#ifndef STOKER_WORKSPACE_BASE_JSON_H_
#define STOKER_WORKSPACE_BASE_JSON_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Returns `text` in quotes, with U+FFFD for each byte that is not UTF-8.
std::string JsonString(std::string_view text);

// Writes JsonString(text) to `out`, and returns the end of what it wrote. `out`
// needs room for MaxJsonStringSize(text.size()) bytes.
char* WriteJsonString(std::string_view text, char* out);
constexpr size_t MaxJsonStringSize(size_t text_size) {
  return 6 * text_size + 2;
}

// A view of one valid JSON value, in text that must outlive it. It builds no
// tree, so it takes no memory and shows a key that repeats.
class JsonView {
 public:
  // Accepts only strict JSON, with at most 128 levels of nesting.
  static absl::StatusOr<JsonView> Parse(std::string_view text);

  std::string_view text() const { return text_; }
  bool is_object() const { return text_.front() == '{'; }
  bool is_array() const { return text_.front() == '['; }

  // These return nothing for a value of another kind.
  std::optional<std::string> AsString() const;
  std::optional<int64_t> AsCount() const;  // No sign, point or exponent.
  std::optional<double> AsNumber() const;

  // Visits an object's members, or an array's elements with empty keys, until
  // an error.
  absl::Status ForEach(
      absl::FunctionRef<absl::Status(const std::string& key, JsonView value)>
          visit) const;
  // Returns the object's member of that name, or else a view of `null`.
  JsonView Member(std::string_view name) const;

 private:
  explicit JsonView(std::string_view text) : text_(text) {}

  std::string_view text_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_JSON_H_
