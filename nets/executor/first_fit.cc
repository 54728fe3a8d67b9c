#include "nets/executor/first_fit.h"

#include <algorithm>
#include <bit>

namespace stoker::internal {

FirstFit::FirstFit(size_t total) : length_(std::bit_ceil(total)) {}

size_t FirstFit::Place(size_t size, size_t first, size_t last) {
  Block block{0, size, first, last};
  Search(root_, 0, length_, block);
  Insert(root_, 0, length_, block);
  return block.offset;
}

const FirstFit::Block* FirstFit::Node::FirstMet(const Block& block) const {
  const auto next = blocks.lower_bound(block.first);
  return next != blocks.end() && next->second.first <= block.last
             ? &next->second
             : nullptr;
}

std::optional<FirstFit::Obstacle> FirstFit::Search(Node& node, size_t begin,
                                                   size_t length,
                                                   Block& block) {
  if (node.obstacle.RulesOut(block)) return node.obstacle;
  if (const Block* other = node.FirstMet(block)) {
    return node.obstacle = {other->first, other->last, 0};
  }
  if (node.halves == nullptr) {
    // All of the node is free. No other block is small enough to lie between
    // the two ends of this one, so only the far end is left to check.
    if (const Block* other = Holder(begin + block.size - 1, block)) {
      return node.obstacle = {other->first, other->last, other->offset - begin};
    }
    block.offset = begin;
    return std::nullopt;
  }
  const size_t half = length / 2;
  const auto low = Search(node.halves[0], begin, half, block);
  if (!low.has_value()) return std::nullopt;
  const auto high = Search(node.halves[1], begin + half, half, block);
  if (!high.has_value()) return std::nullopt;
  return node.obstacle = {std::max(low->from, high->from),
                          std::min(low->until, high->until),
                          std::max(low->gap, high->gap)};
}

void FirstFit::Insert(Node& node, size_t begin, size_t length,
                      const Block& block) {
  const size_t end = block.offset + block.size;
  if (end <= begin || begin + length <= block.offset) return;
  if (block.offset <= begin && begin + length <= end) {
    node.blocks.emplace(block.last, block);
    return;
  }
  if (node.halves == nullptr) node.halves = std::make_unique<Node[]>(2);
  Insert(node.halves[0], begin, length / 2, block);
  Insert(node.halves[1], begin + length / 2, length / 2, block);
}

const FirstFit::Block* FirstFit::Holder(size_t offset,
                                        const Block& block) const {
  const Node* node = &root_;
  for (size_t half = length_ / 2;; half /= 2) {
    const Block* other = node->FirstMet(block);
    if (other != nullptr || node->halves == nullptr) return other;
    node = &node->halves[(offset & half) != 0 ? 1 : 0];
  }
}

}  // namespace stoker::internal
