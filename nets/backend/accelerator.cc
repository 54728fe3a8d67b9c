#include "stoker/accelerator.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "nets/backend/accelerator_module.h"
#include "stoker/version.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace {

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
  constexpr char kFile[] = "libstoker_cuda_module.so";
  if (const char* named = std::getenv("STOKER_CUDA_MODULE");
      named != nullptr && *named != '\0') {
    return named;
  }
  std::error_code error;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  if (error) {
    return internal::SystemError(error.value(),
                                 "cannot find this program's folder");
  }
  const std::filesystem::path installed = folder.parent_path() / "lib/stoker";
  for (const std::filesystem::path& place : {folder, installed}) {
    if (std::filesystem::exists(place / kFile, error)) {
      return (place / kFile).string();
    }
  }
  return absl::NotFoundError(
      internal::Cat("this build has no CUDA back end: there is no ", kFile,
                    " in ", internal::Quoted(folder.string()), " or ",
                    internal::Quoted(installed.string())));
}

absl::StatusOr<std::shared_ptr<Accelerator>> LoadCudaAccelerator(
    const std::string& path) {
  std::string file = path;
  if (file.empty()) {
    STOKER_ASSIGN_OR_RETURN(file, FindCudaModule());
  }
  // Without a slash, dlopen would search the system's folders.
  if (file.find('/') == std::string::npos) file.insert(0, "./");
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    return absl::UnavailableError(
        internal::Cat("cannot load the CUDA back end: ", dlerror()));
  }
  auto* entry = reinterpret_cast<internal::AcceleratorEntry*>(
      dlsym(module, internal::kAcceleratorEntry));
  if (entry == nullptr) {
    dlclose(module);
    return internal::InvalidArgument(internal::Quoted(file),
                                     " is not Stoker's CUDA module");
  }
  std::shared_ptr<Accelerator> accelerator;
  const char* release = entry(kVersion, &accelerator);
  if (accelerator != nullptr) return accelerator;
  return internal::FailedPrecondition(internal::Quoted(file),
                                      " belongs to Stoker ", release, ", not ",
                                      kVersion);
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
