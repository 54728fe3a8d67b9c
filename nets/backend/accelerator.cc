#include "stoker/accelerator.h"

#include "nets/backend/accelerator_module.h"
#include "stoker/version.h"
#include "workspace/base/errors.h"
#include "workspace/base/modules.h"

namespace stoker {
namespace {

constexpr internal::ModuleKind kCudaModule = {
    "CUDA back end", "libstoker_cuda_module.so", "STOKER_CUDA_MODULE"};

absl::StatusOr<Tensor> CopyInto(MemoryPool* pool, Backend& backend,
                                const Tensor& tensor) {
  if (tensor.is_ragged() || tensor.type() == DataType::kBytes) {
    return internal::InvalidArgument(tensor.Describe(),
                                     " can live on the host only");
  }
  STOKER_ASSIGN_OR_RETURN(
      Tensor copy, Tensor::Allocate(tensor.type(), tensor.shape(), pool));
  STOKER_RETURN_IF_ERROR(backend.Copy(tensor, copy));
  return copy;
}

}  // namespace

absl::StatusOr<std::string> FindCudaModule() {
  return internal::FindModule(kCudaModule);
}

absl::StatusOr<std::shared_ptr<Accelerator>> LoadCudaAccelerator(
    const std::string& path) {
  std::string file = path;
  if (file.empty()) {
    STOKER_ASSIGN_OR_RETURN(file, FindCudaModule());
  }
  STOKER_ASSIGN_OR_RETURN(
      void* entry, internal::LoadModuleEntry(kCudaModule, file,
                                             internal::kAcceleratorEntry));
  std::shared_ptr<Accelerator> accelerator;
  const char* release = reinterpret_cast<internal::AcceleratorEntry*>(entry)(
      kVersion, &accelerator);
  if (accelerator != nullptr) return accelerator;
  return internal::ModuleOfOtherRelease(file, release);
}

absl::StatusOr<Tensor> CopyToDevice(Backend& backend, const Tensor& tensor) {
  if (tensor.device() == backend.device()) return tensor;
  return CopyInto(&backend.pool(), backend, tensor);
}

absl::StatusOr<Tensor> CopyToHost(Backend& backend, const Tensor& tensor) {
  if (tensor.device().is_cpu()) return tensor;
  return CopyInto(nullptr, backend, tensor);
}

}  // namespace stoker
