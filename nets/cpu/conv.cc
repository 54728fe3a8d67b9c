// Convolution as products with a matrix of patches (im2col). A thread works on
// one strip of rows of one image at a time, so that its patches stay in the
// cache.

#include <algorithm>

#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/direct_conv.h"
#include "nets/cpu/simd/kernels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The forward and backward passes of one convolution. An "image" here is one
// group's channels of one sample, and a "tap" is one weight of a filter.
class Convolution {
 public:
  Convolution(CpuEngine& engine, const ConvArgs& args, const Tensor& y)
      : engine_(engine),
        args_(args),
        images_(args.x.dim(0) * args.groups),
        channels_(args.weights.dim(1)),
        height_(args.x.dim(2)),
        width_(args.x.dim(3)),
        filters_(args.weights.dim(0) / args.groups),
        taps_(channels_ * args.window[0].size * args.window[1].size),
        out_height_(y.dim(2)),
        out_width_(y.dim(3)),
        out_area_(out_height_ * out_width_) {
    constexpr int64_t kPatchFloats = 128 << 10;
    const int64_t most_rows =
        std::max(kPatchFloats / (taps_ * out_width_),
                 CeilDiv(simd::kPanelColumns, out_width_));
    strip_rows_ = CeilDiv(out_height_, CeilDiv(out_height_, most_rows));
    strips_ = CeilDiv(out_height_, strip_rows_);
    const simd::PatchLayout largest = LayoutOf(0);
    // The two extra rows leave room for the tables of offsets in
    // AddWeightGradient, which have an int64_t for each row and each column.
    patch_floats_ = (taps_ + 2) * largest.patch_stride + simd::kMaxLanes;
    scratch_floats_ = simd::kPanelFloats + patch_floats_ + StripFloats(largest);
  }

  absl::Status Forward(const float* bias, bool relu, float* y) {
    STOKER_RETURN_IF_ERROR(engine_.Reserve(scratch_floats_));
    engine_.ForEach(
        images_ * strips_, ImageCost() / strips_,
        [&](int64_t task, int thread) {
          const int64_t image = task / strips_;
          const int64_t strip = task % strips_;
          const int64_t filter = image % args_.groups * filters_;
          const simd::PatchLayout layout = PadStrip(image, strip, thread);
          simd::GatherPatches(layout, Strip(thread), Patches(thread));
          engine_.Gemm({.m = filters_,
                        .n = layout.out_height * out_width_,
                        .k = taps_,
                        .a = {In(args_.weights) + filter * taps_, taps_, 1},
                        .b = {Patches(thread), layout.patch_stride, 1},
                        .c = y + OutputOffset(image, strip),
                        .c_stride = out_area_,
                        .row_bias = bias != nullptr ? bias + filter : nullptr,
                        .relu = relu,
                        .b_is_ready = true},
                       thread);
        });
    return engine_.GemmStatus();
  }

  absl::Status InputGradient(const float* dy, float* dx) {
    STOKER_RETURN_IF_ERROR(engine_.Reserve(scratch_floats_));
    engine_.ForEach(images_, ImageCost(), [&](int64_t image, int thread) {
      const int64_t filter = image % args_.groups * filters_;
      float* sums = dx + image * channels_ * height_ * width_;
      std::fill_n(sums, channels_ * height_ * width_, 0.0F);
      for (int64_t strip = 0; strip < strips_; ++strip) {
        const simd::PatchLayout layout = LayoutOf(strip);
        engine_.Gemm({.m = taps_,
                      .n = layout.out_height * out_width_,
                      .k = filters_,
                      .a = {In(args_.weights) + filter * taps_, 1, taps_},
                      .b = {dy + OutputOffset(image, strip), out_area_, 1},
                      .c = Patches(thread),
                      .c_stride = layout.patch_stride},
                     thread);
        float* padded = Strip(thread);
        std::fill_n(padded, StripFloats(layout), 0.0F);
        simd::ScatterPatches(layout, Patches(thread), padded);
        ForImageLines(layout, strip, [&](int64_t in_image, int64_t in_strip) {
          simd::ApplyAffine({}, padded + in_strip, sums + in_image, width_,
                            sums + in_image);
        });
      }
    });
    return engine_.GemmStatus();
  }

