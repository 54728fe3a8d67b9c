// Softmax, cross-entropy and accuracy.

#include <cmath>

#include "gpu/kernels/calls.h"
#include "gpu/kernels/values.cuh"

namespace stoker::internal::gpu::kernels {
namespace {

// The scores of all classes for one line, as a team of threads reads them.
class ScoreLine {
 public:
  __device__ ScoreLine(const float* scores, const Lines& lines, int64_t line,
                       Team team)
      : scores_(scores),
        lines_(lines),
        start_(lines.Start(line)),
        team_(team) {}

  __device__ float operator[](int64_t i) const {
    return scores_[start_ + i * lines_.inner];
  }

  // Ignores NaNs, which then make ExpSum a NaN.
  __device__ float Highest() const {
    float highest = -INFINITY;
    for (int64_t i = team_.rank; i < lines_.width; i += team_.size) {
      highest = fmaxf(highest, (*this)[i]);
    }
    return team_.Fold(highest, [](float a, float b) { return fmaxf(a, b); });
  }

  template <typename Term>
  __device__ float Sum(const Term& term) const {
    return team_.Sum(lines_.width, term);
  }
  __device__ float ExpSum(float highest) const {
    return Sum([&](int64_t i) { return expf((*this)[i] - highest); });
  }

  // Fills this line of `tensor` with value(class).
  template <typename Value>
  __device__ void Write(float* tensor, const Value& value) const {
    for (int64_t i = team_.rank; i < lines_.width; i += team_.size) {
      tensor[start_ + i * lines_.inner] = value(i);
    }
  }

 private:
  const float* scores_;
  Lines lines_;
  int64_t start_;
  Team team_;
};

__device__ void SoftmaxLine(const SoftmaxCall& call, int64_t line, Team team) {
  const ScoreLine scores(call.x, call.lines, line, team);
  const float highest = scores.Highest();
  const float sum = scores.ExpSum(highest);
  const float scale = call.logarithm ? logf(sum) : 1 / sum;
  scores.Write(call.out, [&](int64_t i) {
    const float gap = scores[i] - highest;
    return call.logarithm ? gap - scale : expf(gap) * scale;
  });
}

// A line's label and its weight. Padding, an ignored label and a label that is
// out of range do not count, and the last is also `bad`.
struct Target {
  __device__ Target(const LabelCall& call, int64_t line) {
    if (line >= call.real_lines) return;
    label = Load<int64_t>(call.labels, line);
    if (call.ignores && label == call.ignored_label) return;
    counts = label >= 0 && label < call.lines.width;
    bad = !counts;
    if (counts) {
      weight = call.class_weights != nullptr ? call.class_weights[label] : 1;
    }
  }

  int64_t label = 0;
  bool counts = false;
  bool bad = false;
  float weight = 0;
};

struct Tally {
  double sum = 0;
  double weight = 0;
  int64_t first_bad = INT64_MAX;
};

__device__ Tally operator+(const Tally& a, const Tally& b) {
  return {a.sum + b.sum, a.weight + b.weight,
          a.first_bad < b.first_bad ? a.first_bad : b.first_bad};
}

// The scratch memory holds the total Tally, then one Tally for each part, and
// then a float for each line.
struct LabelJob : LabelCall {
  static constexpr int64_t kLinesPerPart = 16 * kBlock;

  explicit LabelJob(const LabelCall& call)
      : LabelCall(call),
        parts(std::max<int64_t>(DivideUp(real_lines, kLinesPerPart), 1)) {}

  __device__ Tally* tallies() const { return static_cast<Tally*>(scratch); }
  __device__ float* results() const {
    return each != nullptr ? each
                           : reinterpret_cast<float*>(tallies() + 1 + parts);
  }

