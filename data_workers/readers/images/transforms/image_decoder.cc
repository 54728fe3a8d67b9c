#include <algorithm>
#include <cmath>
#include <new>
#include <utility>

#include "data_workers/readers/images/codecs/codec.h"
#include "data_workers/readers/images/transforms/deep_resample.h"
#include "data_workers/readers/images/transforms/geometry.h"
#include "data_workers/readers/images/transforms/image_output.h"
#include "data_workers/readers/images/transforms/simd/resample.h"
#include "data_workers/readers/options/option_errors.h"
#include "data_workers/readers/records/simd/normalize.h"
#include "stoker/images.h"
#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// Pixels that need no decoding.
class RawImage final : public OpenImage {
 public:
  RawImage(const uint8_t* rgb, int height, int width) : rgb_(rgb) {
    header_ = {.width = width, .height = height};
  }

  absl::Status Read(const ImageRequest& request, PixelBuffer& buffer,
                    TakeRows take) override {
    const PixelRect& region = request.region;
    const PixelRows rows = buffer.Reserve(region.width, region.height);
    for (int64_t y = 0; y < region.height; ++y) {
      const uint8_t* from =
          rgb_ + 3 * ((region.top + y) * header_.width + region.left);
      uint32_t* to = rows.row(y);
      for (int x = 0; x < region.width; ++x, from += 3) {
        to[x] = from[0] | from[1] << 8 | from[2] << 16;
      }
    }
    take(rows, 0, region.height);
    return absl::OkStatus();
  }

 private:
  const uint8_t* rgb_;
};

struct ImageScratch {
  FilterTaps x;
  FilterTaps y;
  PixelBuffer decoded;
  PixelBuffer strips;
  PixelBuffer narrowed;  // The image after the horizontal pass.
};

// What is to be done with one image.
struct ImagePlan {
  ImageView view;
  StoredAxis x;
  StoredAxis y;
  bool transposed = false;  // The file's rows run along y.
};

absl::Status CheckImageSize(std::string_view subject, int64_t width,
                            int64_t height, int64_t max_pixels) {
  if (std::max(width, height) > kMaxImageSide) {
    return InvalidArgument(subject, " ", width, " x ", height,
                           " pixels, and a side may have at most ",
                           kMaxImageSide);
  }
  if (width * height > max_pixels) {
    return InvalidArgument(subject, " ", width, " x ", height,
                           " pixels, which is more than max_pixels (",
                           max_pixels, ")");
  }
  return absl::OkStatus();
}

absl::StatusOr<ImagePlan> PlanImage(const ImageOptions& options,
                                    const ImageHeader& header, Rng& rng) {
  STOKER_RETURN_IF_ERROR(CheckImageSize("the image has", header.width,
                                        header.height, options.max_pixels));
  const int orientation = options.exif ? header.orientation : 1;
  ImagePlan plan = {
      .x = {header.width, orientation == 2 || orientation == 3 ||
                              orientation == 6 || orientation == 7},
      .y = {header.height, orientation == 3 || orientation == 4 ||
                               orientation == 7 || orientation == 8},
      .transposed = orientation >= 5};
  if (plan.transposed) std::swap(plan.x.length, plan.y.length);
  plan.view = ChooseView(options, plan.x.length, plan.y.length, rng);
  const AxisView& x = plan.view.x;
  const AxisView& y = plan.view.y;
  STOKER_RETURN_IF_ERROR(CheckImageSize("the resized image would have", x.size,
                                        y.size, options.max_pixels));
  plan.x.is_16_bit_grey = plan.y.is_16_bit_grey =
      header.has_16_bits && header.kind == ImageKind::kGrey;
  int reduction =
      options.reduced_decode && options.filter != ImageFilter::kNearest
          ? header.max_reduction
          : 1;
  while (reduction > 1 &&
         (x.length < x.scaled * reduction || y.length < y.scaled * reduction)) {
    reduction /= 2;
  }
  plan.x.reduction = plan.y.reduction = reduction;
  return plan;
}

