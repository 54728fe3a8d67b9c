// The primitives that operators are written over. The CPU and CUDA implement
// these, and so run every operator.

#ifndef STOKER_BACKEND_H_
#define STOKER_BACKEND_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/context.h"
#include "stoker/map_op.h"
#include "stoker/memory.h"
#include "stoker/optimizer.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

// The inputs are broadcast to the output's shape. They and the output may have
// any types: the function is computed in MapType(), and converted as by Cast.
struct MapArgs {
  MapOp op = MapOp::kScale;
  const Tensor* a = nullptr;
  const Tensor* b = nullptr;
  const Tensor* c = nullptr;
  float alpha = 1;
  float beta = 0;
  // For a function f of one float: a * f'(b) instead of f(a).
  bool gradient = false;
};

// WideType and MapType are internal to Stoker's backends.
//
// The type that values of `type` are computed in: float32, float64, int64 or
// uint64.
DataType WideType(DataType type);
// The wide type of a map's inputs, ignoring bools. It is float64 if the inputs
// have different wide types.
DataType MapType(const MapArgs& args);

// Element (i, j, ...) of a block lies at offset + i * strides[0] + j *
// strides[1] + ... among a tensor's elements. Strides may be 0 or negative.
struct StridedBlock {
  Shape strides;
  int64_t offset = 0;
};

// Picks from a table of shape [outer, size 1, ..., size k, inner]. `indices` is
// int64 [outer or 1, count, inner or 1, k], and is broadcast. The picked
// elements are [outer, count, inner]:
//   picked[o, i, j] = table[o, the k of indices[o, i, j], j]
// A negative index counts from the end, and one out of range is an error.
struct IndexArgs {
  const Tensor& indices;
  Shape table_shape;
};

// Normalises each row of x, which is [rows, n] with n > 0:
// (x - mean) / sqrt(mean((x - mean)^2) + epsilon).
struct RowNormArgs {
  const Tensor& x;
  float epsilon = 1e-5F;
  bool center = true;  // If not, the mean is taken to be 0.
};

// out = relu(alpha * a * b + bias + out). Dimensions before the last two are
// broadcast.
struct MatMulArgs {
  const Tensor& a;
  const Tensor& b;
  bool transpose_a = false;
  bool transpose_b = false;
  float alpha = 1;
  const Tensor* bias = nullptr;  // One value for each column.
  bool accumulate = false;       // Whether the old value of `out` is added.
  bool relu = false;
};

// How a window moves along one axis of an image.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};
using Window = std::array<WindowAxis, 2>;  // Height, width.

// Images are [N, C, H, W], and weights [filters, C / groups, height, width].
struct ConvArgs {
  const Tensor& x;
  const Tensor& weights;
  Window window;
  int64_t groups = 1;
};

enum class PoolMode { kMax, kAverage, kAverageWithPadding };

struct PoolArgs {
  const Tensor& x;
  Window window;
  PoolMode mode = PoolMode::kMax;
};

// Normalises each channel of x, which is [N, C, ...].
struct BatchNormArgs {
  const Tensor& x;
  const Tensor& scale;
  // The statistics to use. If they are null, they are computed from the first
  // `real_samples` samples.
  const Tensor* mean = nullptr;
  const Tensor* variance = nullptr;
  int64_t real_samples = 0;
  float epsilon = 1e-5F;
};

// Each statistic becomes momentum * itself + (1 - momentum) * the batch's
// value. It stays unchanged if the batch has too few samples to estimate it.
struct RunningStatistics {
  Tensor* mean = nullptr;
  Tensor* variance = nullptr;
  float momentum = 0.9F;
  bool unbiased = false;
};

// The gradients that a layer can give. Those that are null are not computed.
struct LayerGradients {
  Tensor* x = nullptr;
  Tensor* weights = nullptr;
  Tensor* bias = nullptr;
};

// Scores are [N, classes, ...], and labels [N, ...] of any integer type. Only
// the first `real_samples` count. A label that is no class is an error.
struct LabelArgs {
  const Tensor& scores;
  const Tensor& labels;
  int64_t real_samples = 0;
  const Tensor* class_weights = nullptr;
  std::optional<int64_t> ignored_label;
};

