// The kernels behind the Backend's primitives. Each has a struct of arguments,
// and an overload of Launch that queues it. stoker/backend.h defines what the
// primitives compute. Any size may be 0. A `scratch` field must point to
// ScratchBytes(call) bytes, and a `wide` field is the type to compute in, as
// WideType or MapType gives it.

#ifndef STOKER_GPU_KERNELS_CALLS_H_
#define STOKER_GPU_KERNELS_CALLS_H_

#include <cstddef>
#include <cstdint>

#include "gpu/kernels/operands.h"
#include "gpu/kernels/queue.h"
#include "stoker/map_op.h"

namespace stoker::internal::gpu::kernels {

// map.cu

struct MapCall {
  MapOp op = MapOp::kScale;
  float alpha = 1;
  float beta = 0;
  bool gradient = false;
  bool relu = false;  // Whether a ReLU follows. All types must then be float32.
  Type wide = Type::kFloat32;
  Input inputs[3];  // Inputs that `op` does not take are null.
  Walk<3> walk;     // Along axis 0, each stride is 0 or 1.
  Output out;
};
cudaError_t Launch(const Queue& queue, const MapCall& call);

struct DropoutCall {
  const float* x = nullptr;
  const float* ratio = nullptr;
  const int64_t* step = nullptr;
  uint64_t key = 0;
  int64_t first_element = 0;
  int64_t count = 0;
  float* out = nullptr;
  bool* mask = nullptr;
};
cudaError_t Launch(const Queue& queue, const DropoutCall& call);

// convert.cu

struct CastCall {
  Input x;
  Type wide = Type::kFloat32;
  int64_t count = 0;
  Output out;
};
cudaError_t Launch(const Queue& queue, const CastCall& call);

struct RescaleCall {
  Input x;
  float scale = 1;
  float shift = 0;
  int64_t count = 0;
  float* out = nullptr;
};
cudaError_t Launch(const Queue& queue, const RescaleCall& call);

// out[i] = first + i * step.
struct FillCall {
  double first = 0;
  double step = 0;
  int64_t count = 0;
  Output out;
};
cudaError_t Launch(const Queue& queue, const FillCall& call);

// move.cu

struct CopyCall {
  const void* from = nullptr;
  void* to = nullptr;
  int element_bytes = 4;
  Walk<2> walk;
};
cudaError_t Launch(const Queue& queue, const CopyCall& call);

// The kernels' form of IndexArgs. The table is [outer, sizes..., inner].
struct Picks {
  const int64_t* indices = nullptr;
  int64_t outer = 0;
  int64_t count = 0;
  int64_t inner = 0;
  int64_t index_outer = 1;  // `outer`, or 1.
  int64_t index_inner = 1;  // `inner`, or 1.
  int axes = 1;
  int64_t sizes[kMostAxes] = {};
  int64_t rows = 1;  // The product of the sizes.
  int element_bytes = 4;
};

struct GatherCall {
  Picks picks;
  const void* table = nullptr;
  void* picked = nullptr;
};
cudaError_t Launch(const Queue& queue, const GatherCall& call);

struct ScatterCall {
  Picks picks;
  const void* picked = nullptr;
  void* table = nullptr;
  bool combines = false;
  MapOp combine = MapOp::kAdd;
};
cudaError_t Launch(const Queue& queue, const ScatterCall& call);

// fold.cu

struct SumCall {
  const float* x = nullptr;
  Walk<1> kept;
  Walk<1> summed;
  float factor = 1;
  float* out = nullptr;
  void* scratch = nullptr;
};
size_t ScratchBytes(const SumCall& call);
cudaError_t Launch(const Queue& queue, const SumCall& call);

struct ReduceCall {
  FoldOp op = FoldOp::kSum;
  Input x;
  Type wide = Type::kFloat32;
  Lines lines;
  Output out;
};
cudaError_t Launch(const Queue& queue, const ReduceCall& call);

struct RunningSumCall {
  Input x;
  Type wide = Type::kFloat32;
  Lines lines;
  bool exclusive = false;
  bool reverse = false;
  Output out;
};
cudaError_t Launch(const Queue& queue, const RunningSumCall& call);

// sort.cu

struct SortCall {
  Input x;
  Type wide = Type::kFloat32;
  Lines lines;
  bool descending = false;
  int64_t* out = nullptr;
  void* scratch = nullptr;
};
size_t ScratchBytes(const SortCall& call);
cudaError_t Launch(const Queue& queue, const SortCall& call);

// normalize.cu. In a gradient call, `out` receives the gradient of x.

struct RowNormCall {
  const float* x = nullptr;
  const float* dy = nullptr;  // Only for the gradient.
  int64_t rows = 0;
  int64_t width = 1;
  float epsilon = 0;
  bool center = true;
  float* out = nullptr;
  float* mean = nullptr;
  float* inverse_deviation = nullptr;
};
cudaError_t Launch(const Queue& queue, const RowNormCall& call);

struct BatchNormCall {
  const float* x = nullptr;
  const float* scale = nullptr;
  const float* mean = nullptr;
  const float* variance = nullptr;
  Lines lines;  // Samples, channels and area.
  int64_t real_samples = 0;
  float epsilon = 0;
  float* out = nullptr;
  void* scratch = nullptr;

