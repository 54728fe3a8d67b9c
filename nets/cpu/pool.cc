// Maximum and average pooling.

#include <algorithm>
#include <cmath>
#include <limits>

#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The elements that the window covers along one axis, at one of its positions.
// `count` leaves out the padding, and `with_padding` includes it.
struct WindowTaps {
  WindowTaps(const WindowAxis& axis, int64_t place, int64_t length)
      : first(place * axis.stride - axis.pad_begin), step(axis.dilation) {
    const int64_t reach = first + (axis.size - 1) * step + 1;
    with_padding =
        CeilDiv(std::min(reach, length + axis.pad_end) - first, step);
    if (first < 0) first += RoundUpTo(-first, step);
    count =
        std::max<int64_t>(0, CeilDiv(std::min(reach, length) - first, step));
  }

  int64_t first;
  int64_t step;
  int64_t count = 0;
  int64_t with_padding = 0;
};

// The window at one position of a plane.
class PoolWindow {
 public:
  PoolWindow(const WindowTaps& rows, const WindowTaps& columns, int64_t width)
      : rows_(rows), columns_(columns), width_(width) {}

  template <typename Body>
  void ForTaps(const Body& body) const {
    for (int64_t y = 0; y < rows_.count; ++y) {
      const int64_t line = (rows_.first + y * rows_.step) * width_;
      for (int64_t x = 0; x < columns_.count; ++x) {
        body(line + columns_.first + x * columns_.step);
      }
    }
  }

  // Returns the offset of the maximum, or -1 if the window holds only padding.
  int64_t FindMaximum(const float* plane) const {
    int64_t best = -1;
    ForTaps([&](int64_t i) {
      if (best < 0 || plane[i] > plane[best] || std::isnan(plane[i])) best = i;
    });
    return best;
  }

  float Divisor(PoolMode mode) const {
    return static_cast<float>(
        std::max<int64_t>(1, mode == PoolMode::kAverage
                                 ? rows_.count * columns_.count
                                 : rows_.with_padding * columns_.with_padding));
  }

 private:
  const WindowTaps& rows_;
  const WindowTaps& columns_;
  int64_t width_;
};

// Calls body(window, offset of its plane in x, offset of its result in y).
template <typename Body>
void ForWindows(const PoolArgs& args, const Tensor& y, int64_t first_plane,
                int64_t end_plane, const Body& body) {
  const int64_t height = args.x.dim(2);
  const int64_t width = args.x.dim(3);
  const int64_t out_height = y.dim(2);
  const int64_t out_width = y.dim(3);
  // Planes go innermost, so that each window's bounds are worked out once.
  for (int64_t row = 0; row < out_height; ++row) {
    const WindowTaps rows(args.window[0], row, height);
    for (int64_t column = 0; column < out_width; ++column) {
      const WindowTaps columns(args.window[1], column, width);
      const PoolWindow window(rows, columns, width);
      for (int64_t plane = first_plane; plane < end_plane; ++plane) {
        body(window, plane * height * width,
             (plane * out_height + row) * out_width + column);
      }
    }
  }
}

// Whether the pooling takes the maxima of 2 x 2 blocks that tile the image.
bool IsHalving(const PoolArgs& args) {
  for (int i = 0; i < 2; ++i) {
    const WindowAxis& axis = args.window[i];
    if (axis.size != 2 || axis.stride != 2 || axis.dilation != 1 ||
        axis.pad_begin != 0 || axis.pad_end != 0 ||
        args.x.dim(2 + i) % 2 != 0) {
      return false;
    }
  }
  return args.mode == PoolMode::kMax;
}

void PoolPlanes(const PoolArgs& args, int64_t begin, int64_t end,
                const Tensor& shaped, float* y) {
  const float* x = In(args.x);
  if (IsHalving(args)) {
    const int64_t first = begin * shaped.dim(2) * shaped.dim(3);
    return simd::MaxPoolHalving(x + 4 * first, (end - begin) * shaped.dim(2),
                                shaped.dim(3), y + first);
  }
  ForWindows(args, shaped, begin, end,
             [&](const PoolWindow& window, int64_t plane, int64_t result) {
               if (args.mode == PoolMode::kMax) {
                 const int64_t best = window.FindMaximum(x + plane);
                 y[result] = best >= 0
                                 ? x[plane + best]
                                 : -std::numeric_limits<float>::infinity();
               } else {
                 float sum = 0;
                 window.ForTaps([&](int64_t i) { sum += x[plane + i]; });
                 y[result] = sum / window.Divisor(args.mode);
               }
             });
}

void UnpoolPlanes(const PoolArgs& args, int64_t begin, int64_t end,
                  const Tensor& dy, bool relu, float* dx) {
  const float* x = In(args.x);
  const int64_t area = args.x.dim(2) * args.x.dim(3);
  const int64_t first = begin * area;
  if (IsHalving(args)) {
    return simd::MaxPoolHalvingGradient(x + first, In(dy) + first / 4,
                                        (end - begin) * dy.dim(2), dy.dim(3),
                                        relu, dx + first);
  }
  std::fill(dx + first, dx + end * area, 0.0F);
  ForWindows(args, dy, begin, end,
             [&](const PoolWindow& window, int64_t plane, int64_t result) {
               const float grad = In(dy)[result];
               if (args.mode == PoolMode::kMax) {
                 const int64_t best = window.FindMaximum(x + plane);
                 if (best >= 0) dx[plane + best] += grad;
               } else {
                 const float share = grad / window.Divisor(args.mode);
                 window.ForTaps([&](int64_t i) { dx[plane + i] += share; });
               }
             });
  if (relu) {
    simd::ReluGradient(dx + first, x + first, end * area - first, dx + first);
  }
}

}  // namespace

absl::Status CpuBackend::Pool(const PoolArgs& args, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  float* y = Out(out);
  engine_.ForRanges(out.dim(0) * out.dim(1), args.x.dim(2) * args.x.dim(3),
                    [&](int64_t begin, int64_t end, int /*thread*/) {
                      PoolPlanes(args, begin, end, out, y);
                    });
  return absl::OkStatus();
}

absl::Status CpuBackend::PoolGradient(const PoolArgs& args, const Tensor& dy,
                                      bool relu, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  float* dx = Out(out);
  engine_.ForRanges(out.dim(0) * out.dim(1), out.dim(2) * out.dim(3),
                    [&](int64_t begin, int64_t end, int /*thread*/) {
                      UnpoolPlanes(args, begin, end, dy, relu, dx);
                    });
  return absl::OkStatus();
}

}  // namespace stoker::internal
