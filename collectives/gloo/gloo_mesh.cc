#include "collectives/gloo/gloo_mesh.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <utility>

#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/alltoallv.h>
#include <gloo/broadcast.h>
#include <gloo/context.h>
#include <gloo/transport/context.h>

#include "collectives/gloo/gloo_context.h"
#include "stoker/mutex.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

using GlooBuffer = gloo::transport::UnboundBuffer;

// Gloo's own ways to end a collective all miss a buffer whose bytes are half
// sent, which then waits out the timeout. So every buffer that its algorithms
// make is listed here, where Interrupt can wake it.
class GlooBufferList {
 public:
  void Add(GlooBuffer* buffer) {
    const MutexLock lock(mutex_);
    if (interrupted_) throw std::runtime_error("interrupted");
    buffers_.push_back(buffer);
  }
  void Remove(GlooBuffer* buffer) {
    const MutexLock lock(mutex_);
    std::erase(buffers_, buffer);
  }
  void Interrupt() {
    const MutexLock lock(mutex_);
    interrupted_ = true;
    for (GlooBuffer* buffer : buffers_) {
      buffer->abortWaitRecv();
      buffer->abortWaitSend();
    }
  }

 private:
  Mutex mutex_;
  std::vector<GlooBuffer*> buffers_ ABSL_GUARDED_BY(mutex_);
  bool interrupted_ ABSL_GUARDED_BY(mutex_) = false;
};

namespace {

// Gloo adds timeouts to the clock without checking for overflow.
constexpr absl::Duration kLongestGlooTimeout = absl::Hours(24 * 365);

void ClosePairs(gloo::transport::Context& tcp) {
  for (int other = 0; other < tcp.size; ++other) {
    if (other != tcp.rank) tcp.getPair(other)->close();
  }
}

// A buffer that is in a GlooBufferList while it lives. Gloo's algorithms ignore
// that a wait was aborted, so an aborted wait on this buffer throws.
class ListedBuffer final : public GlooBuffer {
 public:
  ListedBuffer(gloo::transport::Context& tcp, GlooBufferList& list, void* data,
               size_t bytes)
      : GlooBuffer(data, bytes),
        tcp_(tcp),
        list_(list),
        inner_(tcp.createUnboundBuffer(data, bytes)) {
    list_.Add(inner_.get());
  }
  ~ListedBuffer() override {
    list_.Remove(inner_.get());
    // After a failure Gloo's loop may still be at work on this buffer.
    if (std::uncaught_exceptions() > 0) ClosePairs(tcp_);
  }

  // NOLINTBEGIN(readability-identifier-naming): Gloo's names.
  bool waitRecv(int* rank, std::chrono::milliseconds timeout) override {
    return Completed(inner_->waitRecv(rank, timeout));
  }
  bool waitSend(int* rank, std::chrono::milliseconds timeout) override {
    return Completed(inner_->waitSend(rank, timeout));
  }
  void abortWaitRecv() override { inner_->abortWaitRecv(); }
  void abortWaitSend() override { inner_->abortWaitSend(); }
  // NOLINTEND(readability-identifier-naming)
  void send(int rank, uint64_t slot, size_t offset, size_t bytes) override {
    inner_->send(rank, slot, offset, bytes);
  }
  void recv(int rank, uint64_t slot, size_t offset, size_t bytes) override {
    inner_->recv(rank, slot, offset, bytes);
  }
  void recv(std::vector<int> ranks, uint64_t slot, size_t offset,
            size_t bytes) override {
    inner_->recv(std::move(ranks), slot, offset, bytes);
  }

 private:
  static bool Completed(bool completed) {
    if (!completed) throw std::runtime_error("interrupted");
    return true;
  }

  gloo::transport::Context& tcp_;
  GlooBufferList& list_;
  const std::unique_ptr<GlooBuffer> inner_;
};

}  // namespace

// Gloo's TCP context, but with buffers that are listed.
class GlooMesh::Pairs final : public gloo::transport::Context {
 public:
  explicit Pairs(std::shared_ptr<gloo::transport::Context> tcp)
      : Context(tcp->rank, tcp->size), tcp_(std::move(tcp)) {}

