// Data with a size and random access. Served by DataWorkers::AddSource, it is
// shuffled, shared among ranks and resumable.

#ifndef STOKER_DATASET_H_
#define STOKER_DATASET_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/data_state.h"
#include "stoker/fetch.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

// Called from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  // The number of records.
  virtual int64_t size() const = 0;
  virtual std::vector<std::string> blobs() const = 0;
  // Differs when the data does, so saved state can refuse other data.
  virtual uint64_t fingerprint() const = 0;
  // What makes a record the same sample as the data grows or is cut.
  virtual uint64_t identity(int64_t record) const { return record; }

  // Adds every blob for `records`, in that order, even if there are no records.
  // A record gives one sample, unless Read says otherwise by ctx.SetYield or
  // ctx.SkipBadRecord. Take randomness from ctx.RecordRng(record).
  virtual absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                            Chunk& out) const = 0;

  // For messages: "record 7", or better a file and a line.
  virtual std::string Describe(int64_t record) const;

  // A closer look at the data than the fingerprint's, or 0 for none. A saved
  // state that has one refuses another. A data set that wraps another should
  // pass it on.
  virtual uint64_t content_digest() const { return 0; }

  // For slow storage: starts to fetch records that are read soon, and does not
  // wait. The result is held until they have been read. After a null result, a
  // source asks no more. A data set that wraps another should pass it on.
  virtual Prefetched Prefetch(std::span<const int64_t> /*records*/) const {
    return nullptr;
  }
};

using DatasetPtr = std::shared_ptr<const Dataset>;

// Replaces each of `values` by its sum over the ranks. A source calls it once a
// step, from one of its threads at a time, and up to twice more if it stops or
// fails early. It may run beside the caller's own collectives, so it needs a
// name or a communicator of its own. If it waits, it must end when a rank is
// lost.
using AgreeFunction =
    std::function<absl::Status(FetchContext& ctx, std::span<int64_t> values)>;

// What ranks that agree do once one of them has run out.
enum class Surplus {
  kKeep,  // That rank gets empty batches until all have run out.
  kDrop,  // The epoch ends. The others read the rest, and count it as dropped.
};

struct SamplingOptions {
  // The order is keyed by the source's seed and the epoch. A data set is
  // permuted. A stream takes its shards in a permuted order, through a shuffle
  // buffer. A Fetcher makes its own order.
  bool shuffle = false;
  // Each rank takes its slice of every batch. Slices differ in size by at most
  // one. Those of a data set may be empty, so all ranks take the same number of
  // steps.
  int rank = 0;
  int world_size = 1;
  // Where to start. The source's `epochs` still counts from epoch 0.
  std::optional<DataState> resume;
  // Makes a source that is not indexed end on the same step on all ranks. An
  // indexed one does so anyway, and never calls it.
  AgreeFunction agree;
  Surplus surplus = Surplus::kKeep;
};

// Record i is row i of each tensor. Nobody may write to them afterwards.
absl::StatusOr<DatasetPtr> DatasetFromTensors(
    std::vector<std::pair<std::string, Tensor>> blobs);

// Record i has the blobs of record i of every part, such as images and labels.
// A record that one part leaves out is left out of all; one that a part expands
// is an error.
absl::StatusOr<DatasetPtr> ZipDatasets(std::vector<DatasetPtr> parts);

struct SplitOptions {
  // Each sample's chance of going to validation, from 0 to 1.
  double validation_fraction = 0.1;
  uint64_t seed = 0;
  // Records with one key stay together. Null: Dataset::identity.
  std::function<uint64_t(int64_t record)> key;
};

struct DatasetSplit {
  DatasetPtr train;
  DatasetPtr validation;
};

// A sample's side depends on its key and the seed alone. The readers' identity
// is an image's class and name, and otherwise the record's number, which stays
// only if data is added at the end. It takes 8 bytes a record.
absl::StatusOr<DatasetSplit> SplitDataset(const DatasetPtr& dataset,
                                          const SplitOptions& options);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_DATASET_H_
