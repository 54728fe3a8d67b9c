// How a graph lays out its temporaries.

#include <algorithm>
#include <limits>
#include <utility>

#include "nets/executor/graph.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

TensorSpecs Graph::SpecsBefore(size_t index) const {
  TensorSpecs specs;
  for (const auto& [name, blob] : scope_) {
    const auto own = written_.find(name);
    if (own == written_.end() || own->second.writer < index) {
      specs[name] = blob->Spec();
    }
  }
  return specs;
}

// Drops the memory of the blobs that are not live at the running step, since
// they would keep the old arena alive. They keep their shapes, which operators
// may still ask for.
void Graph::ReleaseDeadBlobs() {
  const Buffer nothing =
      Buffer::Wrap(nullptr, std::numeric_limits<size_t>::max());
  for (auto& entry : written_) {
    OwnBlob& own = entry.second;
    Tensor& tensor = *own.blob.tensor;
    if (own.blob.kind == Lifetime::Kind::kKept ||
        own.blob.origin != ValueOrigin::kData || tensor.is_ragged() ||
        tensor.type() == DataType::kBytes ||
        (own.writer <= running_ && running_ <= own.last_reader)) {
      continue;
    }
    tensor = ValueOrThrow(
        Tensor::FromBuffer(tensor.type(), tensor.shape(), nothing));
  }
}

absl::Status Graph::MakeRoom(const std::string& blob, DataType type,
                             const Shape& shape) {
  // No pool can give this many bytes, and sums of such sizes cannot overflow.
  constexpr int64_t kMostBytes = int64_t{1} << 47;
  TensorSpecs known = SpecsBefore(running_);
  known[blob] = {type, {shape.begin(), shape.end()}};
  const NetSpecs specs = InferAll(def_, std::move(known), state_.registry);
  ++state_.plans_made;

  std::vector<NetArena::LiveRange> live_ranges;
  for (const Lifetime& lifetime : Lifetimes(def_, specs)) {
    NetBlob& own = written_.at(lifetime.blob).blob;
    own.kind = lifetime.kind;
    if (own.kind != Lifetime::Kind::kTemporary) {
      own.capacity = 0;
      continue;
    }
    const auto bytes = static_cast<size_t>(std::clamp<int64_t>(
        lifetime.bytes.value_or(0).number().value_or(0), 0, kMostBytes));
    // Grow by at least a quarter, since a blob that has grown may grow again.
    if (bytes > own.capacity) {
      own.capacity = std::max(bytes, own.capacity + own.capacity / 4);
    }
    if (own.capacity > 0) {
      live_ranges.push_back({&own, lifetime.first, lifetime.last});
    }
  }
  ReleaseDeadBlobs();
  *written_.at(blob).blob.tensor = Tensor();
  return arena_.LayOut(std::move(live_ranges), state_.options.backend->pool());
}

void Graph::CountMemory(std::map<const void*, size_t>& buffers) const {
  const auto count = [&](const Buffer& buffer) {
    if (buffer.data() != nullptr) buffers[buffer.data()] = buffer.capacity();
  };
  count(arena_.buffer());
  for (const auto& entry : scope_) count(entry.second->tensor->buffer());
  for (const Graph& graph : subgraphs_) graph.CountMemory(buffers);
}

}  // namespace stoker::internal
