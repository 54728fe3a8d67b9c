#include "tests/soak/sources.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include "stoker/status.h"
#include "workspace/base/errors.h"

namespace stoker::soak {
namespace {

void AddSamples(const Recipe& recipe, std::span<const int64_t> ids,
                Chunk& out) {
  const int64_t count = std::ssize(ids);
  std::ranges::copy(ids, out.Add<int64_t>("id", {count}).begin());
  uint8_t* next = out.Add<uint8_t>("bytes", {count, recipe.width}).data();
  for (const int64_t id : ids) {
    for (int64_t place = 0; place < recipe.width; ++place) {
      *next++ = recipe.ByteOf(id, place);
    }
  }
}

std::vector<int64_t> AllRecords(const Recipe& recipe) {
  std::vector<int64_t> ids(recipe.size);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

// Chunks are as large as batches, or else of uneven sizes, some of them 0.
absl::Status FetchChunk(const Recipe& recipe, Trouble& trouble,
                        std::span<const int64_t> ids, int64_t number,
                        FetchContext& ctx, Chunk& out) {
  const auto start = [&](int64_t chunk) {
    const int64_t step = recipe.batch_size;
    const bool is_even = chunk == 0 || recipe.seed % 3 == 0;
    const auto shift = static_cast<int64_t>(MixBits(chunk) % (step + 1));
    return std::min(chunk * step + (is_even ? 0 : shift), std::ssize(ids));
  };
  const int64_t first = start(number);
  if (first == std::ssize(ids)) return ctx.EndOfData();
  const int64_t count = start(number + 1) - first;
  STOKER_RETURN_IF_ERROR(trouble.Visit(ids[first], count, &ctx));
  AddSamples(recipe, ids.subspan(first, count), out);
  return absl::OkStatus();
}

// As Dataset::Read and Stream::Parse.
absl::Status ReadRecords(const Recipe& recipe, Trouble& trouble,
                         std::span<const int64_t> ids, FetchContext& ctx,
                         Chunk& out) {
  std::vector<int64_t> good;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (recipe.IsBad(ids[i])) {
      STOKER_RETURN_IF_ERROR(ctx.SkipBadRecord(i, absl::DataLossError("bad")));
    } else {
      STOKER_RETURN_IF_ERROR(trouble.Visit(ids[i], 1, &ctx));
      good.push_back(ids[i]);
    }
  }
  AddSamples(recipe, good, out);
  return absl::OkStatus();
}

// The first `size` records.
class TroubledDataset : public Dataset {
 public:
  TroubledDataset(const Recipe& recipe, std::shared_ptr<Trouble> trouble,
                  int64_t size)
      : recipe_(recipe), trouble_(std::move(trouble)), size_(size) {}

  int64_t size() const override { return size_; }
  std::vector<std::string> blobs() const override { return {"id", "bytes"}; }
  uint64_t fingerprint() const override { return recipe_.seed; }
  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    return ReadRecords(recipe_, *trouble_, records, ctx, out);
  }

 private:
  const Recipe recipe_;
  const std::shared_ptr<Trouble> trouble_;
  const int64_t size_;
};

// A record's bytes and its offset are its number.
class TroubledShard : public ShardReader {
 public:
  TroubledShard(const Recipe& recipe, Trouble& trouble, int64_t first,
                int64_t end)
      : recipe_(recipe), trouble_(trouble), next_(first), end_(end) {}

  absl::Status Next(FetchContext& ctx, RecordBlock& block) override {
    constexpr int64_t kBlockRecords = 50;
    constexpr size_t kSize = sizeof(int64_t);
    STOKER_ASSIGN_OR_RETURN(block.memory,
                            ctx.pool().Allocate(kBlockRecords * kSize));
    auto* bytes = reinterpret_cast<char*>(block.memory.data());
    for (const int64_t end = std::min(end_, next_ + kBlockRecords); next_ < end;
         ++next_, bytes += kSize) {
      // Beyond the records' numbers, so that it is not Parse's trouble again.
      if (!recipe_.IsBad(next_)) {
        STOKER_RETURN_IF_ERROR(trouble_.Visit(recipe_.size + next_, 1, &ctx));
      }
      std::memcpy(bytes, &next_, kSize);
      block.records.push_back({{bytes, kSize}, {.offset = next_}});
    }
    return absl::OkStatus();
  }

