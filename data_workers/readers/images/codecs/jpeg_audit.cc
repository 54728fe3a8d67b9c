#include "data_workers/readers/images/codecs/jpeg_audit.h"

#include <algorithm>
#include <cstdio>
#include <span>

// clang-format off
#include <jpeglib.h>  // After <cstdio>, which it needs.
// clang-format on

namespace stoker::internal {
namespace {

// Reads one scan, a restart interval at a time. Its names are those of the
// standard, ITU T.81.
class AuditedScan {
 public:
  explicit AuditedScan(const jpeg_decompress_struct& info)
      : info_(info),
        rest_(info.src->next_input_byte, info.src->bytes_in_buffer),
        is_progressive_(info.progressive_mode != 0) {}

  // Moves to the bytes up to the next marker.
  void BeginInterval() {
    bytes_.clear();
    position_ = 0;
    last_run_ = 0;
    size_t at = 0;
    for (uint8_t last = 0; at < rest_.size();) {
      const uint8_t byte = rest_[at++];
      if (last == 0xff && byte != 0 && byte != 0xff) break;
      if (byte != 0xff) bytes_.push_back(last == 0xff ? 0xff : byte);
      last = byte;
    }
    rest_ = rest_.subspan(at);
  }

  // `nonzero` is the block's history, in a progressive scan of AC coefficients.
  bool ReadMcu(uint64_t& nonzero, int first_block = 0) {
    for (int block = first_block; block < info_.blocks_in_MCU; ++block) {
      const jpeg_component_info& component =
          *info_.cur_comp_info[info_.MCU_membership[block]];
      if (!ReadBlock(component, nonzero) || bits_left() < 0) return false;
    }
    return true;
  }

  // Whether an encoder would have ended the interval here.
  bool EndsWell() {
    if (empty_blocks_ > 0 || !IsFilledWithOnes()) return false;
    // A refinement cannot be read beyond the image's blocks.
    if (bits_left() < 8 || (is_progressive_ && info_.Ah > 0)) return true;
    // A decoder that has lost its place soon finds the codes again, so what it
    // leaves over is more blocks, though it may have miscounted an MCU's.
    const int64_t end = position_;
    for (int block = 0; block < info_.blocks_in_MCU; ++block) {
      if (GoesOnToTheEnd(block)) return false;
      position_ = end;
      empty_blocks_ = 0;
    }
    return true;
  }

 private:
  // Whether the rest is MCUs, from that block of the first on, which end as an
  // interval does.
  bool GoesOnToTheEnd(int block) {
    for (uint64_t unused = 0; ReadMcu(unused, block); block = 0) {
      if (bits_left() < 8 && IsFilledWithOnes()) return true;
      empty_blocks_ = 0;
    }
    return false;
  }

  int64_t bits_left() const { return 8 * std::ssize(bytes_) - position_; }

  bool IsFilledWithOnes() const {
    const int ones = (1 << bits_left() % 8) - 1;
    return ones == 0 || (bytes_[position_ / 8] & ones) == ones;
  }

  // Gives zeros beyond the interval.
  int ReadBits(int count) {
    int bits = 0;
    for (; count > 0; --count, ++position_) {
      const int byte = bits_left() > 0 ? bytes_[position_ / 8] : 0;
      bits = bits << 1 | (byte >> (7 - position_ % 8) & 1);
    }
    return bits;
  }

  // Returns -1 if there is no such code. libjpeg has checked the table.
  int ReadSymbol(const JHUFF_TBL& table) {
    int index = 0;  // Among the codes of one length.
    int first_symbol = 0;
    for (int length = 1; length <= 16; ++length) {
      index = index << 1 | ReadBits(1);
      if (index < table.bits[length])
        return table.huffval[first_symbol + index];
      index -= table.bits[length];
      first_symbol += table.bits[length];
    }
    return -1;
  }

  bool ReadBlock(const jpeg_component_info& component, uint64_t& nonzero) {
    if (is_progressive_ && info_.Ss > 0) {
      const JHUFF_TBL& table = *info_.ac_huff_tbl_ptrs[component.ac_tbl_no];
      return info_.Ah > 0 ? RefineBand(table, nonzero)
                          : ReadBand(table, info_.Ss, info_.Se, nonzero);
    }
    const int size =
        is_progressive_ && info_.Ah > 0
            ? 1
            : ReadSymbol(*info_.dc_huff_tbl_ptrs[component.dc_tbl_no]);
    if (size < 0) return false;
    position_ += size;
    return is_progressive_ ||
           ReadBand(*info_.ac_huff_tbl_ptrs[component.ac_tbl_no], 1,
                    DCTSIZE2 - 1, nonzero);
  }

