// Reaches the optional module that holds all code which uses Apache Arrow. Its
// sources are in arrow_module/. It cannot call the readers' functions, so its
// entry points are given what they need.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_ARROW_MODULE_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_ARROW_MODULE_H_

#include <absl/status/statusor.h>

#include "workspace/base/errors.h"

namespace stoker::internal {

// Loads the module if need be, checks its release, and returns the address of
// its function `name`. An error says how to get the module, and is not one that
// a retry or a skipped record would get past.
absl::StatusOr<void*> FindArrowSymbol(const char* name);

template <typename Function>
absl::StatusOr<Function*> FindArrowEntry(const char* name) {
  STOKER_ASSIGN_OR_RETURN(void* address, FindArrowSymbol(name));
  return reinterpret_cast<Function*>(address);
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_ARROW_MODULE_H_
