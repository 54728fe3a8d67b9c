// Softmax, cross-entropy and accuracy.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nets/backend/shapes.h"
#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// A tensor as lines of scores along one axis.
class ScoreLines {
 public:
  ScoreLines(const Tensor& scores, int axis)
      : scores_(In(scores)),
        classes_(scores.dim(axis)),
        stride_(SizeFrom(scores.shape(), axis + 1)) {}

  int64_t classes() const { return classes_; }
  int64_t stride() const { return stride_; }
  int64_t cost() const { return 256 + 4 * classes_; }
  int64_t scratch_floats() const { return 2 * classes_; }

  // Returns a line's scores as a contiguous array. Strided scores are copied to
  // the second half of `scratch`.
  const float* Read(int64_t line, float* scratch) const {
    const float* first = scores_ + Offset(line);
    if (stride_ == 1) return first;
    float* values = scratch + classes_;
    for (int64_t i = 0; i < classes_; ++i) values[i] = first[i * stride_];
    return values;
  }

  // Writes affine(values) as a line of `tensor`.
  void Write(const simd::Affine& affine, const float* values, int64_t line,
             float* scratch, float* tensor) const {
    float* first = tensor + Offset(line);
    simd::ApplyAffine(affine, values, nullptr, classes_,
                      stride_ == 1 ? first : scratch);
    for (int64_t i = 0; stride_ != 1 && i < classes_; ++i) {
      first[i * stride_] = scratch[i];
    }
  }

  int64_t Offset(int64_t line) const {
    if (stride_ == 1) return line * classes_;
    return line / stride_ * classes_ * stride_ + line % stride_;
  }

 private:
  const float* scores_;
  int64_t classes_;
  int64_t stride_;
};

// The terms of one line's softmax. The constructor writes exp(score - highest)
// to the first half of `scratch`.
struct Exponentials {
  Exponentials(const ScoreLines& lines, int64_t line, float* scratch)
      : scores(lines.Read(line, scratch)), highest(scores[0]) {
    for (int64_t i = 1; i < lines.classes(); ++i) {
      highest = std::max(highest, scores[i]);
    }
    sum = simd::ExpBelow(scores, highest, lines.classes(), scratch);
  }

  const float* scores;
  float highest;
  float sum = 0;
};

// The checked labels of the real samples, one for each line of scores.
struct Targets {
  bool Counts(int64_t line) const { return labels[line] != ignored; }
  float Weight(int64_t line) const {
    return class_weights != nullptr ? class_weights[labels[line]] : 1;
  }

  int64_t size = 0;
  const int64_t* labels = nullptr;
  std::optional<int64_t> ignored;
  const float* class_weights = nullptr;
  double total_weight = 0;
  float* results = nullptr;  // Scratch memory, one float for each line.
};

absl::StatusOr<Targets> ReadTargets(CpuEngine& engine, const LabelArgs& args,
                                    const ScoreLines& lines) {
  const int64_t size = args.real_samples * lines.stride();
  STOKER_RETURN_IF_ERROR(engine.Reserve(lines.scratch_floats(), 3 * size));
  void* labels = engine.shared();
  ConvertValues(args.labels.data(), args.labels.type(), size, labels,
                DataType::kInt64);
  Targets targets{.size = size,
                  .labels = static_cast<const int64_t*>(labels),
                  .ignored = args.ignored_label,
                  .class_weights = In(args.class_weights),
                  .results = engine.shared() + 2 * size};
  for (int64_t line = 0; line < size; ++line) {
    if (!targets.Counts(line)) continue;
    if (targets.labels[line] < 0 || targets.labels[line] >= lines.classes()) {
      return InvalidArgument("sample ", line / lines.stride(),
                             " of the batch has label ", targets.labels[line],
                             ", but the scores are for classes 0 to ",
                             lines.classes() - 1);
    }
    targets.total_weight += targets.Weight(line);
  }
  return targets;
}

float MeanOrZero(double sum, double weight) {
  return weight != 0 ? static_cast<float>(sum / weight) : 0;
}

}  // namespace

