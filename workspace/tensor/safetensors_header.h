// The JSON at the start of a safetensors file, which says where tensors lie.

#ifndef STOKER_WORKSPACE_TENSOR_SAFETENSORS_HEADER_H_
#define STOKER_WORKSPACE_TENSOR_SAFETENSORS_HEADER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/data_type.h"
#include "stoker/tensor.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// The format's own limit.
inline constexpr uint64_t kMaxSafetensorsHeaderBytes = 100'000'000;

struct SafetensorsEntry {
  std::string name;
  DataType type = DataType::kFloat32;
  Shape shape;
  // These byte offsets count from the end of the header.
  int64_t begin = 0;
  int64_t end = 0;
};

using SafetensorsMetadata = std::map<std::string, std::string, std::less<>>;

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;  // In the order of their data.
  SafetensorsMetadata metadata;
};

// Succeeds only if the entries fit their shapes and tile `data_bytes` exactly.
absl::StatusOr<SafetensorsHeader> ParseSafetensorsHeader(std::string_view json,
                                                         int64_t data_bytes);

// Pads the header to a multiple of 8 bytes. Refuses one that could not be
// parsed again.
absl::StatusOr<std::string> FormatSafetensorsHeader(
    const SafetensorsHeader& header);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TENSOR_SAFETENSORS_HEADER_H_
