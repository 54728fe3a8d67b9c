// Tells a whole JPEG with unused bytes before its end mark from a damaged one.
// Damage can make the decoder lose its place and finish early, which also
// leaves bytes over, and libjpeg reports both alike.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_AUDIT_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_AUDIT_H_

#include <cstdint>
#include <vector>

struct jpeg_decompress_struct;

namespace stoker::internal {

// Reads a file's Huffman codes more strictly than libjpeg does. In a whole file
// no run leaves its block, the last byte is filled up with ones, and the bytes
// after it are not the rest of the scan.
class JpegAudit {
 public:
  // Reads the scan at whose start libjpeg is, in buffered-image mode. Returns
  // false if it shows damage. Throws std::bad_alloc.
  bool AddScan(const jpeg_decompress_struct& info);
  // Whether the scans have given every coefficient in full.
  bool IsComplete(const jpeg_decompress_struct& info) const;

 private:
  int finished_coefficients_ = 0;
  // For each component's blocks in a progressive file, a bit for each
  // coefficient that is not zero so far.
  std::vector<std::vector<uint64_t>> nonzero_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_JPEG_AUDIT_H_
