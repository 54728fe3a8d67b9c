// The transform that decodes blobs of encoded images straight into the batch.

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/strings/str_join.h>

#include "data_workers/readers/images/transforms/geometry.h"
#include "data_workers/readers/images/transforms/image_blob.h"
#include "data_workers/readers/images/transforms/image_output.h"
#include "data_workers/readers/storage/environment.h"
#include "stoker/images.h"
#include "stoker/transform.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

std::string ImageShapeBlob(std::string_view blob) {
  return Cat(blob, ":shape");
}

int64_t ValuesInImage(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies());
}

// Decodes one blob's images in one call. Allocate makes the output tensor,
// Decode writes each image to a row, and Finish accounts for skipped images.
class ImageColumn {
 public:
  ImageColumn(const ImageBlob& blob, const Samples& in, bool ragged)
      : blob_(blob),
        decoder_(blob.decoder),
        in_(in),
        ragged_(ragged),
        rank_(decoder_.options().ids ? 2 : 3) {}

  const ImageBlob& blob() const { return blob_; }

  // If the options fix no size, this reads every image's header for its shape.
  // An image with a bad header gets no room, and Decode then reports the error.
  absl::Status Allocate(Chunk& out) {
    const int64_t count = in_.size();
    encoded_ = &in_[blob_.name];
    if (count > 0 && (encoded_->type() != DataType::kBytes ||
                      encoded_->num_elements() != encoded_->dim(0))) {
      return InvalidArgument("blob ", Quoted(blob_.name), " holds ",
                             encoded_->Describe(), ", not an image's bytes");
    }
    std::optional<Shape> shape = decoder_.FixedShape();
    if (!shape.has_value()) {
      for (int64_t i = 0; i < count; ++i) {
        const absl::StatusOr<std::string_view> bytes = Bytes(i);
        const absl::StatusOr<Shape> own = decoder_.ShapeOf(bytes.value_or(""));
        if (!own.ok() && !IsFaultOfRecord(own.status())) return own.status();
        shapes_.push_back(own.value_or(Shape(rank_)));
      }
      if (ragged_) return AllocateRagged(out);
      STOKER_ASSIGN_OR_RETURN(shape, CommonShape());
    }
    row_values_ = ValuesInImage(*shape);
    shape->insert(shape->begin(), count);
    STOKER_ASSIGN_OR_RETURN(
        images_, out.TryAllocate(blob_.name, decoder_.type(), *shape));
    return absl::OkStatus();
  }

  absl::Status ReadHeader(int64_t sample, ImageHeader& header) const {
    STOKER_ASSIGN_OR_RETURN(const std::string_view bytes, Bytes(sample));
    return WithImage(bytes, [&](OpenImage& image) {
      header = image.header();
      return absl::OkStatus();
    });
  }

  // Decodes input `sample` into output `row`. Rows must come in order. After a
  // sample is skipped, its row is written again.
  absl::Status Decode(int64_t sample, int64_t row, bool is_mask) {
    STOKER_ASSIGN_OR_RETURN(const std::string_view bytes, Bytes(sample));
    int64_t first = row * row_values_;
    int64_t count = row_values_;
    if (ragged_) {
      const std::span<int64_t> offsets = images_->mutable_list_offsets();
      first = offsets[row];
      count = ValuesInImage(shapes_[sample]);
      offsets[row + 1] = first + count;
      std::ranges::copy(shapes_[sample], &dims_[rank_ * row]);
    }
    Rng rng = in_.rng(sample);
    return (is_mask ? blob_.mask_decoder : decoder_)
        .Decode(bytes, rng, ImageOutputIn(*images_, first, count));
  }

  // In a ragged tensor, this gives the room of skipped images to the unused
  // rows at the end, so that the offsets stay valid.
  void Finish(int64_t rows) {
    if (!ragged_ || rows == in_.size()) return;
    std::ranges::fill(images_->mutable_list_offsets().subspan(rows + 1),
                      images_->num_values());
  }

