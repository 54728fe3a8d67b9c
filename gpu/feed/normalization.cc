#include "gpu/feed/normalization.h"

#include <algorithm>
#include <cmath>

#include "workspace/base/errors.h"

namespace stoker::internal::gpu {

absl::Status CheckNormalization(const DeviceNormalization& normalization) {
  for (const auto* values : {&normalization.mean, &normalization.stddev}) {
    if (values->empty() || values->size() > kMostImageChannels) {
      return InvalidArgument("`mean` and `stddev` take 1 to ",
                             kMostImageChannels, " values, not ",
                             values->size());
    }
    if (!std::ranges::all_of(*values,
                             [](float x) { return std::isfinite(x); })) {
      return InvalidArgument("`mean` and `stddev` must be finite");
    }
  }
  if (*std::ranges::min_element(normalization.stddev) <= 0) {
    return InvalidArgument("`stddev` must be positive");
  }
  return absl::OkStatus();
}

absl::StatusOr<NormalizeArgs> PlanNormalization(const DeviceNormalization& how,
                                                const Tensor& images,
                                                Shape& shape) {
  if (images.type() != DataType::kUint8 || images.is_ragged() ||
      images.rank() < 2 || !images.device().is_cpu()) {
    return InvalidArgument(
        "only uint8 images on the host can be normalised, not ",
        images.Describe());
  }
  shape = images.shape();
  if (how.channels_last) {
    std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  }
  NormalizeArgs args = {.images = shape[0],
                        .channels = shape[1],
                        .pixels = 1,
                        .channels_last = how.channels_last};
  for (size_t axis = 2; axis < shape.size(); ++axis) args.pixels *= shape[axis];
  for (const auto* values : {&how.mean, &how.stddev}) {
    if (values->size() == 1 || std::ssize(*values) == args.channels) continue;
    return InvalidArgument(images.Describe(), " has ", args.channels,
                           " channels, but is normalised with ", values->size(),
                           " values");
  }
  for (size_t c = 0; c < kMostImageChannels; ++c) {
    const double mean = how.mean[std::min(c, how.mean.size() - 1)];
    const double stddev = how.stddev[std::min(c, how.stddev.size() - 1)];
    args.scale[c] = static_cast<float>(1 / (255 * stddev));
    args.shift[c] = static_cast<float>(-mean / stddev);
  }
  return args;
}

}  // namespace stoker::internal::gpu
