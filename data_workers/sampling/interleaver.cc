// The flow that reads a rank's shards. It goes record by record, so the size of
// a reader's blocks has no effect on it.

#include <algorithm>
#include <deque>
#include <span>
#include <utility>

#include "data_workers/sampling/record_flow.h"
#include "data_workers/sampling/shard_share.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class Interleaver : public RecordFlow {
 public:
  Interleaver(StreamPtr stream, const std::vector<ShardInfo>& shards, int width,
              const FlowOrder& order, ReadTurns& turns)
      : stream_(std::move(stream)),
        shards_(shards),
        shares_(SharesOfRank(
            shards, order.shuffle ? std::optional(order.key) : std::nullopt,
            order.rank, order.world_size)),
        turns_(turns),
        is_parsed_in_place_(!order.shuffle && width == 1),
        lanes_(std::min<size_t>(width, shares_.size())) {
    for (Lane& lane : lanes_) lane.share = next_share_++;
  }

  ~Interleaver() override {
    for (const Lane& lane : lanes_) turns_.Remove(lane.shard);
    for (const auto& shard : upcoming_) turns_.Remove(shard);
  }

  absl::Status Take(Call& call, int64_t count, RecordList& out) override {
    if (!std::exchange(has_begun_, true)) Begin();
    while (count > 0 && !lanes_.empty()) {
      Lane& lane = lanes_[turn_];
      if (lane.next == lane.block.records.size()) {
        STOKER_RETURN_IF_ERROR(Refill(call, lane));
        if (lane.block.records.empty()) ReplaceLane();
        continue;
      }
      // A single lane need not yield after each record.
      const int64_t before = out.size();
      const absl::Status status =
          TakeFromBlock(lane, lanes_.size() == 1 ? count : 1, out);
      count -= out.size() - before;
      if (out.size() > before && ++turn_ == lanes_.size()) turn_ = 0;
      STOKER_RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  void Save(std::string& cursor) const override {
    AppendVarint(next_share_, cursor);
    AppendVarint(lanes_.size(), cursor);
    AppendVarint(turn_, cursor);
    for (const Lane& lane : lanes_) {
      AppendVarint(lane.share, cursor);
      AppendVarint(lane.passed, cursor);
      AppendVarint(lane.last.offset, cursor);
      AppendVarint(lane.last.line, cursor);
    }
  }

  absl::Status Restore(Call& /*call*/, VarintReader& cursor) override {
    next_share_ = cursor.Int64(std::ssize(shares_));
    lanes_.resize(cursor.Int64(std::ssize(lanes_)));
    turn_ = cursor.Int64(std::max<int64_t>(std::ssize(lanes_) - 1, 0));
    for (Lane& lane : lanes_) {
      lane.share = cursor.Int64(std::ssize(shares_) - 1);
      lane.passed = cursor.Int64(kMaxCursorCount);
      lane.last.offset = static_cast<int64_t>(cursor.Number());
      lane.last.line = static_cast<int64_t>(cursor.Number());
      lane.is_seeking = lane.passed > 0;
    }
    return CursorStatus(cursor);
  }

 private:
  static constexpr int kOrdinalBits = 40;
  static constexpr size_t kShardsAhead = 2;

  // One of the shards that are being read in turn.
  struct Lane {
    // An index into `shares_`.
    size_t share = 0;
    // The records read from the shard so far, including those of other ranks.
    int64_t passed = 0;
    ShardPosition last;  // The position of the last record read.
    // After a resume, whether the reader has yet to get past `last`.
    bool is_seeking = false;
    std::shared_ptr<ReadTurns::Shard> shard;
    Prefetched prefetched;
    RecordBlock block;
    size_t next = 0;
    // The last list that was given the block's memory.
    const RecordList* holder = nullptr;
    int64_t holder_generation = 0;
  };

  std::shared_ptr<ReadTurns::Shard> AddShard(
      size_t share, std::optional<ShardPosition> from) {
    auto shard = std::make_shared<ReadTurns::Shard>();
    shard->stream = stream_;
    shard->index = shares_[share].shard;
    shard->name = shards_[shard->index].name;
    shard->from = from;
    shard->is_parsed_in_place = is_parsed_in_place_;
    turns_.Add(shard);
    return shard;
  }

  void Begin() {
    for (Lane& lane : lanes_) {
      lane.prefetched = Prefetch(lane.share);
      lane.shard =
          AddShard(lane.share,
                   lane.is_seeking ? std::optional(lane.last) : std::nullopt);
    }
    PrefetchShards();
  }

  Prefetched Prefetch(size_t share) {
    Prefetched prefetched =
        stream_prefetches_ ? stream_->Prefetch(shares_[share].shard) : nullptr;
    stream_prefetches_ = prefetched != nullptr;
    return prefetched;
  }

  // Slow storage is asked for more shards than are opened, if they are small.
  void PrefetchShards() {
    constexpr size_t kMostShardsAhead = 64;
    constexpr int64_t kMostBytesAhead = 32 << 20;
    int64_t bytes = 0;
    for (size_t i = 0; stream_prefetches_ && i < kMostShardsAhead &&
                       next_share_ + i < shares_.size();
         ++i) {
      bytes += shards_[shares_[next_share_ + i].shard].bytes;
      if (i >= kShardsAhead && bytes > kMostBytesAhead) break;
      if (i == prefetched_.size())
        prefetched_.push_back(Prefetch(next_share_ + i));
    }
    while (upcoming_.size() < kShardsAhead &&
           next_share_ + upcoming_.size() < shares_.size()) {
      upcoming_.push_back(
          AddShard(next_share_ + upcoming_.size(), std::nullopt));
    }
  }

  // Takes up to `count` of this rank's records from the lane's block.
  absl::Status TakeFromBlock(Lane& lane, int64_t count, RecordList& out) {
    // The loop works on copies, which the compiler can keep in registers.
    const ShardShare share = shares_[lane.share];
    const std::span<const RawRecord> records = lane.block.records;
    size_t next = lane.next;
    int64_t passed = lane.passed;
    ShardPosition last = lane.last;
    for (; next < records.size() && count > 0; ++next) {
      const RawRecord& record = records[next];
      if (passed > 0 && record.position.offset <= last.offset) {
        return FailedPrecondition("the reader of ", Quoted(lane.shard->name),
                                  " gave offset ", record.position.offset,
                                  " after ", int64_t{last.offset},
                                  ", but offsets must rise");
      }
      last = record.position;
      const int64_t ordinal = passed++;
      if (!share.Has(ordinal)) continue;
      if (lane.holder != &out || lane.holder_generation != out.generation) {
        out.memory.push_back(lane.block.memory);
        lane.holder = &out;
        lane.holder_generation = out.generation;
      }
      RawRecord& taken = out.records.emplace_back(record);
      taken.shard = share.shard;
      taken.id = static_cast<int64_t>(
          (static_cast<uint64_t>(share.shard) << kOrdinalBits) + ordinal);
      --count;
    }
    lane.next = next;
    lane.passed = passed;
    lane.last = last;
    return absl::OkStatus();
  }

  absl::Status Refill(Call& call, Lane& lane) {
    lane.next = 0;
    lane.holder = nullptr;
    STOKER_RETURN_IF_ERROR(turns_.NextBlock(call, *lane.shard, lane.block));
    if (!lane.is_seeking) return absl::OkStatus();
    const std::vector<RawRecord>& records = lane.block.records;
    while (lane.next < records.size() &&
           records[lane.next].position.offset < lane.last.offset) {
      ++lane.next;
    }
    if (!records.empty() && lane.next == records.size()) {
      return absl::OkStatus();
    }
    if (records.empty() ||
        records[lane.next++].position.offset != lane.last.offset) {
      return absl::DataLossError(Cat(
          Quoted(lane.shard->name), " has no record at offset ",
          lane.last.offset, ", so it has changed since the state was saved"));
    }
    lane.is_seeking = false;
    return absl::OkStatus();
  }

  void ReplaceLane() {
    turns_.Remove(lanes_[turn_].shard);
    if (upcoming_.empty()) {
      lanes_.erase(lanes_.begin() + turn_);
      if (turn_ == lanes_.size()) turn_ = 0;
      return;
    }
    lanes_[turn_] = {.share = next_share_++, .shard = upcoming_.front()};
    upcoming_.pop_front();
    if (!prefetched_.empty()) {
      lanes_[turn_].prefetched = std::move(prefetched_.front());
      prefetched_.pop_front();
    }
    PrefetchShards();
  }

  const StreamPtr stream_;
  const std::vector<ShardInfo>& shards_;
  const std::vector<ShardShare> shares_;
  ReadTurns& turns_;
  const bool is_parsed_in_place_;
  std::vector<Lane> lanes_;
  size_t turn_ = 0;
  size_t next_share_ = 0;
  // The shards from `next_share_` on that are already being read ahead.
  std::deque<std::shared_ptr<ReadTurns::Shard>> upcoming_;
  // What the stream has prefetched of the shards from `next_share_` on.
  std::deque<Prefetched> prefetched_;
  bool stream_prefetches_ = true;
  bool has_begun_ = false;
};

}  // namespace

std::unique_ptr<RecordFlow> InterleavedFlow(
    StreamPtr stream, const std::vector<ShardInfo>& shards, int width,
    const FlowOrder& order, ReadTurns& turns) {
  return std::make_unique<Interleaver>(std::move(stream), shards, width, order,
                                       turns);
}

}  // namespace stoker::internal
