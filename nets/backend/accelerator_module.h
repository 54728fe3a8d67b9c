// What an accelerator's module offers to the program that loads it.

#ifndef STOKER_NETS_BACKEND_ACCELERATOR_MODULE_H_
#define STOKER_NETS_BACKEND_ACCELERATOR_MODULE_H_

#include <memory>

#include "stoker/accelerator.h"

namespace stoker::internal {

inline constexpr char kAcceleratorEntry[] = "StokerCreateAccelerator";

// Returns the module's release. It sets `out` only if that equals the caller's
// `release`, because private classes cross this boundary.
using AcceleratorEntry = const char*(const char* release,
                                     std::shared_ptr<Accelerator>* out);

}  // namespace stoker::internal

#endif  // STOKER_NETS_BACKEND_ACCELERATOR_MODULE_H_
