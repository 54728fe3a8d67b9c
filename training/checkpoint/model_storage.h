// Reads and writes models and checkpoints, on the local disk or at a URL.

#ifndef STOKER_TRAINING_CHECKPOINT_MODEL_STORAGE_H_
#define STOKER_TRAINING_CHECKPOINT_MODEL_STORAGE_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "nets/onnx/model_files.h"
#include "stoker/context.h"
#include "stoker/file_system.h"
#include "stoker/safetensors.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // The command calls these.

// The path on this host that `path` names, or nothing for any URL but file://.
std::optional<std::string> OnLocalDisk(const std::string& path);

// A path in quotes, without the credentials that a URL may hold.
std::string QuotedPath(std::string_view path);

// A URL goes to a FileSystem, whose transient failures are retried, and any
// other path to the local disk. Errors name the path, without its secrets.
class ModelStorage {
 public:
  // Null stands for FileSystemByScheme(), and for warnings on stderr.
  explicit ModelStorage(std::shared_ptr<const FileSystem> file_system = nullptr,
                        std::shared_ptr<Context> context = nullptr);

  absl::StatusOr<bool> IsFolder(const std::string& path) const;
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const;
  absl::StatusOr<std::string> Read(const std::string& path,
                                   size_t max_bytes) const;
  // Nobody ever sees a part of the new file.
  absl::Status Write(const std::string& path,
                     std::span<const std::string_view> pieces) const;
  absl::Status Remove(const std::string& path) const;

  absl::StatusOr<Safetensors> ReadTensors(const std::string& path,
                                          MemoryPool* pool = nullptr,
                                          bool with_tensors = true) const;
  absl::Status WriteTensors(const std::string& path,
                            const Safetensors& contents) const;

  absl::StatusOr<ModelFiles> ReadOnnx(const std::string& path) const;
  absl::StatusOr<Model> LoadOnnx(const std::string& path,
                                 const OnnxOptions& options = {}) const;

 private:
  std::shared_ptr<const FileSystem> remote_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_TRAINING_CHECKPOINT_MODEL_STORAGE_H_
