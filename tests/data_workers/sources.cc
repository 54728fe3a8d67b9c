#include "tests/data_workers/sources.h"

#include <cstring>
#include <numeric>

#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

bool IsBadId(int64_t id, int64_t bad_every) {
  return bad_every > 0 && id % bad_every == 1;
}

absl::Status AddGoodIds(FetchContext& ctx, const Ids& ids, int64_t bad_every,
                        const std::string& blob, Chunk& out) {
  const std::span<int64_t> column = out.Add<int64_t>(blob, {std::ssize(ids)});
  int64_t kept = 0;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (IsBadId(ids[i], bad_every)) {
      STOKER_RETURN_IF_ERROR(ctx.SkipBadRecord(
          i, absl::DataLossError(absl::StrCat("id ", ids[i], " is bad"))));
    } else {
      column[kept++] = ids[i];
    }
  }
  out.Truncate(kept);
  return absl::OkStatus();
}

ServedBatch CopyOfBatch(const Batch& batch) {
  ServedBatch copy{batch.info().epoch, batch.info().position, IdsOf(batch)};
  copy.ids.resize(batch.size());
  for (const Tensor& tensor : batch.tensors()) {
    copy.bytes += tensor.Describe();
    copy.bytes += std::string_view(static_cast<const char*>(tensor.data()),
                                   tensor.num_bytes());
  }
  return copy;
}

}  // namespace

class MemoryStream::Reader : public ShardReader {
 public:
  Reader(const MemoryStream& stream, int shard, int64_t from)
      : stream_(stream),
        first_(std::accumulate(stream.lengths_.begin(),
                               stream.lengths_.begin() + shard, stream.first_)),
        length_(stream.lengths_[shard]),
        per_block_(1 + stream.readers_++ * 3 % 7),
        next_(from) {
    const int64_t open = ++stream.open_readers;
    int64_t most = stream.most_open_readers;
    while (most < open &&
           !stream.most_open_readers.compare_exchange_weak(most, open)) {
    }
  }
  ~Reader() override { --stream_.open_readers; }

  absl::Status Next(FetchContext& ctx, RecordBlock& block) override {
    const auto width = static_cast<size_t>(stream_.record_bytes);
    STOKER_ASSIGN_OR_RETURN(block.memory,
                            ctx.pool().Allocate(per_block_ * width));
    char* bytes = static_cast<char*>(block.memory.data());
    for (int64_t i = 0; i < per_block_ && next_ < length_; ++i, ++next_) {
      const int64_t id = first_ + next_;
      if (stream_.before_record) {
        STOKER_RETURN_IF_ERROR(stream_.before_record(ctx, id));
      }
      std::memcpy(bytes + i * width, &id, sizeof(id));
      block.records.push_back({{bytes + i * width, width}, {next_, next_ + 1}});
      ++stream_.records_read;
      CountStageBytes(Stage::kRead, stream_.record_bytes);
    }
    return absl::OkStatus();
  }

 private:
  const MemoryStream& stream_;
  const int64_t first_;
  const int64_t length_;
  const int64_t per_block_;
  int64_t next_;
};

std::vector<ShardInfo> MemoryStream::shards() const {
  std::vector<ShardInfo> shards;
  for (const int64_t length : lengths_) {
    shards.push_back(
        {absl::StrCat("shard-", shards.size()), length * record_bytes});
  }
  return shards;
}

absl::StatusOr<std::unique_ptr<ShardReader>> MemoryStream::Open(
    FetchContext& /*ctx*/, int shard, std::optional<ShardPosition> from) const {
  return std::make_unique<Reader>(*this, shard,
                                  from && seeks ? from->offset : 0);
}

absl::Status MemoryStream::Parse(FetchContext& ctx,
                                 std::span<const RawRecord> records,
                                 Chunk& out) const {
  Ids ids(records.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    std::memcpy(&ids[i], records[i].bytes.data(), sizeof(int64_t));
  }
  return AddGoodIds(ctx, ids, bad_every, blob, out);
}

absl::Status MemoryDataset::Read(FetchContext& ctx,
                                 std::span<const int64_t> records,
                                 Chunk& out) const {
  Ids ids(records.begin(), records.end());
  for (int64_t& id : ids) id += first_;
  records_read += std::ssize(ids);
  return AddGoodIds(ctx, ids, bad_every, blob, out);
}

