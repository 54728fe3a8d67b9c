// Maximum and average pooling. cuDNN's pooling is not used, since it has no
// dilation and no uneven padding.

#include <cmath>

#include "gpu/kernels/calls.h"
#include "gpu/kernels/launch.cuh"

namespace stoker::internal::gpu::kernels {
namespace {

// The window's taps along one axis, at the output position `place`. Those from
// `begin` up to `end` lie inside the image.
struct Taps {
  __device__ Taps(const PoolAxis& axis, int64_t place)
      : origin(place * axis.stride - axis.pad_begin),
        dilation(axis.dilation),
        begin(Before(axis, 0)),
        end(Before(axis, axis.length)) {}

  // The number of taps before a position.
  __device__ int64_t Before(const PoolAxis& axis, int64_t position) const {
    if (position <= origin) return 0;
    const int64_t taps = dilation == 1 ? position - origin
                                       : DivideUp(position - origin, dilation);
    return taps < axis.size ? taps : axis.size;
  }
  __device__ int64_t Position(int64_t tap) const {
    return origin + tap * dilation;
  }

  int64_t origin;
  int64_t dilation;
  int64_t begin;
  int64_t end;
};

__device__ float Divisor(const PoolCall& call, int64_t row, int64_t column) {
  const auto counted = [&](const PoolAxis& axis, int64_t place) {
    const Taps taps(axis, place);
    return call.counts_padding ? taps.Before(axis, axis.length + axis.pad_end)
                               : taps.end - taps.begin;
  };
  const int64_t taps = counted(call.rows, row) * counted(call.columns, column);
  return taps > 0 ? static_cast<float>(taps) : 1;
}

// Splits a flat index into planes of `height` by `width`.
struct Pixel {
  __device__ Pixel(int64_t item, int64_t height, int64_t width)
      : plane(item / width / height),
        row(item / width - plane * height),
        column(item % width) {}

  int64_t plane;
  int64_t row;
  int64_t column;
};

// Computes one output. In a gradient call, it instead writes the offset of the
// window's maximum in x to the scratch memory.
__device__ void PoolWindow(const PoolCall& call, int64_t item) {
  const Pixel at(item, call.rows.places, call.columns.places);
  const Taps rows(call.rows, at.row);
  const Taps columns(call.columns, at.column);
  float sum = 0;
  float highest = -INFINITY;
  int64_t best = -1;
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    const int64_t line =
        (at.plane * call.rows.length + rows.Position(i)) * call.columns.length;
    for (int64_t j = columns.begin; j < columns.end; ++j) {
      const float value = call.x[line + columns.Position(j)];
      sum += value;
      if (best < 0 || value > highest || std::isnan(value)) {
        highest = value;
        best = line + columns.Position(j);
      }
    }
  }
  if (call.gradient) {
    static_cast<int64_t*>(call.scratch)[item] = best;
  } else {
    call.out[item] =
        call.maximum ? highest : sum / Divisor(call, at.row, at.column);
  }
}

// Calls body(place) for the places of the window that have a tap on `position`.
template <typename Body>
__device__ void ForCovering(const PoolAxis& axis, int64_t position,
                            const Body& body) {
  const int64_t padded = position + axis.pad_begin;
  const int64_t reach = (axis.size - 1) * axis.dilation;
  for (int64_t place = padded > reach ? DivideUp(padded - reach, axis.stride)
                                      : 0;
       place < axis.places && place * axis.stride <= padded; ++place) {
    if (axis.dilation == 1 ||
        (padded - place * axis.stride) % axis.dilation == 0) {
      body(place);
    }
  }
}

// Each value of x collects its own gradient, so overlaps need no atomics.
__device__ void UnpoolPixel(const PoolCall& call, int64_t item) {
  const Pixel at(item, call.rows.length, call.columns.length);
  float sum = 0;
  ForCovering(call.rows, at.row, [&](int64_t row) {
    ForCovering(call.columns, at.column, [&](int64_t column) {
      const int64_t window =
          (at.plane * call.rows.places + row) * call.columns.places + column;
      if (!call.maximum) {
        sum += call.dy[window] / Divisor(call, row, column);
      } else if (static_cast<const int64_t*>(call.scratch)[window] == item) {
        sum += call.dy[window];
      }
    });
  });
  call.out[item] = call.relu && call.x[item] <= 0 ? 0 : sum;
}

int64_t CountWindows(const PoolCall& call) {
  return call.planes * call.rows.places * call.columns.places;
}

}  // namespace

size_t ScratchBytes(const PoolCall& call) {
  return call.gradient && call.maximum ? CountWindows(call) * sizeof(int64_t)
                                       : 0;
}

cudaError_t Launch(const Queue& queue, const PoolCall& call) {
  if (!call.gradient || call.maximum) {
    STOKER_RETURN_IF_LAUNCH_FAILS(
        ForEachItem<PoolWindow>(queue, CountWindows(call), call));
  }
  if (!call.gradient) return cudaSuccess;
  return ForEachItem<UnpoolPixel>(
      queue, call.planes * call.rows.length * call.columns.length, call);
}

}  // namespace stoker::internal::gpu::kernels
