#include "data_workers/readers/images/codecs/jpeg_scan.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace stoker::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int kLastPlace = 63;
constexpr int kEndOfBlock = 64;  // An advance past every place.
// A Skip takes in another step only while it has advanced by at most this.
constexpr int kMostSkipAdvance = 12;
// The most bytes that one MCU can read past the end of the scan, at 31 bits for
// each coefficient.
constexpr size_t kScanPadding = JpegScan::kMostBlocks * 256 + 16;

// Maps zigzag order to row-major order. As in libjpeg, positions beyond the
// block map to its last coefficient.
constexpr auto kNaturalPlaces = [] {
  std::array<uint8_t, 2 * kEndOfBlock> places = {};
  places.fill(kLastPlace);
  size_t next = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int i = 0; i <= diagonal; ++i) {
      const int row = diagonal % 2 == 1 ? i : diagonal - i;
      if (row < 8 && diagonal - row < 8) places[next++] = 7 * row + diagonal;
    }
  }
  return places;
}();

// The bit reader. Its methods are always inlined, so that its state stays in
// registers.
class ScanBits {
 public:
  explicit ScanBits(const JpegScan::Position& position) : at_(position) {}

  const JpegScan::Position& position() const { return at_; }
  bool has_failed() const { return has_failed_; }

  [[gnu::always_inline]] int16_t ReadDifference(const JpegHuffmanTable& table) {
    Refill();
    return Read(table).value;
  }

  // Reads the block's coefficients after `place`. If `kKeeps` is false, it
  // discards them.
  template <bool kKeeps>
  [[gnu::always_inline]] void ReadRest(const JpegHuffmanTable& table,
                                       size_t place, int16_t* block) {
    while (place < kLastPlace) {
      Refill();
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const JpegHuffmanTable::Step step = Read(table);
        place += step.advance;
        // A run of zeros and the block's end write a zero over a zero.
        if constexpr (kKeeps) block[kNaturalPlaces[place]] = step.value;
        if (place >= kLastPlace) return;
      }
    }
  }

  [[gnu::always_inline]] void SkipRest(const JpegHuffmanTable& table) {
    size_t place = 0;
    // Any nearer to the block's end, a Skip could run into the next block.
    while (place < kLastPlace - kMostSkipAdvance) {
      Refill();
      const JpegHuffmanTable::Skip skip = table.SkipAt(at_.bits);
      if (skip.bits == 0) [[unlikely]] {
        place += Read(table).advance;
      } else {
        Consume(skip.bits);
        place += skip.advance;
      }
    }
    ReadRest<false>(table, place, nullptr);
  }

 private:
  // Fills the bit buffer to at least 56 bits.
  [[gnu::always_inline]] void Refill() {
    uint64_t word = 0;
    std::memcpy(&word, at_.next, sizeof(word));
    at_.bits |= __builtin_bswap64(word) >> at_.count;
    at_.next += (63 - at_.count) / 8;
    at_.count |= 56;
  }

  [[gnu::always_inline]] void Consume(unsigned count) {
    at_.bits <<= count;
    at_.count -= count;
  }

  // Reads one step. The fast path uses at most kWindowBits and does not refill.
  // The slow path refills before and after.
  [[gnu::always_inline]] JpegHuffmanTable::Step Read(
      const JpegHuffmanTable& table) {
    const JpegHuffmanTable::Step& known = table.StepAt(at_.bits);
    if (known.bits != 0) [[likely]] {
      Consume(known.bits);
      return known;
    }
    Refill();
    const JpegHuffmanTable::Symbol symbol = table.SymbolAt(at_.bits);
    // An unknown code is an error. Its step ends the block, so the caller's
    // loop stops.
    if (symbol.length == 0) has_failed_ = true;
    const JpegHuffmanTable::Step step = table.StepOf(symbol, at_.bits);
    Consume(step.bits);
    Refill();
    return step;
  }

  JpegScan::Position at_;
  bool has_failed_ = false;
};

}  // namespace

inline JpegHuffmanTable::Symbol JpegHuffmanTable::SymbolAt(
    uint64_t bits) const {
  if (const Symbol known = short_codes_[Window(bits)]; known.length != 0) {
    return known;
  }
  uint64_t first_code = 0;
  size_t first_symbol = 0;
  for (uint8_t length = 1; length <= 16; ++length) {
    const uint64_t index = (bits >> (64 - length)) - first_code;
    const uint8_t count = counts_[length - 1];
    if (index < count) return {length, symbols_[first_symbol + index]};
    first_code = 2 * (first_code + count);
    first_symbol += count;
  }
  return {};
}

