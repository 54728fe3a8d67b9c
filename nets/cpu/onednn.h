// The matrix product by oneDNN.

#ifndef STOKER_NETS_CPU_ONEDNN_H_
#define STOKER_NETS_CPU_ONEDNN_H_

#include "nets/cpu/simd/kernels.h"

namespace stoker::internal {

// Like simd::Gemm, but without tables of offsets. It runs on the calling thread
// only. Returns false if oneDNN fails, which it does for lack of memory.
bool OneDnnGemm(const simd::GemmArgs& args);

}  // namespace stoker::internal

#endif  // STOKER_NETS_CPU_ONEDNN_H_
