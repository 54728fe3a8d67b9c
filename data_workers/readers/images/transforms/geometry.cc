#include "data_workers/readers/images/transforms/geometry.h"

#include <algorithm>
#include <cmath>

namespace stoker::internal {
namespace {

// Halves go to the even number, as in Python.
int64_t RoundToEven(double value) { return std::llrint(value); }

AxisView Stretched(int begin, int length, int64_t size) {
  return {.begin = begin, .length = length, .scaled = size, .size = size};
}

// Scales like torchvision's Resize(int), which rounds the longer side down.
// Without `resize`, it uses the smallest scale at which the image covers the
// requested size.
ImageView ScaledInProportion(const ImageOptions& options, int width,
                             int height) {
  const int64_t least_width = options.resize ? options.resize : options.width;
  const int64_t least_height = options.resize ? options.resize : options.height;
  return {
      Stretched(0, width, std::max(least_width, least_height * width / height)),
      Stretched(0, height,
                std::max(least_height, least_width * height / width))};
}

void KeepMiddle(int size, AxisView& axis) {
  axis.offset = RoundToEven(static_cast<double>(axis.scaled - size) / 2);
  axis.size = size;
}

double FilterAt(ImageFilter filter, double position) {
  const double x = std::abs(position);
  if (filter == ImageFilter::kBilinear) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// Appends the weights of `count` inputs, the first of which is at `position` in
// the filter. Rounding their running sum keeps the total exact.
void AppendWeights(ImageFilter filter, double position, double step, int count,
                   bool is_exact, FilterTaps& taps) {
  std::vector<int16_t>& weights = taps.weights;
  double total = 0;
  for (int i = 0; i < count; ++i) {
    total += FilterAt(filter, position + i * step);
  }
  const double unit = (1 << kTapBits) / total;
  double sum = 0;
  int64_t given = 0;
  for (int i = 0; i < count; ++i) {
    sum += FilterAt(filter, position + i * step);
    const int64_t due = RoundToEven(sum * unit);
    weights.push_back(static_cast<int16_t>(due - given));
    given = due;
  }
  if (count % 2 != 0) weights.push_back(0);
  if (!is_exact) return;
  for (int i = 0; i < count; ++i) {
    taps.exact_weights.push_back(FilterAt(filter, position + i * step) / total);
  }
  taps.exact_weights.resize(weights.size());
}

// Gives each output one input. Where a centre lies just between two pixels,
// rounding decides, so this repeats Pillow's arithmetic: on the upright image,
// it adds up the steps, but multiplies for 16-bit grey.
void PickNearest(const AxisView& view, const StoredAxis& stored,
                 FilterTaps& taps) {
  const double step =
      static_cast<double>(view.length) / static_cast<double>(view.scaled);
  // The middle of a very thin image is too many steps away.
  const bool multiplies = stored.is_16_bit_grey || view.offset > kMaxImageSide;
  taps.outputs.resize(view.size);
  double center = step / 2;
  for (int64_t i = multiplies ? 0 : -view.offset; i < view.size; ++i) {
    if (multiplies)
      center = (static_cast<double>(view.offset + i) + 0.5) * step;
    const int pixel =
        view.begin + std::min(static_cast<int>(center), view.length - 1);
    center += step;
    if (i < 0) continue;
    taps.outputs[view.flipped ? view.size - 1 - i : i] = {
        stored.mirrored ? stored.length - 1 - pixel : pixel, 1, 0};
  }
  const int front = taps.outputs.front().first;
  const int back = taps.outputs.back().first;
  taps.begin = std::min(front, back);
  taps.length = std::abs(back - front) + 1;
  for (FilterTaps::Output& output : taps.outputs) output.first -= taps.begin;
  taps.is_copy = view.length == view.scaled && view.flipped == stored.mirrored;
  taps.weights = {1 << kTapBits, 0};
  taps.exact_weights = {1, 0};
}

}  // namespace

PixelRect RandomCrop(const ImageOptions& options, int width, int height,
                     Rng& rng) {
  constexpr int kAttempts = 10;
  const auto between = [&rng](double low, double high) {
    return low + (high - low) * rng.Uniform();
  };
  const double narrowest = options.crop_ratio[0];
  const double widest = options.crop_ratio[1];
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area =
        between(options.crop_area[0], options.crop_area[1]) * width * height;
    const double ratio =
        std::exp(between(std::log(narrowest), std::log(widest)));
    const int64_t w = RoundToEven(std::sqrt(area * ratio));
    const int64_t h = RoundToEven(std::sqrt(area / ratio));
    if (w < 1 || w > width || h < 1 || h > height) continue;
    const auto top = static_cast<int>(rng.Below(height - h + 1));
    const auto left = static_cast<int>(rng.Below(width - w + 1));
    return {left, top, static_cast<int>(w), static_cast<int>(h)};
  }
  // Fall back to the largest central crop that has an allowed aspect ratio.
  const auto w = static_cast<int>(
      std::clamp<int64_t>(RoundToEven(height * widest), 1, width));
  const auto h = static_cast<int>(
      std::clamp<int64_t>(RoundToEven(width / narrowest), 1, height));
  return {(width - w) / 2, (height - h) / 2, w, h};
}

ImageView ChooseView(const ImageOptions& options, int width, int height,
                     Rng& rng) {
  ImageView view;
  if (options.crop == ImageCrop::kCenter) {
    view = ScaledInProportion(options, width, height);
    KeepMiddle(options.width, view.x);
    KeepMiddle(options.height, view.y);
  } else if (options.resize > 0) {
    view = ScaledInProportion(options, width, height);
  } else if (options.width > 0) {
    const PixelRect box = options.crop == ImageCrop::kRandom
                              ? RandomCrop(options, width, height, rng)
                              : PixelRect{0, 0, width, height};
    view = {Stretched(box.left, box.width, options.width),
            Stretched(box.top, box.height, options.height)};
  } else {
    view = {Stretched(0, width, width), Stretched(0, height, height)};
  }
  view.x.flipped = options.flip && rng.Below(2) == 1;
  return view;
}

void FilterTaps::Compute(const AxisView& view, const StoredAxis& stored,
                         ImageFilter filter, bool is_exact) {
  if (filter == ImageFilter::kNearest) return PickNearest(view, stored, *this);
  // From here on, positions are in decoded pixels, in the file's direction.
  const int stored_begin =
      stored.mirrored ? stored.length - view.begin - view.length : view.begin;
  const double low = static_cast<double>(stored_begin) / stored.reduction;
  const double span = static_cast<double>(view.length) / stored.reduction;
  const double scale = span / static_cast<double>(view.scaled);
  const double widening = std::max(scale, 1.0);
  const bool keeps_scale = scale == 1 && low == std::floor(low);
  const double filter_reach = filter == ImageFilter::kBilinear ? 1 : 2;
  const double reach = keeps_scale ? 0.5 : filter_reach * widening;
  const auto least = static_cast<int>(low);
  const auto most = static_cast<int>(std::ceil(low + span));

  outputs.resize(view.size);
  weights.clear();
  exact_weights.clear();
  begin = most;
  int end = least;
  for (int64_t i = 0; i < view.size; ++i) {
    int64_t place = view.offset + (view.flipped ? view.size - 1 - i : i);
    if (stored.mirrored) place = view.scaled - 1 - place;
    const double center = low + (static_cast<double>(place) + 0.5) * scale;
    // The inputs whose own centres, at n + 0.5, are within reach.
    const double after = center + 0.5;
    const int first = std::max(least, static_cast<int>(after - reach));
    const int last = std::min(most, static_cast<int>(after + reach));
    outputs[i] = {first, last - first, static_cast<int32_t>(weights.size())};
    AppendWeights(filter, (first + 0.5 - center) / widening, 1 / widening,
                  last - first, is_exact, *this);
    begin = std::min(begin, first);
    end = std::max(end, last);
  }
  for (Output& output : outputs) output.first -= begin;
  length = end - begin;
  is_copy = keeps_scale && view.flipped == stored.mirrored;
}

}  // namespace stoker::internal