inline JpegHuffmanTable::Step JpegHuffmanTable::StepOf(Symbol symbol,
                                                       uint64_t bits) const {
  const int zeros = symbol.value >> 4;
  const int size = symbol.value & 15;
  if (size == 0) {
    return {symbol.length,
            static_cast<uint8_t>(zeros == 15 ? 16 : kEndOfBlock)};
  }
  bits <<= symbol.length;
  // A value that starts with a zero bit is negative.
  const auto is_negative = static_cast<int>(~bits >> 63);
  const int value = static_cast<int>(bits >> (64 - size)) -
                    (is_negative << size) + is_negative;
  return {static_cast<uint8_t>(symbol.length + size),
          static_cast<uint8_t>(zeros + 1), static_cast<int16_t>(value)};
}

void JpegHuffmanTable::Set(std::span<const uint8_t, 16> counts,
                           std::span<const uint8_t, 256> symbols, bool is_dc) {
  if (std::ranges::equal(counts, counts_) &&
      std::ranges::equal(symbols, symbols_)) {
    return;
  }
  std::ranges::copy(counts, counts_.begin());
  std::ranges::copy(symbols, symbols_.begin());
  auto window = short_codes_.begin();
  auto symbol = symbols.begin();
  for (uint8_t length = 1; length <= kWindowBits; ++length) {
    for (int i = 0; i < counts[length - 1]; ++i) {
      window = std::fill_n(window, 1 << (kWindowBits - length),
                           Symbol{length, *symbol++});
    }
  }
  std::fill(window, short_codes_.end(), Symbol());
  for (uint64_t i = 0; i < steps_.size(); ++i) {
    const Step step = StepOf(short_codes_[i], i << (64 - kWindowBits));
    steps_[i] = step.bits <= kWindowBits ? step : Step();
  }
  if (!is_dc) BuildSkips();
}

void JpegHuffmanTable::BuildSkips() {
  for (uint64_t i = 0; i < skips_.size(); ++i) {
    Skip skip;
    while (skip.bits < kWindowBits && skip.advance <= kMostSkipAdvance) {
      const Symbol symbol = short_codes_[(i << skip.bits) % skips_.size()];
      if (symbol.length == 0 || skip.bits + symbol.length > kWindowBits) break;
      const Step step = StepOf(symbol, 0);
      skip.bits += step.bits;
      skip.advance += step.advance;
    }
    skips_[i] = skip;
  }
}

size_t JpegScan::Begin(std::string_view bytes, std::span<const Slot> slots,
                       bool may_use_bmi2) {
  may_use_bmi2_ = may_use_bmi2;
  slots_.assign(slots.begin(), slots.end());
  last_dc_ = {};
  bytes_.resize(std::max(bytes_.size(), bytes.size() + kScanPadding));
  uint8_t* out = bytes_.data();
  size_t used = 0;
  // A zero after 0xFF is stuffing, and anything else makes it a marker.
  while (true) {
    const size_t mark = std::min(bytes.find('\xff', used), bytes.size());
    const bool is_data = mark + 1 < bytes.size() && bytes[mark + 1] == 0;
    const size_t count = mark - used + (is_data ? 1 : 0);
    std::memcpy(out, bytes.data() + used, count);
    out += count;
    used = is_data ? mark + 2 : mark;
    if (!is_data) break;
  }
  std::memset(out, 0, kScanPadding);
  end_ = out;
  position_ = {bytes_.data()};
  return used;
}

[[gnu::always_inline]] inline bool JpegScan::DecodeMcu(Block* const* blocks) {
  ScanBits bits(position_);
  for (const Slot& slot : slots_) {
    uint16_t& dc = last_dc_[slot.component];
    dc += bits.ReadDifference(*slot.dc);
    if (blocks == nullptr) {
      bits.SkipRest(*slot.ac);
    } else {
      int16_t* const block = **blocks++;
      block[0] = static_cast<int16_t>(dc);
      bits.ReadRest<true>(*slot.ac, 0, block);
    }
  }
  position_ = bits.position();
  return !bits.has_failed() && bytes_left() >= 0;
}

bool JpegScan::NextPortable(Block* const* blocks) { return DecodeMcu(blocks); }

#if defined(__x86_64__)
// The same code compiled for BMI2, whose shifts take a third of the
// instructions.
[[gnu::target("bmi2")]] bool JpegScan::NextWithBmi2(Block* const* blocks) {
  return DecodeMcu(blocks);
}
#endif

bool JpegScan::Next(Block* const* blocks) {
#if defined(__x86_64__)
  if (may_use_bmi2_ && __builtin_cpu_supports("bmi2"))
    return NextWithBmi2(blocks);
#endif
  return NextPortable(blocks);
}

int64_t JpegScan::bytes_left() const {
  return end_ - position_.next + position_.count / 8;
}

void JpegScan::ReleaseIfLarge() {
  constexpr size_t kMostKeptBytes = size_t{32} << 20;
  if (bytes_.size() > kMostKeptBytes) bytes_ = std::vector<uint8_t>();
}

}  // namespace stoker::internal