 private:
  const Recipe& recipe_;
  Trouble& trouble_;
  int64_t next_;
  const int64_t end_;
};

// The records from `first` on.
class TroubledStream : public Stream {
 public:
  TroubledStream(const Recipe& recipe, std::shared_ptr<Trouble> trouble,
                 int64_t first)
      : recipe_(recipe), trouble_(std::move(trouble)), first_(first) {}

  std::vector<ShardInfo> shards() const override {
    std::vector<ShardInfo> all(recipe_.shards);
    for (int shard = 0; shard < recipe_.shards; ++shard) {
      all[shard] = {internal::Cat("shard ", shard),
                    FirstOf(shard + 1) - FirstOf(shard)};
    }
    return all;
  }
  std::vector<std::string> blobs() const override { return {"id", "bytes"}; }
  uint64_t fingerprint() const override { return recipe_.seed; }

  absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& /*ctx*/, int shard,
      std::optional<ShardPosition> from) const override {
    return std::make_unique<TroubledShard>(recipe_, *trouble_,
                                           from ? from->offset : FirstOf(shard),
                                           FirstOf(shard + 1));
  }

  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     Chunk& out) const override {
    std::vector<int64_t> ids(records.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      std::memcpy(&ids[i], records[i].bytes.data(), sizeof(int64_t));
    }
    return ReadRecords(recipe_, *trouble_, ids, ctx, out);
  }

 private:
  int64_t FirstOf(int shard) const {
    return first_ + (recipe_.size - first_) * shard / recipe_.shards;
  }

  const Recipe recipe_;
  const std::shared_ptr<Trouble> trouble_;
  const int64_t first_;
};

Fetcher MakeFetcher(const Recipe& recipe,
                    const std::shared_ptr<Trouble>& trouble) {
  Fetcher fetcher = {{"id", "bytes"},
                     MakeFetchFunction(recipe, trouble, AllRecords(recipe)),
                     recipe.seed};
  if (recipe.kind == Kind::kFetcher) return fetcher;
  const auto cursor = std::make_shared<int64_t>(0);
  fetcher.fetch = [=, ids = AllRecords(recipe)](FetchContext& ctx, Chunk& out) {
    if (ctx.index() == 0) *cursor = 0;
    return FetchChunk(recipe, *trouble, ids, (*cursor)++, ctx, out);
  };
  fetcher.save = [cursor] { return internal::Cat(*cursor); };
  fetcher.restore = [cursor](std::string_view saved) {
    *cursor = std::stoll(std::string(saved));
    return absl::OkStatus();
  };
  return fetcher;
}

}  // namespace

FetchFunction MakeFetchFunction(const Recipe& recipe,
                                std::shared_ptr<Trouble> trouble,
                                std::vector<int64_t> first_epoch) {
  const auto cursors =
      std::make_shared<std::vector<std::atomic<int64_t>>>(recipe.epochs);
  return
      [recipe, cursors, all = AllRecords(recipe), trouble = std::move(trouble),
       first = std::move(first_epoch)](FetchContext& ctx, Chunk& out) {
        const int64_t number = recipe.kind == Kind::kSharedCursor
                                   ? cursors->at(ctx.epoch())++
                                   : ctx.index();
        return FetchChunk(recipe, *trouble, ctx.epoch() == 0 ? first : all,
                          number, ctx, out);
      };
}

DataSource MakeDataSource(const Recipe& recipe,
                          const std::shared_ptr<Trouble>& trouble) {
  const auto tolerant = [&](DataSource source) {
    source.max_bad_records = recipe.size;
    source.shuffle_buffer = recipe.shuffle_buffer;
    return source;
  };
  const auto dataset = [&](int64_t size) {
    return tolerant(std::make_shared<TroubledDataset>(recipe, trouble, size));
  };
  const auto stream = [&](int64_t first) {
    return tolerant(std::make_shared<TroubledStream>(recipe, trouble, first));
  };
  if (recipe.kind == Kind::kDataset) return dataset(recipe.size);
  if (recipe.kind == Kind::kStream) return stream(0);
  if (recipe.kind != Kind::kMix)
    return DataSource(MakeFetcher(recipe, trouble));
  const int64_t third = recipe.size / 3;
  return ValueOrThrow(Mix({{dataset(third), 1}, {stream(third), 3}}));
}

}  // namespace stoker::soak
