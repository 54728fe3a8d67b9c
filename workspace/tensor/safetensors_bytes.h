// Safetensors files on any storage. The caller adds the path to errors.

#ifndef STOKER_WORKSPACE_TENSOR_SAFETENSORS_BYTES_H_
#define STOKER_WORKSPACE_TENSOR_SAFETENSORS_BYTES_H_

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/safetensors.h"
#include "workspace/base/byte_source.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Without `with_tensors`, it reads only the header, and gives the metadata.
absl::StatusOr<Safetensors> ParseSafetensors(const ByteSource& file,
                                             MemoryPool* pool,
                                             bool with_tensors);

// Returns the file's bytes as pieces, which lie in `header` and in the tensors.
absl::StatusOr<std::vector<std::string_view>> SafetensorsPieces(
    const Safetensors& contents, std::string& header);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TENSOR_SAFETENSORS_BYTES_H_