  // Returns false if the run follows another, which an encoder would have made
  // longer. libjpeg's ends one at the greatest length, or when its buffer for
  // the run's refinements is full.
  bool BeginEmptyBlocks(int length_bits) {
    constexpr int kLongestRun = 0x7fff;
    constexpr int kLeastBufferedBits = 900;
    if (last_run_ > 0 && last_run_ < kLongestRun &&
        position_ - last_run_position_ < kLeastBufferedBits) {
      return false;
    }
    empty_blocks_ = last_run_ = (1 << length_bits) + ReadBits(length_bits);
    last_run_position_ = position_;
    return true;
  }

  bool ReadBand(const JHUFF_TBL& table, int first, int last,
                uint64_t& nonzero) {
    for (int k = first; k <= last && empty_blocks_ == 0; ++k) {
      const int symbol = ReadSymbol(table);
      if (symbol < 0) return false;
      const int run = symbol >> 4;
      const int size = symbol & 15;
      if (size == 0 && run < 15) {
        if (is_progressive_ && !BeginEmptyBlocks(run)) return false;
        break;
      }
      last_run_ = 0;
      k += run;
      if (k > last) return false;
      if (size > 0) nonzero |= uint64_t{1} << k;
      position_ += size;
    }
    if (empty_blocks_ > 0) --empty_blocks_;
    return true;
  }

  bool RefineBand(const JHUFF_TBL& table, uint64_t& nonzero) {
    int k = info_.Ss;
    // Passes `zeros` zeros, and stops at the next. Each other coefficient on
    // the way has one bit.
    const auto pass = [&](int zeros) {
      for (; k <= info_.Se; ++k) {
        if ((nonzero >> k & 1) != 0) {
          ++position_;
        } else if (--zeros < 0) {
          break;
        }
      }
    };
    for (; k <= info_.Se && empty_blocks_ == 0; ++k) {
      const int symbol = ReadSymbol(table);
      const int run = symbol >> 4;
      const int size = symbol & 15;
      if (symbol < 0 || size > 1) return false;
      if (size == 0 && run < 15) {
        if (!BeginEmptyBlocks(run)) return false;
        break;
      }
      last_run_ = 0;
      position_ += size;
      pass(run);
      if (k > info_.Se) return false;
      if (size > 0) nonzero |= uint64_t{1} << k;
    }
    pass(DCTSIZE2);
    if (empty_blocks_ > 0) --empty_blocks_;
    return true;
  }

  const jpeg_decompress_struct& info_;
  std::span<const uint8_t> rest_;
  const bool is_progressive_;
  std::vector<uint8_t> bytes_;  // The interval, without its byte stuffing.
  int64_t position_ = 0;        // In bits.
  int empty_blocks_ = 0;        // EOBRUN.
  // The length of the last run of empty blocks, if no other code has followed.
  int last_run_ = 0;
  int64_t last_run_position_ = 0;
};

}  // namespace

bool JpegAudit::AddScan(const jpeg_decompress_struct& info) {
  if (info.arith_code) return false;
  const int64_t mcus = int64_t{info.MCUs_per_row} * info.MCU_rows_in_scan;
  std::span<uint64_t> history;
  if (!info.progressive_mode) {
    finished_coefficients_ += info.comps_in_scan * DCTSIZE2;
  } else if (info.Al == 0) {
    finished_coefficients_ += info.comps_in_scan * (info.Se - info.Ss + 1);
  }
  if (info.progressive_mode && info.Ss > 0) {
    nonzero_.resize(info.num_components);
    std::vector<uint64_t>& blocks =
        nonzero_[info.cur_comp_info[0]->component_index];
    blocks.resize(mcus);
    history = blocks;
  }
  const int64_t interval =
      info.restart_interval > 0 ? int64_t{info.restart_interval} : mcus;
  AuditedScan scan(info);
  uint64_t unused = 0;
  for (int64_t first = 0; first < mcus; first += interval) {
    scan.BeginInterval();
    for (int64_t i = first; i < std::min(first + interval, mcus); ++i) {
      if (!scan.ReadMcu(history.empty() ? unused : history[i])) return false;
    }
    if (!scan.EndsWell()) return false;
  }
  return true;
}

bool JpegAudit::IsComplete(const jpeg_decompress_struct& info) const {
  return finished_coefficients_ == info.num_components * DCTSIZE2;
}

}  // namespace stoker::internal
