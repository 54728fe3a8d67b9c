// Makes a batch's lists one dense tensor.

#ifndef STOKER_DATA_WORKERS_BATCHING_PADDING_H_
#define STOKER_DATA_WORKERS_BATCHING_PADDING_H_

#include <cstdint>
#include <span>
#include <string_view>

#include <absl/status/status.h>

#include "data_workers/batching/concatenate.h"
#include "stoker/data_source.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Sets all of `out`, a dense tensor of numbers, to `value`, if its type can
// hold that. `blob` is for the error.
absl::Status FillWithPadding(double value, std::string_view blob, Tensor& out);

// For lists that are padded with 0 because no value was given. Returns an error
// if they are integers, which may be ids or labels, and one of the values from
// `begin` up to `end` is 0 too.
absl::Status CheckZeroIsFree(const Tensor& lists, int64_t begin, int64_t end,
                             std::string_view blob);

// Fills `out`, and `lengths` unless that is null, from the lists of `parts`,
// which have one type, and `blank_samples` empty lists after them.
absl::Status PadToLongest(std::span<const TensorRows> parts,
                          int64_t blank_samples, const PadOptions& options,
                          MemoryPool& pool, Tensor& out, Tensor* lengths);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_PADDING_H_
