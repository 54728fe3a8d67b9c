// Joins runs of samples from several tensors into one.

#ifndef STOKER_DATA_WORKERS_BATCHING_CONCATENATE_H_
#define STOKER_DATA_WORKERS_BATCHING_CONCATENATE_H_

#include <cstdint>
#include <span>
#include <string_view>

#include <absl/status/statusor.h>

#include "stoker/tensor.h"

namespace stoker::internal {

// `count` samples from `begin` on, along the batch axis.
struct TensorRows {
  const Tensor* tensor;
  int64_t begin;
  int64_t count;
};

// Whether two shapes of one rank are the same, leaving out `axis`.
inline bool SameButForAxis(const Shape& a, const Shape& b, size_t axis) {
  const std::span left(a.data(), a.size());
  const int64_t* const right = b.data();
  for (size_t i = 0; i < left.size(); ++i) {
    if (left[i] != right[i] && i != axis) return false;
  }
  return true;
}

// Returns an error if the parts of the blob `name` differ in more than that
// axis.
absl::Status CheckJoinable(std::span<const TensorRows> parts, int axis,
                           std::string_view name);

// The layout of the parts in order along `axis`, followed by `padding` samples.
// There is at least one part, and all have the same type and the same shape but
// for `axis`.
absl::StatusOr<TensorLayout> ConcatenatedLayout(
    std::span<const TensorRows> parts, int axis, int64_t padding);

// Fills `out`, a host tensor of that layout. The padding is zeros, empty lists
// or empty strings.
void Concatenate(std::span<const TensorRows> parts, int axis, int64_t padding,
                 Tensor& out);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_CONCATENATE_H_
