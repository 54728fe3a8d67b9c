// Sums, extremes and running sums along axes.

#include "gpu/kernels/calls.h"
#include "gpu/kernels/values.cuh"
#include "nets/backend/element_functions.h"

namespace stoker::internal::gpu::kernels {
namespace {

// A few long sums would leave most of the device idle, so each is split into
// parts, which a second launch adds up. The split depends only on the shape.
struct SumJob : SumCall {
  explicit SumJob(const SumCall& call)
      : SumCall(call), sums(kept.Count()), terms(summed.Count()) {
    constexpr int64_t kBusyThreads = 1 << 17;
    constexpr int64_t kTermsPerThread = 64;
    // If the terms are not contiguous, neighbouring sums usually are, and one
    // thread for each sum reads memory best.
    team_size = summed.strides[0][0] == 1 ? TeamSize(terms) : 1;
    const int64_t most_parts = terms / (team_size * kTermsPerThread);
    if (sums > 0 && most_parts >= 4) {
      parts =
          std::clamp<int64_t>(kBusyThreads / (sums * team_size), 1, most_parts);
    }
  }

  int64_t sums;
  int64_t terms;
  int team_size = 1;
  int64_t parts = 1;
};

// Line p * sums + s is part p of sum s.
__device__ void SumPart(const SumJob& job, int64_t line, Team team) {
  const int64_t part = line / job.sums;
  const float* x = job.x + job.kept.OffsetsOf(line - part * job.sums)[0];
  float sum = 0;
  for (int64_t i = part * team.size + team.rank; i < job.terms;
       i += job.parts * team.size) {
    sum += x[job.summed.OffsetsOf(i)[0]];
  }
  sum = team.Total(sum);
  if (team.rank != 0) return;
  if (job.parts == 1) {
    job.out[line] = sum * job.factor;
  } else {
    static_cast<float*>(job.scratch)[line] = sum;
  }
}

__device__ void AddParts(const SumJob& job, int64_t line, Team team) {
  const float* parts = static_cast<const float*>(job.scratch) + line;
  const float sum =
      team.Sum(job.parts, [&](int64_t part) { return parts[part * job.sums]; });
  if (team.rank == 0) job.out[line] = sum * job.factor;
}

// A LineFold without padding bytes, so that it can be shuffled between lanes as
// whole words.
template <typename T>
struct Extreme {
  T value;
  WordsOf<int64_t> place;
};

template <typename T>
__device__ void ReduceLine(const ReduceCall& call, int64_t line, Team team) {
  const int64_t start = call.lines.Start(line);
  const auto at = [&](int64_t i) {
    return Load<T>(call.x, start + i * call.lines.inner);
  };
  const auto pack = [](const LineFold<T>& fold) {
    return Extreme<T>{fold.value, std::bit_cast<WordsOf<int64_t>>(fold.place)};
  };
  const auto unpack = [](const Extreme<T>& packed) {
    return LineFold<T>{packed.value, std::bit_cast<int64_t>(packed.place)};
  };
  LineFold<T> fold{at(team.rank), team.rank};
  for (int64_t i = team.rank + team.size; i < call.lines.width;
       i += team.size) {
    fold.Add(call.op, at(i), i);
  }
  fold = unpack(team.Fold(pack(fold), [&](Extreme<T> a, Extreme<T> b) {
    // Ties are broken by position, so the earlier element must be added first.
    const bool swaps = unpack(b).place < unpack(a).place;
    LineFold<T> first = unpack(swaps ? b : a);
    const LineFold<T> second = unpack(swaps ? a : b);
    first.Add(call.op, second.value, second.place);
    return pack(first);
  }));
  if (team.rank != 0) return;
  if (GivesPlace(call.op)) {
    static_cast<int64_t*>(call.out.data)[line] = fold.place;
  } else {
    Store(call.out, line, fold.value);
  }
}

// Computes a line's running sum with a team of one thread or one warp. In each
// round, every member loads one value, and the team scans those.
template <typename T>
__device__ void ScanLine(const RunningSumCall& call, int64_t line, Team team) {
  const auto add = [](T a, T b) {
    LineFold<T> sum{a};
    sum.Add(FoldOp::kSum, b, 0);
    return sum.value;
  };
  const int64_t start = call.lines.Start(line);
  const int64_t width = call.lines.width;
  T carry = 0;
  for (int64_t base = 0; base < width; base += team.size) {
    const int64_t i = base + team.rank;
    const int64_t at =
        start + (call.reverse ? width - 1 - i : i) * call.lines.inner;
    T sum = i < width ? Load<T>(call.x, at) : 0;
    for (int distance = 1; distance < team.size; distance *= 2) {
      const T earlier = FromLane(sum, std::max(team.rank - distance, 0));
      if (team.rank >= distance) sum = add(earlier, sum);
    }
    sum = add(carry, sum);
    T before = carry;
    carry = sum;
    if (team.size > 1) {
      const T neighbour = FromLane(sum, std::max(team.rank - 1, 0));
      if (team.rank > 0) before = neighbour;
      carry = FromLane(sum, kWarp - 1);
    }
    if (i < width) Store(call.out, at, call.exclusive ? before : sum);
  }
}

}  // namespace

size_t ScratchBytes(const SumCall& call) {
  const SumJob job(call);
  return job.parts > 1 ? job.parts * job.sums * sizeof(float) : 0;
}

cudaError_t Launch(const Queue& queue, const SumCall& call) {
  const SumJob job(call);
  STOKER_RETURN_IF_LAUNCH_FAILS(
      ForEachLine<SumPart>(queue, job.parts * job.sums, job.team_size, job));
  if (job.parts == 1) return cudaSuccess;
  return ForEachLine<AddParts>(queue, job.sums, TeamSize(job.parts), job);
}

cudaError_t Launch(const Queue& queue, const ReduceCall& call) {
  return VisitWide(call.wide, [&](auto tag) {
    return ForEachLine<ReduceLine<decltype(tag)>>(queue, call.lines.Count(),
                                                  TeamSize(call.lines), call);
  });
}

cudaError_t Launch(const Queue& queue, const RunningSumCall& call) {
  const int team_size = TeamSize(call.lines) == 1 ? 1 : kWarp;
  return VisitWide(call.wide, [&](auto tag) {
    return ForEachLine<ScanLine<decltype(tag)>>(queue, call.lines.Count(),
                                                team_size, call);
  });
}

}  // namespace stoker::internal::gpu::kernels
