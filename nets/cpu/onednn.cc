#include "nets/cpu/onednn.h"

#include <dlfcn.h>

#include <algorithm>

#include <oneapi/dnnl/dnnl.h>

namespace stoker::internal {
namespace {

// Limits OpenMP to the calling thread for a scope, and then restores that
// thread's setting. The functions are looked up at run time so as to reach the
// OpenMP runtime that oneDNN uses, if any, whichever compiler built this file.
class WithoutOpenMp {
 public:
  WithoutOpenMp() {
    static const auto kGet =
        reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_max_threads"));
    static const auto kSet = reinterpret_cast<void (*)(int)>(
        dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
    if (kGet == nullptr || kSet == nullptr) return;
    saved_ = kGet();
    set_ = kSet;
    set_(1);
  }
  WithoutOpenMp(const WithoutOpenMp&) = delete;
  WithoutOpenMp& operator=(const WithoutOpenMp&) = delete;
  ~WithoutOpenMp() {
    if (set_ != nullptr) set_(saved_);
  }

 private:
  void (*set_)(int) = nullptr;
  int saved_ = 1;
};

// A matrix in BLAS's terms.
struct BlasOperand {
  BlasOperand(const simd::MatrixView& view, int64_t rows, int64_t columns) {
    const bool plain = view.column_stride == 1 && view.row_stride >= columns;
    transpose = plain ? 'N' : 'T';
    leading = plain ? view.row_stride : std::max(view.column_stride, rows);
  }

  char transpose;
  int64_t leading;
};

}  // namespace

bool OneDnnGemm(const simd::GemmArgs& args) {
  if (args.k > 0) {
    const WithoutOpenMp alone;
    const BlasOperand a(args.a, args.m, args.k);
    const BlasOperand b(args.b, args.k, args.n);
    if (dnnl_sgemm(a.transpose, b.transpose, args.m, args.n, args.k, args.alpha,
                   args.a.data, a.leading, args.b.data, b.leading,
                   args.accumulate ? 1 : 0, args.c,
                   args.c_stride) != dnnl_success) {
      return false;
    }
  }
  for (int64_t row = 0; row < args.m; ++row) {
    float* c = args.c + row * args.c_stride;
    if (args.k == 0 && !args.accumulate) std::fill_n(c, args.n, 0.0F);
    if (args.row_bias != nullptr || args.column_bias != nullptr) {
      const float shift = args.row_bias != nullptr ? args.row_bias[row] : 0;
      simd::ApplyAffine({.shift = shift}, c, args.column_bias, args.n, c);
    }
    if (args.relu) simd::Relu(c, args.n, c);
  }
  return true;
}

}  // namespace stoker::internal