  int64_t parts;
  Fault* fault = nullptr;
};

__device__ float QuotientOrZero(double sum, double weight) {
  return weight != 0 ? static_cast<float>(sum / weight) : 0;
}

__device__ void ScoreOneLine(const LabelJob& job, int64_t line, Team team) {
  const Target target(job, line);
  const ScoreLine scores(job.scores, job.lines, line, team);
  float result = 0;
  if (target.counts && job.task == LabelCall::kLoss) {
    const float highest = scores.Highest();
    result = target.weight *
             (highest - scores[target.label] + logf(scores.ExpSum(highest)));
  } else if (target.counts) {
    // Count the classes that rank ahead of the label. A NaN on either side of a
    // comparison counts as ahead.
    const float own = scores[target.label];
    const float ahead = scores.Sum([&](int64_t i) {
      return (i < target.label ? scores[i] < own : scores[i] <= own) ? 0.0F
                                                                     : 1.0F;
    });
    result = ahead == 0 ? 1 : 0;
  }
  if (team.rank == 0) job.results()[line] = result;
}

__device__ void Publish(const LabelJob& job, const Tally& tally) {
  job.tallies()[0] = tally;
  if (job.reduced != nullptr) {
    *job.reduced = QuotientOrZero(tally.sum, job.mean ? tally.weight : 1);
  }
  if (job.sum != nullptr) *job.sum = static_cast<float>(tally.sum);
  if (job.count != nullptr) *job.count = static_cast<int64_t>(tally.sum);
  if (tally.first_bad == INT64_MAX) return;
  Report(job.fault, {.kind = kBadLabel,
                     .value = Target(job, tally.first_bad).label,
                     .limit = job.lines.width,
                     .place = tally.first_bad / job.lines.inner});
}

__device__ void TallyPart(const LabelJob& job, int64_t part, Team team) {
  Tally tally;
  for (int64_t line = part * team.size + team.rank; line < job.real_lines;
       line += job.parts * team.size) {
    const Target target(job, line);
    const bool has_results = job.task != LabelCall::kLossGradient;
    tally = tally + Tally{has_results ? job.results()[line] : 0, target.weight,
                          target.bad ? line : INT64_MAX};
  }
  tally = team.Total(tally);
  if (team.rank != 0) return;
  if (job.parts == 1) {
    Publish(job, tally);
  } else {
    job.tallies()[1 + part] = tally;
  }
}

__device__ void TallyParts(const LabelJob& job, int64_t /*line*/, Team team) {
  Tally tally;
  for (int64_t part = team.rank; part < job.parts; part += team.size) {
    tally = tally + job.tallies()[1 + part];
  }
  tally = team.Total(tally);
  if (team.rank == 0) Publish(job, tally);
}

__device__ void LossGradientLine(const LabelJob& job, int64_t line, Team team) {
  const Target target(job, line);
  const ScoreLine scores(job.scores, job.lines, line, team);
  if (!target.counts) {
    return scores.Write(job.dscores, [](int64_t /*i*/) { return 0.0F; });
  }
  const float factor =
      QuotientOrZero(job.dloss[job.dloss_for_each ? line : 0] * target.weight,
                     job.mean ? job.tallies()[0].weight : 1);
  const float highest = scores.Highest();
  const float scale = factor / scores.ExpSum(highest);
  scores.Write(job.dscores, [&](int64_t i) {
    return expf(scores[i] - highest) * scale - (i == target.label ? factor : 0);
  });
}

}  // namespace

cudaError_t Launch(const Queue& queue, const SoftmaxCall& call) {
  return ForEachLine<SoftmaxLine>(queue,
                                  call.lines.width > 0 ? call.lines.Count() : 0,
                                  TeamSize(call.lines), call);
}

size_t ScratchBytes(const LabelCall& call) {
  // The size is for a full batch, so that a padded batch needs no new buffer.
  LabelCall full = call;
  full.real_lines = call.lines.Count();
  return (1 + LabelJob(full).parts) * sizeof(Tally) +
         full.real_lines * sizeof(float);
}

cudaError_t Launch(const Queue& queue, const LabelCall& call) {
  LabelJob job(call);
  job.fault = queue.fault;
  const int64_t lines = call.lines.Count();
  const int team_size = TeamSize(call.lines);
  if (call.task != LabelCall::kLossGradient) {
    STOKER_RETURN_IF_LAUNCH_FAILS(
        ForEachLine<ScoreOneLine>(queue, lines, team_size, job));
  }
  STOKER_RETURN_IF_LAUNCH_FAILS(ForEachLine<TallyPart>(
      queue, job.parts, TeamSize(call.real_lines / job.parts), job));
  if (job.parts > 1) {
    STOKER_RETURN_IF_LAUNCH_FAILS(
        ForEachLine<TallyParts>(queue, 1, TeamSize(job.parts), job));
  }
  if (call.task != LabelCall::kLossGradient) return cudaSuccess;
  return ForEachLine<LossGradientLine>(queue, lines, team_size, job);
}

}  // namespace stoker::internal::gpu::kernels
