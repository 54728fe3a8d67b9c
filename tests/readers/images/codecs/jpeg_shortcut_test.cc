// Our Huffman decoder, against libjpeg's own.

#include "data_workers/readers/images/codecs/jpeg_shortcut.h"

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <optional>

// clang-format off
#include <jpeglib.h>  // After <cstdio>, which it needs.
#include <jerror.h>
// clang-format on

#include "tests/readers/images/image_support.h"

// Other libraries cannot crop, and take no shortcut.
#ifdef LIBJPEG_TURBO_VERSION_NUMBER

namespace stoker::test {
namespace {

struct JpegKind {
  int width = 101;
  int height = 75;
  int components = 3;
  int quality = 95;
  int across = 2;  // The first component's samples for each of the others'.
  int down = 2;
  bool own_tables = false;
  bool progressive = false;
  int restart_rows = 0;
};

// Flat areas, noise and checkers give empty blocks, full ones and long runs.
std::string MakeJpeg(const JpegKind& kind, Rng& rng) {
  jpeg_error_mgr errors;
  jpeg_compress_struct info;
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_width = kind.width;
  info.image_height = kind.height;
  info.input_components = kind.components;
  info.in_color_space = kind.components == 1   ? JCS_GRAYSCALE
                        : kind.components == 3 ? JCS_RGB
                                               : JCS_CMYK;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, kind.quality, TRUE);
  info.comp_info[0].h_samp_factor = kind.across;
  info.comp_info[0].v_samp_factor = kind.down;
  info.optimize_coding = kind.own_tables;
  info.restart_in_rows = kind.restart_rows;
  if (kind.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  std::vector<uint8_t> row(kind.width * kind.components);
  for (int y = 0; y < kind.height; ++y) {
    for (int i = 0; i < std::ssize(row); ++i) {
      const int x = i / kind.components;
      const uint64_t levels[] = {200, rng.Below(256), 100 + rng.Below(30),
                                 (x + y) % 2 == 0 ? 90U : 160U};
      row[i] = levels[(x / 16 + y / 16) % 4];
    }
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&info, &start, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  // Small files take no shortcut, and what follows the image counts.
  return file + std::string(4096, '\0');
}

// Drives libjpeg as the reader does, but with no second try.
class LibjpegRun {
 public:
  // The crop's edges are shares of the image's sides.
  struct Part {
    double left = 0, top = 0, width = 1;
    int reduction = 1;
    bool may_use_bmi2 = true;
    // Makes the library pass for another.
    void (*disguise)(jpeg_error_mgr&) = [](jpeg_error_mgr& /*errors*/) {};
  };

  LibjpegRun(const std::string& file, const Part& part, bool takes_shortcut) {
    info_.err = jpeg_std_error(&errors_);
    part.disguise(errors_);
    info_.client_data = this;
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(static_cast<LibjpegRun*>(info->client_data)->on_error_, 1);
    };
    errors_.output_message = [](j_common_ptr info) {
      if (info->err->msg_code != JWRN_EXTRANEOUS_DATA) return;
      static_cast<LibjpegRun*>(info->client_data)->unused_bytes_ =
          info->err->msg_parm.i[0];
    };
    if (setjmp(on_error_) == 0) {
      Decode(file, part, takes_shortcut);
      is_clean = errors_.num_warnings == 0;
      if (errors_.num_warnings == 1) unused_bytes = unused_bytes_;
    }
    jpeg_destroy_decompress(&info_);
  }

  bool took_shortcut() const { return shortcut_ && shortcut_->is_in_use(); }

  std::string pixels;
  bool is_clean = false;
  int unused_bytes = 0;  // Before the end mark, if that is the only fault.

 private:
  void Decode(const std::string& file, const Part& part, bool takes_shortcut) {
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(file.data()),
                 file.size());
    jpeg_read_header(&info_, TRUE);
    info_.scale_denom = part.reduction;
    jpeg_start_decompress(&info_);
    auto left = static_cast<JDIMENSION>(part.left * info_.output_width);
    auto width = static_cast<JDIMENSION>(
        std::ceil(part.width * (info_.output_width - left)));
    jpeg_crop_scanline(&info_, &left, &width);
    if (takes_shortcut) shortcut_.emplace(info_, left, part.may_use_bmi2);
    jpeg_skip_scanlines(
        &info_, static_cast<JDIMENSION>(part.top * info_.output_height));
    while (info_.output_scanline < info_.output_height) {
      const size_t row_bytes = size_t{width} * info_.output_components;
      pixels.resize(pixels.size() + row_bytes);
      auto* row =
          reinterpret_cast<JSAMPROW>(&pixels[pixels.size() - row_bytes]);
      jpeg_read_scanlines(&info_, &row, 1);
    }
    jpeg_finish_decompress(&info_);
  }

  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf on_error_ = {};
  int unused_bytes_ = 0;
  std::optional<internal::JpegShortcut> shortcut_;
};

#if LIBJPEG_TURBO_VERSION_NUMBER / 1000 == 2001 && __has_include(<jpegint.h>)
constexpr bool kHasShortcut = true;
#else
constexpr bool kHasShortcut = false;
#endif

TEST(JpegShortcut, GivesLibjpegsPixelsForAnyKindOfScanAndCrop) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Rng rng(seed);
    const auto one_of = [&](std::initializer_list<int> choices) {
      return choices.begin()[rng.Below(choices.size())];
    };
    const std::string file = MakeJpeg({.width = one_of({96, 101, 130}),
                                       .height = one_of({8, 48, 75}),
                                       .components = one_of({1, 3, 3, 4}),
                                       .quality = one_of({5, 50, 90, 100}),
                                       .across = one_of({1, 2, 3}),
                                       .down = one_of({1, 2}),
                                       .own_tables = seed % 2 == 0},
                                      rng);
    const LibjpegRun::Part crop = {rng.Uniform() / 2, rng.Uniform() * 0.9,
                                   0.5 + rng.Uniform() / 2,
                                   one_of({1, 2, 4, 8})};
    for (LibjpegRun::Part part : {LibjpegRun::Part(), crop}) {
      const LibjpegRun theirs(file, part, false);
      for (const bool may_use_bmi2 : {true, false}) {
        part.may_use_bmi2 = may_use_bmi2;
        const LibjpegRun ours(file, part, true);
        ASSERT_TRUE(theirs.is_clean && ours.is_clean);
        EXPECT_EQ(ours.took_shortcut(), kHasShortcut);
        EXPECT_TRUE(ours.pixels == theirs.pixels) << may_use_bmi2;
      }
    }
  }
}