  std::unique_ptr<gloo::transport::Pair>& getPair(int other) override {
    return tcp_->getPair(other);
  }
  std::unique_ptr<gloo::transport::Pair>& createPair(int other) override {
    return tcp_->createPair(other);
  }
  std::unique_ptr<GlooBuffer> createUnboundBuffer(void* data,
                                                  size_t bytes) override {
    return std::make_unique<ListedBuffer>(*tcp_, buffers_, data, bytes);
  }

  GlooBufferList& buffers() { return buffers_; }

 private:
  const std::shared_ptr<gloo::transport::Context> tcp_;
  GlooBufferList buffers_;
};

class GlooMesh::Group final : public gloo::Context {
 public:
  explicit Group(std::shared_ptr<Pairs> pairs)
      : Context(pairs->rank, pairs->size) {
    transportContext_ = std::move(pairs);
  }
};

absl::StatusOr<std::unique_ptr<GlooMesh>> GlooMesh::Create(
    int rank, std::vector<PrivateSocket> connections, absl::Duration timeout) {
  const std::chrono::milliseconds limit = absl::ToChronoMilliseconds(
      std::clamp(timeout, absl::Milliseconds(1), kLongestGlooTimeout));
  STOKER_ASSIGN_OR_RETURN(
      auto tcp, CreateGlooContext(rank, std::move(connections), limit));
  std::unique_ptr<GlooMesh> mesh(new GlooMesh());
  mesh->pairs_ = std::make_shared<Pairs>(std::move(tcp));
  mesh->group_ = std::make_shared<Group>(mesh->pairs_);
  mesh->group_->setTimeout(limit);
  return mesh;
}

GlooMesh::~GlooMesh() = default;

void GlooMesh::Interrupt() { pairs_->buffers().Interrupt(); }

absl::Status GlooMesh::Guarded(const std::function<void()>& call) {
  try {
    call();
    return absl::OkStatus();
  } catch (const std::exception& exception) {
    ClosePairs(*pairs_);
    return absl::UnavailableError(exception.what());
  }
}

absl::Status GlooMesh::RingAllreduce(void* data, size_t count,
                                     size_t value_size, Combine combine) {
  return Guarded([&] {
    gloo::AllreduceOptions options(group_);
    if (value_size == 1) {
      options.setOutput(static_cast<uint8_t*>(data), count);
    } else if (value_size == 2) {
      options.setOutput(static_cast<uint16_t*>(data), count);
    } else if (value_size == 4) {
      options.setOutput(static_cast<uint32_t*>(data), count);
    } else {
      options.setOutput(static_cast<uint64_t*>(data), count);
    }
    options.setAlgorithm(gloo::AllreduceOptions::Algorithm::RING);
    options.setReduceFunction(std::move(combine));
    options.setTag(next_tag_++);
    gloo::allreduce(options);
  });
}

absl::Status GlooMesh::AllToAll(void* input, const std::vector<int64_t>& sent,
                                void* output,
                                const std::vector<int64_t>& received) {
  return Guarded([&] {
    gloo::AlltoallvOptions options(group_);
    options.setInput(static_cast<char*>(input), sent);
    options.setOutput(static_cast<char*>(output), received);
    options.setTag(next_tag_++);
    gloo::alltoallv(options);
  });
}

absl::Status GlooMesh::Allgather(void* data, std::span<const size_t> bytes) {
  return Guarded([&] {
    gloo::AllgathervOptions options(group_);
    options.setOutput(static_cast<char*>(data),
                      std::vector<size_t>(bytes.begin(), bytes.end()));
    options.setTag(next_tag_++);
    gloo::allgatherv(options);
  });
}

absl::Status GlooMesh::Broadcast(void* data, size_t bytes, int root) {
  return Guarded([&] {
    gloo::BroadcastOptions options(group_);
    options.setOutput(static_cast<char*>(data), bytes);
    options.setRoot(root);
    options.setTag(next_tag_++);
    gloo::broadcast(options);
  });
}

}  // namespace stoker::internal
