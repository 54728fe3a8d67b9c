// Products of row-major matrices, by cuBLAS.

#ifndef STOKER_GPU_BACKEND_BLAS_H_
#define STOKER_GPU_BACKEND_BLAS_H_

#include <cstdint>

#include <absl/status/status.h>

#include "gpu/backend/library.h"
#include "gpu/runtime/stream.h"
#include "stoker/memory.h"
#include "stoker/mutex.h"

// NOLINTNEXTLINE(readability-identifier-naming): cuBLAS's name.
struct cublasContext;

namespace stoker::internal::gpu {

// c = alpha * a * b + beta * c, `count` times. All matrices are dense, c is m
// by n, and no size is 0.
struct GemmBatch {
  struct Operand {
    const float* data = nullptr;
    bool transpose = false;
    // The distance to the next matrix; 0 repeats the same one.
    int64_t stride = 0;
  };

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t count = 1;
  Operand a;
  Operand b;
  float* c = nullptr;
  float alpha = 1;
  float beta = 0;
};

// Owns the cuBLAS handle of one stream. Multiply is safe for several threads.
class Blas {
 public:
  explicit Blas(Stream& stream) : stream_(stream) {}
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  // `pool` belongs to the stream.
  absl::Status Start(MemoryPool& pool, bool tf32);
  absl::Status Multiply(const GemmBatch& batch);
  // Leaks the handle. Call it after a hang, since cublasDestroy would wait for
  // the device.
  void Abandon() { handle_ = nullptr; }

 private:
  absl::Status Launch(const GemmBatch& batch)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Stream& stream_;
  Buffer workspace_;
  cublasContext* handle_ = nullptr;  // Set by Start.

  Mutex mutex_;  // Also serialises the calls to cuBLAS that use `handle_`.
  LoadedKernels loaded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_BLAS_H_