enum class LossReduction { kNone, kSum, kMean };

// Element i is kept if the top 24 bits of the (first_element + i + 1)-th number
// from Rng(CombineKeys({key, step})) are at least ratio * 2^24.
struct DropoutArgs {
  const Tensor& x;
  const Tensor* ratio = nullptr;  // A scalar; null means 0.5.
  const Tensor* step = nullptr;   // An int64 scalar; null means 0.
  uint64_t key = 0;
  int64_t first_element = 0;
};

struct ParameterUpdate {
  Tensor* parameter = nullptr;
  const Tensor* gradient = nullptr;
  Tensor* first_moment = nullptr;   // Null for SGD without momentum.
  Tensor* second_moment = nullptr;  // Null for SGD.
};

struct OptimizerArgs {
  const OptimizerOptions& options;  // Its schedule is not used.
  const Tensor& rate;
  const Tensor& step;  // Finished steps, int64.
  // A scalar that the gradients are divided by, unless it is null or 0.
  const Tensor* divisor = nullptr;
  std::span<const ParameterUpdate> updates;
};

// Tensors are dense, float32 and on device() unless a primitive says otherwise.
// The caller has checked their shapes, which may hold zeros, and has allocated
// the outputs. An output overlaps no input, except in Map.
//
// Primitives take effect in the order of the calls. A device may run them after
// the call returns, and report an error from a later one. The same calls give
// the same bits. Safe for several threads, which take turns.
//
// Only Stoker implements it: a later release may add primitives.
class Backend {
 public:
  virtual ~Backend() = default;

  // Where operators get their memory.
  virtual MemoryPool& pool() = 0;
  Device device() { return pool().device(); }

  // Waits for all earlier calls, and returns their error.
  virtual absl::Status Synchronize() { return absl::OkStatus(); }
  // Never waits. Returns an error that the device has found since the last
  // call.
  virtual absl::Status Poll() { return absl::OkStatus(); }
  // The calls between these two appear under `name` in the timeline and in
  // profilers. Spans nest.
  virtual void BeginSpan(std::string_view /*name*/) {}
  virtual void EndSpan() {}

  // Copies values of any type. Either side may be on the host; if `to` is, the
  // values are there when the call returns.
  virtual absl::Status Copy(const Tensor& from, Tensor& to) = 0;
  // Copies a block of `shape` between two tensors of the same type, which may
  // be any. The block's elements must not overlap in `out`. The other elements
  // of `out` keep their values.
  virtual absl::Status CopyStrided(const Shape& shape, const Tensor& x,
                                   const StridedBlock& from, Tensor& out,
                                   const StridedBlock& to) = 0;
  // Reads the picked elements, of any type, from the table. The shapes come
  // from `args`, not from `table` and `picked`.
  virtual absl::Status Gather(const IndexArgs& args, const Tensor& table,
                              Tensor& picked) = 0;
  // Writes `picked` into the table, in the order of i. Without `combine` it
  // takes any type; with kAdd, kMul, kMin or kMax it combines float32 values.
  virtual absl::Status Scatter(const IndexArgs& args, const Tensor& picked,
                               std::optional<MapOp> combine, Tensor& table) = 0;
  virtual absl::Status Iota(Tensor& out) = 0;  // Writes 0, 1, 2, ... as int64.
  virtual absl::Status Fill(double value, Tensor& out) = 0;  // Any type.
  // Converts between any two types. A float that does not fit an integer
  // saturates.
  virtual absl::Status Cast(const Tensor& x, Tensor& out) = 0;
  // out = x * scale + shift, for x of any type.
  virtual absl::Status Rescale(const Tensor& x, float scale, float shift,
                               Tensor& out) = 0;

