// The matrix product. A tile of c stays in registers while rows of a are
// broadcast against a panel of b. Unlike a BLAS call it allocates nothing, adds
// the bias and applies Relu on the way, and leaves threading to its caller.

#include <algorithm>
#include <cstring>
#include <utility>

#include "nets/cpu/simd/kernels.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nets/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>
#include "nets/cpu/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::internal::simd::HWY_NAMESPACE {
namespace {

constexpr bool kHas32Registers = kLanes == 16 || HWY_ARCH_ARM_A64;
constexpr int64_t kMostVectors = kHas32Registers ? 4 : 2;

template <int kRows, int kVectors>
using Tile = Vector[kRows][kVectors];

// The columns of c that vector `v` of a tile holds.
template <int kVectors>
HWY_INLINE int64_t ColumnsIn(const GemmArgs& p, int v) {
  return v + 1 < kVectors ? kLanes : p.n - v * kLanes;
}

template <int kRows, int kVectors>
HWY_INLINE void StartTile(const GemmArgs& p, int64_t row,
                          Tile<kRows, kVectors>& sums) {
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const Vector bias =
        p.column_bias == nullptr
            ? hn::Zero(kFloats)
            : LoadFirst(p.column_bias + v * kLanes, ColumnsIn<kVectors>(p, v));
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
  }
  if (p.row_bias != nullptr) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = hn::Add(sums[r][v], Splat(p.row_bias[row + r]));
      }
    }
  }
  if (p.accumulate) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const float* c = p.c + (row + r) * p.c_stride;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = hn::Add(
            sums[r][v], LoadFirst(c + v * kLanes, ColumnsIn<kVectors>(p, v)));
      }
    }
  }
}

// Computes kRows rows of the product, from `row` on. `p.b` must be one panel
// that is kVectors wide, and `p.a_columns` and `p.b_rows` must be set.
template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const GemmArgs& p, int64_t row) {
  Tile<kRows, kVectors> sums;
  StartTile<kRows, kVectors>(p, row, sums);
  // Prefetch c, so that it arrives while the tile is computed.
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int column = 0; column < kVectors * kLanes; column += kMaxLanes) {
      __builtin_prefetch(p.c + (row + r) * p.c_stride + column);
    }
  }

  const float* a[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    a[r] = p.a.data + (p.a_rows != nullptr ? p.a_rows[row + r]
                                           : (row + r) * p.a.row_stride);
  }
#pragma GCC unroll 2
  for (int64_t k = 0; k < p.k; ++k) {
    const float* const b = p.b.data + p.b_rows[k];
    const int64_t column = p.a_columns[k];
    Vector b_row[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      b_row[v] = hn::LoadU(kFloats, b + v * kLanes);
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vector factor = Splat(a[r][column]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = hn::MulAdd(factor, b_row[v], sums[r][v]);
      }
    }
  }

  const bool relu = p.relu;
  const int64_t c_stride = p.c_stride;
  const int64_t last_columns = ColumnsIn<kVectors>(p, kVectors - 1);
  float* c = p.c + row * c_stride;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      StoreFirst(relu ? Rectify(sums[r][v]) : sums[r][v],
                 c + r * c_stride + v * kLanes,
                 v + 1 < kVectors ? kLanes : last_columns);
    }
  }
}

template <int kVectors>
void MultiplyPanel(const GemmArgs& p) {
  constexpr int kRows = kHas32Registers && kVectors < 4 ? 8 : 6;
  int64_t row = 0;
  for (; row + kRows <= p.m; row += kRows) {
    MultiplyTile<kRows, kVectors>(p, row);
  }
  if (row + 4 <= p.m) {
    MultiplyTile<4, kVectors>(p, row);
    row += 4;
  }
  if (row + 2 <= p.m) {
    MultiplyTile<2, kVectors>(p, row);
    row += 2;
  }
  if (row < p.m) MultiplyTile<1, kVectors>(p, row);
}

template <int kVectors = kMostVectors>
void MultiplyPanelOfWidth(const GemmArgs& p) {
  if constexpr (kVectors > 1) {
    if (p.n <= (kVectors - 1) * kLanes) {
      return MultiplyPanelOfWidth<kVectors - 1>(p);
    }
  }
  MultiplyPanel<kVectors>(p);
}

}  // namespace

void TransposeKernel(const float* from, int64_t from_stride, int64_t rows,
                     int64_t columns, float* to, int64_t to_stride) {
  using Quad = float __attribute__((vector_size(16)));
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t i = 0; i < whole_rows; i += 4) {
    for (int64_t j = 0; j < whole_columns; j += 4) {
      // There are more rows than the hardware prefetcher can follow.
      constexpr int64_t kRowsAhead = 8;
      if (const int64_t ahead = i + kRowsAhead + j / 4 % 4; ahead < rows) {
        __builtin_prefetch(from + ahead * from_stride + j / 16 * 16);
      }
      Quad in[4];
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        std::memcpy(&in[q], from + (i + q) * from_stride + j, sizeof(Quad));
      }
      const Quad low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
      const Quad low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
      const Quad high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
      const Quad high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
      const Quad out[4] = {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                           __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                           __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                           __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        std::memcpy(to + (j + q) * to_stride + i, &out[q], sizeof(Quad));
      }
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      to[j * to_stride + i] = from[i * from_stride + j];
    }
  }
}

