// Data that is read in sequence, shard by shard: compressed files, or too much
// to index. DataWorkers::AddSource splits it among ranks, interleaves, shuffles
// and resumes it.
//
// A stream has two halves. A ShardReader only finds where records begin and
// end. Stream::Parse turns records into samples, on many threads at once.

#ifndef STOKER_STREAM_H_
#define STOKER_STREAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/fetch.h"
#include "stoker/memory.h"

namespace stoker {
#pragma GCC visibility push(default)

// Where a record starts. Saved states hold it.
struct ShardPosition {
  // Rises from each record to the next, such as an offset in the bytes after
  // decompression.
  int64_t offset = 0;
  int64_t line = 0;  // From 1, or 0 in a format without lines.
};

struct RawRecord {
  std::string_view bytes;
  ShardPosition position;
  // For the reader's own use, such as a fault for Parse to report as a bad
  // record.
  uint32_t tag = 0;

  // Stoker sets `shard` and `id`; the reader does not.
  int32_t shard = 0;
  int64_t id = 0;  // For FetchContext::RecordRng. The same on any rank.
};

// Consecutive records of one shard. 64 to 256 KiB is a good size; it has no
// effect on the stream.
struct RecordBlock {
  std::vector<RawRecord> records;
  // Keeps their bytes alive and unchanged: memory from FetchContext::pool(), or
  // wrapped. Blocks may share it. Empty if the Stream itself owns the bytes.
  // From 8 MiB on, fewer blocks are read ahead.
  Buffer memory;

  // Stoker sets this if the shard is read alone and its records go straight to
  // Parse, without a copy of their bytes. A record may then merely point into
  // `memory`, as a row of a columnar format must to stay in its columns.
  bool is_parsed_in_place = false;
};

// Called by one thread at a time, but not always by the same one. Blocks are
// read ahead, so `ctx` is of the right epoch, but may be of any call.
class ShardReader {
 public:
  virtual ~ShardReader() = default;

  // Fills `block`, which comes empty, with the next records; with none at the
  // shard's end. An error takes effect after the records that were added.
  virtual absl::Status Next(FetchContext& ctx, RecordBlock& block) = 0;
};

struct ShardInfo {
  std::string name;
  int64_t bytes = 0;  // Ranks get equal shares of these. 0 if unknown.
};

// Called from several threads at once. It outlives its readers.
class Stream {
 public:
  virtual ~Stream() = default;

  // The same on every call and every rank.
  virtual std::vector<ShardInfo> shards() const = 0;
  virtual std::vector<std::string> blobs() const = 0;
  // Differs when the data does, so saved state can refuse other data.
  virtual uint64_t fingerprint() const = 0;

  // A reader from the shard's first record on or, with `from`, from the record
  // that was at that position. One that cannot seek may start earlier.
  virtual absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& ctx, int shard,
      std::optional<ShardPosition> from) const = 0;

  // As Dataset::Read: adds every blob for `records`, in that order, even if
  // there are none. They may be from any shards that have been opened. Take
  // randomness from ctx.RecordRng(record.id).
  virtual absl::Status Parse(FetchContext& ctx,
                             std::span<const RawRecord> records,
                             Chunk& out) const = 0;

  // For messages: `"a.tsv", line 7`, or else the offset.
  virtual std::string Describe(const RawRecord& record) const;

  // As Dataset::content_digest.
  virtual uint64_t content_digest() const { return 0; }

  // As Dataset::Prefetch, for the first bytes of a shard that is opened soon.
  // The result is held until the shard has been read.
  virtual Prefetched Prefetch(int /*shard*/) const { return nullptr; }
};

using StreamPtr = std::shared_ptr<const Stream>;

// Record i of shard s has the blobs of that record in every part. Shards of
// unequal length are an error when the shorter one ends. A record that one part
// leaves out is left out of all; one that a part expands is an error.
absl::StatusOr<StreamPtr> ZipStreams(std::vector<StreamPtr> parts);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_STREAM_H_
