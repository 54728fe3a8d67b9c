// How a graph lays out its temporaries.

#include <algorithm>
#include <functional>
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

// Drops the memory of a blob that is not live at the running step, since it
// would keep the old arena alive. It keeps its shape, which operators may still
// ask for.
void Graph::ReleaseIfDead(OwnBlob& own) const {
  Tensor& tensor = *own.blob.tensor;
  if (own.blob.kind == Lifetime::Kind::kKept ||
      own.blob.origin != ValueOrigin::kData || tensor.is_ragged() ||
      tensor.type() == DataType::kBytes ||
      (own.writer <= running_ && running_ <= own.last_reader)) {
    return;
  }
  tensor = ValueOrThrow(Tensor::FromBuffer(
      tensor.type(), tensor.shape(),
      Buffer::Wrap(nullptr, std::numeric_limits<size_t>::max())));
}

// Outputs that do not fit now come from the pool. The blobs that have died go
// back there first, so that the run needs no more memory than with a layout.
void Graph::PutOffLayout() {
  if (!std::exchange(layout_is_due_, true)) {
    unreleased_.clear();
    for (auto& entry : written_) unreleased_.push_back(&entry.second);
    std::ranges::sort(unreleased_, std::greater(), &OwnBlob::last_reader);
  }
  while (!unreleased_.empty() && unreleased_.back()->last_reader < running_) {
    ReleaseIfDead(*unreleased_.back());
    unreleased_.pop_back();
  }
}

absl::Status Graph::MakeRoom(const std::string& blob, DataType type,
                             const Shape& shape) {
  // The first layout of a run may take any time, and the later ones about a
  // tenth of a second together.
  constexpr size_t kMostOperatorsLaidOut = 20'000;
  if (layouts_ * nodes_.size() > kMostOperatorsLaidOut) {
    PutOffLayout();
    return absl::OkStatus();
  }
  ++layouts_;
  TensorSpecs known = SpecsBefore(running_);
  known[blob] = {type, {shape.begin(), shape.end()}};
  *written_.at(blob).blob.tensor = Tensor();
  return LayOut(std::move(known));
}

absl::Status Graph::LayOut(TensorSpecs known) {
  // No pool can give this many bytes, and sums of such sizes cannot overflow.
  constexpr int64_t kMostBytes = int64_t{1} << 47;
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
  for (auto& entry : written_) ReleaseIfDead(entry.second);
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
