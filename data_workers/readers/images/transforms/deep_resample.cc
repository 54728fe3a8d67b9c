#include "data_workers/readers/images/transforms/deep_resample.h"

#include <algorithm>
#include <array>
#include <cstdint>

namespace stoker::internal {
namespace {

uint32_t DeepValueAt(const DeepPixels& in, int64_t x, int64_t y, int channel) {
  const uint32_t* const row = in.rows.row(in.transposed ? x : y);
  const int64_t pixel = in.transposed ? y : x;
  if (!in.header.has_16_bits) return row[pixel] >> (8 * channel) & 0xff;
  return row[2 * pixel + channel / 2] >> (16 * (channel % 2)) & 0xffff;
}

// Mixes the inputs of one output, which `value_at` gives by their index.
template <typename ValueAt>
uint32_t MixDeep(const FilterTaps& taps, int64_t index, double most,
                 const ValueAt& value_at) {
  const FilterTaps::Output& output = taps.outputs[index];
  double sum = 0.5;
  for (int i = 0; i < output.count; ++i) {
    sum += taps.exact_weights[output.weights + i] * value_at(output.first + i);
  }
  return static_cast<uint32_t>(std::clamp(sum, 0.0, most));
}

}  // namespace

void ResampleDeep(const DeepPixels& in, const FilterTaps& x,
                  const FilterTaps& y, const ImageOptions& options,
                  PixelBuffer& scratch, const ImageOutput& out) {
  const int64_t width = std::ssize(x.outputs);
  const int64_t height = std::ssize(y.outputs);
  const int planes = options.ids || in.header.kind == ImageKind::kGrey ? 1 : 3;
  const double most = in.header.has_16_bits ? 65535 : 255;
  uint32_t* const narrowed = scratch.Reserve(width * y.length * planes);
  uint32_t* next = narrowed;
  for (int64_t row = 0; row < y.length; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      for (int plane = 0; plane < planes; ++plane) {
        *next++ = MixDeep(x, column, most, [&](int64_t at) {
          return DeepValueAt(in, at, row, plane);
        });
      }
    }
  }

  const int channels = options.channels;
  const bool is_planar = IsPlanar(options);
  const auto write = [&](int64_t pixel, int channel, uint32_t value) {
    const int64_t at = is_planar ? channel * width * height + pixel
                                 : pixel * channels + channel;
    if (!options.normalize.has_value()) {
      std::get<std::span<uint16_t>>(out)[at] = static_cast<uint16_t>(value);
      return;
    }
    std::get<std::span<float>>(out)[at] =
        static_cast<float>((value / most - options.normalize->mean[channel]) /
                           options.normalize->stddev[channel]);
  };
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      std::array<uint32_t, 3> rgb = {};
      for (int plane = 0; plane < planes; ++plane) {
        rgb[plane] = MixDeep(y, row, most, [&](int64_t at) {
          return narrowed[(at * width + column) * planes + plane];
        });
      }
      if (planes == 1) rgb.fill(rgb[0]);
      if (channels == 1) rgb[0] = Luma(rgb[0], rgb[1], rgb[2]);
      for (int channel = 0; channel < channels; ++channel) {
        write(row * width + column, channel, rgb[channel]);
      }
    }
  }
}

}  // namespace stoker::internal
