// The files beside a model that hold its weights.

#ifndef STOKER_NETS_ONNX_EXTERNAL_DATA_H_
#define STOKER_NETS_ONNX_EXTERNAL_DATA_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "nets/onnx/model_files.h"
#include "stoker/tensor.h"

namespace stoker::internal {

// Reads the tensors that a model stores in other files. Tensors that name the
// same range of a file share one buffer.
class ExternalData {
 public:
  // `model` must outlive this.
  explicit ExternalData(const ModelFiles& model) : model_(model) {}

  // Reads `bytes` bytes. `entries` has ONNX's location, offset and length.
  // Before it allocates, it checks that the file is in the model's folder or
  // below, and is long enough.
  absl::StatusOr<Buffer> Read(const std::map<std::string, std::string>& entries,
                              int64_t bytes);

 private:
  struct File {
    std::map<std::pair<int64_t, int64_t>, Buffer>
        ranges;  // By offset and size.
    int64_t bytes_read = 0;
  };

  absl::StatusOr<std::string> Resolve(const std::string& location) const;
  absl::Status Open(const std::string& path, const std::string& what);

  const ModelFiles& model_;
  // Only the latest file is open, since a model may have one for each tensor.
  std::string open_path_;
  ByteSource open_;
  std::map<std::string, File> files_;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_EXTERNAL_DATA_H_
