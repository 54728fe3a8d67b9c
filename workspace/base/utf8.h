// Reading UTF-8 a character at a time.

#ifndef STOKER_WORKSPACE_BASE_UTF8_H_
#define STOKER_WORKSPACE_BASE_UTF8_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stoker::internal {

struct Utf8Character {
  uint32_t code = 0;
  size_t size = 0;  // 0 if the bytes are not UTF-8.
};

// `text` must not be empty.
inline Utf8Character FirstUtf8Character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t size = lead >= 0xF0 ? 4 : (lead >= 0xE0 ? 3 : 2);
  if (lead < 0xC0 || lead > 0xF7 || text.size() < size) return {};
  uint32_t code = lead & (0x7FU >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xC0) != 0x80) return {};
    code = code << 6 | (next & 0x3F);
  }
  constexpr uint32_t kLeastCode[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastCode[size] || code > 0x10FFFF || surrogate) return {};
  return {code, size};
}

// The start of `text`, of at most `most` bytes, without half a character.
inline std::string_view Utf8Prefix(std::string_view text, size_t most) {
  while (most > 0 && most < text.size() && (text[most] & 0xC0) == 0x80) --most;
  return text.substr(0, most);
}

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_UTF8_H_
