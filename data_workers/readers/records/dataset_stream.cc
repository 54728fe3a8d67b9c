#include "data_workers/readers/records/dataset_stream.h"

#include <algorithm>
#include <utility>

namespace stoker::internal {
namespace {

// Gives records without bytes, whose offset is their number in the data set.
class RecordNumbers : public ShardReader {
 public:
  RecordNumbers(int64_t next, int64_t end) : next_(next), end_(end) {}

  absl::Status Next(FetchContext& /*ctx*/, RecordBlock& block) override {
    constexpr int64_t kBlockRecords = 1024;
    const int64_t end = std::min(end_, next_ + kBlockRecords);
    while (next_ < end) block.records.push_back({.position = {next_++}});
    return absl::OkStatus();
  }

 private:
  int64_t next_;
  const int64_t end_;
};

class DatasetInSequence : public Stream {
 public:
  DatasetInSequence(DatasetPtr dataset, std::string name)
      : dataset_(std::move(dataset)), name_(std::move(name)) {}

  std::vector<ShardInfo> shards() const override { return {{name_}}; }
  std::vector<std::string> blobs() const override { return dataset_->blobs(); }
  uint64_t fingerprint() const override { return dataset_->fingerprint(); }
  uint64_t content_digest() const override {
    return dataset_->content_digest();
  }

  absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& /*ctx*/, int /*shard*/,
      std::optional<ShardPosition> from) const override {
    return std::make_unique<RecordNumbers>(from ? from->offset : 0,
                                           dataset_->size());
  }

  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     Chunk& out) const override {
    thread_local std::vector<int64_t> numbers;
    numbers.clear();
    for (const RawRecord& record : records) {
      numbers.push_back(record.position.offset);
    }
    return dataset_->Read(ctx, numbers, out);
  }

  std::string Describe(const RawRecord& record) const override {
    return dataset_->Describe(record.position.offset);
  }

 private:
  const DatasetPtr dataset_;
  const std::string name_;
};

}  // namespace

StreamPtr StreamDataset(DatasetPtr dataset, std::string name) {
  return std::make_shared<DatasetInSequence>(std::move(dataset),
                                             std::move(name));
}

}  // namespace stoker::internal
