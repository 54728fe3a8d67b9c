// The CPU backend's inner loops. Each runs on the calling thread, with the
// widest vectors that the processor has.

#ifndef STOKER_NETS_CPU_SIMD_KERNELS_H_
#define STOKER_NETS_CPU_SIMD_KERNELS_H_

#include <cstdint>

namespace stoker::internal::simd {

// The largest number of floats in a vector, on any instruction set.
inline constexpr int64_t kMaxLanes = 16;

// Element (i, j) is data[i * row_stride + j * column_stride].
struct MatrixView {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

// c = relu(alpha * a * b + biases + c), for a of m x k and b of k x n.
struct GemmArgs {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixView a;
  MatrixView b;  // One of its strides is 1.
  float* c = nullptr;
  int64_t c_stride = 0;
  float alpha = 1;
  const float* row_bias = nullptr;
  const float* column_bias = nullptr;
  bool accumulate = false;  // Whether the old value of c is added.
  bool relu = false;
  // Whether b is in the cache, in rows that may be read up to a multiple of
  // kMaxLanes. It is then read in place instead of being packed.
  bool b_is_ready = false;
  // If set, these tables replace a's strides: element (i, j) is at a_rows[i] +
  // a_columns[j].
  const int64_t* a_rows = nullptr;
  const int64_t* a_columns = nullptr;
  // If set, the offset of each row of b. It needs `b_is_ready` and a row stride
  // of 0.
  const int64_t* b_rows = nullptr;
};

// Gemm copies b in panels of at most this size.
inline constexpr int64_t kPanelColumns = 64;
inline constexpr int64_t kPanelRows = 512;
inline constexpr int64_t kPanelFloats = kPanelColumns * kPanelRows;

// An element's bits do not depend on m or n, so a product can be split among
// threads in any way. `panel` is scratch memory for kPanelFloats.
void Gemm(const GemmArgs& args, float* panel);
// to[j * to_stride + i] = from[i * from_stride + j].
void Transpose(const float* from, int64_t from_stride, int64_t rows,
               int64_t columns, float* to, int64_t to_stride);

void Relu(const float* x, int64_t n, float* out);
void ReluGradient(const float* dy, const float* y, int64_t n, float* out);
// As MapOp::kClip and MapOp::kWhere.
void Clip(const float* x, const float* low, const float* high, int64_t n,
          float* out);
void Where(const float* condition, const float* yes, const float* no, int64_t n,
           float* out);
// A correctly rounded square root. Eigen's is an estimate, and turns infinity
// into NaN.
void Sqrt(const float* x, int64_t n, float* out);
// out = x * scale + shift.
void RescaleBytes(const uint8_t* x, float scale, float shift, int64_t n,
                  float* out);
// out = (x - center) * scale + shift + y * y_scale, where y may be null.
struct Affine {
  float center = 0;
  float scale = 1;
  float shift = 0;
  float y_scale = 1;
};
void ApplyAffine(const Affine& affine, const float* x, const float* y,
                 int64_t n, float* out);
float Sum(const float* x, int64_t n);
// Adds `rows` runs of n floats, `stride` apart, to `sums`, one after the other.
void AddRows(const float* x, int64_t stride, int64_t rows, int64_t n,
             float* sums);
// The sum of (x - x_center) * (y - y_center).
float CenteredDot(const float* x, float x_center, const float* y,
                  float y_center, int64_t n);
// out = exp(x - center), where no x is above `center`. Returns the sum.
float ExpBelow(const float* x, float center, int64_t n, float* out);

// Moments that the optimizer does not have are null.
struct UpdateArrays {
  float* parameter = nullptr;
  const float* gradient = nullptr;
  float* first_moment = nullptr;
  float* second_moment = nullptr;
  int64_t n = 0;
};
struct SgdFactors {
  float gradient_scale, rate, weight_decay, momentum;
  bool nesterov;
};
struct AdamFactors {
  float gradient_scale, decay, first_weight, second_weight, step_size,
      root_scale, epsilon;
};
void SgdUpdate(const SgdFactors& factors, const UpdateArrays& arrays);
void AdamUpdate(const AdamFactors& factors, const UpdateArrays& arrays);

// Describes a strip of a padded image and its matrix of patches. The matrix has
// a row for each channel and element of the window, and a column for each
// position of the window. Kernels may touch up to kMaxLanes floats past the end
// of the strip and of the matrix.
struct PatchLayout {
  int64_t channels, strip_height, strip_width;
  int64_t window_height, window_width;
  int64_t stride_y, stride_x, dilation_y, dilation_x;
  int64_t out_height, out_width;
  int64_t patch_stride;
};
void GatherPatches(const PatchLayout& layout, const float* strip,
                   float* patches);
// Writes offsets such that element (i, j) of the patches is at rows[i] +
// columns[j] in the strip.
void LocatePatches(const PatchLayout& layout, int64_t* rows, int64_t* columns);
// The reverse of GatherPatches: adds each element of the patches to the element
// of the strip that it was gathered from.
void ScatterPatches(const PatchLayout& layout, const float* patches,
                    float* strip);

// Copies a 2-D block. It is tuned for short lines.
void CopyLines(const float* from, int64_t from_stride, int64_t lines,
               int64_t length, float* to, int64_t to_stride);

// Takes the maximum of each 2 x 2 block of x, which has 2 * out_height rows and
// 2 * out_width columns.
void MaxPoolHalving(const float* x, int64_t out_height, int64_t out_width,
                    float* out);
void MaxPoolHalvingGradient(const float* x, const float* dy, int64_t out_height,
                            int64_t out_width, bool relu, float* dx);

}  // namespace stoker::internal::simd

#endif  // STOKER_NETS_CPU_SIMD_KERNELS_H_
