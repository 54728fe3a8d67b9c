#include "data_workers/readers/arrow_module/parquet/snappy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "workspace/base/varint.h"

namespace stoker::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

// An element is a literal, or a copy of earlier output. Its first byte, the
// tag, says which in its low two bits. A copy's offset follows in 1, 2 or 4
// bytes.
enum SnappyKind : size_t { kLiteral, kCopy1, kCopy2, kCopy4 };
// A longer literal has its length in the bytes after the tag.
constexpr size_t kLongestShortLiteral = 60;

struct SnappyTag {
  uint8_t length;
  uint8_t high_offset;   // The offset's bits above its first byte.
  uint16_t offset_mask;  // For the two bytes after the tag.
};

// No element that has its length in the tag is this long.
constexpr uint8_t kNotShort = 255;

constexpr std::array<SnappyTag, 256> kSnappyTags = [] {
  std::array<SnappyTag, 256> tags = {};
  for (size_t tag = 0; tag < tags.size(); ++tag) {
    SnappyTag& entry = tags[tag];
    entry.length = tag / 4 + 1;
    if (tag % 4 == kCopy1) {
      entry.length = tag / 4 % 8 + 4;
      entry.high_offset = tag / 32;
      entry.offset_mask = 0xff;
    } else if (tag % 4 == kCopy2) {
      entry.offset_mask = 0xffff;
    } else if (tag % 4 == kCopy4 || entry.length > kLongestShortLiteral) {
      entry.length = kNotShort;
    }
  }
  return tags;
}();

class SnappyDecoder {
 public:
  SnappyDecoder(std::string_view elements, std::span<char> out)
      : in_(reinterpret_cast<const uint8_t*>(elements.data())),
        in_end_(in_ + elements.size()),
        out_begin_(reinterpret_cast<uint8_t*>(out.data())),
        out_(out_begin_),
        out_end_(out_ + out.size()) {}

  bool Run() {
    while (in_ < in_end_) {
      TakeShortElements();
      if (!TakeAnyElement()) return false;
    }
    return out_ == out_end_;
  }

 private:
  // It copies whole pieces of 16 bytes, so it stops well before either end. It
  // also stops at a copy that overlaps its source, and at any fault.
  void TakeShortElements() {
    constexpr ptrdiff_t kMargin = 80;
    constexpr size_t kPiece = 16;
    if (in_end_ - in_ < kMargin || out_end_ - out_ < kMargin) return;
    // The stores could change the members, as far as the compiler knows.
    const uint8_t* in = in_;
    uint8_t* out = out_;
    const uint8_t* const in_limit = in_end_ - kMargin;
    const uint8_t* const out_limit = out_end_ - kMargin;
    const uint8_t* const out_begin = out_begin_;
    size_t tag = *in;
    while (in <= in_limit && out <= out_limit) {
      const SnappyTag entry = kSnappyTags[tag];
      const size_t kind = tag % 4;
      const size_t is_literal = -static_cast<size_t>(kind == kLiteral);
      const auto choose = [is_literal](size_t of_literal, size_t of_copy) {
        return (of_literal & is_literal) | (of_copy & ~is_literal);
      };
      uint16_t low_offset = 0;
      std::memcpy(&low_offset, in + 1, sizeof(low_offset));
      const size_t offset =
          (low_offset & entry.offset_mask) | size_t{entry.high_offset} << 8;
      if (entry.length == kNotShort || (offset | is_literal) < entry.length ||
          offset > static_cast<size_t>(out - out_begin)) [[unlikely]] {
        break;
      }
      const auto* from = reinterpret_cast<const uint8_t*>(
          choose(reinterpret_cast<uintptr_t>(in + 1),
                 reinterpret_cast<uintptr_t>(out - offset)));
      // Both places of the next tag are loaded before the kind is known.
      const size_t literal_bytes = tag / 4 + 1;
      tag = choose(in[1 + literal_bytes], in[1 + kind]);
      in += 1 + choose(literal_bytes, kind);
      std::memmove(out, from, kPiece);
      for (size_t done = kPiece; done < entry.length; done += kPiece) {
        std::memmove(out + done, from + done, kPiece);
      }
      out += entry.length;
    }
    in_ = in;
    out_ = out;
  }

  bool TakeAnyElement() {
    const size_t tag = *in_++;
    const size_t kind = tag % 4;
    size_t length = tag / 4 + 1;
    if (kind == kLiteral) {
      if (length > kLongestShortLiteral) {
        if (!TakeNumber(length - kLongestShortLiteral, length)) return false;
        ++length;
      }
      if (length > std::min(in_left(), out_left())) return false;
      out_ = std::copy_n(in_, length, out_);
      in_ += length;
      return true;
    }
    size_t offset = 0;
    if (!TakeNumber(kind == kCopy4 ? 4 : kind, offset)) return false;
    if (kind == kCopy1) {
      length = kSnappyTags[tag].length;
      offset |= size_t{kSnappyTags[tag].high_offset} << 8;
    }
    if (offset == 0 || offset > static_cast<size_t>(out_ - out_begin_) ||
        length > out_left()) {
      return false;
    }
    // A copy that overlaps its source repeats it. Each turn doubles the source.
    const uint8_t* const from = out_ - offset;
    for (const uint8_t* const end = out_ + length; out_ < end;) {
      out_ = std::copy_n(from, std::min(end - out_, out_ - from), out_);
    }
    return true;
  }

  bool TakeNumber(size_t bytes, size_t& number) {
    if (bytes > in_left()) return false;
    number = 0;
    for (size_t i = 0; i < bytes; ++i) number |= size_t{*in_++} << (8 * i);
    return true;
  }

  size_t in_left() const { return in_end_ - in_; }
  size_t out_left() const { return out_end_ - out_; }

  const uint8_t* in_;
  const uint8_t* const in_end_;
  uint8_t* const out_begin_;
  uint8_t* out_;
  uint8_t* const out_end_;
};

}  // namespace

std::optional<size_t> SnappySize(std::string_view compressed) {
  // A copy of three bytes gives at most 64.
  constexpr uint64_t kMostRatio = 22;
  uint64_t size = 0;
  if (!TakeVarint(compressed, size) || size > kMostRatio * compressed.size()) {
    return std::nullopt;
  }
  return size;
}

bool DecompressSnappy(std::string_view compressed, std::span<char> out) {
  uint64_t size = 0;
  return TakeVarint(compressed, size) && size == out.size() &&
         SnappyDecoder(compressed, out).Run();
}

}  // namespace stoker::internal