Shape ImageShape(const ImageOptions& options, int64_t height, int64_t width) {
  if (options.ids) return {height, width};
  return IsPlanar(options) ? Shape{options.channels, height, width}
                           : Shape{height, width, options.channels};
}

DataType ImageType(const ImageOptions& options) {
  if (options.normalize.has_value()) return DataType::kFloat32;
  return options.depth == 16 ? DataType::kUint16 : DataType::kUint8;
}

absl::Status CheckImageOutput(const ImageOptions& options,
                              const ImageView& view, const ImageOutput& out) {
  const auto [type, room] = std::visit(
      []<typename T>(std::span<T> values) {
        return std::pair(DataTypeOf<T>(), std::ssize(values));
      },
      out);
  if (room == options.channels * view.x.size * view.y.size &&
      type == ImageType(options)) {
    return absl::OkStatus();
  }
  return FailedPrecondition(
      "the image is ", DataTypeName(ImageType(options)), " ",
      ShapeToString(ImageShape(options, view.y.size, view.x.size)),
      ", but the output has ", room, " values of ", DataTypeName(type));
}

absl::Status CheckHoldsIds(const ImageHeader& header, int depth) {
  if (header.kind == ImageKind::kLossy) {
    return InvalidArgument(
        "option ids needs a lossless image such as a PNG, since a JPEG or a "
        "lossy WebP does not keep exact values");
  }
  if (header.has_16_bits && depth != 16) {
    return InvalidArgument("the ids have 16 bits; set option depth=16");
  }
  return absl::OkStatus();
}

resample::PixelSink MakePixelSink(const ImageOptions& options,
                                  const ImageOutput& out) {
  resample::PixelSink sink = {.planar = IsPlanar(options)};
  if (!options.normalize.has_value()) {
    sink.bytes = std::get<std::span<uint8_t>>(out).data();
    return sink;
  }
  sink.floats = std::get<std::span<float>>(out).data();
  for (int channel = 0; channel < 3; ++channel) {
    const auto numbers = ByteScaling::Of(options.normalize->mean[channel],
                                         options.normalize->stddev[channel]);
    sink.center[channel] = numbers.center;
    sink.scale[channel] = numbers.scale;
  }
  return sink;
}

