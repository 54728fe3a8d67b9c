// Turns a feed's options into the arguments of the image normalisation kernel.

#ifndef STOKER_GPU_FEED_NORMALIZATION_H_
#define STOKER_GPU_FEED_NORMALIZATION_H_

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "gpu/feed/image_floats.h"
#include "stoker/device_feed.h"
#include "stoker/tensor.h"

namespace stoker::internal::gpu {

absl::Status CheckNormalization(const DeviceNormalization& normalization);

// Returns the kernel's arguments without `in` and `out`, and sets `shape` to
// the shape of the result.
absl::StatusOr<NormalizeArgs> PlanNormalization(const DeviceNormalization& how,
                                                const Tensor& images,
                                                Shape& shape);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_FEED_NORMALIZATION_H_
