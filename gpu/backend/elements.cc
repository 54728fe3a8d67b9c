// Primitives that move, convert, map and fold elements.

#include <algorithm>
#include <cmath>

#include "gpu/backend/device_backend.h"
#include "gpu/backend/operands.h"

namespace stoker::internal::gpu {
namespace {

absl::StatusOr<kernels::Picks> PicksOf(const IndexArgs& args, DataType type) {
  const Shape& table = args.table_shape;
  const Tensor& indices = args.indices;
  if (indices.dim(3) > kernels::kMostAxes) return TooManyAxes();
  kernels::Picks picks{.indices = ValuesIn<int64_t>(indices),
                       .outer = table.front(),
                       .count = indices.dim(1),
                       .inner = table.back(),
                       .index_outer = indices.dim(0),
                       .index_inner = indices.dim(2),
                       .axes = static_cast<int>(indices.dim(3)),
                       .rows = SizeBetween(table, 1, table.size() - 1),
                       .element_bytes = static_cast<int>(DataTypeSize(type))};
  std::copy_n(table.begin() + 1, picks.axes, picks.sizes);
  return picks;
}

}  // namespace

absl::Status DeviceBackend::CopyStrided(const Shape& shape, const Tensor& x,
                                        const StridedBlock& from, Tensor& out,
                                        const StridedBlock& to) {
  if (SizeFrom(shape, 0) == 0) return absl::OkStatus();
  const auto bytes = static_cast<int>(DataTypeSize(x.type()));
  kernels::CopyCall call{.from = ValuesIn<char>(x) + from.offset * bytes,
                         .to = ValuesOut<char>(out) + to.offset * bytes,
                         .element_bytes = bytes};
  STOKER_ASSIGN_OR_RETURN(call.walk,
                          WalkOf<2>(shape, {from.strides, to.strides}));
  return Run("CopyStrided", call);
}

absl::Status DeviceBackend::Gather(const IndexArgs& args, const Tensor& table,
                                   Tensor& picked) {
  STOKER_ASSIGN_OR_RETURN(const kernels::Picks picks,
                          PicksOf(args, table.type()));
  return RunChecked("Gather", kernels::GatherCall{picks, table.data(),
                                                  picked.mutable_data()});
}

absl::Status DeviceBackend::Scatter(const IndexArgs& args, const Tensor& picked,
                                    std::optional<MapOp> combine,
                                    Tensor& table) {
  STOKER_ASSIGN_OR_RETURN(const kernels::Picks picks,
                          PicksOf(args, table.type()));
  return RunChecked(
      "Scatter",
      kernels::ScatterCall{picks, picked.data(), table.mutable_data(),
                           combine.has_value(), combine.value_or(MapOp::kAdd)});
}

absl::Status DeviceBackend::Iota(Tensor& out) {
  return Run("Iota",
             kernels::FillCall{0, 1, out.num_elements(), TypedOut(out)});
}

absl::Status DeviceBackend::Fill(double value, Tensor& out) {
  if (value == 0 && !std::signbit(value)) {
    STOKER_RETURN_IF_ERROR(Admit());
    return stream_->SetBytesAsync(out.mutable_data(), 0, out.num_bytes());
  }
  return Run("Fill",
             kernels::FillCall{value, 0, out.num_elements(), TypedOut(out)});
}

absl::Status DeviceBackend::Cast(const Tensor& x, Tensor& out) {
  if (x.type() == out.type()) return Copy(x, out);
  if (x.type() == DataType::kUint8 && out.type() == DataType::kFloat32) {
    return Rescale(x, 1, 0, out);
  }
  return Run("Cast",
             kernels::CastCall{TypedIn(x), KernelType(WideType(x.type())),
                               x.num_elements(), TypedOut(out)});
}

absl::Status DeviceBackend::Rescale(const Tensor& x, float scale, float shift,
                                    Tensor& out) {
  return Run("Rescale", kernels::RescaleCall{TypedIn(x), scale, shift,
                                             x.num_elements(), ValuesOut(out)});
}

absl::Status DeviceBackend::Map(const MapArgs& args, Tensor& out) {
  kernels::MapCall call{.op = args.op,
                        .alpha = args.alpha,
                        .beta = args.beta,
                        .gradient = args.gradient,
                        .wide = KernelType(MapType(args)),
                        .out = TypedOut(out)};
  const std::array<const Tensor*, 3> inputs = {args.a, args.b, args.c};
  std::array<Shape, 3> strides;
  for (size_t i = 0; i < inputs.size(); ++i) {
    strides[i].assign(out.rank(), 0);
    if (inputs[i] == nullptr) continue;
    call.inputs[i] = TypedIn(*inputs[i]);
    strides[i] = BroadcastStrides(inputs[i]->shape(), out.rank());
  }
  STOKER_ASSIGN_OR_RETURN(call.walk, WalkOf<3>(out.shape(), strides));
  return Run("Map", call);
}

absl::Status DeviceBackend::AddBias(const Tensor* bias, int64_t inner,
                                    bool relu, Tensor& out) {
  if (out.num_elements() == 0) return absl::OkStatus();
  if (bias == nullptr) {
    return relu ? Map({MapOp::kRelu, &out}, out) : absl::OkStatus();
  }
  const int64_t width = bias->num_elements();
  kernels::MapCall call{.op = MapOp::kAdd,
                        .relu = relu,
                        .inputs = {TypedIn(out), TypedIn(*bias)},
                        .out = TypedOut(out)};
  STOKER_ASSIGN_OR_RETURN(
      call.walk, WalkOf<3>({out.num_elements() / (width * inner), width, inner},
                           {Shape{width * inner, inner, 1}, Shape{0, 1, 0},
                            Shape{0, 0, 0}}));
  return Run("a bias", call);
}

absl::Status DeviceBackend::Dropout(const DropoutArgs& args, Tensor& out,
                                    Tensor* mask) {
  return RunChecked("Dropout",
                    kernels::DropoutCall{.x = ValuesIn(args.x),
                                         .ratio = ValuesIn(args.ratio),
                                         .step = ValuesIn<int64_t>(args.step),
                                         .key = args.key,
                                         .first_element = args.first_element,
                                         .count = out.num_elements(),
                                         .out = ValuesOut(out),
                                         .mask = ValuesOut<bool>(mask)});
}

absl::Status DeviceBackend::ReduceSum(const Tensor& x, const Shape& kept,
                                      float factor, Tensor& out) {
  if (x.num_elements() == 0) return Fill(0, out);
  Shape summed = x.shape();
  for (size_t axis = 0; axis < kept.size(); ++axis) summed[axis] /= kept[axis];
  const Shape strides = BroadcastStrides(x.shape(), x.rank());
  kernels::SumCall call{
      .x = ValuesIn(x), .factor = factor, .out = ValuesOut(out)};
  STOKER_ASSIGN_OR_RETURN(call.kept, WalkOf<1>(kept, {strides}));
  STOKER_ASSIGN_OR_RETURN(call.summed, WalkOf<1>(summed, {strides}));
  return Run("ReduceSum", call);
}

absl::Status DeviceBackend::Reduce(FoldOp op, const Tensor& x, Tensor& out) {
  return Run("Reduce",
             kernels::ReduceCall{op, TypedIn(x), KernelType(WideType(x.type())),
                                 LinesAlong(x, 1), TypedOut(out)});
}

absl::Status DeviceBackend::RunningSum(const Tensor& x, bool exclusive,
                                       bool reverse, Tensor& out) {
  return Run("RunningSum",
             kernels::RunningSumCall{TypedIn(x), KernelType(WideType(x.type())),
                                     LinesAlong(x, 1), exclusive, reverse,
                                     TypedOut(out)});
}

absl::Status DeviceBackend::SortOrder(const Tensor& x, bool descending,
                                      Tensor& out) {
  return Run(
      "SortOrder",
      kernels::SortCall{TypedIn(x), KernelType(WideType(x.type())),
                        LinesAlong(x, 1), descending, ValuesOut<int64_t>(out)});
}

}  // namespace stoker::internal::gpu
