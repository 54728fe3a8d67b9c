// Decides which operations run, and in what order.
//
// In a cycle, each rank sends all the others one message with the operations
// that it has submitted since its last. Every process has a Negotiator, and all
// of them draw the same conclusions from the same messages. So no rank waits
// for a coordinator's answer: the last one to submit already knows that it may
// start.

#ifndef STOKER_COLLECTIVES_ENGINE_NEGOTIATOR_H_
#define STOKER_COLLECTIVES_ENGINE_NEGOTIATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <absl/status/status.h>

#include "collectives/engine/operation.h"
#include "collectives/engine/request.h"
#include "stoker/timeline.h"

namespace stoker::internal {

// What the ranks have submitted under one name. An offer is one rank's request.
struct Negotiation {
  struct Offer {
    std::shared_ptr<const CollectiveRequest> request;  // Null until offered.
    int64_t rows = 0;
    int64_t sequence = 0;  // Its place among all the offers of its rank.
  };

  std::string name;
  std::vector<Offer> offers;      // By rank.
  std::vector<int> contributors;  // The ranks with offers, ascending.
  const CollectiveRequest* opener = nullptr;  // The first offer to be heard.

  // The last request that all ranks agreed on. While it is cached, messages
  // carry `cache_number` in place of the request.
  std::shared_ptr<const CollectiveRequest> cached;
  size_t cache_number = 0;

  // These are valid once the operation is ready. The verdict is an error if the
  // ranks disagree, or one has a bad argument.
  absl::Status verdict;
  bool cache_hit = false;
  const CollectiveRequest& request() const {
    return *offers[contributors[0]].request;
  }
};

// A state machine with no threads, locks or clock. In each cycle it hears one
// message from every rank, concludes, and goes on to the next cycle.
class Negotiator {
 public:
  // The outcome of a cycle, which is the same on all ranks.
  struct Conclusion {
    std::vector<Negotiation*> ready;  // In the order in which to run them.
    size_t fusion_threshold = 0;      // The least that any rank asks for.
    std::optional<int> last_to_join;  // Set once all have joined.
    std::optional<int> leaver;        // A rank that leaves; nothing is ready.
  };

  static constexpr size_t kCacheCapacity = 8192;

  // It works for `members` ranks from `rank` on, and draws on their timelines.
  Negotiator(int rank, int size, size_t fusion_threshold, Timeline& timeline,
             int members = 1);

  // Writes a member's message for the cycle, or for the next one after
  // Conclude. The caller must pass it to Hear like any other rank's.
  void Compose(std::span<CollectiveOperation* const> operations, bool leaving,
               std::string& message) const;
  // Takes in the message of a rank that has not been heard in this cycle.
  absl::Status Hear(int sender, std::string_view message);

  bool has_heard(int rank) const { return peers_[rank].heard; }
  int num_heard() const { return heard_; }
  bool has_heard_all() const { return heard_ == size_; }
  bool has_heard_leaver() const { return conclusion_.leaver.has_value(); }

  // Call it once all ranks are heard. The result stays valid until NextCycle.
  const Conclusion& Conclude();
  const Conclusion& conclusion() const { return conclusion_; }
  void NextCycle();

  // Returns a line, led by a newline, for each operation that waits for some
  // rank.
  std::string DescribeWaits() const;

 private:
  struct Peer {
    bool heard = false;
    bool joined = false;
    int64_t joined_in_cycle = 0;
    int64_t offers = 0;
  };

  // Calls `draw` with each member's rank, if the timeline is recording.
  template <typename Draw>
  void DrawForMembers(const Draw& draw) const {
    if (!timeline_.enabled()) return;
    for (int rank = rank_; rank < rank_ + members_; ++rank) draw(rank);
  }

  Negotiation& Find(const std::string& name);
  bool IsReady(const Negotiation& negotiation) const;
  absl::Status Judge(const Negotiation& negotiation) const;
  void Cache(Negotiation& negotiation);
  void EraseIfUnused(const Negotiation& negotiation);

  const int rank_;
  const int members_;
  const int size_;
  const size_t fusion_threshold_;
  Timeline& timeline_;

  std::vector<Peer> peers_;
  int heard_ = 0;
  int joined_ = 0;
  int64_t cycle_ = 0;
  Conclusion conclusion_;

  // The keys point into the values.
  std::unordered_map<std::string_view, std::unique_ptr<Negotiation>> by_name_;
  std::vector<Negotiation*> open_;  // Offered by some rank, but not ready.
  std::vector<Negotiation*> cache_;
  size_t next_eviction_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_NEGOTIATOR_H_
