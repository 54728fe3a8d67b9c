// Convolutions. They are padded and split as needed to meet cuDNN's limits.

#include <algorithm>

#include "gpu/backend/device_backend.h"
#include "gpu/backend/operands.h"

namespace stoker::internal::gpu {

// One convolution whose tensors are not empty. Where cuDNN cannot pad as the
// window asks, it is given a padded copy of x.
class DeviceBackend::Convolution {
 public:
  Convolution(DeviceBackend& backend, const ConvArgs& args, const Tensor& y)
      : backend_(backend),
        args_(args),
        x_shape_(args.x.shape()),
        y_shape_(y.shape()) {
    Shape covered = x_shape_;
    for (int i = 0; i < 2; ++i) {
      const WindowAxis& axis = args.window[i];
      const int64_t reach = (axis.size - 1) * axis.dilation + 1;
      const int64_t room = x_shape_[2 + i] + 2 * axis.pad_begin - reach;
      // cuDNN pads both sides alike. Padding is all zeros, so a different
      // padding at the end matters only if it changes the size of y.
      needs_padded_copy_ = needs_padded_copy_ || axis.pad_begin >= reach ||
                           room < 0 ||
                           room / axis.stride + 1 != y_shape_[2 + i];
      covered[2 + i] = (y_shape_[2 + i] - 1) * axis.stride + reach;
    }
    if (needs_padded_copy_) x_shape_ = covered;
  }

  // Returns x, or a padded copy of it if cuDNN needs one.
  absl::StatusOr<Tensor> Input() {
    if (!needs_padded_copy_) return args_.x;
    STOKER_ASSIGN_OR_RETURN(Tensor padded, AllocatePadded());
    STOKER_RETURN_IF_ERROR(backend_.Fill(0, padded));
    STOKER_RETURN_IF_ERROR(backend_.CopyStrided(Overlap(), args_.x, InImage(),
                                                padded, InPadded()));
    return padded;
  }

  absl::Status InputGradient(const Tensor& dy, Tensor& dx) {
    if (!needs_padded_copy_)
      return Run(ConvPass::kInput, args_.weights, dy, dx);
    STOKER_ASSIGN_OR_RETURN(Tensor padded, AllocatePadded());
    STOKER_RETURN_IF_ERROR(Run(ConvPass::kInput, args_.weights, dy, padded));
    STOKER_RETURN_IF_ERROR(backend_.Fill(0, dx));
    return backend_.CopyStrided(Overlap(), padded, InPadded(), dx, InImage());
  }

  // cuDNN's sizes are ints, and its scratch memory grows with the batch, so a
  // large batch is split into parts. The split depends only on the shapes.
  absl::Status Run(ConvPass pass, const Tensor& first, const Tensor& second,
                   Tensor& out) {
    const int64_t x_step = SizeFrom(x_shape_, 1);
    const int64_t y_step = SizeFrom(y_shape_, 1);
    const int64_t most = backend_.most_convolved_values_;
    int64_t part = most / std::max(x_step, y_step);
    if (part == 0 || args_.weights.num_elements() > most) {
      return absl::UnimplementedError(
          Cat("cuDNN takes at most ", most,
              " values in one image or in the weights"));
    }
    const int64_t first_step = pass == ConvPass::kInput ? 0 : x_step;
    const int64_t second_step = pass == ConvPass::kForward ? 0 : y_step;
    const int64_t out_step = pass == ConvPass::kForward ? y_step
                             : pass == ConvPass::kInput ? x_step
                                                        : 0;
    for (int64_t done = 0; done < x_shape_[0];) {
      part = std::min(part, x_shape_[0] - done);
      STOKER_RETURN_IF_ERROR(backend_.Admit());
      STOKER_ASSIGN_OR_RETURN(
          const bool queued,
          backend_.dnn_.Convolve(ProblemOf(pass, part, done > 0),
                                 {ValuesIn(first) + done * first_step,
                                  ValuesIn(second) + done * second_step,
                                  ValuesOut(out) + done * out_step}));
      if (queued) {
        done += part;
      } else {
        part = kernels::DivideUp(part, 2);
      }
    }
    return absl::OkStatus();
  }

