// cuBLAS: single-precision matrix products, with scalars on the host.

#include <cublas_v2.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "tests/gpu/sim/arithmetic.h"
#include "tests/gpu/sim/memory.h"
#include "tests/gpu/sim/stream.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {
namespace {

struct Blas {
  int device = 0;
  cudaStream_t stream = nullptr;
  bool tf32 = false;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

using BlasHandles = Handles<cublasHandle_t, Blas>;

// How one operand lies in memory, in floats.
struct MatrixBatch {
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;
  int64_t count;

  bool empty() const { return rows == 0 || columns == 0; }
  int64_t Extent() const {
    return (count - 1) * stride + (columns - 1) * leading + rows;
  }
  // Whether two of the matrices may share elements.
  bool Overlaps() const {
    const bool stacked = stride >= (columns - 1) * leading + rows;
    const bool interleaved =
        stride >= rows && (count - 1) * stride + rows <= leading;
    return count > 1 && !stacked && !interleaved;
  }
  template <typename Float, typename Note>
  void NoteOne(Float* matrix, Note note) const {
    if (empty()) return;
    if (leading == rows) return note(matrix, rows * columns * sizeof(float));
    for (int64_t j = 0; j < columns; ++j) {
      note(matrix + j * leading, rows * sizeof(float));
    }
  }
};

cublasStatus_t BlasCall(
    const char* name, cublasHandle_t handle,
    const std::function<cublasStatus_t(Call&, Blas&)>& body) {
  Call call(name);
  const auto blas = BlasHandles::Find(call, handle);
  return blas ? body(call, *blas) : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t LaunchProducts(Call& call, const Blas& blas, Product product,
                              const MatrixBatch& a, const MatrixBatch& b,
                              const MatrixBatch& c) {
  const auto locate = [&](const float* pointer, const MatrixBatch& batch,
                          const char* what) {
    return reinterpret_cast<float*>(
        LocateOperand(call, pointer, batch.Extent() * sizeof(float),
                      alignof(float), blas.device, what));
  };
  if (!ThisThread().has_context) {
    return call.Refuse(CUBLAS_STATUS_EXECUTION_FAILED,
                       "the thread has no current context");
  }
  product.c = locate(product.c, c, "C");
  if (product.c == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  const bool reads = product.k > 0 && product.alpha != 0;
  if (reads) {
    product.a = locate(product.a, a, "A");
    product.b = locate(product.b, b, "B");
    if (product.a == nullptr || product.b == nullptr) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    if (product.c == product.a || product.c == product.b) {
      return call.Refuse(CUBLAS_STATUS_INVALID_VALUE, "C is also a factor");
    }
  }
  // Only its start is used, which is enough to show who else uses it.
  const size_t scratch_bytes = std::min<size_t>(blas.workspace_bytes, 256);
  char* scratch = nullptr;
  if (scratch_bytes > 0) {
    scratch = LocateOperand(call, blas.workspace, blas.workspace_bytes, 1,
                            blas.device, "the workspace");
    if (scratch == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  }
  const auto stream = Stream::Find(call, blas.stream);
  if (!stream) return CUBLAS_STATUS_EXECUTION_FAILED;
  const auto body = [=](uint64_t /*random*/) {
    if (scratch != nullptr) {
      NoteWrite(scratch, scratch_bytes);
      std::memset(scratch, kPoison, scratch_bytes);
    }
    for (int64_t i = 0; i < c.count; ++i) {
      Product one = product;
      one.c += i * c.stride;
      c.NoteOne(one.c, NoteWrite);
      if (reads) {
        one.a += i * a.stride;
        one.b += i * b.stride;
        a.NoteOne(one.a, NoteRead);
        b.NoteOne(one.b, NoteRead);
      }
      Multiply(one);
    }
  };
  // The second launch adds the parts of a split sum.
  const cudaError_t error = stream->Launch(call, body, /*launches=*/2);
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                              : CUBLAS_STATUS_EXECUTION_FAILED;
}

bool IsHostScalar(const float* scalar) {
  const Allocation* allocation = FindAllocation(scalar);
  return scalar != nullptr && (allocation == nullptr || allocation->pinned);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  Call call(__func__);
  if (call.CheckDevice() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = BlasHandles::Add(std::make_shared<Blas>(Blas{ThisThread().device}));
  return CUBLAS_STATUS_SUCCESS;
}

// Like the real one, it waits for the device.
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  Call call(__func__);
  const auto blas = BlasHandles::Remove(call, handle);
  if (!blas) return CUBLAS_STATUS_NOT_INITIALIZED;
  ++GetWorld().counters.host_synchronizations;
  AwaitDevice(call, blas->device);
  return CUBLAS_STATUS_SUCCESS;
}

// Also goes back to the library's own workspace.
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return BlasCall(__func__, handle, [&](Call&, Blas& blas) {
    blas.stream = stream;
    blas.workspace_bytes = 0;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace,
                                     size_t bytes) {
  return BlasCall(__func__, handle, [&](Call& call, Blas& blas) {
    if (bytes > 0 && LocateOperand(call, workspace, bytes, 256, blas.device,
                                   "the workspace") == nullptr) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    blas.workspace = workspace;
    blas.workspace_bytes = bytes;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return BlasCall(__func__, handle, [&](Call& call, Blas& blas) {
    if (mode != CUBLAS_DEFAULT_MATH && mode != CUBLAS_PEDANTIC_MATH &&
        mode != CUBLAS_TF32_TENSOR_OP_MATH) {
      return call.Refuse(CUBLAS_STATUS_INVALID_VALUE, "not a simulated mode");
    }
    blas.tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSgemmStridedBatched_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
    int64_t m, int64_t n, int64_t k, const float* alpha, const float* a,
    int64_t lda, long long stride_a, const float* b, int64_t ldb,
    long long stride_b, const float* beta, float* c, int64_t ldc,
    long long stride_c, int64_t count) {
  return BlasCall("cublasSgemm", handle, [&](Call& call, const Blas& blas) {
    const auto refuse = [&](const char* why) {
      return call.Refuse(CUBLAS_STATUS_INVALID_VALUE, why);
    };
    if (blas.device != ThisThread().device) {
      return refuse("the handle is not the current device's");
    }
    if (transa > CUBLAS_OP_C || transb > CUBLAS_OP_C) {
      return refuse("an operation is unknown");
    }
    if (std::min<int64_t>({m, n, k, count, stride_a, stride_b, stride_c}) < 0) {
      return refuse("a size or a stride is negative");
    }
    const bool flip_a = transa != CUBLAS_OP_N;
    const bool flip_b = transb != CUBLAS_OP_N;
    const MatrixBatch as{flip_a ? k : m, flip_a ? m : k, lda, stride_a, count};
    const MatrixBatch bs{flip_b ? n : k, flip_b ? k : n, ldb, stride_b, count};
    const MatrixBatch cs{m, n, ldc, stride_c, count};
    if (lda < std::max<int64_t>(1, as.rows)) return refuse("lda is too small");
    if (ldb < std::max<int64_t>(1, bs.rows)) return refuse("ldb is too small");
    if (ldc < std::max<int64_t>(1, cs.rows)) return refuse("ldc is too small");
    if (!IsHostScalar(alpha) || !IsHostScalar(beta)) {
      return refuse("alpha or beta is not on the host");
    }
    if (cs.empty() || count == 0) return CUBLAS_STATUS_SUCCESS;
    if (cs.Overlaps()) return refuse("the results overlap");
    if (call.CheckDevice() != cudaSuccess)
      return CUBLAS_STATUS_EXECUTION_FAILED;
    return LaunchProducts(call, blas,
                          {flip_a, flip_b, m, n, k, *alpha, a, lda, b, ldb,
                           *beta, c, ldc, blas.tf32},
                          as, bs, cs);
  });
}

cublasStatus_t cublasSgemm_v2_64(cublasHandle_t handle,
                                 cublasOperation_t transa,
                                 cublasOperation_t transb, int64_t m, int64_t n,
                                 int64_t k, const float* alpha, const float* a,
                                 int64_t lda, const float* b, int64_t ldb,
                                 const float* beta, float* c, int64_t ldc) {
  return cublasSgemmStridedBatched_64(handle, transa, transb, m, n, k, alpha, a,
                                      lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  *value = type == MAJOR_VERSION   ? CUBLAS_VER_MAJOR
           : type == MINOR_VERSION ? CUBLAS_VER_MINOR
                                   : CUBLAS_VER_PATCH;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "CUBLAS_STATUS_EXECUTION_FAILED";
    default:
      return "a status that the simulation never gives";
  }
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace stoker::sim
