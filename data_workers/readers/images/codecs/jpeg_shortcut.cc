#include "data_workers/readers/images/codecs/jpeg_shortcut.h"

#include <cstdio>
#include <memory>
#include <string_view>

// clang-format off
#include <jpeglib.h>  // After <cstdio>, which it needs.
#include <jerror.h>
// The versions whose private header this was written for.
#if defined(LIBJPEG_TURBO_VERSION_NUMBER) && \
    LIBJPEG_TURBO_VERSION_NUMBER / 1000 == 2001 && __has_include(<jpegint.h>)
extern "C" {
#include <jpegint.h>
}
#define STOKER_HAS_JPEG_INTERNALS
#endif
// clang-format on

#include "data_workers/readers/images/codecs/jpeg_scan.h"

namespace stoker::internal {

#ifdef STOKER_HAS_JPEG_INTERNALS

namespace {

// Whether the loaded libjpeg matches the headers that this was built with. No
// call gives its version, but its table of messages names libjpeg-turbo, and
// the table's length differs between versions.
bool IsLibjpegOfTheHeaders(const jpeg_error_mgr& errors) {
  return errors.last_jpeg_message == JMSG_LASTMSGCODE - 1 &&
         std::string_view(errors.jpeg_message_table[JMSG_COPYRIGHT])
                 .find("libjpeg-turbo") != std::string_view::npos;
}

}  // namespace

struct JpegShortcut::State {
  // The state is on the heap, since its large tables would otherwise enlarge
  // the thread-local storage of every thread in the host program.
  static State& OfThisThread() {
    thread_local const std::unique_ptr<State> state = std::make_unique<State>();
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): it lives on.
    return *state;
  }

  static boolean DecodeMcu(j_decompress_ptr info, JBLOCKROW* blocks) {
    State& self = OfThisThread();
    const bool is_wanted =
        self.column >= self.first_column && self.column < self.end_column;
    if (++self.column == info->MCUs_per_row) self.column = 0;
    // Unstuffed bytes are counted here, and each may be two in the file.
    constexpr int kMostLeft = kStrayJpegBytes / 2;
    if (!self.scan.Next(is_wanted ? blocks : nullptr) ||
        (--self.mcus_left == 0 && self.scan.bytes_left() > kMostLeft)) {
      ERREXIT(info, JERR_NOTIMPL);
    }
    return TRUE;
  }

  const JpegHuffmanTable* UseTable(const jpeg_decompress_struct& info,
                                   bool is_dc, int number) {
    const JHUFF_TBL& stored =
        *(is_dc ? info.dc_huff_tbl_ptrs : info.ac_huff_tbl_ptrs)[number];
    JpegHuffmanTable& table = scan.table(is_dc, number);
    table.Set(std::span(stored.bits).last<16>(), stored.huffval, is_dc);
    return &table;
  }

  JpegScan scan;
  // These count MCUs. Only the columns from `first_column` up to `end_column`
  // are decoded, and the others are skipped.
  int64_t column = 0;
  int64_t first_column = 0;
  int64_t end_column = 0;
  int64_t mcus_left = 0;
};

JpegShortcut::JpegShortcut(jpeg_decompress_struct& info, int64_t left,
                           bool may_use_bmi2) {
  // For a smaller scan, building the tables may cost more than it saves.
  constexpr size_t kLeastBytes = 4 << 10;
  jpeg_source_mgr& source = *info.src;
  if (!IsLibjpegOfTheHeaders(*info.err) || jpeg_has_multiple_scans(&info) ||
      info.arith_code || info.restart_interval != 0 ||
      info.data_precision != 8 || info.Se != DCTSIZE2 - 1 ||
      info.blocks_in_MCU > JpegScan::kMostBlocks ||
      source.bytes_in_buffer < kLeastBytes) {
    return;
  }
  State& state = State::OfThisThread();
  JpegScan::Slot slots[JpegScan::kMostBlocks];
  for (int block = 0; block < info.blocks_in_MCU; ++block) {
    const int component = info.MCU_membership[block];
    const jpeg_component_info& about = *info.cur_comp_info[component];
    slots[block] = {component, state.UseTable(info, true, about.dc_tbl_no),
                    state.UseTable(info, false, about.ac_tbl_no)};
  }
  const size_t scan_bytes = state.scan.Begin(
      {reinterpret_cast<const char*>(source.next_input_byte),
       source.bytes_in_buffer},
      std::span(slots).first(info.blocks_in_MCU), may_use_bmi2);
  source.next_input_byte += scan_bytes;
  source.bytes_in_buffer -= scan_bytes;

  const int64_t mcu_width =
      DCTSIZE * (info.comps_in_scan == 1 ? 1 : info.max_h_samp_factor) /
      info.scale_denom;
  state.column = 0;
  state.first_column = left / mcu_width;
  state.end_column = (left + info.output_width + mcu_width - 1) / mcu_width;
  state.mcus_left = int64_t{info.MCUs_per_row} * info.MCU_rows_in_scan;
  info.entropy->decode_mcu = State::DecodeMcu;
  state_ = &state;
}

JpegShortcut::~JpegShortcut() {
  if (is_in_use()) state_->scan.ReleaseIfLarge();
}

#else

JpegShortcut::JpegShortcut(jpeg_decompress_struct& /*info*/, int64_t /*left*/,
                           bool /*may_use_bmi2*/) {}
JpegShortcut::~JpegShortcut() = default;

#endif

}  // namespace stoker::internal
