// Gloo's connections and collectives, behind plain types and statuses, and made
// interruptible.

#ifndef STOKER_COLLECTIVES_GLOO_GLOO_MESH_H_
#define STOKER_COLLECTIVES_GLOO_GLOO_MESH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "collectives/transport/private_socket.h"

namespace stoker::internal {

// One rank's connections to all the other ranks. Gloo writes to sockets without
// MSG_NOSIGNAL, so the collectives must run on a thread from StartThread, one
// at a time. After an error the mesh is closed.
class GlooMesh {
 public:
  // Combines `count` values of `own` and `other` into `result`, which is `own`.
  using Combine = std::function<void(void* result, const void* own,
                                     const void* other, size_t count)>;

  // Takes over a connection to each other rank, by rank. No single wait
  // outlasts `timeout`.
  static absl::StatusOr<std::unique_ptr<GlooMesh>> Create(
      int rank, std::vector<PrivateSocket> connections, absl::Duration timeout);
  ~GlooMesh();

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
  uint32_t next_tag_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_GLOO_GLOO_MESH_H_