TEST(JpegShortcut, LeavesOtherScansToLibjpeg) {
  Rng rng;
  for (const JpegKind kind :
       {JpegKind{.progressive = true}, JpegKind{.restart_rows = 1}}) {
    const LibjpegRun run(MakeJpeg(kind, rng), {}, true);
    EXPECT_TRUE(run.is_clean);
    EXPECT_FALSE(run.took_shortcut());
  }
}

TEST(JpegShortcut, IsNotTakenWithAnotherLibraryThanTheHeaders) {
  const auto later_version = [](jpeg_error_mgr& errors) {
    ++errors.last_jpeg_message;
  };
  const auto other_maker = [](jpeg_error_mgr& errors) {
    static std::vector<const char*> messages;
    messages.assign(errors.jpeg_message_table,
                    errors.jpeg_message_table + errors.last_jpeg_message + 1);
    messages[JMSG_COPYRIGHT] = "Copyright (C) another maker";
    errors.jpeg_message_table = messages.data();
  };
  Rng rng;
  const std::string file = MakeJpeg({}, rng);
  for (const auto disguise : {+later_version, +other_maker}) {
    const LibjpegRun run(file, {.disguise = disguise}, true);
    EXPECT_FALSE(run.took_shortcut());
    EXPECT_TRUE(run.is_clean);
    EXPECT_TRUE(run.pixels == BytesOfTensor(Ok(DecodeWith({}, file))));
  }
}

