// An argsort by merging. In each pass, a thread finds the new position of one
// index.

#include <utility>

#include "gpu/kernels/calls.h"
#include "gpu/kernels/values.cuh"
#include "nets/backend/element_functions.h"

namespace stoker::internal::gpu::kernels {
namespace {

// The first pass sorts runs of this length by counting.
constexpr int64_t kFirstRun = 64;

struct SortPass : SortCall {
  int64_t run;          // The length of the sorted runs in `from`.
  const int64_t* from;  // Null in the first pass.
  int64_t* to;
};

template <typename T>
__device__ void PlaceElement(const SortPass& pass, int64_t item) {
  const int64_t width = pass.lines.width;
  const int64_t step = pass.lines.inner;
  const int64_t i = item / step % width;
  const int64_t start = item - i * step;
  const int64_t own = pass.from != nullptr ? pass.from[item] : i;
  const T value = Load<T>(pass.x, start + own * step);
  const auto precedes = [&](int64_t other) {
    return SortsBefore(Load<T>(pass.x, start + other * step), other, value, own,
                       pass.descending);
  };
  const int64_t first = i - i % pass.run;
  int64_t goal = first;
  if (pass.from == nullptr) {
    for (int64_t j = first; j < std::min(first + pass.run, width); ++j) {
      if (precedes(j)) ++goal;
    }
  } else {
    const int64_t sibling = first ^ pass.run;
    int64_t low = sibling;
    for (int64_t high = std::min(sibling + pass.run, width); low < high;) {
      const int64_t middle = low + (high - low) / 2;
      if (precedes(pass.from[start + middle * step])) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    goal = std::min(first, sibling) + (i - first) + (low - sibling);
  }
  pass.to[start + goal * step] = own;
}

}  // namespace

size_t ScratchBytes(const SortCall& call) {
  const Lines& lines = call.lines;
  return lines.width > kFirstRun ? lines.Count() * lines.width * sizeof(int64_t)
                                 : 0;
}

cudaError_t Launch(const Queue& queue, const SortCall& call) {
  const auto launch = [&](const SortPass& pass) {
    return VisitWide(call.wide, [&](auto tag) {
      return ForEachItem<PlaceElement<decltype(tag)>>(
          queue, call.lines.Count() * call.lines.width, pass);
    });
  };
  // The passes alternate between two buffers. Start with the one that makes the
  // last pass write to `out`.
  int64_t* sorted = call.out;
  auto* spare = static_cast<int64_t*>(call.scratch);
  for (int64_t run = kFirstRun; run < call.lines.width; run *= 2) {
    std::swap(sorted, spare);
  }
  STOKER_RETURN_IF_LAUNCH_FAILS(launch({call, kFirstRun, nullptr, sorted}));
  for (int64_t run = kFirstRun; run < call.lines.width; run *= 2) {
    STOKER_RETURN_IF_LAUNCH_FAILS(launch({call, run, sorted, spare}));
    std::swap(sorted, spare);
  }
  return cudaSuccess;
}

}  // namespace stoker::internal::gpu::kernels
