// Walking a dense tensor together with others that are broadcast or permuted.

#ifndef STOKER_NETS_CPU_STRIDED_LOOP_H_
#define STOKER_NETS_CPU_STRIDED_LOOP_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "nets/backend/shapes.h"
#include "stoker/tensor.h"

namespace stoker::internal {

// Iterates over a dense tensor, and tracks the matching offset in each of
// kOperands strided operands. It merges neighbouring axes where all operands
// allow it, so that the innermost axis, a "line", is as long as possible.
template <size_t kOperands>
class StridedLoop {
 public:
  using Offsets = std::array<int64_t, kOperands>;

  // `strides` has each operand's stride along each axis of `shape`.
  StridedLoop(const Shape& shape, const std::array<Shape, kOperands>& strides) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      Axis next{shape[axis], {}};
      bool joins = !axes_.empty();
      for (size_t i = 0; i < kOperands; ++i) {
        next.strides[i] = strides[i][axis];
        joins = joins && axes_.back().strides[i] == next.strides[i] * next.size;
      }
      if (joins) {
        next.size *= axes_.back().size;
        axes_.pop_back();
      }
      axes_.push_back(next);
    }
    if (axes_.empty()) axes_.push_back({1, {}});
  }

  // Each operand's stride along a line.
  const Offsets& steps() const { return axes_.back().strides; }

  Offsets OffsetsOf(int64_t element) const {
    Offsets offsets{};
    for (auto axis = axes_.rbegin(); element != 0; ++axis) {
      const int64_t index = element % axis->size;
      element /= axis->size;
      for (size_t i = 0; i < kOperands; ++i) {
        offsets[i] += index * axis->strides[i];
      }
    }
    return offsets;
  }

  // Covers the dense tensor's elements from `begin` to `end` with calls of
  // body(first element, count, offsets). Each call gets at most `longest`
  // elements, all from one line.
  template <typename Body>
  void ForLines(int64_t begin, int64_t end, int64_t longest,
                const Body& body) const {
    const int64_t line = axes_.back().size;
    while (begin < end) {
      const int64_t count =
          std::min({line - begin % line, end - begin, longest});
      body(begin, count, OffsetsOf(begin));
      begin += count;
    }
  }

 private:
  struct Axis {
    int64_t size;
    Offsets strides;
  };

  absl::InlinedVector<Axis, 6> axes_;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_CPU_STRIDED_LOOP_H_
