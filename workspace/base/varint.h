// Numbers of 7 bits a byte, lowest first, with the top bit set in all bytes but
// a number's last. Messages between ranks and the cursors of saved states are
// made of these, and of texts with their lengths in front.

#ifndef STOKER_WORKSPACE_BASE_VARINT_H_
#define STOKER_WORKSPACE_BASE_VARINT_H_

#include <cstddef>
#include <cstdint>
#include <limits>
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

// Appends to a string.
class VarintWriter {
 public:
  explicit VarintWriter(std::string& out) : out_(out) {}

  VarintWriter& Number(uint64_t number) {
    AppendVarint(number, out_);
    return *this;
  }
  VarintWriter& Text(std::string_view text) {
    Number(text.size());
    out_.append(text);
    return *this;
  }

 private:
  std::string& out_;
};

// Safe on any bytes. From the first bad read on, reads give 0 or an empty text,
// so a caller checks once, at the end.
class VarintReader {
 public:
  explicit VarintReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t Number(uint64_t most = std::numeric_limits<uint64_t>::max()) {
    uint64_t number = 0;
    return TakeVarint(rest_, number) && number <= most ? number : Fail();
  }
  int Int(int most = std::numeric_limits<int>::max()) {
    return static_cast<int>(Number(most));
  }
  // Fails if `most` is negative, since no number is in range then.
  int64_t Int64(int64_t most = std::numeric_limits<int64_t>::max()) {
    return static_cast<int64_t>(most < 0 ? Fail() : Number(most));
  }
  template <typename Enum>
  Enum Choice(Enum last) {
    return static_cast<Enum>(Number(static_cast<uint64_t>(last)));
  }
  // The length of a list whose items take a byte or more each.
  size_t Count() {
    const uint64_t count = Number();
    return count <= rest_.size() ? count : Fail();
  }
  std::string_view Text() {
    const size_t length = Count();
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return text;
  }

  std::string_view rest() const { return rest_; }
  bool ok() const { return ok_; }
  bool empty() const { return rest_.empty(); }
  // Whether all the bytes, and no more, have been read.
  bool finished() const { return ok() && empty(); }

 private:
  uint64_t Fail() {
    ok_ = false;
    rest_ = {};
    return 0;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_VARINT_H_