  // The samples are cut into a fixed number of parts, whose sums are then added
  // in order. A sum is a matrix of taps by filters, with the bias as last row.
  absl::Status WeightGradient(const float* dy, float* dweights, float* dbias) {
    constexpr int64_t kMostParts = 32;
    constexpr int64_t kMostSumFloats = 16 << 20;
    const int64_t groups = args_.groups;
    const int64_t samples = args_.x.dim(0);
    const int64_t sum_floats = (taps_ + 1) * filters_;
    const int64_t parts = std::max<int64_t>(
        1, std::min(
               {samples, kMostParts, kMostSumFloats / (groups * sum_floats)}));
    STOKER_RETURN_IF_ERROR(
        engine_.Reserve(scratch_floats_, parts * groups * sum_floats));
    engine_.ForEach(
        parts * groups, samples / parts * ImageCost(),
        [&](int64_t task, int thread) {
          const int64_t part = task / groups;
          float* sum = engine_.shared() + task * sum_floats;
          std::fill_n(sum, sum_floats, 0.0F);
          for (int64_t sample = samples * part / parts;
               sample < samples * (part + 1) / parts; ++sample) {
            const int64_t image = sample * groups + task % groups;
            if (dweights != nullptr) AddWeightGradient(image, dy, sum, thread);
            for (int64_t f = 0; dbias != nullptr && f < filters_; ++f) {
              sum[taps_ * filters_ + f] += simd::Sum(
                  dy + OutputOffset(image, 0) + f * out_area_, out_area_);
            }
          }
        });

    float* totals = engine_.shared();
    engine_.ForRanges(groups * sum_floats, parts,
                      [&](int64_t begin, int64_t end, int /*thread*/) {
                        for (int64_t part = 1; part < parts; ++part) {
                          simd::ApplyAffine(
                              {}, totals + part * groups * sum_floats + begin,
                              totals + begin, end - begin, totals + begin);
                        }
                      });
    for (int64_t group = 0; group < groups; ++group) {
      const float* total = totals + group * sum_floats;
      if (dweights != nullptr) {
        simd::Transpose(total, filters_, taps_, filters_,
                        dweights + group * filters_ * taps_, taps_);
      }
      if (dbias != nullptr) {
        std::copy_n(total + taps_ * filters_, filters_,
                    dbias + group * filters_);
      }
    }
    return engine_.GemmStatus();
  }

 private:
  // A thread's scratch memory holds Gemm's panel, the patches and the strip.
  float* Patches(int thread) const {
    return engine_.scratch(thread) + simd::kPanelFloats;
  }
  float* Strip(int thread) const { return Patches(thread) + patch_floats_; }
  static int64_t StripFloats(const simd::PatchLayout& layout) {
    return layout.channels * layout.strip_height * layout.strip_width +
           simd::kMaxLanes;
  }

  int64_t ImageCost() const { return taps_ * out_area_ * (1 + filters_ / 8); }

  int64_t OutputOffset(int64_t image, int64_t strip) const {
    return image * filters_ * out_area_ + strip * strip_rows_ * out_width_;
  }

  simd::PatchLayout LayoutOf(int64_t strip) const {
    const WindowAxis& y = args_.window[0];
    const WindowAxis& x = args_.window[1];
    const int64_t rows =
        std::min(strip_rows_, out_height_ - strip * strip_rows_);
    // Rows are an odd number of cache lines apart, so that they spread over the
    // cache's sets.
    const int64_t lines = CeilDiv(rows * out_width_, simd::kMaxLanes) | 1;
    return {
        .channels = channels_,
        .strip_height = (rows - 1) * y.stride + (y.size - 1) * y.dilation + 1,
        .strip_width = x.pad_begin + width_ + x.pad_end,
        .window_height = y.size,
        .window_width = x.size,
        .stride_y = y.stride,
        .stride_x = x.stride,
        .dilation_y = y.dilation,
        .dilation_x = x.dilation,
        .out_height = rows,
        .out_width = out_width_,
        .patch_stride = lines * simd::kMaxLanes};
  }

