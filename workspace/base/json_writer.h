// Writes JSON text. json.h reads it.

#ifndef STOKER_WORKSPACE_BASE_JSON_WRITER_H_
#define STOKER_WORKSPACE_BASE_JSON_WRITER_H_

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "workspace/base/json.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Appends JSON to a string, and supplies the commas, colons and escapes. The
// caller pairs each Begin with its End and gives each member of an object a
// key; the writer checks neither. It allocates only to grow its string, so a
// writer that is cleared and used again allocates nothing.
//
//   JsonWriter json;
//   json.BeginObject().Key("shape").BeginArray().Number(3).Number(4);
//   return json.EndArray().EndObject().Take();  // {"shape":[3,4]}
class JsonWriter {
 public:
  enum class Style {
    kCompact,
    kSpaced,  // A space follows each comma and colon.
  };

  explicit JsonWriter(Style style = Style::kCompact)
      : separator_size_(style == Style::kSpaced ? 2 : 1) {}
  // Writes after `text`, and reuses its memory.
  explicit JsonWriter(std::string text)
      : buffer_(std::move(text)), size_(buffer_.size()) {}

  JsonWriter& BeginObject() { return Open('{'); }
  JsonWriter& EndObject() { return Close('}'); }
  JsonWriter& BeginArray() { return Open('['); }
  JsonWriter& EndArray() { return Close(']'); }
  // Ends a line of JSON Lines, so the next value gets no comma.
  JsonWriter& EndLine() {
    Close('\n');
    comma_size_ = 0;
    return *this;
  }

  JsonWriter& Key(std::string_view key) {
    return EndKey(WriteJsonString(key, Begin(MaxJsonStringSize(key.size()))));
  }
  // A string literal is copied as it is, so it must need no escapes.
  template <size_t Size>
  JsonWriter& Key(const char (&literal)[Size]) {
    char* out = Begin(Size + 1);
    out[0] = '"';
    std::memcpy(out + 1, literal, Size - 1);
    out[Size] = '"';
    return EndKey(out + Size + 1);
  }

  // Each byte that is not UTF-8 becomes U+FFFD.
  JsonWriter& String(std::string_view text) {
    return EndValue(
        WriteJsonString(text, Begin(MaxJsonStringSize(text.size()))));
  }
  JsonWriter& Bool(bool value) { return Raw(value ? "true" : "false"); }
  JsonWriter& Null() { return Raw("null"); }

  // Writes an integer, or the fewest digits that read back as the same float or
  // double. JSON has no numbers that are not finite, so this and the next two
  // write those as the strings "NaN", "Infinity" and "-Infinity".
  template <typename T>
  JsonWriter& Number(T value) {
    if constexpr (std::floating_point<T>) {
      if (!std::isfinite(value)) return NotFinite(value);
    }
    constexpr size_t kMaxSize = 32;
    char* out = Begin(kMaxSize);
    return EndValue(std::to_chars(out, out + kMaxSize, value).ptr);
  }
  // Rounds to `decimals` digits after the point, as printf's %f does.
  JsonWriter& Fixed(double value, int decimals);
  // Rounds to `digits` significant digits, as printf's %g does.
  JsonWriter& Significant(double value, int digits);
  // Writes `count` / 1000 exactly, with three decimals.
  JsonWriter& Thousandths(uint64_t count);

  // These copy text that is JSON already, so a loop can format its constant
  // parts once. Raw takes a value or whole members, and RawKey a JsonString.
  JsonWriter& RawKey(std::string_view json) {
    char* out = Begin(json.size());
    return EndKey(std::copy_n(json.data(), json.size(), out));
  }
  JsonWriter& Raw(std::string_view json) {
    char* out = Begin(json.size());
    return EndValue(std::copy_n(json.data(), json.size(), out));
  }

  // The view is valid until the next call that writes.
  std::string_view text() const { return {buffer_.data(), size_}; }
  // Forgets the text, but keeps its memory.
  JsonWriter& Clear() {
    size_ = comma_size_ = 0;
    return *this;
  }
  // Gives up the text, and leaves the writer empty.
  std::string Take();

 private:
  // Makes room for a key or value of up to `max_size` bytes, writes the comma
  // before it if one is due, and returns where it goes.
  char* Begin(size_t max_size) {
    char* out = MakeRoom(max_size + 4);  // With ", " before and ": " after.
    out[0] = ',';
    out[1] = ' ';
    return out + comma_size_;
  }
  JsonWriter& EndKey(char* end) {
    end[0] = ':';
    end[1] = ' ';
    return Advance(end + separator_size_, /*comma_size=*/0);
  }
  JsonWriter& EndValue(char* end) { return Advance(end, separator_size_); }
  JsonWriter& Open(char bracket) {
    char* out = Begin(1);
    *out = bracket;
    return Advance(out + 1, /*comma_size=*/0);
  }
  JsonWriter& Close(char bracket) {
    char* out = MakeRoom(1);
    *out = bracket;
    return EndValue(out + 1);
  }

  char* MakeRoom(size_t bytes) {
    if (size_ + bytes > buffer_.size()) Grow(bytes);
    return buffer_.data() + size_;
  }
  JsonWriter& Advance(const char* end, size_t comma_size) {
    size_ = end - buffer_.data();
    comma_size_ = comma_size;
    return *this;
  }
  void Grow(size_t bytes);
  JsonWriter& NotFinite(double value);
  JsonWriter& Rounded(double value, std::chars_format format, int precision);

  std::string buffer_;         // The text, and then room to write into.
  size_t size_ = 0;            // The length of the text.
  size_t separator_size_ = 1;  // The length of a comma or colon with its space.
  size_t comma_size_ = 0;      // 0 if the next key or value needs no comma.
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_JSON_WRITER_H_
