// Loading an ONNX model from any storage.

#ifndef STOKER_NETS_ONNX_MODEL_FILES_H_
#define STOKER_NETS_ONNX_MODEL_FILES_H_

#include <cstddef>
#include <functional>
#include <string>

#include <absl/status/statusor.h>

#include "stoker/onnx.h"
#include "workspace/base/byte_source.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call this.

inline constexpr size_t kMaxOnnxBytes = (size_t{1} << 31) - 1;  // Protobuf's.

struct ModelFiles {
  std::string path;   // As messages may show it.
  std::string bytes;  // The model's own file.
  // Opens a file of external weights by its path from the model's folder. If
  // this is null, the model is on the local disk, at `path`.
  std::function<absl::StatusOr<ByteSource>(const std::string& location)>
      open_external;
};

// As LoadOnnx.
absl::StatusOr<Model> LoadOnnxFiles(ModelFiles files,
                                    const OnnxOptions& options);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_MODEL_FILES_H_
