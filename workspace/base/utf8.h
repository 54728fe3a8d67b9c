// The one UTF-8 decoder, and the tests and measures of text that build on it.

#ifndef STOKER_WORKSPACE_BASE_UTF8_H_
#define STOKER_WORKSPACE_BASE_UTF8_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stoker::internal {

struct Utf8Character {
  uint32_t code = 0;
  size_t size = 0;  // 0 if the bytes are not UTF-8.
};

inline bool IsUtf8Continuation(char byte) { return (byte & 0xC0) == 0x80; }

// Decodes the character that starts `text`, which must not be empty. Overlong
// forms and surrogates are not UTF-8.
inline Utf8Character FirstUtf8Character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t size = lead >= 0xF0 ? 4 : (lead >= 0xE0 ? 3 : 2);
  if (lead < 0xC0 || lead > 0xF7 || text.size() < size) return {};
  uint32_t code = lead & (0x7FU >> size);
  for (const char next : text.substr(1, size - 1)) {
    if (!IsUtf8Continuation(next)) return {};
    code = code << 6 | (next & 0x3F);
  }
  constexpr uint32_t kLeastCode[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastCode[size] || code > 0x10FFFF || surrogate) return {};
  return {code, size};
}

inline bool IsValidUtf8(std::string_view text) {
  while (!text.empty()) {
    const size_t size = FirstUtf8Character(text).size;
    if (size == 0) return false;
    text.remove_prefix(size);
  }
  return true;
}

// Each byte that is not UTF-8 counts as one character.
inline size_t CountUtf8Characters(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) {
    text.remove_prefix(std::max<size_t>(FirstUtf8Character(text).size, 1));
  }
  return count;
}

// The longest prefix of at most `most` bytes that does not split a character.
inline std::string_view Utf8Prefix(std::string_view text, size_t most) {
  while (most > 0 && most < text.size() && IsUtf8Continuation(text[most])) {
    --most;
  }
  return text.substr(0, most);
}

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_UTF8_H_
