#include "nets/ops/window.h"

#include <algorithm>

#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

std::vector<int64_t> IntsFrom(const OpDef& op, std::string_view name,
                              int64_t lowest) {
  constexpr int64_t kHighest = int64_t{1} << 20;
  std::vector<int64_t> values = op.Ints(name);
  for (const int64_t value : values) {
    Require(value >= lowest && value <= kHighest, name, " has ", value,
            ", but its values must be from ", lowest, " to ", kHighest);
  }
  return values;
}

}  // namespace

WindowSettings::WindowSettings(const OpDef& op)
    : kernel_shape_(IntsFrom(op, "kernel_shape", 1)),
      strides_(IntsFrom(op, "strides", 1)),
      dilations_(IntsFrom(op, "dilations", 1)),
      pads_(IntsFrom(op, "pads", 0)),
      round_up_(op.Int("ceil_mode", 0) != 0) {
  const std::string mode = op.String("auto_pad", "NOTSET");
  if (mode == "NOTSET") return;
  Require(std::ranges::count(pads_, 0) == std::ssize(pads_),
          "it has both pads and auto_pad");
  round_up_ = false;
  if (mode == "VALID") return;
  Require(mode == "SAME_UPPER" || mode == "SAME_LOWER", "auto_pad is ",
          Quoted(mode),
          ", but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
  padding_ = mode == "SAME_UPPER" ? Padding::kSameUpper : Padding::kSameLower;
}

std::vector<std::string> WindowSettings::AttributesWith(
    std::vector<std::string> others) {
  others.insert(others.end(),
                {"kernel_shape", "strides", "dilations", "pads", "auto_pad"});
  return others;
}

WindowAxis WindowSettings::AxisAt(size_t axis, size_t axes) const {
  return {.stride = strides_.empty() ? 1 : strides_[axis],
          .dilation = dilations_.empty() ? 1 : dilations_[axis],
          .pad_begin = pads_.empty() ? 0 : pads_[axis],
          .pad_end = pads_.empty() ? 0 : pads_[axes + axis]};
}

SymbolicShape WindowSettings::OutputShape(const ShapeContext& context,
                                          size_t input,
                                          const SymbolicShape& sizes,
                                          const Expr& channels) const {
  const SymbolicShape& x = context.input(input).shape;
  const size_t axes = sizes.size();
  const auto fits = [](const std::vector<int64_t>& values, size_t count) {
    return values.empty() || values.size() == count;
  };
  Require(axes + 2 == x.size() && fits(strides_, axes) &&
              fits(dilations_, axes) && fits(pads_, 2 * axes),
          InputText(context, input), ", so the window, strides and dilations",
          " must have ", x.size() - 2, " values each, and pads twice as many");
  SymbolicShape shape = {x[0], channels};
  for (size_t i = 0; i < axes; ++i) {
    const WindowAxis axis = AxisAt(i, axes);
    const auto strides_in = [&](const Expr& length, bool up) {
      return Expr::FloorDiv(length + (up ? axis.stride - 1 : 0), axis.stride);
    };
    const Expr& length = x[2 + i];
    Expr places = strides_in(length, true);
    if (padding_ == Padding::kExplicit) {
      const Expr slack = length + axis.pad_begin + axis.pad_end -
                         (sizes[i] - 1) * axis.dilation - 1;
      places = strides_in(slack, round_up_) + 1;
      // Rounding up adds no window that starts beyond the image.
      if (round_up_) {
        places = Expr::Min(places, strides_in(length + axis.pad_begin, true));
      }
    }
    RequireInput(MayBePositive(places) && MayBePositive(length), context, input,
                 "be at least as large as the window, with its padding");
    shape.push_back(places);
  }
  return shape;
}

WindowAxis WindowSettings::Resolve(const Shape& x,
                                   std::span<const int64_t> sizes,
                                   size_t axis) const {
  WindowAxis along = AxisAt(axis, sizes.size());
  along.size = sizes[axis];
  if (padding_ == Padding::kExplicit) return along;
  const int64_t length = x[2 + axis];
  const int64_t last_start = (length - 1) / along.stride * along.stride;
  const int64_t total = std::max<int64_t>(
      0, last_start + (along.size - 1) * along.dilation + 1 - length);
  along.pad_begin = (total + (padding_ == Padding::kSameLower ? 1 : 0)) / 2;
  along.pad_end = total - along.pad_begin;
  return along;
}

Window WindowSettings::Resolve(const Shape& x,
                               std::span<const int64_t> sizes) const {
  const size_t last = sizes.size() - 1;
  return {last > 0 ? Resolve(x, sizes, last - 1) : WindowAxis(),
          Resolve(x, sizes, last)};
}

const TensorSpec& ImageInput(const ShapeContext& context, size_t index) {
  const TensorSpec& x = FloatInput(context, index);
  RequireInput(x.rank() == 3 || x.rank() == 4, context, index,
               "be [N, C, H, W] or [N, C, W]");
  return x;
}

Tensor AsImages(const Tensor& tensor) {
  if (tensor.rank() == 4) return tensor;
  if (tensor.rank() == 5) {
    return View(tensor, {tensor.dim(0), tensor.dim(1) * tensor.dim(2),
                         tensor.dim(3), tensor.dim(4)});
  }
  return View(tensor, {tensor.dim(0), tensor.dim(1), 1, tensor.dim(2)});
}

}  // namespace stoker::internal