 private:
  ConvProblem ProblemOf(ConvPass pass, int64_t samples,
                        bool is_later_part) const {
    ConvProblem problem{
        .pass = pass,
        .accumulate = is_later_part && pass == ConvPass::kWeights,
        .groups = static_cast<int>(args_.groups)};
    for (int i = 0; i < 4; ++i) {
      problem.x[i] = static_cast<int>(i == 0 ? samples : x_shape_[i]);
      problem.y[i] = static_cast<int>(i == 0 ? samples : y_shape_[i]);
      problem.weights[i] = static_cast<int>(args_.weights.dim(i));
    }
    for (int i = 0; i < 2; ++i) {
      const WindowAxis& axis = args_.window[i];
      problem.padding[i] =
          needs_padded_copy_ ? 0 : static_cast<int>(axis.pad_begin);
      // A stride beyond the padded image is never taken, and is clamped so that
      // it fits an int.
      problem.stride[i] = static_cast<int>(
          std::min(axis.stride, x_shape_[2 + i] + 2 * problem.padding[i]));
      problem.dilation[i] = axis.size > 1 ? static_cast<int>(axis.dilation) : 1;
    }
    return problem;
  }

  absl::StatusOr<Tensor> AllocatePadded() const {
    return Tensor::Allocate(DataType::kFloat32, x_shape_, &backend_.pool());
  }

  // The shape of the part of x that the padded copy holds. InImage and InPadded
  // say where that part lies in x and in the copy.
  Shape Overlap() const {
    Shape shape = args_.x.shape();
    for (int i = 0; i < 2; ++i) {
      shape[2 + i] = std::clamp<int64_t>(
          x_shape_[2 + i] - args_.window[i].pad_begin, 0, shape[2 + i]);
    }
    return shape;
  }
  StridedBlock InImage() const {
    return {BroadcastStrides(args_.x.shape(), 4)};
  }
  StridedBlock InPadded() const {
    return {
        BroadcastStrides(x_shape_, 4),
        args_.window[0].pad_begin * x_shape_[3] + args_.window[1].pad_begin};
  }

  DeviceBackend& backend_;
  const ConvArgs& args_;
  Shape x_shape_;
  const Shape& y_shape_;
  bool needs_padded_copy_ = false;
};

namespace {

bool HasProducts(const ConvArgs& args, const Tensor& y) {
  return args.x.num_elements() > 0 && args.weights.num_elements() > 0 &&
         y.num_elements() > 0;
}

}  // namespace

absl::Status DeviceBackend::Conv(const ConvArgs& args, const Tensor* bias,
                                 bool relu, Tensor& out) {
  if (HasProducts(args, out)) {
    Convolution convolution(*this, args, out);
    STOKER_ASSIGN_OR_RETURN(const Tensor x, convolution.Input());
    STOKER_RETURN_IF_ERROR(
        convolution.Run(ConvPass::kForward, x, args.weights, out));
  } else {
    STOKER_RETURN_IF_ERROR(Fill(0, out));
  }
  return AddBias(bias, SizeFrom(out.shape(), 2), relu, out);
}

absl::Status DeviceBackend::ConvGradient(const ConvArgs& args, const Tensor& dy,
                                         const LayerGradients& out) {
  if (out.bias != nullptr) {
    STOKER_RETURN_IF_ERROR(ReduceSum(dy, {1, dy.dim(1), 1, 1}, 1, *out.bias));
  }
  if (!HasProducts(args, dy)) {
    for (Tensor* gradient : {out.weights, out.x}) {
      if (gradient != nullptr) STOKER_RETURN_IF_ERROR(Fill(0, *gradient));
    }
    return absl::OkStatus();
  }
  Convolution convolution(*this, args, dy);
  if (out.weights != nullptr) {
    STOKER_ASSIGN_OR_RETURN(const Tensor x, convolution.Input());
    STOKER_RETURN_IF_ERROR(
        convolution.Run(ConvPass::kWeights, x, dy, *out.weights));
  }
  return out.x != nullptr ? convolution.InputGradient(dy, *out.x)
                          : absl::OkStatus();
}

}  // namespace stoker::internal::gpu