  // Calls body(offset in the image, offset in the strip) for each line of the
  // image that the strip holds.
  template <typename Body>
  void ForImageLines(const simd::PatchLayout& layout, int64_t strip,
                     const Body& body) const {
    const int64_t top =
        strip * strip_rows_ * layout.stride_y - args_.window[0].pad_begin;
    const int64_t end = std::min(height_, top + layout.strip_height);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (int64_t y = std::max<int64_t>(top, 0); y < end; ++y) {
        body((channel * height_ + y) * width_,
             (channel * layout.strip_height + y - top) * layout.strip_width +
                 args_.window[1].pad_begin);
      }
    }
  }

  simd::PatchLayout PadStrip(int64_t image, int64_t strip, int thread) const {
    const simd::PatchLayout layout = LayoutOf(strip);
    const float* x = In(args_.x) + image * channels_ * height_ * width_;
    float* padded = Strip(thread);
    std::fill_n(padded, StripFloats(layout), 0.0F);
    ForImageLines(layout, strip, [&](int64_t in_image, int64_t in_strip) {
      std::copy_n(x + in_image, width_, padded + in_strip);
    });
    return layout;
  }

  void AddWeightGradient(int64_t image, const float* dy, float* sum,
                         int thread) const {
    for (int64_t strip = 0; strip < strips_; ++strip) {
      const simd::PatchLayout layout = PadStrip(image, strip, thread);
      simd::GemmArgs product{
          .m = taps_,
          .n = filters_,
          .k = layout.out_height * out_width_,
          .a = {Patches(thread), layout.patch_stride, 1},
          .b = {dy + OutputOffset(image, strip), 1, out_area_},
          .c = sum,
          .c_stride = filters_,
          .accumulate = true};
      if (engine_.uses_onednn()) {
        simd::GatherPatches(layout, Strip(thread), Patches(thread));
      } else {
        // The built-in product can read the patches where they are.
        auto* offsets = reinterpret_cast<int64_t*>(Patches(thread));
        simd::LocatePatches(layout, offsets, offsets + taps_);
        product.a = {Strip(thread)};
        product.a_rows = offsets;
        product.a_columns = offsets + taps_;
      }
      engine_.Gemm(product, thread);
    }
  }

  CpuEngine& engine_;
  const ConvArgs& args_;
  const int64_t images_, channels_, height_, width_;
  const int64_t filters_, taps_;
  const int64_t out_height_, out_width_, out_area_;
  int64_t strip_rows_ = 0;  // Output rows that a strip gives.
  int64_t strips_ = 0;
  int64_t patch_floats_ = 0;
  int64_t scratch_floats_ = 0;
};

}  // namespace

absl::Status CpuBackend::Conv(const ConvArgs& args, const Tensor* bias,
                              bool relu, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  if (DirectConvolution direct(engine_, args, out, /*backward=*/false);
      direct.is_worthwhile()) {
    return direct.Run(In(args.x), In(bias), relu, Out(out));
  }
  return Convolution(engine_, args, out).Forward(In(bias), relu, Out(out));
}

absl::Status CpuBackend::ConvGradient(const ConvArgs& args, const Tensor& dy,
                                      const LayerGradients& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  Convolution convolution(engine_, args, dy);
  if (out.weights != nullptr || out.bias != nullptr) {
    STOKER_RETURN_IF_ERROR(
        convolution.WeightGradient(In(dy), Out(out.weights), Out(out.bias)));
  }
  if (out.x == nullptr) return absl::OkStatus();
  if (DirectConvolution direct(engine_, args, dy, /*backward=*/true);
      direct.is_worthwhile()) {
    return direct.Run(In(dy), nullptr, false, Out(out.x));
  }
  return convolution.InputGradient(In(dy), Out(out.x));
}

}  // namespace stoker::internal