  virtual absl::Status Map(const MapArgs& args, Tensor& out) = 0;
  // Sums x over the axes where `kept`, of the same rank, is 1, and multiplies
  // by `factor`.
  virtual absl::Status ReduceSum(const Tensor& x, const Shape& kept,
                                 float factor, Tensor& out) = 0;
  // Reduces the middle axis of x, which is [outer, n, inner] with n > 0, in
  // WideType(). `out` has x's type, which may be any, or is int64 if `op` gives
  // an index.
  virtual absl::Status Reduce(FoldOp op, const Tensor& x, Tensor& out) = 0;
  // Computes running sums along the middle axis of x, which is shaped as for
  // Reduce. An `exclusive` sum leaves out its own element, and `reverse` sums
  // start at the end.
  virtual absl::Status RunningSum(const Tensor& x, bool exclusive, bool reverse,
                                  Tensor& out) = 0;
  // Writes the int64 indices that would sort the middle axis of x, which is
  // shaped as for Reduce. Equal values keep their order, and a NaN is the
  // largest.
  virtual absl::Status SortOrder(const Tensor& x, bool descending,
                                 Tensor& out) = 0;
  virtual absl::Status MatMul(const MatMulArgs& args, Tensor& out) = 0;
  virtual absl::Status Softmax(const Tensor& x, int axis, bool logarithm,
                               Tensor& out) = 0;
  virtual absl::Status Dropout(const DropoutArgs& args, Tensor& out,
                               Tensor* mask) = 0;

  virtual absl::Status Conv(const ConvArgs& args, const Tensor* bias, bool relu,
                            Tensor& out) = 0;
  virtual absl::Status ConvGradient(const ConvArgs& args, const Tensor& dy,
                                    const LayerGradients& out) = 0;
  virtual absl::Status Pool(const PoolArgs& args, Tensor& out) = 0;
  // The first of equal maxima gets the gradient. With `relu`, none flows to
  // where x is not positive.
  virtual absl::Status PoolGradient(const PoolArgs& args, const Tensor& dy,
                                    bool relu, Tensor& out) = 0;
  virtual absl::Status BatchNorm(const BatchNormArgs& args, const Tensor& bias,
                                 const RunningStatistics& running,
                                 Tensor& out) = 0;
  virtual absl::Status BatchNormGradient(const BatchNormArgs& args,
                                         const Tensor& dy,
                                         const LayerGradients& out) = 0;
  // `mean` and `inverse_deviation` get one value for each row, unless they are
  // null.
  virtual absl::Status RowNorm(const RowNormArgs& args, Tensor& out,
                               Tensor* mean, Tensor* inverse_deviation) = 0;
  virtual absl::Status RowNormGradient(const RowNormArgs& args,
                                       const Tensor& dy, Tensor& out) = 0;

  // The mean over no samples is 0. `sum` is the loss under kSum.
  virtual absl::Status CrossEntropy(const LabelArgs& args,
                                    LossReduction reduction, Tensor& loss,
                                    Tensor* sum) = 0;
  virtual absl::Status CrossEntropyGradient(const LabelArgs& args,
                                            LossReduction reduction,
                                            const Tensor& dloss,
                                            Tensor& out) = 0;
  // Writes the fraction of labels that name the first highest score, and their
  // count as an int64. Scores that hold a NaN never count as correct.
  virtual absl::Status Accuracy(const LabelArgs& args, Tensor& share,
                                Tensor* correct) = 0;

  // The next three calls and OptimizerArgs are internal to Stoker; use
  // optimizer.h instead. `step` is an int64 scalar.
  virtual absl::Status ScheduleRate(const RateSchedule& schedule,
                                    const Tensor& step, Tensor& out) = 0;
  virtual absl::Status Increment(Tensor& step) = 0;
  virtual absl::Status OptimizerStep(const OptimizerArgs& args) = 0;
};

// Which implementation multiplies matrices, also within convolutions.
enum class MatrixProduct {
  kBuiltIn,  // Fuses bias and Relu, and allocates nothing.
  kOneDnn,   // dnnl_sgemm, which calls malloc for each product.
};

struct CpuOptions {
  // Threads that compute, the caller's included. 0: the cores that the process
  // may use. Results have the same bits for any number.
  int num_threads = 0;
  MatrixProduct matrix_product = MatrixProduct::kBuiltIn;
};

// Takes its memory from the context's pool. Its threads start when there first
// is work for them, and sleep when there is none.
absl::StatusOr<std::shared_ptr<Backend>> CreateCpuBackend(
    std::shared_ptr<Context> context, CpuOptions options = {});

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_BACKEND_H_
