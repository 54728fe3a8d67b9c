// The attributes that convolution and pooling share.

#ifndef STOKER_NETS_OPS_WINDOW_H_
#define STOKER_NETS_OPS_WINDOW_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "stoker/operator.h"

namespace stoker::internal {

// A window over the axes after N and C. Its calls throw Error.
class WindowSettings {
 public:
  explicit WindowSettings(const OpDef& op);

  // Returns the names of the window's attributes together with `others`.
  static std::vector<std::string> AttributesWith(
      std::vector<std::string> others);

  const std::vector<int64_t>& kernel_shape() const { return kernel_shape_; }

  // The shape [N, `channels`, ...] that a window of `sizes` makes of an input.
  SymbolicShape OutputShape(const ShapeContext& context, size_t input,
                            const SymbolicShape& sizes,
                            const Expr& channels) const;
  // These give the window along one axis, and along the last two, with
  // automatic padding resolved. The shapes must have passed OutputShape. A 1-D
  // input counts as an image of height 1.
  WindowAxis Resolve(const Shape& x, std::span<const int64_t> sizes,
                     size_t axis) const;
  Window Resolve(const Shape& x, std::span<const int64_t> sizes) const;

 private:
  enum class Padding { kExplicit, kSameUpper, kSameLower };

  WindowAxis AxisAt(size_t axis, size_t axes) const;

  std::vector<int64_t> kernel_shape_, strides_, dilations_, pads_;
  Padding padding_ = Padding::kExplicit;
  bool round_up_;
};

const TensorSpec& ImageInput(const ShapeContext& context, size_t index);
// [N, C, W] as [N, C, 1, W], [N, C, D, H, W] as [N, C * D, H, W], and
// [N, C, H, W] as it is.
Tensor AsImages(const Tensor& tensor);

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_WINDOW_H_