AgreeFunction RankSums::function() {
  return [this](FetchContext& ctx, std::span<int64_t> values) {
    std::unique_lock lock(mutex_);
    Round& round = rounds_[ctx.index()];
    round.sums.resize(values.size());
    for (size_t i = 0; i < values.size(); ++i) round.sums[i] += values[i];
    if (++round.arrived == ranks_) complete_.notify_all();
    complete_.wait(lock, [&] { return round.arrived == ranks_; });
    std::copy(round.sums.begin(), round.sums.end(), values.begin());
    return absl::OkStatus();
  };
}

DataSource FilterAndExpand(const DataSource& source) {
  const DataSource kept = Ok(Filter(
      source, [](Sample& in) { return in.Value<int64_t>("id") % 7 != 0; }));
  const DataSource expanded =
      Ok(Map(kept, {{{"tokens", DataType::kInt64, {}, /*list=*/true}}},
             [](Sample& in, SampleWriter& out) {
               const auto id = in.Value<int64_t>("id");
               for (int64_t copy = 0; copy < id % 3; ++copy) {
                 out.AddValues<int64_t>("tokens", Ids(id % 5, id));
                 out.Emit();
               }
               return absl::OkStatus();
             }));
  return Ok(Map(expanded, {{{"draw", DataType::kUint64}}},
                [](Sample& in, SampleWriter& out) {
                  out.Add("draw", in.rng()());
                  return absl::OkStatus();
                }));
}

Ids ModelOfFilterAndExpand(const Ids& ids, int64_t bad_every) {
  Ids samples;
  for (const int64_t id : ids) {
    if (id % 7 != 0 && !IsBadId(id, bad_every)) {
      samples.insert(samples.end(), id % 3, id);
    }
  }
  return samples;
}

Ids ServedRun::ids(std::optional<int64_t> epoch) const {
  Ids all;
  for (const std::vector<ServedBatch>& step : steps) {
    for (const ServedBatch& batch : step) {
      if (epoch.value_or(batch.epoch) != batch.epoch) continue;
      all.insert(all.end(), batch.ids.begin(), batch.ids.end());
    }
  }
  return all;
}

ServedRun ServeOnRanks(const DataSource& source, SourceOptions options,
                       SamplingOptions sampling, int64_t most_steps) {
  const int ranks = sampling.world_size;
  RankSums sums(ranks);
  sampling.agree = sums.function();
  const FakeWorld world;
  DataWorkers workers{Workspace(world.context)};
  std::vector<Coordinator*> sources;
  for (sampling.rank = 0; sampling.rank < ranks; ++sampling.rank) {
    options.name = absl::StrCat("rank", sampling.rank);
    sources.push_back(Ok(workers.AddSource(options, source, sampling)));
  }
  EXPECT_OK(workers.Start());
  ServedRun run{.statuses = std::vector<absl::Status>(ranks)};
  while (std::ssize(run.steps) < most_steps) {
    std::vector<ServedBatch> step;
    std::vector<DataState> states;
    for (int rank = 0; rank < ranks; ++rank) {
      const absl::StatusOr<Batch> batch = sources[rank]->queue().Dequeue();
      if (batch.ok()) {
        step.push_back(CopyOfBatch(*batch));
        states.push_back(Ok(sources[rank]->StateAfter(*batch)));
      } else if (!IsEndOfData(batch.status())) {
        run.statuses[rank] = batch.status();
      }
    }
    if (std::ssize(step) < ranks) {
      EXPECT_TRUE(step.empty()) << "the ranks end on different steps";
      break;
    }
    run.steps.push_back(std::move(step));
    run.state = Ok(DataState::Parse(Ok(DataState::Merge(states)).Serialize()));
  }
  for (const Coordinator* each : sources)
    run.metrics.push_back(each->metrics());
  return run;
}

void ExpectResumesAtEveryStep(const DataSource& source, SourceOptions options,
                              SamplingOptions sampling,
                              const ServedRun& unbroken) {
  options.max_buffered_batches = 1;
  for (size_t i = 0; i < unbroken.steps.size(); ++i) {
    options.num_threads = 1 + static_cast<int>((i + options.seed) % 3);
    const ServedRun run = ServeOnRanks(source, options, sampling, 1);
    ASSERT_OK(run.statuses[0]);
    ASSERT_EQ(run.steps.size(), 1) << "at step " << i;
    for (int rank = 0; rank < sampling.world_size; ++rank) {
      ASSERT_EQ(run.steps[0][rank].ids, unbroken.steps[i][rank].ids) << i;
    }
    ASSERT_TRUE(run.steps[0] == unbroken.steps[i]) << "at step " << i;
    sampling.resume = run.state;
  }
  const ServedRun rest = ServeOnRanks(source, options, sampling);
  EXPECT_OK(rest.statuses[0]);
  EXPECT_TRUE(rest.steps.empty());
}

}  // namespace stoker::test
