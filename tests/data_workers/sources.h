// Data in memory, and ways to serve it on several ranks.

#ifndef STOKER_TESTS_DATA_WORKERS_SOURCES_H_
#define STOKER_TESTS_DATA_WORKERS_SOURCES_H_

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "stoker/data_workers.h"
#include "stoker/transform.h"
#include "tests/data_workers/fetchers.h"

namespace stoker::test {

// Its records are the numbers from `first` on, shard after shard, as the blob
// "id". Each reader's blocks have another size.
class MemoryStream : public Stream {
 public:
  explicit MemoryStream(Ids lengths, int64_t first = 0)
      : lengths_(std::move(lengths)), first_(first) {}

  std::vector<ShardInfo> shards() const override;
  std::vector<std::string> blobs() const override { return {blob}; }
  uint64_t fingerprint() const override { return first_ + lengths_.size(); }
  absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& ctx, int shard,
      std::optional<ShardPosition> from) const override;
  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     Chunk& out) const override;

  std::string blob = "id";
  int64_t record_bytes = 8;
  int64_t bad_every = 0;  // Ids that leave 1 when divided by this are bad.
  bool seeks = true;
  // Runs before a record is read, and may fail.
  std::function<absl::Status(FetchContext&, int64_t id)> before_record;

  mutable std::atomic<int64_t> records_read{0};
  mutable std::atomic<int64_t> open_readers{0};
  mutable std::atomic<int64_t> most_open_readers{0};

 private:
  class Reader;

  const Ids lengths_;
  const int64_t first_;
  mutable std::atomic<int64_t> readers_{0};
};

// The records of a MemoryStream, as a data set.
class MemoryDataset : public Dataset {
 public:
  explicit MemoryDataset(int64_t size, int64_t first = 0)
      : size_(size), first_(first) {}

  int64_t size() const override { return size_; }
  std::vector<std::string> blobs() const override { return {blob}; }
  uint64_t fingerprint() const override { return first_; }
  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override;

  std::string blob = "id";
  int64_t bad_every = 0;
  mutable std::atomic<int64_t> records_read{0};

 private:
  const int64_t size_;
  const int64_t first_;
};

// Sums over ranks that are threads. It cannot be cancelled, so a round that
// some rank leaves out hangs the test.
class RankSums {
 public:
  explicit RankSums(int ranks) : ranks_(ranks) {}
  AgreeFunction function();

 private:
  struct Round {
    Ids sums;
    int arrived = 0;
  };

  const int ranks_;
  std::mutex mutex_;
  std::condition_variable complete_;
  std::map<int64_t, Round> rounds_;
};

// Leaves out multiples of 7, makes id % 3 samples of the others, and gives each
// a random "draw" and a list "tokens" of id % 5 times its id.
DataSource FilterAndExpand(const DataSource& source);
// The ids that FilterAndExpand makes of `ids`, if the records that `bad_every`
// marks as bad are skipped.
Ids ModelOfFilterAndExpand(const Ids& ids, int64_t bad_every);

// One rank's batch.
struct ServedBatch {
  int64_t epoch = 0;
  int64_t position = 0;
  Ids ids;
  std::string bytes;  // The shapes and values of all its blobs.

  friend bool operator==(const ServedBatch&, const ServedBatch&) = default;
};

struct ServedRun {
  // The ids of one epoch, or of all epochs, step by step and rank by rank.
  Ids ids(std::optional<int64_t> epoch = std::nullopt) const;

  std::vector<std::vector<ServedBatch>> steps;
  std::optional<DataState> state;      // After the last step, for all ranks.
  std::vector<absl::Status> statuses;  // By rank; OK at the end of the data.
  std::vector<SourceMetrics> metrics;
};

// Takes a batch from each rank in turn, up to `most_steps` times. The ranks
// agree, and must end on one step.
ServedRun ServeOnRanks(const DataSource& source, SourceOptions options,
                       SamplingOptions sampling = {},
                       int64_t most_steps = kForever);

// Expects that stopping and resuming at every step, on changing numbers of
// threads, gives `unbroken`.
void ExpectResumesAtEveryStep(const DataSource& source, SourceOptions options,
                              SamplingOptions sampling,
                              const ServedRun& unbroken);

}  // namespace stoker::test

#endif  // STOKER_TESTS_DATA_WORKERS_SOURCES_H_
