// The optimizers' step, for many tensors in one launch.

#include <cmath>

#include "gpu/kernels/calls.h"
#include "gpu/kernels/values.cuh"
#include "nets/backend/scheduled_rate.h"

namespace stoker::internal::gpu::kernels {
namespace {

__device__ bool CheckStep(int64_t step, Fault* fault) {
  if (step >= 0 && step < INT64_MAX) return true;
  Report(fault, {.kind = kBadStep, .value = step});
  return false;
}

__device__ void WriteRate(const Checked<RateCall>& call, int64_t /*item*/) {
  *call.out = CheckStep(*call.step, call.fault)
                  ? static_cast<float>(ScheduledRate(call, *call.step))
                  : 0;
}

__device__ void CountStep(const Checked<IncrementCall>& call,
                          int64_t /*item*/) {
  if (CheckStep(*call.step, call.fault) && call.fault->kind == kNoFault) {
    ++*call.step;
  }
}

// The factors that all values of an update share. One thread computes them, in
// double precision.
struct Factors {
  bool skip;
  float gradient_scale;
  float rate;  // For AdamW, with the first moment's correction.
  float decay;
  float momentum;
  float first_weight;
  float second_weight;
  float root_scale;
  float epsilon;
};

// A chunk is the part of one tensor that a block takes.
constexpr int64_t kChunk = 4 * kQuad * kBlock;

struct UpdateJob : UpdateCall {
  Fault* fault;
  int64_t chunk_ends[kMostTensors];
};
static_assert(sizeof(UpdateJob) + 2 * sizeof(int64_t) <= 4096);

__device__ void WriteFactors(const UpdateJob& job, int64_t /*item*/) {
  const double rate = *job.rate;
  const float divisor = job.divisor != nullptr ? *job.divisor : 0;
  Factors& f = *static_cast<Factors*>(job.scratch);
  f.skip = !CheckStep(*job.step, job.fault) || job.fault->kind != kNoFault;
  f.gradient_scale = divisor != 0 ? 1 / divisor : 1;
  f.rate = static_cast<float>(rate);
  f.decay = static_cast<float>(job.weight_decay);
  f.momentum = static_cast<float>(job.momentum);
  if (!job.adam || f.skip) return;
  const auto steps = static_cast<double>(*job.step + 1);
  f.rate = static_cast<float>(rate / (1 - pow(job.beta1, steps)));
  f.decay = static_cast<float>(1 - rate * job.weight_decay);
  f.first_weight = static_cast<float>(1 - job.beta1);
  f.second_weight = static_cast<float>(1 - job.beta2);
  f.root_scale = static_cast<float>(1 / sqrt(1 - pow(job.beta2, steps)));
  f.epsilon = static_cast<float>(job.epsilon);
}

__device__ void UpdateQuad(const UpdateJob& job, const Factors& f,
                           const UpdateCall::Arrays& arrays, int64_t at) {
  const int64_t left = arrays.count - at;
  const auto load = [&](const float* array) {
    return array != nullptr ? LoadQuad(array + at, left) : Quad{};
  };
  const auto store = [&](const Quad& quad, float* array) {
    if (array != nullptr) StoreQuad(quad, array + at, left);
  };
  const Quad gradient = load(arrays.gradient);
  Quad parameter = load(arrays.parameter);
  Quad first = load(arrays.first_moment);
  Quad second = load(arrays.second_moment);
  for (int i = 0; i < kQuad; ++i) {
    float change = gradient[i] * f.gradient_scale;
    if (job.adam) {
      first[i] = fmaf(change - first[i], f.first_weight, first[i]);
      second[i] =
          fmaf(fmaf(change, change, -second[i]), f.second_weight, second[i]);
      change = first[i] / fmaf(sqrtf(second[i]), f.root_scale, f.epsilon);
      parameter[i] *= f.decay;
    } else {
      if (f.decay != 0) change = fmaf(parameter[i], f.decay, change);
      if (arrays.first_moment != nullptr) {
        first[i] = fmaf(first[i], f.momentum, change);
        change = job.nesterov ? fmaf(first[i], f.momentum, change) : first[i];
      }
    }
    parameter[i] = fmaf(-change, f.rate, parameter[i]);
  }
  store(parameter, arrays.parameter);
  store(first, arrays.first_moment);
  store(second, arrays.second_moment);
}

__device__ void UpdateChunk(const UpdateJob& job, int64_t chunk, Team block) {
  const Factors factors = *static_cast<const Factors*>(job.scratch);
  if (factors.skip) return;
  int tensor = 0;
  while (job.chunk_ends[tensor] <= chunk) ++tensor;
  const UpdateCall::Arrays& arrays = job.arrays[tensor];
  const int64_t first =
      (chunk - (tensor > 0 ? job.chunk_ends[tensor - 1] : 0)) * kChunk;
  for (int64_t at = first + block.rank * kQuad;
       at < first + kChunk && at < arrays.count; at += block.size * kQuad) {
    UpdateQuad(job, factors, arrays, at);
  }
}

}  // namespace

cudaError_t Launch(const Queue& queue, const RateCall& call) {
  return ForEachItem<WriteRate>(queue, 1, Checked<RateCall>{call, queue.fault});
}

cudaError_t Launch(const Queue& queue, const IncrementCall& call) {
  return ForEachItem<CountStep>(queue, 1,
                                Checked<IncrementCall>{call, queue.fault});
}

size_t ScratchBytes(const UpdateCall& /*call*/) { return sizeof(Factors); }

cudaError_t Launch(const Queue& queue, const UpdateCall& call) {
  UpdateJob job{call, queue.fault, {}};
  int64_t chunks = 0;
  for (int i = 0; i < call.tensors; ++i) {
    chunks += DivideUp(call.arrays[i].count, kChunk);
    job.chunk_ends[i] = chunks;
  }
  STOKER_RETURN_IF_LAUNCH_FAILS(ForEachItem<WriteFactors>(queue, 1, job));
  return ForEachLine<UpdateChunk>(queue, chunks, kBlock, job);
}

}  // namespace stoker::internal::gpu::kernels
