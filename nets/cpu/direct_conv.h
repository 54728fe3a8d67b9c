// Convolution with a stride of one, without building a matrix of patches. If
// the rows of the padded image lie end to end, each row of that matrix is a
// contiguous part of the image, so the matrix product can read it in place. The
// product then also computes a few positions between the output's rows, which
// are dropped.

#ifndef STOKER_NETS_CPU_DIRECT_CONV_H_
#define STOKER_NETS_CPU_DIRECT_CONV_H_

#include "nets/cpu/cpu_backend.h"

namespace stoker::internal {

class DirectConvolution {
 public:
  // Computes y from x or, with `backward`, x's gradient from y's. The backward
  // pass is the same convolution with the window flipped, and with channels and
  // filters exchanged.
  DirectConvolution(CpuEngine& engine, const ConvArgs& args, const Tensor& y,
                    bool backward);

  // Whether this method applies, and wastes less work than building the patches
  // would cost.
  bool is_worthwhile() const;
  absl::Status Run(const float* in, const float* bias, bool relu, float* out);

 private:
  struct Axis {
    int64_t in = 0;
    int64_t out = 0;
    int64_t pad = 0;    // The padding before the input's first element.
    int64_t reach = 0;  // The distance from the window's first tap to its last.
  };

  void LocateTaps(int64_t* in_weights, int64_t* in_strip,
                  int64_t* outputs) const;
  void PadStrip(const float* image, int64_t top, float* strip) const;

  CpuEngine& engine_;
  const ConvArgs& args_;
  const bool backward_;
  // The numbers of input and output planes in one group.
  const int64_t in_planes_;
  const int64_t out_planes_;
  const int64_t window_;
  Axis rows_;
  Axis columns_;
  int64_t pitch_ = 0;  // The distance between rows, in a strip and in its sums.
  int64_t strip_rows_ = 0;   // Output rows that a strip gives.
  int64_t strip_plane_ = 0;  // The floats of one plane of a strip.
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_CPU_DIRECT_CONV_H_
