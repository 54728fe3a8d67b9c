// Numbers of 7 bits a byte, lowest first, with the top bit set in all bytes but
// a number's last.

#ifndef STOKER_WORKSPACE_BASE_VARINT_H_
#define STOKER_WORKSPACE_BASE_VARINT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace stoker::internal {

inline void AppendVarint(uint64_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) {
    out.push_back(static_cast<char>(number | 0x80));
  }
  out.push_back(static_cast<char>(number));
}

// Takes one off the start of `rest`. False if it is cut short or too long.
inline bool TakeVarint(std::string_view& rest, uint64_t& number) {
  number = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_VARINT_H_
