// Puts a JpegScan in the place of libjpeg's Huffman decoder. That needs
// libjpeg-turbo 2.1, with its private header jpegint.h when this is built, and
// the same version when it runs. Otherwise libjpeg decodes everything.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_JPEG_SHORTCUT_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_JPEG_SHORTCUT_H_

#include <cstdint>

struct jpeg_decompress_struct;

namespace stoker::internal {

// Up to this many bytes after a scan are taken for a camera's padding.
inline constexpr int kStrayJpegBytes = 16;

// For one image, on one thread, whose file is in memory. It must last until the
// thread has read the last row that it wants.
class JpegShortcut {
 public:
  // After jpeg_crop_scanline, which gave `left`. It does nothing unless the
  // image has one sequential scan, with no restart markers. Throws
  // std::bad_alloc. Without `may_use_bmi2`, it runs the code for any processor.
  JpegShortcut(jpeg_decompress_struct& info, int64_t left,
               bool may_use_bmi2 = true);
  JpegShortcut(const JpegShortcut&) = delete;
  JpegShortcut& operator=(const JpegShortcut&) = delete;
  ~JpegShortcut();

  bool is_in_use() const { return state_ != nullptr; }

 private:
  struct State;

  // What it cannot vouch for raises a libjpeg error. The caller then decodes
  // the image again, without a shortcut.
  State* state_ = nullptr;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_JPEG_SHORTCUT_H_