absl::Status CpuBackend::Softmax(const Tensor& x, int axis, bool logarithm,
                                 Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  if (x.num_elements() == 0) return absl::OkStatus();
  const EngineLock lock(mutex_);
  const ScoreLines lines(x, axis);
  STOKER_RETURN_IF_ERROR(engine_.Reserve(lines.scratch_floats()));
  float* y = Out(out);
  engine_.ForEach(
      x.num_elements() / lines.classes(), lines.cost(),
      [&](int64_t line, int thread) {
        mutex_.AssertHeld();
        float* scratch = engine_.scratch(thread);
        const Exponentials exps(lines, line, scratch);
        if (logarithm) {
          lines.Write({.center = exps.highest, .shift = -std::log(exps.sum)},
                      exps.scores, line, scratch, y);
        } else {
          lines.Write({.scale = 1 / exps.sum}, scratch, line, scratch, y);
        }
      });
  return absl::OkStatus();
}

absl::Status CpuBackend::CrossEntropy(const LabelArgs& args,
                                      LossReduction reduction, Tensor& loss,
                                      Tensor* sum) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const ScoreLines lines(args.scores, 1);
  STOKER_ASSIGN_OR_RETURN(const Targets targets,
                          ReadTargets(engine_, args, lines));
  engine_.ForEach(targets.size, lines.cost(), [&](int64_t line, int thread) {
    mutex_.AssertHeld();
    targets.results[line] = 0;
    if (!targets.Counts(line)) return;
    const Exponentials exps(lines, line, engine_.scratch(thread));
    const float gap = exps.highest - exps.scores[targets.labels[line]];
    targets.results[line] = targets.Weight(line) * (gap + std::log(exps.sum));
  });
  const double total =
      std::accumulate(targets.results, targets.results + targets.size, 0.0);
  if (sum != nullptr) *Out(sum) = static_cast<float>(total);
  if (reduction == LossReduction::kNone) {
    std::fill(std::copy_n(targets.results, targets.size, Out(loss)),
              Out(loss) + loss.num_elements(), 0.0F);
  } else {
    *Out(loss) = MeanOrZero(
        total, reduction == LossReduction::kMean ? targets.total_weight : 1);
  }
  return absl::OkStatus();
}

absl::Status CpuBackend::CrossEntropyGradient(const LabelArgs& args,
                                              LossReduction reduction,
                                              const Tensor& dloss,
                                              Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const ScoreLines lines(args.scores, 1);
  STOKER_ASSIGN_OR_RETURN(const Targets targets,
                          ReadTargets(engine_, args, lines));
  const double divisor =
      reduction == LossReduction::kMean ? targets.total_weight : 1;
  float* dscores = Out(out);
  std::fill_n(dscores, out.num_elements(), 0.0F);
  engine_.ForEach(targets.size, lines.cost(), [&](int64_t line, int thread) {
    mutex_.AssertHeld();
    if (!targets.Counts(line)) return;
    const float grad = In(dloss)[reduction == LossReduction::kNone ? line : 0];
    const float factor = MeanOrZero(grad * targets.Weight(line), divisor);
    float* scratch = engine_.scratch(thread);
    const Exponentials exps(lines, line, scratch);
    lines.Write({.scale = factor / exps.sum}, scratch, line, scratch, dscores);
    dscores[lines.Offset(line) + targets.labels[line] * lines.stride()] -=
        factor;
  });
  return absl::OkStatus();
}

absl::Status CpuBackend::Accuracy(const LabelArgs& args, Tensor& share,
                                  Tensor* correct) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const ScoreLines lines(args.scores, 1);
  STOKER_ASSIGN_OR_RETURN(const Targets targets,
                          ReadTargets(engine_, args, lines));
  engine_.ForEach(targets.size, lines.classes(), [&](int64_t line, int thread) {
    mutex_.AssertHeld();
    const float* scores = lines.Read(line, engine_.scratch(thread));
    const float* end = scores + lines.classes();
    const bool right =
        targets.Counts(line) &&
        std::max_element(scores, end) - scores == targets.labels[line] &&
        std::none_of(scores, end, [](float x) { return std::isnan(x); });
    targets.results[line] = right ? 1 : 0;
  });
  const int64_t hits =
      std::count(targets.results, targets.results + targets.size, 1.0F);
  *Out(share) = MeanOrZero(static_cast<double>(hits), targets.total_weight);
  if (correct != nullptr) correct->MutableSpan<int64_t>()[0] = hits;
  return absl::OkStatus();
}

}  // namespace stoker::internal
