// The blobs of a created net, and helpers for small tensors that stay on the
// host.

#ifndef STOKER_NETS_EXECUTOR_NET_BLOB_H_
#define STOKER_NETS_EXECUTOR_NET_BLOB_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "nets/analysis/liveness.h"
#include "stoker/backend.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// What a blob's values depend on, from the most variable to the least. An
// operator's outputs have the lowest origin among its inputs.
enum class ValueOrigin : uint8_t {
  kData,
  kCounter,  // Numbers that the host knows, such as a loop's iteration.
  kShapes,
  kConstant,
};

inline constexpr int64_t kMostHostElements = 64;

struct NetBlob {
  // Whether the host has the values without waiting for a device.
  bool on_host() const {
    return origin != ValueOrigin::kData && tensor->device().is_cpu() &&
           tensor->num_elements() <= kMostHostElements;
  }
  // The tensor's spec, with its values if they are integers and on_host().
  TensorSpec Spec() const;

  std::shared_ptr<Tensor> tensor = std::make_shared<Tensor>();
  ValueOrigin origin = ValueOrigin::kData;
  // Whether the blob is in the Workspace. If so, it is always on the net's
  // device.
  bool published = false;
  Lifetime::Kind kind = Lifetime::Kind::kKept;
  // A temporary's place in the arena.
  size_t offset = 0;
  size_t capacity = 0;
};

// Whether this input is an integer or boolean scalar, such as a loop's limit.
bool MayBeFedOnHost(const Tensor& tensor);

// Reads tensors of integers or booleans, from a device if need be.
class IntegerReader {
 public:
  // Reads a tensor into values(). `blob` names the tensor in an error.
  absl::Status Read(Backend& backend, const Tensor& tensor,
                    const std::string& blob);
  absl::StatusOr<int64_t> ReadOne(Backend& backend, const Tensor& tensor,
                                  const std::string& blob);
  const std::vector<int64_t>& values() const { return values_; }

 private:
  Tensor on_host_;
  std::vector<int64_t> values_;
};

// A device's copy of a small host tensor. It is uploaded again only when the
// values change.
class DeviceCopy {
 public:
  // Returns the copy of `host` on the backend's device. Throws Error if the
  // device fails.
  const Tensor& Of(Backend& backend, const Tensor& host);

 private:
  Tensor copy_;
  std::string sent_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_NET_BLOB_H_