 private:
  absl::StatusOr<std::string_view> Bytes(int64_t sample) const {
    if (!encoded_->is_ragged()) return encoded_->String(sample);
    const auto [begin, end] = encoded_->ListRange(sample);
    if (end - begin == 1) return encoded_->String(begin);
    return InvalidArgument("it has ", end - begin, " values, not one image");
  }

  // Returns the shape that all readable images share. A difference is no one
  // image's fault, so it fails the call and no record is skipped.
  absl::StatusOr<Shape> CommonShape() const {
    std::optional<int64_t> first;
    for (int64_t i = 0; i < in_.size(); ++i) {
      if (ValuesInImage(shapes_[i]) == 0) continue;
      if (!first.has_value()) first = i;
      if (shapes_[i] == shapes_[*first]) continue;
      return FailedPrecondition(
          "images of different sizes cannot be in one batch: ",
          in_.Describe(*first), " is ", ShapeToString(shapes_[*first]), " and ",
          in_.Describe(i), " is ", ShapeToString(shapes_[i]),
          "; set option size (such as size=224 with crop=center), or "
          "ragged=true to keep each one's own");
    }
    return first.has_value() ? shapes_[*first] : Shape(rank_);
  }

  absl::Status AllocateRagged(Chunk& out) {
    int64_t total = 0;
    for (const Shape& shape : shapes_) total += ValuesInImage(shape);
    STOKER_ASSIGN_OR_RETURN(
        images_, out.TryAllocate(blob_.name, TensorLayout{decoder_.type(),
                                                          {in_.size()},
                                                          /*ragged=*/true,
                                                          total}));
    images_->mutable_list_offsets()[0] = 0;
    STOKER_ASSIGN_OR_RETURN(
        dims_,
        out.TryAdd<int64_t>(ImageShapeBlob(blob_.name), {in_.size(), rank_}));
    return absl::OkStatus();
  }

  const ImageBlob& blob_;
  const ImageDecoder& decoder_;
  const Samples& in_;
  const bool ragged_;
  const int rank_;  // Of one image.
  const Tensor* encoded_ = nullptr;
  // Each sample's shape, if the options fix no size.
  std::vector<Shape> shapes_;
  Tensor* images_ = nullptr;
  int64_t row_values_ = 0;
  std::span<int64_t> dims_;
};

absl::Status InField(const absl::Status& error, const Samples& in,
                     int64_t sample, const ImageColumn& column) {
  return Annotate(
      error, Cat(in.Describe(sample), ", field ", Quoted(column.blob().name)));
}

absl::Status ReadHeaders(std::span<const ImageColumn> columns,
                         const Samples& in, int64_t sample,
                         std::span<SampleImage> images) {
  for (size_t i = 0; i < columns.size(); ++i) {
    const absl::Status status = columns[i].ReadHeader(sample, images[i].header);
    if (!status.ok()) return InField(status, in, sample, columns[i]);
  }
  return absl::OkStatus();
}

absl::Status DecodeSample(std::span<ImageColumn> columns, const Samples& in,
                          int64_t sample, int64_t row,
                          std::span<const SampleImage> images) {
  if (const absl::Status status = CheckMasksFit(images); !status.ok()) {
    return Annotate(status, in.Describe(sample));
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    const absl::Status status =
        columns[i].Decode(sample, row, images[i].is_mask);
    if (!status.ok()) return InField(status, in, sample, columns[i]);
  }
  return absl::OkStatus();
}

absl::Status DecodeColumns(std::span<ImageColumn> columns, FetchContext& ctx,
                           const Samples& in, Chunk& out) {
  absl::InlinedVector<SampleImage, 4> images;
  for (ImageColumn& column : columns) {
    STOKER_RETURN_IF_ERROR(column.Allocate(out));
    images.push_back({&column.blob()});
  }
  const bool may_have_masks =
      images.size() != 1 || images[0].blob->role != ImageBlob::Role::kUnknown;
  int64_t rows = 0;
  for (int64_t i = 0; i < in.size(); ++i) {
    if (ctx.cancelled()) return ReadingStopped();
    absl::Status status;
    if (may_have_masks) status = ReadHeaders(columns, in, i, images);
    if (may_have_masks && status.ok()) {
      // A doubt lies in the options, so no record is skipped for it.
      const absl::Status doubt = FindMasks(images);
      if (!doubt.ok()) return Annotate(doubt, in.Describe(i));
    }
    if (status.ok()) status = DecodeSample(columns, in, i, rows, images);
    if (status.ok()) {
      ++rows;
    } else {
      if (!IsFaultOfRecord(status)) return status;
      STOKER_RETURN_IF_ERROR(ctx.SkipBadRecord(i, status));
    }
  }
  for (ImageColumn& column : columns) column.Finish(rows);
  return absl::OkStatus();
}

