// The Backend on one GPU. Each family of primitives has its own file, which
// turns tensors into the calls of gpu/kernels/calls.h, cuBLAS or cuDNN.

#ifndef STOKER_GPU_BACKEND_DEVICE_BACKEND_H_
#define STOKER_GPU_BACKEND_DEVICE_BACKEND_H_

#include <memory>
#include <optional>
#include <string_view>

#include "gpu/backend/blas.h"
#include "gpu/backend/cuda_backend.h"
#include "gpu/backend/dnn.h"
#include "gpu/backend/faults.h"
#include "gpu/backend/launch_throttle.h"
#include "gpu/backend/staging.h"
#include "gpu/kernels/calls.h"
#include "gpu/runtime/device_spans.h"
#include "gpu/runtime/runtime.h"
#include "stoker/origin.h"

namespace stoker::internal::gpu {

// The class needs no lock of its own: the stream orders all threads' work, and
// each call takes its scratch memory from the stream's pool.
class DeviceBackend final : public CudaBackend {
 public:
  DeviceBackend(std::shared_ptr<Stream> stream, const BackendOptions& options);
  ~DeviceBackend() override;
  absl::Status Start(const BackendOptions& options);

  const std::shared_ptr<Stream>& stream() const override { return stream_; }
  MemoryPool& pool() override { return *pool_; }

  absl::Status Synchronize() override;
  absl::Status Poll() override;
  void BeginSpan(std::string_view name) override {
    if (!origin_.inherited()) spans_.Begin(name);
  }
  void EndSpan() override {
    if (!origin_.inherited()) spans_.End();
  }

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
  class Convolution;

  absl::Status CheckOrigin() const { return origin_.Check("the CUDA backend"); }
  // Call this before queuing a piece of work.
  absl::Status Admit() {
    STOKER_RETURN_IF_ERROR(CheckOrigin());
    return throttle_.Admit();
  }

  // Launches a call's kernels, with the scratch memory that they need.
  template <typename Call>
  absl::Status Run(std::string_view primitive, Call call) {
    STOKER_RETURN_IF_ERROR(Admit());
    Buffer scratch;
    if constexpr (requires { call.scratch; }) {
      if (const size_t bytes = kernels::ScratchBytes(call); bytes > 0) {
        STOKER_ASSIGN_OR_RETURN(scratch, pool_->Allocate(bytes));
        call.scratch = scratch.data();
      }
    }
    const DeviceGuard guard(stream_->device().index);
    STOKER_RETURN_IF_ERROR(guard.status());
    return LaunchStatus(kernels::Launch(queue_, call), primitive);
  }
  // Like Run, for kernels that may report a fault.
  template <typename Call>
  absl::Status RunChecked(std::string_view primitive, const Call& call) {
    STOKER_RETURN_IF_ERROR(CheckOrigin());
    absl::Status status = Run(primitive, call);
    faults_.Expect();
    return status;
  }
  static absl::Status LaunchStatus(cudaError_t error,
                                   std::string_view primitive);

  // Adds `bias`, if there is one, and then applies a ReLU if `relu` is set.
  // `out` is taken as [outer, the bias's size, inner].
  absl::Status AddBias(const Tensor* bias, int64_t inner, bool relu,
                       Tensor& out);
  absl::Status MultiplyBatches(const MatMulArgs& args, Tensor& out);

  const Origin origin_;
  const std::shared_ptr<Stream> stream_;
  const std::shared_ptr<MemoryPool> pool_;
  const std::shared_ptr<MemoryPool> pinned_pool_;
  const int64_t most_convolved_values_;
  kernels::Queue queue_;
  LaunchThrottle throttle_;
  DeviceSpans spans_;
  FaultWatch faults_;
  StagingRing staging_;
  Blas blas_;
  Dnn dnn_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_DEVICE_BACKEND_H_
