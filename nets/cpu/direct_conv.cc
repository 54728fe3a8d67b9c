#include "nets/cpu/direct_conv.h"

#include <algorithm>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {

DirectConvolution::DirectConvolution(CpuEngine& engine, const ConvArgs& args,
                                     const Tensor& y, bool backward)
    : engine_(engine),
      args_(args),
      backward_(backward),
      in_planes_((backward ? y : args.x).dim(1) / args.groups),
      out_planes_((backward ? args.x : y).dim(1) / args.groups),
      window_(args.window[0].size * args.window[1].size) {
  const auto axis = [&](int i) {
    const WindowAxis& window = args.window[i];
    const int64_t reach = (window.size - 1) * window.dilation;
    const int64_t wide = args.x.dim(2 + i);
    return backward ? Axis{y.dim(2 + i), wide, reach - window.pad_begin, reach}
                    : Axis{wide, y.dim(2 + i), window.pad_begin, reach};
  };
  rows_ = axis(0);
  columns_ = axis(1);
  // The padding after one row also serves as the padding before the next.
  const int64_t after =
      columns_.out + columns_.reach - columns_.pad - columns_.in;
  pitch_ = std::max(columns_.out, columns_.in + std::max(columns_.pad, after));
  if (!is_worthwhile()) return;

  constexpr int64_t kStripFloats = 32 << 10;
  constexpr int64_t kFewestPlaces = 4 * simd::kPanelColumns;
  const int64_t most_rows =
      std::max(kStripFloats / (std::max(in_planes_, out_planes_) * pitch_),
               CeilDiv(kFewestPlaces, pitch_));
  strip_rows_ = CeilDiv(rows_.out, CeilDiv(rows_.out, most_rows));
  strip_plane_ = (strip_rows_ + rows_.reach + 1) * pitch_;
}

bool DirectConvolution::is_worthwhile() const {
  return !engine_.uses_onednn() && args_.window[0].stride == 1 &&
         args_.window[1].stride == 1 && columns_.pad >= 0 &&
         std::min({in_planes_, out_planes_, rows_.out, columns_.out}) > 0 &&
         3 * pitch_ <= 4 * columns_.out && rows_.reach <= 2 * rows_.out;
}

// Fills the tables of offsets for simd::Gemm: where each tap lies in the
// weights and in the strip, and where each output plane's weights start. A tap
// is one position of the window on one input plane.
void DirectConvolution::LocateTaps(int64_t* in_weights, int64_t* in_strip,
                                   int64_t* outputs) const {
  const int64_t filter = args_.weights.dim(1) * window_;
  const auto& [y, x] = args_.window;
  for (int64_t plane = 0; plane < in_planes_; ++plane) {
    for (int64_t place = 0; place < window_; ++place) {
      *in_weights++ = backward_ ? plane * filter + window_ - 1 - place
                                : plane * window_ + place;
      *in_strip++ = plane * strip_plane_ +
                    place / x.size * y.dilation * pitch_ +
                    place % x.size * x.dilation;
    }
  }
  for (int64_t plane = 0; plane < out_planes_; ++plane) {
    outputs[plane] = plane * (backward_ ? window_ : filter);
  }
}

void DirectConvolution::PadStrip(const float* image, int64_t top,
                                 float* strip) const {
  std::fill_n(strip, in_planes_ * strip_plane_ + simd::kMaxLanes, 0.0F);
  const int64_t first = std::max<int64_t>(top, 0);
  const int64_t end = std::min(rows_.in, top + strip_rows_ + rows_.reach);
  for (int64_t plane = 0; plane < in_planes_ && first < end; ++plane) {
    simd::CopyLines(
        image + (plane * rows_.in + first) * columns_.in, columns_.in,
        end - first, columns_.in,
        strip + plane * strip_plane_ + (first - top) * pitch_ + columns_.pad,
        pitch_);
  }
}

absl::Status DirectConvolution::Run(const float* in, const float* bias,
                                    bool relu, float* out) {
  const int64_t taps = in_planes_ * window_;
  const int64_t sums_plane = RoundUpTo(strip_rows_ * pitch_, simd::kMaxLanes);
  const int64_t sums_floats = out_planes_ * sums_plane;
  constexpr int64_t kFloatsPerOffset = sizeof(int64_t) / sizeof(float);
  STOKER_RETURN_IF_ERROR(
      engine_.Reserve(sums_floats + in_planes_ * strip_plane_ + simd::kMaxLanes,
                      (2 * taps + out_planes_) * kFloatsPerOffset));
  auto* const offsets = reinterpret_cast<int64_t*>(engine_.shared());
  LocateTaps(offsets, offsets + taps, offsets + 2 * taps);

  const int64_t strips = CeilDiv(rows_.out, strip_rows_);
  const int64_t tasks = args_.x.dim(0) * args_.groups * strips;
  const int64_t cost = taps * sums_plane * (1 + out_planes_ / 8);
  engine_.ForEach(tasks, cost, [&](int64_t task, int thread) {
    const int64_t image = task / strips;
    const int64_t group = image % args_.groups;
    const int64_t top = task % strips * strip_rows_;
    const int64_t rows = std::min(strip_rows_, rows_.out - top);
    float* const sums = engine_.scratch(thread);
    float* const strip = sums + sums_floats;
    PadStrip(in + image * in_planes_ * rows_.in * columns_.in, top - rows_.pad,
             strip);
    simd::Gemm(
        {.m = out_planes_,
         .n = (rows - 1) * pitch_ + columns_.out,
         .k = taps,
         .a = {In(args_.weights) + group * out_planes_ * taps},
         .b = {strip},
         .c = sums,
         .c_stride = sums_plane,
         .row_bias = bias != nullptr ? bias + group * out_planes_ : nullptr,
         .relu = relu,
         .b_is_ready = true,
         .a_rows = offsets + 2 * taps,
         .a_columns = offsets,
         .b_rows = offsets + taps},
        /*panel=*/nullptr);
    for (int64_t plane = 0; plane < out_planes_; ++plane) {
      const int64_t line = (image * out_planes_ + plane) * rows_.out + top;
      simd::CopyLines(sums + plane * sums_plane, pitch_, rows, columns_.out,
                      out + line * columns_.out, columns_.out);
    }
  });
  return absl::OkStatus();
}

}  // namespace stoker::internal
