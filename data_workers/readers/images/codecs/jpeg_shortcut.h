// Puts a JpegScan in the place of libjpeg's Huffman decoder. That needs
// libjpeg-turbo 2.1, with its private header jpegint.h when this is built, and
// the same version when it runs. Otherwise libjpeg decodes everything.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_SHORTCUT_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_SHORTCUT_H_

#include <cstdint>

struct jpeg_decompress_struct;

namespace stoker::internal {

// Up to this many bytes after a scan are taken for a camera's padding.
inline constexpr int kStrayJpegBytes = 16;

// The fast path for one image whose file is in memory. It belongs to the thread
// that made it, and must live until the last wanted row has been read. On any
// data that it cannot decode exactly as libjpeg would, it raises a libjpeg
// error. The caller then decodes the image again without it.
class JpegShortcut {
 public:
  // Construct it after jpeg_crop_scanline, which gave the first column `left`.
  // It does nothing unless the image has one sequential scan, with no restart
  // markers. If `may_use_bmi2` is false, it runs the portable code. Throws
  // std::bad_alloc.
  JpegShortcut(jpeg_decompress_struct& info, int64_t left,
               bool may_use_bmi2 = true);
  JpegShortcut(const JpegShortcut&) = delete;
  JpegShortcut& operator=(const JpegShortcut&) = delete;
  ~JpegShortcut();

  bool is_in_use() const { return state_ != nullptr; }

 private:
  struct State;

  State* state_ = nullptr;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_SHORTCUT_H_
