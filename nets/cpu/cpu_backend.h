// The Backend on the host's cores. Each family of primitives has its own file.
//
// No sum is split in a way that depends on the number of threads, so that
// number never changes a result.

#ifndef STOKER_NETS_CPU_CPU_BACKEND_H_
#define STOKER_NETS_CPU_CPU_BACKEND_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include <absl/functional/function_ref.h>

#include "nets/cpu/simd/kernels.h"
#include "nets/cpu/thread_pool.h"
#include "stoker/backend.h"
#include "stoker/mutex.h"
#include "stoker/origin.h"

namespace stoker::internal {

inline const float* In(const Tensor& tensor) {
  return static_cast<const float*>(tensor.data());
}
inline const float* In(const Tensor* tensor) {
  return tensor != nullptr ? In(*tensor) : nullptr;
}
inline float* Out(Tensor& tensor) {
  return static_cast<float*>(tensor.mutable_data());
}
inline float* Out(Tensor* tensor) {
  return tensor != nullptr ? Out(*tensor) : nullptr;
}

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUpTo(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// The address of an element of any type.
inline const void* ElementAt(const Tensor& tensor, int64_t index) {
  return static_cast<const char*>(tensor.data()) +
         index * static_cast<int64_t>(DataTypeSize(tensor.type()));
}
inline void* ElementAt(void* data, DataType type, int64_t index) {
  return static_cast<char*>(data) +
         index * static_cast<int64_t>(DataTypeSize(type));
}

// Calls `visit` with a value of the C++ type for `type`, which must be a result
// of WideType.
template <typename Visit>
void VisitWideType(DataType type, const Visit& visit) {
  if (type == DataType::kFloat32) return visit(float{});
  if (type == DataType::kFloat64) return visit(double{});
  if (type == DataType::kUint64) return visit(uint64_t{});
  return visit(int64_t{});
}

// Converts `count` values between any two types of numbers.
void ConvertValues(const void* from, DataType from_type, int64_t count,
                   void* to, DataType to_type);

// The threads that the primitives compute on, and their scratch memory. A
// primitive calls Reserve, and then ForRanges or ForEach, whose tasks use the
// scratch of the thread that runs them. The memory is kept from call to call.
class CpuEngine {
 public:
  CpuEngine(const std::shared_ptr<Context>& context, const CpuOptions& options);

  // Makes room for scratch() and shared(), whose contents are then undefined.
  absl::Status Reserve(int64_t floats_per_thread, int64_t shared_floats = 0);
  float* scratch(int thread) const {
    return static_cast<float*>(scratch_.data()) + thread * scratch_stride_;
  }
  float* shared() const { return static_cast<float*>(shared_.data()); }

  // Multiplies matrices from within a task. It overwrites the first
  // simd::kPanelFloats of the thread's scratch.
  void Gemm(const simd::GemmArgs& args, int thread);
  // Returns an error if a Gemm has failed since the last call.
  absl::Status GemmStatus();
  bool uses_onednn() const { return uses_onednn_; }

  int threads() const { return threads_.size(); }
  // Splits the items 0 to `count` - 1 into ranges that are large enough for a
  // task each, and runs `body` on them in parallel. `cost` is about the number
  // of floats that one item moves. The ranges depend only on `count` and
  // `cost`.
  void ForRanges(
      int64_t count, int64_t cost,
      absl::FunctionRef<void(int64_t begin, int64_t end, int thread)> body);
  // Like ForRanges, but calls body(item, thread) for each item.
  template <typename Body>
  void ForEach(int64_t count, int64_t cost, const Body& body) {
    ForRanges(count, cost, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t item = begin; item < end; ++item) body(item, thread);
    });
  }

 private:
  MemoryPool& pool_;
  const bool uses_onednn_;
  std::atomic<bool> gemm_failed_{false};
  ThreadPool threads_;
  Buffer scratch_;
  int64_t scratch_stride_ = 0;
  Buffer shared_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(std::shared_ptr<Context> context, const CpuOptions& options);

  MemoryPool& pool() override { return context_->pool(); }
  absl::Status Synchronize() override { return CheckOrigin(); }
  absl::Status Poll() override { return CheckOrigin(); }