namespace {

// Packs alpha * b into `panel`, with each row padded to whole vectors.
MatrixView PackPanel(const GemmArgs& p, float* panel) {
  const int64_t width = (p.n + kLanes - 1) / kLanes * kLanes;
  if (p.b.column_stride == 1) {
    for (int64_t k = 0; k < p.k; ++k) {
      const float* row = p.b.data + k * p.b.row_stride;
      for (int64_t j = 0; j < width; j += kLanes) {
        hn::Store(LoadFirst(row + j, p.n - j), kFloats, panel + k * width + j);
      }
    }
  } else {
    if (width != p.n) std::fill_n(panel, p.k * width, 0.0F);
    // Transpose in pieces whose destination fits the L1 cache.
    constexpr int64_t kPiece = 64;
    for (int64_t k = 0; k < p.k; k += kPiece) {
      TransposeKernel(p.b.data + k, p.b.column_stride, p.n,
                      std::min(kPiece, p.k - k), panel + k * width, width);
    }
  }
  if (p.alpha != 1) {
    for (int64_t i = 0; i < p.k * width; i += kLanes) {
      hn::Store(hn::Mul(hn::Load(kFloats, panel + i), Splat(p.alpha)), kFloats,
                panel + i);
    }
  }
  return {panel, width, 1};
}

// Writes offsets that are `stride` apart, as many as one panel of a product
// with inner size `depth` needs.
void FillOffsets(int64_t stride, int64_t depth, int64_t* offsets) {
  for (int64_t k = 0; k < std::min(depth, kPanelRows); ++k)
    offsets[k] = k * stride;
}

// Returns the width of the next panel. It avoids leaving a last panel that is
// only one vector wide.
int64_t PanelWidth(int64_t columns_left) {
  constexpr int64_t kWidest = kMostVectors * kLanes;
  if (columns_left <= kWidest) return columns_left;
  return kMostVectors > 2 && columns_left <= kWidest + kLanes ? kWidest - kLanes
                                                              : kWidest;
}

}  // namespace

void GemmKernel(const GemmArgs& args, float* panel) {
  const int64_t slices =
      std::max<int64_t>(1, (args.k + kPanelRows - 1) / kPanelRows);
  int64_t even_columns[kPanelRows];
  int64_t even_rows[kPanelRows];
  int64_t even_stride = -1;  // The stride that `even_rows` was filled for.
  if (args.a_columns == nullptr)
    FillOffsets(args.a.column_stride, args.k, even_columns);
  for (int64_t column = 0; column < args.n;) {
    GemmArgs p = args;
    p.n = PanelWidth(args.n - column);
    p.c += column;
    if (p.column_bias != nullptr) p.column_bias += column;
    // A panel that few rows use is not worth copying.
    const bool in_place = args.b.column_stride == 1 && args.alpha == 1 &&
                          (args.b_is_ready || (p.n % kLanes == 0 && p.m <= 16));
    for (int64_t slice = 0; slice < slices; ++slice) {
      const int64_t first = args.k * slice / slices;
      p.k = args.k * (slice + 1) / slices - first;
      if (args.a_columns != nullptr) {
        p.a_columns = args.a_columns + first;
      } else {
        p.a.data = args.a.data + first * args.a.column_stride;
        p.a_columns = even_columns;
      }
      p.b = args.b;
      p.b.data += first * p.b.row_stride + column * p.b.column_stride;
      if (!in_place) p.b = PackPanel(p, panel);
      p.b_rows = args.b_rows != nullptr ? args.b_rows + first : even_rows;
      if (args.b_rows == nullptr &&
          std::exchange(even_stride, p.b.row_stride) != p.b.row_stride) {
        FillOffsets(p.b.row_stride, args.k, even_rows);
      }
      p.relu = args.relu && slice + 1 == slices;
      MultiplyPanelOfWidth(p);
      p.row_bias = p.column_bias = nullptr;
      p.accumulate = true;
    }
    column += p.n;
  }
}

}  // namespace stoker::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::internal::simd {

HWY_EXPORT(GemmKernel);
void Gemm(const GemmArgs& args, float* panel) {
  HWY_DYNAMIC_DISPATCH(GemmKernel)(args, panel);
}

HWY_EXPORT(TransposeKernel);
void Transpose(const float* from, int64_t from_stride, int64_t rows,
               int64_t columns, float* to, int64_t to_stride) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(TransposeKernel);
  kernel(from, from_stride, rows, columns, to, to_stride);
}

}  // namespace stoker::internal::simd
#endif
