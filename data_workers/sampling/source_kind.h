// What differs between a data set, a stream, a Fetcher and a mix.

#ifndef STOKER_DATA_WORKERS_SAMPLING_SOURCE_KIND_H_
#define STOKER_DATA_WORKERS_SAMPLING_SOURCE_KIND_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/sampling/stream_fetcher.h"
#include "stoker/data_source.h"

namespace stoker::internal {

// Fills the chunk of one call. It is called from several threads at once.
using ChunkFunction = std::function<absl::Status(Call&, ChunkDraft&)>;

// Replaces data by other data of the same kind, as a transform does.
class DataWrapper {
 public:
  virtual ~DataWrapper() = default;
  virtual absl::Status Wrap(DatasetPtr& dataset) const = 0;
  virtual absl::Status Wrap(StreamPtr& stream) const = 0;
  virtual absl::Status Wrap(Fetcher& fetcher) const = 0;
};

// A DataSource is a plain struct in which one of four members is set. What
// differs between the kinds is here: KindOf asks which member it is, and
// returns the stateless object for that kind. Other code asks at most whether a
// source has something that it needs, such as an index. Each method takes the
// source that KindOf was given.
class SourceKind {
 public:
  virtual ~SourceKind() = default;

  virtual std::vector<std::string> Blobs(const DataSource& source) const = 0;
  // The fingerprint of the data, without the source's padding.
  virtual uint64_t Fingerprint(const DataSource& source) const = 0;
  // As Dataset::content_digest.
  virtual uint64_t ContentDigest(const DataSource& /*source*/) const {
    return 0;
  }
  // Such as "60000 records" or "a stream". Checkpoints hold this text.
  virtual std::string Describe(const DataSource& source) const = 0;
  // Checks the member that holds the data, but not the parts of a mix.
  virtual absl::Status Check(const DataSource& /*source*/) const {
    return absl::OkStatus();
  }
  // Applies `wrapper` to the data, or to the data of each part.
  virtual absl::Status Wrap(DataSource& source,
                            const DataWrapper& wrapper) const = 0;

  // Whether a source of this kind may be a part of a mix.
  virtual bool is_mixable() const { return true; }
  // Whether users' code makes each chunk, and may size it by the batch size.
  virtual bool makes_own_chunks() const { return false; }

  // The other methods are for a source that has passed its checks and is split
  // among ranks as a stream is.

  // A digest of the settings that decide the order of the records. Saved states
  // hold it, so it must never change.
  virtual uint64_t DigestOrder(const DataSource& /*source*/,
                               bool /*shuffle*/) const {
    return 0;
  }
  // What the Mixer draws records from.
  virtual std::vector<Mixer::Part> Parts(const DataSource& /*source*/) const {
    return {};
  }
  // By default this is a StreamFetcher over Parts.
  virtual ChunkFunction MakeFetch(const DataSource& source,
                                  const FlowOrder& order, StreamStart start,
                                  std::shared_ptr<ReadTurns> turns) const;
};

#pragma GCC visibility push(default)  // Other parts call this.
// If several members are set, which CheckData refuses, the first one counts.
const SourceKind& KindOf(const DataSource& source);
#pragma GCC visibility pop

// Checks that exactly one member holds data, and then runs its kind's Check.
absl::Status CheckData(const DataSource& source);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_SOURCE_KIND_H_
