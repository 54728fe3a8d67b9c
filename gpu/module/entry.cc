// The entry point of the loadable module, which LoadCudaAccelerator calls.

#include <cstring>

#include "nets/backend/accelerator_module.h"
#include "stoker/cuda.h"
#include "stoker/version.h"

extern "C" __attribute__((visibility("default"))) const char*
StokerCreateAccelerator(const char* release,
                        std::shared_ptr<stoker::Accelerator>* out) {
  if (std::strcmp(release, stoker::kVersion) == 0) {
    *out = stoker::cuda::CreateAccelerator();
  }
  return stoker::kVersion;
}