// The padding shows at the last block, when most strips have been resized.
TEST(JpegShortcut, ASecondTryStartsTheImageAfresh) {
  Rng rng;
  const std::string clean = MakeJpeg({}, rng);
  std::string padded = clean;
  padded.insert(padded.rfind("\xff\xd9"), 100, '\0');
  EXPECT_EQ(LibjpegRun(padded, {}, true).pixels !=
                LibjpegRun(padded, {}, false).pixels,
            kHasShortcut);
  const ImageOptions options = {.height = 20,
                                .width = 30,
                                .crop = ImageCrop::kRandom,
                                .crop_area = {0.8, 1}};
  for (uint64_t seed = 0; seed < 8; ++seed) {
    EXPECT_TRUE(BytesOfTensor(Ok(DecodeWith(options, padded, seed))) ==
                BytesOfTensor(Ok(DecodeWith(options, clean, seed))));
  }
}

TEST(JpegShortcut, DamageGivesLibjpegsPixelsOrAnError) {
  Rng rng;
  const std::string whole = MakeJpeg({}, rng);
  const size_t scan = whole.find("\xff\xda") + 14;
  const size_t end = whole.rfind("\xff\xd9");
  int decoded = 0;
  constexpr int kTrials = 300;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string file = whole;
    const size_t at = scan + rng.Below(end - scan);
    if (trial % 3 == 0) {
      file.erase(at, rng.Below(end - at));
    } else if (trial % 3 == 1) {
      file.insert(at, "\xff\0\xff\0\xff\0", 6);  // No code is all ones.
    } else {
      file[at] = static_cast<char>(rng());
    }
    const LibjpegRun theirs(file, {}, false);
    const absl::StatusOr<Tensor> ours = DecodeWith({}, file);
    EXPECT_TRUE(ours.ok() || !theirs.is_clean) << trial;
    if (!ours.ok()) continue;
    ++decoded;
    EXPECT_TRUE(BytesOfTensor(*ours) == theirs.pixels) << trial;
  }
  EXPECT_GT(decoded, kTrials / 10);
  EXPECT_LT(decoded, kTrials * 9 / 10);
}

const JpegKind kAuditedKinds[] = {{},
                                  {.components = 1, .across = 1, .down = 1},
                                  {.quality = 60, .own_tables = true},
                                  {.restart_rows = 2},
                                  {.progressive = true},
                                  {.progressive = true, .restart_rows = 2}};

std::string BytesWithoutMarker(size_t count, Rng& rng) {
  std::string bytes(count, 0);
  for (char& byte : bytes) byte = static_cast<char>(rng.Below(255));
  return bytes;
}

TEST(JpegAudit, UnusedBytesBeforeTheEndMarkAreHarmless) {
  Rng rng;
  for (const JpegKind& kind : kAuditedKinds) {
    for (const size_t count : {40, 120, 240, 5000}) {
      std::string file = MakeJpeg(kind, rng);
      const Tensor clean = Ok(DecodeWith({}, file));
      file.insert(file.rfind("\xff\xd9"), BytesWithoutMarker(count, rng));
      EXPECT_TRUE(BytesOfTensor(Ok(DecodeWith({}, file))) ==
                  BytesOfTensor(clean));
    }
  }
}

TEST(JpegAudit, DamageThatLeavesBytesOverIsAnError) {
  Rng rng;
  for (const JpegKind& kind : kAuditedKinds) {
    const std::string whole = MakeJpeg(kind, rng);
    const std::string pixels = LibjpegRun(whole, {}, false).pixels;
    const size_t scan = whole.rfind("\xff\xda") + 14;
    const size_t end = whole.rfind("\xff\xd9");
    int cases = 0;
    for (int trial = 0; trial < 300; ++trial) {
      std::string file = whole;
      const size_t at = scan + rng.Below(end - scan - 40);
      const size_t count = trial % 3 == 0 ? 1 : 1 + rng.Below(40);
      file.replace(at, trial % 3 == 2 ? 0 : count,
                   BytesWithoutMarker(count, rng));
      const LibjpegRun theirs(file, {}, false);
      if (theirs.unused_bytes <= internal::kStrayJpegBytes ||
          theirs.pixels == pixels) {
        continue;
      }
      ++cases;
      EXPECT_FALSE(DecodeWith({}, file).ok())
          << "kind " << &kind - kAuditedKinds << ": " << count << " bytes, "
          << end - at << " before the end; " << theirs.unused_bytes;
    }
    EXPECT_GT(cases, 0);
  }
}

}  // namespace
}  // namespace stoker::test

#endif
