// The images in data/images, and what Pillow makes of them.

#ifndef STOKER_TESTS_READERS_IMAGES_IMAGE_SUPPORT_H_
#define STOKER_TESTS_READERS_IMAGES_IMAGE_SUPPORT_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/images.h"
#include "stoker/safetensors.h"
#include "tests/readers/reading.h"

namespace stoker::test {

inline std::string ImagePath(const std::string& name) {
  return DataPath("images/" + name);
}

inline std::string ImageFile(const std::string& name) {
  return FileContents(ImagePath(name));
}

inline const Safetensors& PillowResults() {
  static const Safetensors results =
      Ok(ReadSafetensors(ImagePath("expected.safetensors")));
  return results;
}

inline absl::StatusOr<Tensor> DecodeWith(const ImageOptions& options,
                                         std::string_view bytes,
                                         uint64_t seed = 0) {
  Rng rng(seed);
  return Ok(ImageDecoder::Create(options)).Decode(bytes, rng);
}

inline std::string BytesOfTensor(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.num_bytes()};
}

inline std::vector<double> LevelsOf(const Tensor& image) {
  if (image.type() == DataType::kUint8) {
    return {image.Span<uint8_t>().begin(), image.Span<uint8_t>().end()};
  }
  if (image.type() == DataType::kUint16) {
    return {image.Span<uint16_t>().begin(), image.Span<uint16_t>().end()};
  }
  return {image.Span<float>().begin(), image.Span<float>().end()};
}

// No value differs by more than `most`, and they differ by a quarter of that at
// most on average.
inline ::testing::AssertionResult LooksLike(const Tensor& got,
                                            const Tensor& wanted, double most) {
  if (got.Describe() != wanted.Describe()) {
    return ::testing::AssertionFailure()
           << got.Describe() << " instead of " << wanted.Describe();
  }
  const std::vector<double> left = LevelsOf(got);
  const std::vector<double> right = LevelsOf(wanted);
  double worst = 0;
  double mean = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    worst = std::max(worst, std::abs(left[i] - right[i]));
    mean += std::abs(left[i] - right[i]) / static_cast<double>(left.size());
  }
  if (worst <= most && mean <= most / 4) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "off by up to " << worst << ", and by " << mean << " on average";
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_IMAGES_IMAGE_SUPPORT_H_
