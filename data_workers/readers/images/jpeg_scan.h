// The Huffman decoding of an ordinary JPEG scan, which is most of the work of
// reading one. Unlike libjpeg's, it finds most coefficients with one look-up,
// and passes over the blocks outside a crop several coefficients at a time.
// It gives libjpeg's coefficients exactly, or gives up. Damaged files are left
// for libjpeg to judge.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_JPEG_SCAN_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_JPEG_SCAN_H_

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace stoker::internal {

// One of a file's Huffman tables, arranged for look-ups.
class JpegCode {
 public:
  static constexpr int kWindowBits = 11;

  // A symbol and the bits of the value that follow it.
  struct Step {
    uint8_t bits = 0;     // 0: they do not all lie in the window.
    uint8_t advance = 0;  // In the block's zigzag order.
    int16_t value = 0;
  };
  // All the steps whose symbols lie in the window.
  struct Leap {
    uint8_t bits = 0;  // 0: none does.
    uint8_t advance = 0;
  };
  struct Symbol {
    uint8_t length = 0;  // 0: there is no such code.
    uint8_t value = 0;
  };

  // `counts[n]` codes have n + 1 bits. libjpeg must have accepted the table.
  // Setting the same one again costs nothing.
  void Set(std::span<const uint8_t, 16> counts,
           std::span<const uint8_t, 256> symbols, bool is_dc);

  // These take the stream's next bits, from the highest on.
  const Step& StepAt(uint64_t bits) const { return steps_[Window(bits)]; }
  const Leap& LeapAt(uint64_t bits) const { return leaps_[Window(bits)]; }
  Symbol SymbolAt(uint64_t bits) const;
  Step StepOf(Symbol symbol, uint64_t bits) const;

 private:
  static size_t Window(uint64_t bits) { return bits >> (64 - kWindowBits); }
  void FindLeaps();

  std::array<uint8_t, 16> counts_ = {};
  std::array<uint8_t, 256> symbols_ = {};
  std::array<Symbol, 1 << kWindowBits> short_codes_;
  std::array<Step, 1 << kWindowBits> steps_;
  std::array<Leap, 1 << kWindowBits> leaps_;
};

// A sequential scan without restart markers. It keeps its memory and its codes
// from one image to the next.
class JpegScan {
 public:
  static constexpr int kMostComponents = 4;
  static constexpr int kMostBlocks = 10;  // In a unit.
  using Block = int16_t[64];

  // A block of each unit, or MCU.
  struct Slot {
    int component = 0;
    const JpegCode* dc = nullptr;
    const JpegCode* ac = nullptr;
  };

  JpegCode& code(bool is_dc, int number) { return codes_[is_dc][number]; }

  // `bytes` start with the scan. Returns how many precede the next marker.
  size_t Begin(std::string_view bytes, std::span<const Slot> slots,
               bool may_use_bmi2);
  // Decodes the next unit into zeroed blocks, or passes over it if `blocks` is
  // null. False if a code is unknown or the scan has run out.
  bool Next(Block* const* blocks);
  int64_t bytes_left() const;
  // So that one huge image does not cost a thread that memory for good.
  void ReleaseIfLarge();

  // The next `count` bits are the highest of `bits`.
  struct Position {
    const uint8_t* next = nullptr;
    uint64_t bits = 0;
    unsigned count = 0;
  };

 private:
  bool NextAnywhere(Block* const* blocks);
  bool NextWithBmi2(Block* const* blocks);
  bool DecodeUnit(Block* const* blocks);

  JpegCode codes_[2][4];
  std::vector<Slot> slots_;
  std::vector<uint8_t> bytes_;  // Unstuffed, and then padded.
  const uint8_t* end_ = nullptr;
  Position position_;
  bool may_use_bmi2_ = true;
  std::array<uint16_t, kMostComponents> last_dc_ = {};
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_JPEG_SCAN_H_
