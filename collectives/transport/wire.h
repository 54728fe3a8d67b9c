// The encoding of all messages between ranks: numbers in base 128, and texts
// with their lengths in front.

#ifndef STOKER_COLLECTIVES_TRANSPORT_WIRE_H_
#define STOKER_COLLECTIVES_TRANSPORT_WIRE_H_

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "workspace/base/varint.h"

namespace stoker::internal {

// Appends to a string.
class WireWriter {
 public:
  explicit WireWriter(std::string& out) : out_(out) {}

  WireWriter& Number(uint64_t number) {
    AppendVarint(number, out_);
    return *this;
  }
  WireWriter& Text(std::string_view text) {
    Number(text.size());
    out_.append(text);
    return *this;
  }

 private:
  std::string& out_;
};

// Safe on any bytes. From the first bad read on, reads give 0 or an empty text,
// so a caller checks once, at the end.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t Number(uint64_t most = std::numeric_limits<uint64_t>::max()) {
    uint64_t number = 0;
    return TakeVarint(rest_, number) && number <= most ? number : Fail();
  }
  int Int(int most = std::numeric_limits<int>::max()) {
    return static_cast<int>(Number(most));
  }
  int64_t Int64() {
    return static_cast<int64_t>(Number(std::numeric_limits<int64_t>::max()));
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

#endif  // STOKER_COLLECTIVES_TRANSPORT_WIRE_H_