  absl::Status Copy(const Tensor& from, Tensor& to) override;
  absl::Status CopyStrided(const Shape& shape, const Tensor& x,
                           const StridedBlock& from, Tensor& out,
                           const StridedBlock& to) override;
  absl::Status Gather(const IndexArgs& args, const Tensor& table,
                      Tensor& picked) override;
  absl::Status Scatter(const IndexArgs& args, const Tensor& picked,
                       std::optional<MapOp> combine, Tensor& table) override;
  absl::Status Iota(Tensor& out) override;
  absl::Status Fill(double value, Tensor& out) override;
  absl::Status Cast(const Tensor& x, Tensor& out) override;
  absl::Status Rescale(const Tensor& x, float scale, float shift,
                       Tensor& out) override;
  absl::Status Map(const MapArgs& args, Tensor& out) override;
  absl::Status ReduceSum(const Tensor& x, const Shape& kept, float factor,
                         Tensor& out) override;
  absl::Status Reduce(FoldOp op, const Tensor& x, Tensor& out) override;
  absl::Status RunningSum(const Tensor& x, bool exclusive, bool reverse,
                          Tensor& out) override;
  absl::Status SortOrder(const Tensor& x, bool descending,
                         Tensor& out) override;
  absl::Status MatMul(const MatMulArgs& args, Tensor& out) override;
  absl::Status Softmax(const Tensor& x, int axis, bool logarithm,
                       Tensor& out) override;
  absl::Status Dropout(const DropoutArgs& args, Tensor& out,
                       Tensor* mask) override;
  absl::Status Conv(const ConvArgs& args, const Tensor* bias, bool relu,
                    Tensor& out) override;
  absl::Status ConvGradient(const ConvArgs& args, const Tensor& dy,
                            const LayerGradients& out) override;
  absl::Status Pool(const PoolArgs& args, Tensor& out) override;
  absl::Status PoolGradient(const PoolArgs& args, const Tensor& dy, bool relu,
                            Tensor& out) override;
  absl::Status BatchNorm(const BatchNormArgs& args, const Tensor& bias,
                         const RunningStatistics& running,
                         Tensor& out) override;
  absl::Status BatchNormGradient(const BatchNormArgs& args, const Tensor& dy,
                                 const LayerGradients& out) override;
  absl::Status RowNorm(const RowNormArgs& args, Tensor& out, Tensor* mean,
                       Tensor* inverse_deviation) override;
  absl::Status RowNormGradient(const RowNormArgs& args, const Tensor& dy,
                               Tensor& out) override;
  absl::Status CrossEntropy(const LabelArgs& args, LossReduction reduction,
                            Tensor& loss, Tensor* sum) override;
  absl::Status CrossEntropyGradient(const LabelArgs& args,
                                    LossReduction reduction,
                                    const Tensor& dloss, Tensor& out) override;
  absl::Status Accuracy(const LabelArgs& args, Tensor& share,
                        Tensor* correct) override;
  absl::Status ScheduleRate(const RateSchedule& schedule, const Tensor& step,
                            Tensor& out) override;
  absl::Status Increment(Tensor& step) override;
  absl::Status OptimizerStep(const OptimizerArgs& args) override;

 private:
  // A primitive holds this while it uses the engine. It locks out other
  // callers, and flushes denormals on the calling thread as the workers do.
  class ABSL_SCOPED_LOCKABLE EngineLock {
   public:
    explicit EngineLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
        : lock_(mutex) {}
    ~EngineLock() ABSL_UNLOCK_FUNCTION() = default;

   private:
    MutexLock lock_;
    FlushDenormals flush_;
  };

  absl::Status CheckOrigin() const { return origin_.Check("the CPU backend"); }

  const Origin origin_;
  const std::shared_ptr<Context> context_;
  // A primitive holds this until all its tasks have ended, so a task may use
  // the engine on any thread. It tells the analysis so with AssertHeld.
  Mutex mutex_;
  CpuEngine engine_ ABSL_GUARDED_BY(mutex_);
  // OptimizerStep keeps this from call to call, so as not to allocate.
  std::vector<int64_t> update_starts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_CPU_CPU_BACKEND_H_
