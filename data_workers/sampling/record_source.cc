#include "data_workers/sampling/record_source.h"

#include <utility>
#include <vector>

namespace stoker::internal {
namespace {

class DatasetRecords : public RecordSource {
 public:
  explicit DatasetRecords(DatasetPtr dataset) : dataset_(std::move(dataset)) {}

  std::unique_ptr<RecordFlow> StartPass(const FlowOrder& order,
                                        ReadTurns& /*turns*/) const override {
    return DatasetFlow(dataset_, order);
  }

  absl::Status Parse(Call& call, std::span<const RawRecord> records,
                     Chunk& out) const override {
    auto& numbers = call.Scratch<std::vector<int64_t>>(this);
    numbers.clear();
    for (const RawRecord& record : records) numbers.push_back(record.id);
    FetchContext ctx = FetchAccess::ContextOf(call);
    return dataset_->Read(ctx, numbers, out);
  }

 private:
  const DatasetPtr dataset_;
};

class StreamRecords : public RecordSource {
 public:
  explicit StreamRecords(DataSource source)
      : source_(std::move(source)), shards_(source_.stream->shards()) {}

  std::unique_ptr<RecordFlow> StartPass(const FlowOrder& order,
                                        ReadTurns& turns) const override {
    std::unique_ptr<RecordFlow> flow =
        InterleavedFlow(source_.stream, shards_,
                        InterleaveOf(source_, order.shuffle), order, turns);
    if (!order.shuffle || source_.shuffle_buffer <= 1) return flow;
    return ShuffledFlow(
        std::move(flow), source_.shuffle_buffer, source_.shuffle_bytes,
        CombineKeys({order.key, static_cast<uint64_t>(order.rank)}));
  }

  absl::Status Parse(Call& call, std::span<const RawRecord> records,
                     Chunk& out) const override {
    FetchContext ctx = FetchAccess::ContextOf(call);
    return source_.stream->Parse(ctx, records, out);
  }

 private:
  const DataSource source_;
  const std::vector<ShardInfo> shards_;
};

}  // namespace

std::unique_ptr<RecordSource> RecordsOfDataset(DatasetPtr dataset) {
  return std::make_unique<DatasetRecords>(std::move(dataset));
}

std::unique_ptr<RecordSource> RecordsOfStream(const DataSource& source) {
  return std::make_unique<StreamRecords>(source);
}

int InterleaveOf(const DataSource& source, bool shuffle) {
  constexpr int kWhenShuffling = 8;
  if (source.interleave > 0) return source.interleave;
  return shuffle ? kWhenShuffling : 1;
}

}  // namespace stoker::internal
