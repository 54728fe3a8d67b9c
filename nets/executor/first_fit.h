// Packs blocks of memory that are each in use for a span of time.

#ifndef STOKER_NETS_EXECUTOR_FIRST_FIT_H_
#define STOKER_NETS_EXECUTOR_FIRST_FIT_H_

#include <cstddef>
#include <limits>
#include <map>
#include <memory>
#include <optional>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Tests call this.

// Gives each block the lowest offset that is free during its whole lifetime.
//
// The offsets form a binary tree, in which a block is listed at the largest
// nodes that it covers. A search goes through the tree from the lowest offset,
// and each node remembers why nothing could start in it. Blocks are never
// removed, so such a reason stays true, and later searches skip the node unless
// their lifetime or size escapes the reason.
class FirstFit {
 public:
  // `total` is at least the sum of all blocks' sizes.
  explicit FirstFit(size_t total);

  // Returns the offset of a block that is used from `first` to `last`. Its size
  // must be above 0, and no larger than that of any earlier block.
  size_t Place(size_t size, size_t first, size_t last);

 private:
  struct Block {
    size_t offset, size, first, last;
  };
  // Rules out every block that is larger than `gap`, begins by `until` and
  // lasts at least to `from`.
  struct Obstacle {
    bool RulesOut(const Block& block) const {
      return block.size > gap && block.first <= until && block.last >= from;
    }

    size_t from = 0;
    size_t until = 0;
    size_t gap = std::numeric_limits<size_t>::max();
  };
  struct Node {
    const Block* FirstMet(const Block& block) const;

    // By their `last`. They share offsets, so their lifetimes are disjoint.
    std::map<size_t, Block> blocks;
    Obstacle obstacle;
    std::unique_ptr<Node[]> halves;  // Null unless a block ends inside.
  };

  // A node stands for `length` offsets from `begin` on. Search gives `block`
  // the lowest of them at which it fits, or else says why there is none.
  std::optional<Obstacle> Search(Node& node, size_t begin, size_t length,
                                 Block& block);
  static void Insert(Node& node, size_t begin, size_t length,
                     const Block& block);
  // A block that holds `offset` at some time in the life of `block`, or null.
  const Block* Holder(size_t offset, const Block& block) const;

  const size_t length_;
  Node root_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_FIRST_FIT_H_
