// The IDX format of MNIST and its relatives, as a tensor. OpenReader opens such
// files as a data set.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_IDX_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_IDX_H_

#include <string_view>

#include <absl/status/statusor.h>

#include "stoker/tensor.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Reads a whole IDX file, compressed or not, in the host's byte order. A file
// that is cut short, damaged, or longer than its header says is an error.
absl::StatusOr<Tensor> ReadIdx(std::string_view path);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_IDX_H_