  const float* bias = nullptr;
  float* running_mean = nullptr;
  float* running_variance = nullptr;
  float momentum = 0;
  bool unbiased = false;

  bool gradient = false;
  const float* dy = nullptr;
  float* dscale = nullptr;
  float* dbias = nullptr;
};
size_t ScratchBytes(const BatchNormCall& call);
cudaError_t Launch(const Queue& queue, const BatchNormCall& call);

// classify.cu

struct SoftmaxCall {
  const float* x = nullptr;
  Lines lines;
  bool logarithm = false;
  float* out = nullptr;
};
cudaError_t Launch(const Queue& queue, const SoftmaxCall& call);

struct LabelCall {
  enum Task { kLoss, kLossGradient, kAccuracy };

  Task task = kLoss;
  const float* scores = nullptr;
  Lines lines;
  Input labels;
  int64_t real_lines = 0;
  const float* class_weights = nullptr;
  bool ignores = false;
  int64_t ignored_label = 0;
  bool mean = false;  // Whether totals are divided by the labels' weight.
  void* scratch = nullptr;

  // The results of kLoss and kAccuracy. Any of them may be null.
  float* each = nullptr;
  float* reduced = nullptr;
  float* sum = nullptr;
  int64_t* count = nullptr;

  const float* dloss = nullptr;
  bool dloss_for_each = false;
  float* dscores = nullptr;
};
size_t ScratchBytes(const LabelCall& call);
cudaError_t Launch(const Queue& queue, const LabelCall& call);

// pool.cu

struct PoolAxis {
  int64_t length = 0;
  // The number of window positions, which is the output's length.
  int64_t places = 0;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

struct PoolCall {
  const float* x = nullptr;
  int64_t planes = 0;
  PoolAxis rows;
  PoolAxis columns;
  bool maximum = true;
  bool counts_padding = false;
  float* out = nullptr;

  bool gradient = false;
  const float* dy = nullptr;
  bool relu = false;
  void* scratch = nullptr;
};
size_t ScratchBytes(const PoolCall& call);
cudaError_t Launch(const Queue& queue, const PoolCall& call);

// update.cu. While a fault is pending, only RateCall writes anything.

// The kernels' form of RateSchedule.
struct RateCall {
  enum class Kind { kConstant, kStep, kCosine, kLinear };

  double rate = 0;
  Kind kind = Kind::kConstant;
  int64_t warmup_steps = 0;
  int64_t total_steps = 0;
  double final_rate = 0;
  int64_t step_size = 0;
  double gamma = 0;
  const int64_t* step = nullptr;
  float* out = nullptr;
};
cudaError_t Launch(const Queue& queue, const RateCall& call);

struct IncrementCall {
  int64_t* step = nullptr;
};
cudaError_t Launch(const Queue& queue, const IncrementCall& call);

struct UpdateCall {
  // This many tensors fit in the 4 KiB of kernel arguments that all drivers
  // allow.
  static constexpr int kMostTensors = 80;

  struct Arrays {
    float* parameter = nullptr;
    const float* gradient = nullptr;
    float* first_moment = nullptr;
    float* second_moment = nullptr;
    int64_t count = 0;
  };

  bool adam = false;
  bool nesterov = false;
  double weight_decay = 0;
  double momentum = 0;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  const float* rate = nullptr;
  const int64_t* step = nullptr;
  const float* divisor = nullptr;
  void* scratch = nullptr;
  int tensors = 0;
  Arrays arrays[kMostTensors];
};
size_t ScratchBytes(const UpdateCall& call);
cudaError_t Launch(const Queue& queue, const UpdateCall& call);

}  // namespace stoker::internal::gpu::kernels

#endif  // STOKER_GPU_KERNELS_CALLS_H_
