#include "gpu/backend/readback.h"

#include <utility>
#include <vector>

#include "workspace/base/errors.h"

namespace stoker::internal::gpu {
namespace {

// Copies on the backend's own stream. So later work cannot overwrite the values
// before they are copied, and any pinned memory that it releases is reused in
// stream order.
class CudaReadback final : public Readback {
 public:
  CudaReadback(std::shared_ptr<CudaBackend> backend,
               std::shared_ptr<MemoryPool> pinned)
      : backend_(std::move(backend)), pinned_(std::move(pinned)) {}

  absl::Status Start(std::span<const Tensor* const> tensors) override {
    Stream& stream = *backend_->stream();
    values_.resize(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& tensor = *tensors[i];
      if (tensor.device() != stream.device()) {
        return InvalidArgument("cannot read back ", tensor.Describe(), " on ",
                               tensor.device().ToString(), " from ",
                               stream.device().ToString());
      }
      STOKER_RETURN_IF_ERROR(
          values_[i].Reallocate(tensor.type(), tensor.shape(), pinned_.get()));
      STOKER_RETURN_IF_ERROR(stream.CopyAsync(values_[i].mutable_data(),
                                              tensor.data(), tensor.num_bytes(),
                                              cudaMemcpyDeviceToHost));
    }
    STOKER_ASSIGN_OR_RETURN(arrived_, stream.Record());
    return absl::OkStatus();
  }

  bool done() override { return arrived_.Done().value_or(true); }

  absl::StatusOr<std::span<const Tensor>> Await() override {
    STOKER_RETURN_IF_ERROR(backend_->stream()->Await(arrived_, "a result"));
    STOKER_RETURN_IF_ERROR(backend_->Poll());
    return std::span<const Tensor>(values_);
  }

 private:
  const std::shared_ptr<CudaBackend> backend_;
  const std::shared_ptr<MemoryPool> pinned_;
  std::vector<Tensor> values_;
  Event arrived_;
};

}  // namespace

std::unique_ptr<Readback> CreateCudaReadback(
    std::shared_ptr<CudaBackend> backend, std::shared_ptr<MemoryPool> pinned) {
  return std::make_unique<CudaReadback>(std::move(backend), std::move(pinned));
}

}  // namespace stoker::internal::gpu
