// The Huffman decoding of an ordinary JPEG scan, which is most of the work of
// reading a JPEG. Unlike libjpeg's decoder, it finds most coefficients with one
// look-up, and skips the blocks outside a crop several coefficients at a time.
// It gives exactly libjpeg's coefficients or fails, so that libjpeg alone
// decides what happens to a damaged file.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_SCAN_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_SCAN_H_

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace stoker::internal {

// One of a file's Huffman tables, as look-up tables that are indexed by the
// window, which is the next kWindowBits bits of the stream.
class JpegHuffmanTable {
 public:
  static constexpr int kWindowBits = 11;

  // One symbol together with the value bits that follow it.
  struct Step {
    uint8_t bits = 0;  // The bits to consume, or 0 if they exceed the window.
    uint8_t advance = 0;  // How far it moves in the block's zigzag order.
    int16_t value = 0;
  };
  // Consecutive steps whose symbols all lie in the window, added up so that
  // they can be skipped at once.
  struct Skip {
    uint8_t bits = 0;  // The bits to consume, or 0 if no symbol fits.
    uint8_t advance = 0;
  };
  struct Symbol {
    uint8_t length = 0;  // The code's bits, or 0 if there is no such code.
    uint8_t value = 0;
  };

  // Builds the look-up tables, unless the table is the same as last time.
  // `counts[n]` is the number of codes with n + 1 bits. libjpeg must have
  // accepted the table.
  void Set(std::span<const uint8_t, 16> counts,
           std::span<const uint8_t, 256> symbols, bool is_dc);

  // In these, `bits` holds the stream's next bits, the most significant first.
  const Step& StepAt(uint64_t bits) const { return steps_[Window(bits)]; }
  const Skip& SkipAt(uint64_t bits) const { return skips_[Window(bits)]; }
  Symbol SymbolAt(uint64_t bits) const;
  Step StepOf(Symbol symbol, uint64_t bits) const;

 private:
  static size_t Window(uint64_t bits) { return bits >> (64 - kWindowBits); }
  void BuildSkips();

  std::array<uint8_t, 16> counts_ = {};
  std::array<uint8_t, 256> symbols_ = {};
  std::array<Symbol, 1 << kWindowBits> short_codes_;
  std::array<Step, 1 << kWindowBits> steps_;
  std::array<Skip, 1 << kWindowBits> skips_;
};

// Decodes a sequential scan without restart markers, one MCU (minimum coded
// unit) at a time. It keeps its memory and its tables from one image to the
// next.
class JpegScan {
 public:
  static constexpr int kMostComponents = 4;
  static constexpr int kMostBlocks = 10;  // The most blocks in one MCU.
  using Block = int16_t[64];

  // The component and the Huffman tables of one of an MCU's blocks.
  struct Slot {
    int component = 0;
    const JpegHuffmanTable* dc = nullptr;
    const JpegHuffmanTable* ac = nullptr;
  };

  JpegHuffmanTable& table(bool is_dc, int number) {
    return tables_[is_dc][number];
  }

  // Starts on the scan with which `bytes` begin. Returns its length, which is
  // the number of bytes before the next marker.
  size_t Begin(std::string_view bytes, std::span<const Slot> slots,
               bool may_use_bmi2);
  // Decodes the next MCU into `blocks`, which must be zeroed, or skips it if
  // `blocks` is null. Returns false if a code is unknown or the scan has run
  // out.
  bool Next(Block* const* blocks);
  int64_t bytes_left() const;
  // Frees a large buffer, so that a thread does not keep it after one huge
  // image.
  void ReleaseIfLarge();

  // The bit reader's state. The stream's next `count` bits are the most
  // significant ones of `bits`.
  struct Position {
    const uint8_t* next = nullptr;
    uint64_t bits = 0;
    unsigned count = 0;
  };

 private:
  bool NextPortable(Block* const* blocks);
  bool NextWithBmi2(Block* const* blocks);
  bool DecodeMcu(Block* const* blocks);

  JpegHuffmanTable tables_[2][4];
  std::vector<Slot> slots_;
  // The scan without its byte stuffing, followed by zero padding.
  std::vector<uint8_t> bytes_;
  const uint8_t* end_ = nullptr;
  Position position_;
  bool may_use_bmi2_ = true;
  std::array<uint16_t, kMostComponents> last_dc_ = {};
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_SCAN_H_
