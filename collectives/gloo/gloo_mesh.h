// Gloo's connections and collectives, behind plain types and statuses, and made
// interruptible.

#ifndef STOKER_COLLECTIVES_GLOO_GLOO_MESH_H_
#define STOKER_COLLECTIVES_GLOO_GLOO_MESH_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace stoker::internal {

// One rank's connections to all the other ranks. Gloo writes to sockets without
// MSG_NOSIGNAL, so Connect and the collectives must run on a thread from
// StartThread, one at a time. After an error the mesh is closed.
class GlooMesh {
 public:
  // Combines `count` values of `own` and `other` into `result`, which is `own`.
  using Combine = std::function<void(void* result, const void* own,
                                     const void* other, size_t count)>;

  // Listens at `host` for each other rank. No single wait outlasts `timeout`.
  static absl::StatusOr<std::unique_ptr<GlooMesh>> Create(
      int rank, int size, const std::string& host, absl::Duration timeout);
  ~GlooMesh();

  // Returns the address that `rank` must pass to its Connect for this rank.
  std::string AddressFor(int rank) const;
  // All ranks connect in ascending order of the other's rank.
  absl::Status Connect(int rank, std::string_view address);
  // Makes Connect return. Any thread may call it.
  void Close();
  // Makes the collectives fail, now and later. Any thread may call it.
  void Interrupt();

  absl::Status RingAllreduce(void* data, size_t count, size_t value_size,
                             Combine combine);
  // Rank r gets `sent[r]` bytes of `input`, and gives `received[r]` of
  // `output`.
  absl::Status AllToAll(void* input, const std::vector<int64_t>& sent,
                        void* output, const std::vector<int64_t>& received);
  // `data` has `bytes[r]` for each rank r, and this rank's are filled in.
  absl::Status Allgather(void* data, std::span<const size_t> bytes);
  absl::Status Broadcast(void* data, size_t bytes, int root);

 private:
  class Pairs;
  class Group;

  GlooMesh() = default;
  absl::Status Guarded(const std::function<void()>& call);

  std::shared_ptr<Pairs> pairs_;
  std::shared_ptr<Group> group_;
  std::atomic<int> first_unconnected_{0};
  uint32_t next_tag_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_GLOO_GLOO_MESH_H_