// Runs the vertical pass into the scratch buffer `room`, and writes the
// result's luma to `sink`.
void WriteGrey(const PixelRows& rows, int width, const FilterTaps& taps,
               PixelBuffer& room, const resample::PixelSink& sink) {
  const int64_t count = width * std::ssize(taps.outputs);
  auto* const rgb = reinterpret_cast<uint8_t*>(room.Reserve(count));
  resample::Rows(rows, width, taps, {.bytes = rgb});
  uint8_t* const grey = sink.bytes != nullptr ? sink.bytes : rgb;
  for (int64_t i = 0; i < count; ++i) {
    grey[i] = Luma(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
  }
  if (sink.floats == nullptr) return;
  const std::span<const char> bytes(reinterpret_cast<const char*>(grey), count);
  NormalizeBytes({sink.center[0], sink.scale[0]}, bytes,
                 reinterpret_cast<char*>(sink.floats), bytes.data());
}

absl::Status RunImagePlan(const ImagePlan& plan, const ImageOptions& options,
                          OpenImage& image, ImageScratch& scratch,
                          const ImageOutput& out) {
  const StageTimer transforming(Stage::kTransform);
  FilterTaps& x = scratch.x;
  FilterTaps& y = scratch.y;
  const bool is_deep = options.depth == 16;
  x.Compute(plan.view.x, plan.x, options.filter, is_deep);
  y.Compute(plan.view.y, plan.y, options.filter, is_deep);
  const PixelRect region =
      plan.transposed ? PixelRect{y.begin, x.begin, y.length, x.length}
                      : PixelRect{x.begin, y.begin, x.length, y.length};
  const auto width = static_cast<int>(plan.view.x.size);
  const bool mixes_columns = !is_deep && (plan.transposed || !x.is_copy);
  PixelRows rows;
  if (mixes_columns) rows = scratch.narrowed.Reserve(width, y.length);
  const auto take = [&](const PixelRows& decoded, int top, int count) {
    if (!mixes_columns) {
      rows = decoded;
      return;
    }
    const StageTimer timer(Stage::kTransform);
    resample::Columns(decoded, plan.transposed,
                      plan.transposed ? y.length : count, x, scratch.strips,
                      {rows.row(top), rows.stride});
  };
  {
    const StageTimer timer(Stage::kDecode);
    STOKER_RETURN_IF_ERROR(
        image.Read({region, plan.x.reduction, mixes_columns && !plan.transposed,
                    options.ids, options.depth},
                   scratch.decoded, take));
  }
  if (is_deep) {
    ResampleDeep({rows, image.header(), plan.transposed}, x, y, options,
                 scratch.narrowed, out);
  } else if (options.channels == 1) {
    WriteGrey(rows, width, y, scratch.strips, MakePixelSink(options, out));
  } else {
    resample::Rows(rows, width, y, MakePixelSink(options, out));
  }
  return absl::OkStatus();
}

absl::Status RenderImage(const ImageOptions& options, OpenImage& image,
                         Rng& rng, const ImageOutput& out) {
  STOKER_ASSIGN_OR_RETURN(const ImagePlan plan,
                          PlanImage(options, image.header(), rng));
  STOKER_RETURN_IF_ERROR(CheckImageOutput(options, plan.view, out));
  if (options.ids) {
    STOKER_RETURN_IF_ERROR(CheckHoldsIds(image.header(), options.depth));
  }
  thread_local ImageScratch scratch;
  absl::Status status;
  try {
    status = RunImagePlan(plan, options, image, scratch, out);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError(
        Cat("no memory to decode an image of ", image.header().width, " x ",
            image.header().height, " pixels"));
  }
  scratch.decoded.ReleaseIfLarge();
  scratch.strips.ReleaseIfLarge();
  scratch.narrowed.ReleaseIfLarge();
  return status;
}

absl::Status CheckImageGeometry(const ImageOptions& options) {
  const bool has_size = options.height != 0 || options.width != 0;
  if (has_size && std::min(options.height, options.width) < 1) {
    return OptionError("size", "size needs a height and a width of at least 1");
  }
  if (options.max_pixels < 1) {
    return OptionError("max_pixels", "max_pixels must be at least 1");
  }
  STOKER_RETURN_IF_ERROR(
      BlameOption(CheckImageSize("size asks for", options.width, options.height,
                                 options.max_pixels),
                  {"size"}));
  if (options.crop != ImageCrop::kNone && !has_size) {
    return OptionError("crop", "crop needs a size, such as size=224");
  }
  if (options.resize < 0 || options.resize > kMaxImageSide) {
    return OptionError("resize",
                       Cat("resize must be from 1 to ", kMaxImageSide));
  }
  if (options.resize > 0 && has_size && options.crop != ImageCrop::kCenter) {
    return OptionError("resize",
                       "resize and size go together only with crop=center");
  }
  if (options.resize > 0 &&
      options.resize < std::max(options.height, options.width)) {
    return OptionError("resize",
                       Cat("resize (", options.resize,
                           ") must be at least the size that is cropped"));
  }
  return absl::OkStatus();
}

// The comparisons are written so that a NaN gives false.
bool IsRangeWithin(const std::array<double, 2>& range, double low,
                   double high) {
  return range[0] > low && range[0] <= range[1] && range[1] <= high;
}

absl::Status CheckImageNumbers(const ImageOptions& options) {
  if (!IsRangeWithin(options.crop_area, 0, 1)) {
    return OptionError(
        "crop_area",
        "crop_area needs a least and a greatest share, above 0 and up to 1");
  }
  if (!IsRangeWithin(options.crop_ratio, 1.0 / kMaxImageSide, kMaxImageSide)) {
    return OptionError(
        "crop_ratio",
        "crop_ratio needs a least and a greatest ratio, both above 0");
  }
  if (options.channels != 1 && options.channels != 3)
    return OptionError("channels", "channels must be 1 or 3");
  if (options.depth != 0 && options.depth != 8 && options.depth != 16) {
    return OptionError("depth", "depth must be 8 or 16");
  }
  if (options.ids && (options.normalize.has_value() ||
                      options.filter == ImageFilter::kBicubic)) {
    return OptionError("ids", "ids does not go with normalising or smoothing");
  }
  const ImageNormalization numbers =
      options.normalize.value_or(ImageNormalization());
  for (int channel = 0; channel < 3; ++channel) {
    if (!std::isfinite(numbers.mean[channel]) ||
        !std::isnormal(numbers.stddev[channel]) ||
        numbers.stddev[channel] < 0) {
      return OptionError("std",
                         "normalising needs a finite mean and a std above 0");
    }
    if (options.channels == 1 &&
        (numbers.mean[channel] != numbers.mean[0] ||
         numbers.stddev[channel] != numbers.stddev[0])) {
      return OptionError("channels", "channels=1 needs one mean and one std");
    }
  }
  return absl::OkStatus();
}

}  // namespace

}  // namespace internal

