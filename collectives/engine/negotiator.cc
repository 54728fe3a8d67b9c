#include "collectives/engine/negotiator.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/varint.h"

namespace stoker::internal {
namespace {

// A message is flags and a fusion threshold, and then for each operation its
// rows and either its cache number plus 1, or 0 and the request.
constexpr uint64_t kJoinsFlag = 1;
constexpr uint64_t kLeavesFlag = 2;

constexpr size_t kMostWaitsListed = 12;
constexpr std::string_view kJoinRow = "join";

// An order that does not depend on whose message came in first.
bool RunsEarlier(const Negotiation* left, const Negotiation* right) {
  const auto key = [](const Negotiation* negotiation) {
    const int rank = negotiation->contributors[0];
    return std::pair(rank, negotiation->offers[rank].sequence);
  };
  return key(left) < key(right);
}

// Groups the ranks by their requests, and says what each group has asked for.
// `different` is a request that differs from the first rank's.
absl::Status Disagreement(const Negotiation& negotiation,
                          const CollectiveRequest& different) {
  const CollectiveRequest& first = negotiation.request();
  std::string text = Cat("the ranks disagree on ", Quoted(first.name), ": ");
  std::vector<std::pair<std::string, std::vector<int>>> groups;
  for (const int rank : negotiation.contributors) {
    const Negotiation::Offer& offer = negotiation.offers[rank];
    const std::string description = offer.request->Describe(
        offer.rows,
        offer.request->encoded == first.encoded ? different : first);
    auto group = std::find_if(
        groups.begin(), groups.end(),
        [&](const auto& other) { return other.first == description; });
    if (group == groups.end()) group = groups.insert(group, {description, {}});
    group->second.push_back(rank);
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    text += Cat(i == 0 ? "" : ", but ", groups[i].first, " on ",
                DescribeRanks(groups[i].second));
  }
  return InvalidArgument(text);
}

}  // namespace

Negotiator::Negotiator(int rank, int size, size_t fusion_threshold,
                       Timeline& timeline, int members)
    : rank_(rank),
      members_(members),
      size_(size),
      fusion_threshold_(fusion_threshold),
      timeline_(timeline),
      peers_(size) {
  NextCycle();
}

void Negotiator::Compose(std::span<CollectiveOperation* const> operations,
                         bool leaving, std::string& message) const {
  const auto is_join = [](const CollectiveOperation* operation) {
    return operation->kind == CollectiveKind::kJoin;
  };
  const bool joins = std::any_of(operations.begin(), operations.end(), is_join);
  message.clear();
  VarintWriter writer(message);
  writer.Number((joins ? kJoinsFlag : 0) | (leaving ? kLeavesFlag : 0))
      .Number(fusion_threshold_);
  for (const CollectiveOperation* operation : operations) {
    if (is_join(operation)) continue;
    writer.Number(operation->rows);
    const auto known = by_name_.find(operation->name);
    if (known != by_name_.end() && known->second->cached != nullptr &&
        known->second->cached->encoded == operation->request) {
      writer.Number(known->second->cache_number + 1);
    } else {
      writer.Number(0).Text(operation->request);
    }
  }
}

absl::Status Negotiator::Hear(int sender, std::string_view message) {
  const auto malformed = [&] {
    return absl::DataLossError(Cat("rank ", rank_, " cannot make sense of a ",
                                   "message from rank ", sender));
  };
  Peer& peer = peers_[sender];
  if (heard_ == 0) DrawForMembers([&](int rank) { timeline_.MarkCycle(rank); });
  VarintReader reader(message);
  const uint64_t flags = reader.Number(kJoinsFlag | kLeavesFlag);
  conclusion_.fusion_threshold =
      std::min<size_t>(conclusion_.fusion_threshold, reader.Number());

  while (!reader.empty()) {
    Negotiation::Offer offer = {.rows = reader.Int64(),
                                .sequence = peer.offers++};
    const uint64_t number = reader.Number(cache_.size());
    offer.request = number > 0 ? cache_[number - 1]->cached
                               : CollectiveRequest::Decode(reader.Text());
    if (offer.request == nullptr || offer.request->root >= size_) {
      return malformed();
    }
    Negotiation& negotiation =
        number > 0 ? *cache_[number - 1] : Find(offer.request->name);
    if (negotiation.offers[sender].request != nullptr) return malformed();

    std::vector<int>& ranks = negotiation.contributors;
    if (ranks.empty()) {
      open_.push_back(&negotiation);
      negotiation.opener = offer.request.get();
    }
    DrawForMembers([&](int rank) {
      const TimelineRow row = {negotiation.opener->row, rank};
      if (ranks.empty()) {
        timeline_.Begin(row, WordsFor(negotiation.opener->kind).negotiation);
      }
      timeline_.Instant(row, Cat(sender));
    });
    ranks.insert(std::upper_bound(ranks.begin(), ranks.end(), sender), sender);
    negotiation.offers[sender] = std::move(offer);
  }
  if (!reader.ok()) return malformed();

  if ((flags & kJoinsFlag) != 0) {
    if (peer.joined) return malformed();
    peer.joined = true;
    peer.joined_in_cycle = cycle_;
    ++joined_;
    DrawForMembers([&](int rank) {
      if (joined_ == 1) {
        timeline_.Begin({kJoinRow, rank},
                        WordsFor(CollectiveKind::kJoin).negotiation);
      }
      timeline_.Instant({kJoinRow, rank}, Cat(sender));
    });
  }
  if ((flags & kLeavesFlag) != 0) {
    conclusion_.leaver = std::min(conclusion_.leaver.value_or(sender), sender);
  }
  peer.heard = true;
  ++heard_;
  return absl::OkStatus();
}

Negotiation& Negotiator::Find(const std::string& name) {
  if (const auto known = by_name_.find(name); known != by_name_.end()) {
    return *known->second;
  }
  auto fresh = std::make_unique<Negotiation>();
  fresh->name = name;
  fresh->offers.resize(size_);
  const std::string_view key = fresh->name;
  return *(by_name_[key] = std::move(fresh));
}

bool Negotiator::IsReady(const Negotiation& negotiation) const {
  int accounted_for = joined_;
  for (const int rank : negotiation.contributors) {
    if (!peers_[rank].joined) ++accounted_for;
  }
  return accounted_for == size_;
}

absl::Status Negotiator::Judge(const Negotiation& negotiation) const {
  for (const int rank : negotiation.contributors) {
    const CollectiveRequest& request = *negotiation.offers[rank].request;
    if (!request.refusal.empty()) {
      return InvalidArgument(request.Title(), " on rank ", rank, ": ",
                             request.refusal);
    }
  }
  const CollectiveRequest& first = negotiation.request();
  for (const int rank : negotiation.contributors) {
    const CollectiveRequest& request = *negotiation.offers[rank].request;
    if (&request != &first && request.encoded != first.encoded) {
      return Disagreement(negotiation, request);
    }
  }
  if (first.kind == CollectiveKind::kBroadcast &&
      negotiation.offers[first.root].request == nullptr) {
    return InvalidArgument(first.Title(), ": its root, rank ", first.root,
                           ", has joined");
  }
  return absl::OkStatus();
}

const Negotiator::Conclusion& Negotiator::Conclude() {
  if (has_heard_leaver()) return conclusion_;
  std::erase_if(open_, [&](Negotiation* negotiation) {
    if (!IsReady(*negotiation)) return false;
    conclusion_.ready.push_back(negotiation);
    return true;
  });
  std::sort(conclusion_.ready.begin(), conclusion_.ready.end(), RunsEarlier);
  for (Negotiation* negotiation : conclusion_.ready) {
    negotiation->verdict = Judge(*negotiation);
    negotiation->cache_hit =
        negotiation->verdict.ok() &&
        &negotiation->request() == negotiation->cached.get();
    DrawForMembers([&](int rank) {
      timeline_.End({negotiation->opener->row, rank});
    });
  }
  // The cache changes only here, between one cycle's messages and the next
  // one's, so a number means the same to its sender and to all who hear it.
  for (Negotiation* negotiation : conclusion_.ready) {
    if (negotiation->verdict.ok() && !negotiation->cache_hit) {
      Cache(*negotiation);
    }
  }

  if (joined_ == size_) {
    int last = 0;
    for (int rank = 0; rank < size_; ++rank) {
      peers_[rank].joined = false;
      if (peers_[rank].joined_in_cycle == cycle_) last = rank;
    }
    joined_ = 0;
    conclusion_.last_to_join = last;
    DrawForMembers([&](int rank) { timeline_.End({kJoinRow, rank}); });
  }
  return conclusion_;
}

void Negotiator::NextCycle() {
  for (Negotiation* negotiation : conclusion_.ready) {
    for (const int rank : negotiation->contributors) {
      negotiation->offers[rank].request = nullptr;
    }
    negotiation->contributors.clear();
    EraseIfUnused(*negotiation);
  }
  conclusion_.ready.clear();
  conclusion_.fusion_threshold = std::numeric_limits<size_t>::max();
  conclusion_.last_to_join.reset();
  for (Peer& peer : peers_) peer.heard = false;
  heard_ = 0;
  ++cycle_;
}

void Negotiator::Cache(Negotiation& negotiation) {
  if (negotiation.cached == nullptr && cache_.size() < kCacheCapacity) {
    negotiation.cache_number = cache_.size();
    cache_.push_back(&negotiation);
  } else if (negotiation.cached == nullptr) {
    negotiation.cache_number = next_eviction_++ % kCacheCapacity;
    Negotiation* evicted =
        std::exchange(cache_[negotiation.cache_number], &negotiation);
    evicted->cached = nullptr;
    EraseIfUnused(*evicted);
  }
  negotiation.cached = negotiation.offers[negotiation.contributors[0]].request;
}

void Negotiator::EraseIfUnused(const Negotiation& negotiation) {
  if (negotiation.cached == nullptr && negotiation.contributors.empty()) {
    by_name_.erase(by_name_.find(negotiation.name));
  }
}

std::string Negotiator::DescribeWaits() const {
  const auto ranks_where = [&](const auto& holds) {
    std::vector<int> ranks;
    for (int rank = 0; rank < size_; ++rank) {
      if (holds(rank)) ranks.push_back(rank);
    }
    return ranks;
  };

  // The list shows one operation for each set of ready ranks before it shows a
  // second for any set, so that a hundred gradients cannot hide the one metric
  // that another rank waits for.
  std::vector<std::pair<size_t, std::string>> lines;
  std::unordered_map<std::string, size_t> times_seen;
  std::vector<const Negotiation*> waits(open_.begin(), open_.end());
  std::sort(waits.begin(), waits.end(), RunsEarlier);
  for (const Negotiation* negotiation : waits) {
    const std::vector<int> missing = ranks_where([&](int rank) {
      return negotiation->offers[rank].request == nullptr &&
             !peers_[rank].joined;
    });
    if (missing.empty()) continue;
    const std::string ready = DescribeRanks(negotiation->contributors);
    lines.emplace_back(
        times_seen[ready]++,
        Cat("\n  ", negotiation->request().Title(), " is ready on ", ready,
            " and waits for ", DescribeRanks(missing)));
  }
  std::sort(lines.begin(), lines.end());
  std::string text;
  for (size_t i = 0; i < std::min(lines.size(), kMostWaitsListed); ++i) {
    text += lines[i].second;
  }
  if (lines.size() > kMostWaitsListed) {
    text += Cat("\n  and ", lines.size() - kMostWaitsListed, " more");
  }

  if (joined_ > 0 && joined_ < size_) {
    text += Cat(
        "\n  join is ready on ",
        DescribeRanks(ranks_where([&](int r) { return peers_[r].joined; })),
        " and waits for ",
        DescribeRanks(ranks_where([&](int r) { return !peers_[r].joined; })));
  }
  return text;
}

}  // namespace stoker::internal
