// Pooling, normalisation, softmax, cross-entropy and accuracy.

#include "gpu/backend/device_backend.h"
#include "gpu/backend/operands.h"

namespace stoker::internal::gpu {
namespace {

kernels::PoolCall PoolCallOf(const PoolArgs& args, const Tensor& y,
                             Tensor& out) {
  const auto along = [&](int i) {
    const WindowAxis& axis = args.window[i];
    return kernels::PoolAxis{args.x.dim(2 + i), y.dim(2 + i),  axis.size,
                             axis.stride,       axis.dilation, axis.pad_begin,
                             axis.pad_end};
  };
  return {.x = ValuesIn(args.x),
          .planes = y.dim(0) * y.dim(1),
          .rows = along(0),
          .columns = along(1),
          .maximum = args.mode == PoolMode::kMax,
          .counts_padding = args.mode == PoolMode::kAverageWithPadding,
          .out = ValuesOut(out)};
}

kernels::BatchNormCall BatchNormCallOf(const BatchNormArgs& args, Tensor* out) {
  return {.x = ValuesIn(args.x),
          .scale = ValuesIn(args.scale),
          .mean = ValuesIn(args.mean),
          .variance = ValuesIn(args.variance),
          .lines = LinesAlong(args.x, 1),
          .real_samples = args.real_samples,
          .epsilon = args.epsilon,
          .out = ValuesOut(out)};
}

kernels::RowNormCall RowNormCallOf(const RowNormArgs& args, Tensor& out) {
  return {.x = ValuesIn(args.x),
          .rows = args.x.dim(0),
          .width = args.x.dim(1),
          .epsilon = args.epsilon,
          .center = args.center,
          .out = ValuesOut(out)};
}

kernels::LabelCall LabelCallOf(kernels::LabelCall::Task task,
                               const LabelArgs& args, LossReduction reduction) {
  const kernels::Lines lines = LinesAlong(args.scores, 1);
  return {.task = task,
          .scores = ValuesIn(args.scores),
          .lines = lines,
          .labels = TypedIn(args.labels),
          .real_lines = args.real_samples * lines.inner,
          .class_weights = ValuesIn(args.class_weights),
          .ignores = args.ignored_label.has_value(),
          .ignored_label = args.ignored_label.value_or(0),
          .mean = reduction == LossReduction::kMean};
}

}  // namespace

absl::Status DeviceBackend::Pool(const PoolArgs& args, Tensor& out) {
  return Run("Pool", PoolCallOf(args, out, out));
}

absl::Status DeviceBackend::PoolGradient(const PoolArgs& args, const Tensor& dy,
                                         bool relu, Tensor& out) {
  kernels::PoolCall call = PoolCallOf(args, dy, out);
  call.gradient = true;
  call.dy = ValuesIn(dy);
  call.relu = relu;
  return Run("PoolGradient", call);
}

absl::Status DeviceBackend::BatchNorm(const BatchNormArgs& args,
                                      const Tensor& bias,
                                      const RunningStatistics& running,
                                      Tensor& out) {
  kernels::BatchNormCall call = BatchNormCallOf(args, &out);
  call.bias = ValuesIn(bias);
  call.running_mean = ValuesOut(running.mean);
  call.running_variance = ValuesOut(running.variance);
  call.momentum = running.momentum;
  call.unbiased = running.unbiased;
  return Run("BatchNorm", call);
}

absl::Status DeviceBackend::BatchNormGradient(const BatchNormArgs& args,
                                              const Tensor& dy,
                                              const LayerGradients& out) {
  kernels::BatchNormCall call = BatchNormCallOf(args, out.x);
  call.gradient = true;
  call.dy = ValuesIn(dy);
  call.dscale = ValuesOut(out.weights);
  call.dbias = ValuesOut(out.bias);
  return Run("BatchNormGradient", call);
}

absl::Status DeviceBackend::RowNorm(const RowNormArgs& args, Tensor& out,
                                    Tensor* mean, Tensor* inverse_deviation) {
  kernels::RowNormCall call = RowNormCallOf(args, out);
  call.mean = ValuesOut(mean);
  call.inverse_deviation = ValuesOut(inverse_deviation);
  return Run("RowNorm", call);
}

absl::Status DeviceBackend::RowNormGradient(const RowNormArgs& args,
                                            const Tensor& dy, Tensor& out) {
  kernels::RowNormCall call = RowNormCallOf(args, out);
  call.dy = ValuesIn(dy);
  return Run("RowNormGradient", call);
}

absl::Status DeviceBackend::Softmax(const Tensor& x, int axis, bool logarithm,
                                    Tensor& out) {
  return Run("Softmax", kernels::SoftmaxCall{ValuesIn(x), LinesAlong(x, axis),
                                             logarithm, ValuesOut(out)});
}

absl::Status DeviceBackend::CrossEntropy(const LabelArgs& args,
                                         LossReduction reduction, Tensor& loss,
                                         Tensor* sum) {
  kernels::LabelCall call =
      LabelCallOf(kernels::LabelCall::kLoss, args, reduction);
  (reduction == LossReduction::kNone ? call.each : call.reduced) =
      ValuesOut(loss);
  call.sum = ValuesOut(sum);
  return RunChecked("CrossEntropy", call);
}

absl::Status DeviceBackend::CrossEntropyGradient(const LabelArgs& args,
                                                 LossReduction reduction,
                                                 const Tensor& dloss,
                                                 Tensor& out) {
  kernels::LabelCall call =
      LabelCallOf(kernels::LabelCall::kLossGradient, args, reduction);
  call.dloss = ValuesIn(dloss);
  call.dloss_for_each = reduction == LossReduction::kNone;
  call.dscores = ValuesOut(out);
  return RunChecked("CrossEntropyGradient", call);
}

absl::Status DeviceBackend::Accuracy(const LabelArgs& args, Tensor& share,
                                     Tensor* correct) {
  kernels::LabelCall call =
      LabelCallOf(kernels::LabelCall::kAccuracy, args, LossReduction::kMean);
  call.reduced = ValuesOut(share);
  call.count = ValuesOut<int64_t>(correct);
  return RunChecked("Accuracy", call);
}

}  // namespace stoker::internal::gpu