// Saved states hold a digest of this text, so it must not change: a new option
// adds to it only where it is set. It leaves out `max_pixels` and a depth of 8,
// since an error may ask the user to set them and resume.
std::string FingerprintText(const ImageOptions& options) {
  std::string text =
      Cat(" size=", options.height, "x", options.width,
          " resize=", options.resize, " channels=", options.channels);
  const auto add_exactly = [&](const auto& numbers) {
    for (const double number : numbers)
      text += Cat(" ", std::bit_cast<uint64_t>(number));
  };
  if (options.crop == ImageCrop::kCenter) text += " crop=center";
  if (options.crop == ImageCrop::kRandom) {
    text += " crop=random";
    add_exactly(options.crop_area);
    add_exactly(options.crop_ratio);
  }
  if (options.normalize) {
    text += " normalize";
    add_exactly(options.normalize->mean);
    add_exactly(options.normalize->stddev);
  }
  if (options.filter == ImageFilter::kBicubic) text += " bicubic";
  if (IsPlanar(options)) text += " chw";
  if (options.flip) text += " flip";
  if (options.exif) text += " exif";
  if (options.reduced_decode) text += " reduced_decode";
  if (options.filter == ImageFilter::kNearest) text += " nearest";
  if (options.ids) text += " ids";
  if (options.depth == 16) text += " depth=16";
  return text;
}

}  // namespace
}  // namespace internal

absl::StatusOr<DataSource> DecodeImages(
    DataSource source, const std::vector<std::string>& blobs,
    const ImageOptions& options, ImageBatching batching,
    const std::map<std::string, ImageBlobOptions>& blob_options) {
  STOKER_ASSIGN_OR_RETURN(const ImageDecoder decoder,
                          ImageDecoder::Create(options));
  const bool ragged = batching == ImageBatching::kRagged;
  if (ragged && decoder.FixedShape().has_value()) {
    return internal::InvalidArgument("images with a size are not ragged");
  }
  Transform transform = {.name = "decode", .inputs = blobs, .outputs = blobs};
  const std::string shared = internal::FingerprintText(decoder.options());
  std::string text = absl::StrJoin(blobs, ",") + shared;
  std::vector<internal::ImageBlob> images;
  std::map<std::string, ImageBlobOptions> unused = blob_options;
  for (const std::string& blob : blobs) {
    STOKER_ASSIGN_OR_RETURN(
        internal::ImageBlob image,
        internal::ImageBlob::Create(blob, options, unused[blob]));
    unused.erase(blob);
    const std::string own = internal::FingerprintText(image.decoder.options());
    if (own != shared) text += internal::Cat("; ", blob, own);
    images.push_back(std::move(image));
    if (ragged) transform.outputs.push_back(internal::ImageShapeBlob(blob));
  }
  if (!unused.empty()) {
    return internal::InvalidArgument("blob ",
                                     internal::Quoted(unused.begin()->first),
                                     " has options, but is not decoded");
  }
  transform.fingerprint = HashBytes(text);
  transform.apply = [images = std::move(images), ragged](
                        FetchContext& ctx, const Samples& in, Chunk& out) {
    absl::InlinedVector<internal::ImageColumn, 4> columns;
    for (const internal::ImageBlob& blob : images) {
      columns.emplace_back(blob, in, ragged);
    }
    return internal::DecodeColumns(columns, ctx, in, out);
  };
  return Apply(std::move(source), std::move(transform));
}

}  // namespace stoker