absl::StatusOr<ImageDecoder> ImageDecoder::Create(const ImageOptions& options) {
  STOKER_RETURN_IF_ERROR(internal::CheckImageGeometry(options));
  STOKER_RETURN_IF_ERROR(internal::CheckImageNumbers(options));
  ImageDecoder decoder(options);
  if (options.ids) {
    decoder.options_.filter = ImageFilter::kNearest;
    decoder.options_.channels = 1;
  }
  return decoder;
}

DataType ImageDecoder::type() const { return internal::ImageType(options_); }

std::optional<Shape> ImageDecoder::FixedShape() const {
  if (options_.height == 0) return std::nullopt;
  return internal::ImageShape(options_, options_.height, options_.width);
}

absl::StatusOr<Shape> ImageDecoder::ShapeOf(std::string_view encoded) const {
  Shape shape;
  STOKER_RETURN_IF_ERROR(internal::WithImage(
      encoded, [&](internal::OpenImage& image) -> absl::Status {
        Rng any;
        STOKER_ASSIGN_OR_RETURN(
            const internal::ImagePlan plan,
            internal::PlanImage(options_, image.header(), any));
        shape =
            internal::ImageShape(options_, plan.view.y.size, plan.view.x.size);
        return absl::OkStatus();
      }));
  return shape;
}

absl::Status ImageDecoder::Decode(std::string_view encoded, Rng& rng,
                                  ImageOutput out) const {
  return internal::WithImage(encoded, [&](internal::OpenImage& image) {
    return internal::RenderImage(options_, image, rng, out);
  });
}

absl::StatusOr<Tensor> ImageDecoder::Decode(std::string_view encoded,
                                            Rng& rng) const {
  STOKER_ASSIGN_OR_RETURN(const Shape shape, ShapeOf(encoded));
  STOKER_ASSIGN_OR_RETURN(Tensor image, Tensor::Allocate(type(), shape));
  STOKER_RETURN_IF_ERROR(Decode(
      encoded, rng, internal::ImageOutputIn(image, 0, image.num_elements())));
  return image;
}

absl::Status ImageDecoder::Transform(std::span<const uint8_t> rgb, int height,
                                     int width, Rng& rng,
                                     ImageOutput out) const {
  if (height < 1 || width < 1 || rgb.size() != size_t{3} * height * width) {
    return internal::InvalidArgument(rgb.size(), " bytes are no image of ",
                                     height, " x ", width, " x 3");
  }
  if (options_.ids) {
    return internal::InvalidArgument(
        "RGB holds no ids; use ImageFilter::kNearest");
  }
  internal::RawImage image(rgb.data(), height, width);
  return internal::RenderImage(options_, image, rng, out);
}

}  // namespace stoker
