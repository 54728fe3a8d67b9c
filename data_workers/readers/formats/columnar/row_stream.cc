#include "data_workers/readers/formats/columnar/row_stream.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <thread>
#include <utility>

#include "data_workers/readers/formats/columnar/chunk_prefetcher.h"
#include "data_workers/readers/formats/columnar/column_choice.h"
#include "data_workers/readers/formats/columnar/row_records.h"
#include "data_workers/readers/storage/free_memory.h"
#include "data_workers/readers/storage/opening_watch.h"
#include "stoker/random.h"
#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// A record's offset is its row in the group, with the group's number in the
// file above these bits. Saved states hold it.
constexpr int kRowBits = 40;

// Consecutive row groups of a file.
struct RowShard {
  int file = 0;
  int begin = 0;
  int end = 0;
};

// Saved states rely on it, so it must never change. Where row groups are very
// many, a shard takes several, or each would need its file's footer anew.
std::vector<RowShard> SplitIntoShards(const ColumnarTable& table) {
  constexpr int64_t kEnoughShards = 4096;
  const Footers& footers = *table.footers;
  int64_t total = 0;
  for (int file = 0; file < footers.files().count(); ++file) {
    total += std::ssize(footers.groups(file));
  }
  std::vector<RowShard> shards;
  for (int file = 0; file < footers.files().count(); ++file) {
    const int64_t groups = std::ssize(footers.groups(file));
    const int64_t count =
        table.is_zipped
            ? 1
            : std::max<int64_t>(groups / (1 + total / kEnoughShards), 1);
    for (int64_t i = 0; i < count; ++i) {
      shards.push_back({file, static_cast<int>(groups * i / count),
                        static_cast<int>(groups * (i + 1) / count)});
    }
  }
  return shards;
}

// Ranks get equal shares of the shards' sizes. So where the footers count the
// rows, every row is given the mean size.
std::vector<ShardInfo> DescribeShards(const Footers& footers,
                                      std::span<const RowShard> shards) {
  __int128_t all_bytes = 0;
  __int128_t all_rows = 1;
  for (int file = 0; file < footers.files().count(); ++file) {
    for (const RowGroup& group : footers.groups(file)) {
      all_bytes += group.bytes;
      all_rows += std::max<int64_t>(group.rows, 0);
    }
  }
  const auto row_bytes = static_cast<int64_t>(all_bytes / all_rows + 1);
  std::vector<ShardInfo> infos;
  for (const RowShard& shard : shards) {
    ShardInfo& info = infos.emplace_back();
    info.name = footers.files().path(shard.file);
    for (int i = shard.begin; i < shard.end; ++i) {
      const RowGroup& group = footers.groups(shard.file)[i];
      info.bytes += group.rows == RowGroup::kUnknown ? group.bytes
                                                     : group.rows * row_bytes;
    }
  }
  return infos;
}

// A hash of the partitions that differ between files. The others may be folders
// above the table, which a copy of it need not have.
uint64_t HashOfPartitions(const FileSet& files) {
  std::map<std::string, std::vector<uint64_t>> values;
  for (int file = 0; file < files.count(); ++file) {
    for (const Partition& partition : PartitionsOf(files.path(file))) {
      values[partition.key].push_back(HashBytes(partition.value.value_or("")));
    }
  }
  uint64_t hash = 0;
  for (const auto& [key, all] : values) {
    if (std::ranges::count(all, all[0]) == std::ssize(all)) continue;
    for (const uint64_t value : all) hash = CombineKeys({hash, value});
  }
  return hash;
}

// Where one file has each column.
class FileColumns {
 public:
  FileColumns(const ColumnarTable& table, int file)
      : partitions_(PartitionsOf(table.footers->files().path(file))) {
    for (const Column& column : table.columns) {
      const ColumnOrigin origin =
          OriginOf(column, table.footers->schema(file), partitions_);
      origins.push_back(origin);
      if (origin.field == nullptr) continue;
      requests.push_back({origin.field, TypeToRequest(*origin.field, column)});
    }
  }
  FileColumns(const FileColumns&) = delete;
  FileColumns& operator=(const FileColumns&) = delete;

  std::vector<ColumnOrigin> origins;
  std::vector<FieldRequest> requests;  // For the columns that are stored.

 private:
  const std::vector<Partition> partitions_;
};

// Row groups that are fetched together: one, or several small ones, which then
// share their requests.
struct FetchedGroups {
  int end = 0;
  std::shared_ptr<ChunkPrefetcher> prefetcher;
};

FetchedGroups FetchGroups(const FileSet& files, const ColumnarFile& file,
                          const RowShard& rest,
                          std::span<const FieldRequest> fields) {
  constexpr int64_t kMostBytes = 2 << 20;
  constexpr int kMostGroups = 64;
  std::vector<ByteRange> ranges;
  int64_t bytes = 0;
  int end = rest.begin;
  for (; end < std::min(rest.end, rest.begin + kMostGroups); ++end) {
    const std::vector<ByteRange> more = file.RangesOf(end, fields);
    for (const ByteRange& range : more) bytes += range.size;
    if (end > rest.begin && bytes > kMostBytes) break;
    ranges.insert(ranges.end(), more.begin(), more.end());
  }
  return {end, std::make_shared<ChunkPrefetcher>(files, rest.file,
                                                 std::move(ranges))};
}

class RowShardReader : public ShardReader {
 public:
  RowShardReader(const ColumnarTable& table, const RowShard& shard,
                 std::optional<ShardPosition> from)
      : table_(table),
        files_(table.footers->files()),
        shard_(shard),
        columns_(table, shard.file),
        from_(from ? from->offset : 0),
        group_(static_cast<int>(
            std::clamp<int64_t>(from_ >> kRowBits, shard.begin, shard.end))) {}

  absl::Status Next(FetchContext& ctx, RecordBlock& block) override {
    return Fill(
        ctx.pool(),
        [&] { return ctx.cancelled() ? ReadingStopped() : absl::OkStatus(); },
        block);
  }

  // An error of `poll` ends it.
  absl::Status Fill(MemoryPool& pool, absl::FunctionRef<absl::Status()> poll,
                    RecordBlock& block) {
    if (file_ == nullptr) {
      STOKER_ASSIGN_OR_RETURN(file_, table_.footers->Open(shard_.file));
    }
    // Shuffling has many shards open, so its blocks are small.
    const int64_t most_bytes = block.is_parsed_in_place ? kBlockBytes : 1;
    block_bytes_ = 0;
    while (group_ < shard_.end && block_bytes_ < most_bytes &&
           std::ssize(block.records) < kBlockRows) {
      STOKER_RETURN_IF_ERROR(poll());
      STOKER_RETURN_IF_ERROR(
          Annotate(ReadBatch(pool, block), files_.path(shard_.file)));
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBlockBytes = 4 << 20;
  static constexpr int64_t kBlockRows = 1 << 14;

  // Arrow is fastest if a column of a batch about fits the processor's cache.
  int64_t BatchBytes(bool is_parsed_in_place) const {
    const int64_t per_column = is_parsed_in_place ? 512 << 10 : 8 << 10;
    return std::clamp<int64_t>(per_column * std::ssize(table_.columns),
                               512 << 10, 16 << 20);
  }

  absl::Status OpenGroup(bool is_parsed_in_place) {
    const ReaderEnvironment& environment = files_.environment();
    const bool is_remote = files_.is_remote(shard_.file);
    if (is_remote && group_ >= fetched_.end) {
      fetched_ = next_fetched_.prefetcher != nullptr ? next_fetched_
                                                     : FetchFrom(group_);
      next_fetched_ = FetchFrom(fetched_.end);
    }
    RowGroupRequest request{
        .read =
            [this](int64_t offset, std::span<char> out) {
              if (fetched_.prefetcher != nullptr) {
                fetched_.prefetcher->Expect(offset, std::ssize(out));
              }
              if (std::this_thread::get_id() != caller_) {
                uncounted_bytes_ += std::ssize(out);
              }
              return files_.Read(shard_.file, offset, out);
            },
        .fields = columns_.requests,
        .batch_bytes = BatchBytes(is_parsed_in_place),
        .memory_limit =
            4 * std::max<int64_t>(environment.max_record_bytes, 256 << 20),
        // Only the source's own threads can be stopped in a remote read.
        .use_threads = is_parsed_in_place && !is_remote};
    STOKER_ASSIGN_OR_RETURN(reader_, file_->Open(group_, std::move(request)));
    next_offset_ = int64_t{group_} << kRowBits;
    return absl::OkStatus();
  }

  FetchedGroups FetchFrom(int group) const {
    return FetchGroups(files_, *file_, {shard_.file, group, shard_.end},
                       columns_.requests);
  }

  // It adds no records at a group's end, or for rows before `from_`.
  absl::Status ReadBatch(MemoryPool& pool, RecordBlock& block) {
    if (reader_ == nullptr) {
      STOKER_RETURN_IF_ERROR(OpenGroup(block.is_parsed_in_place));
    }
    std::vector<StoredValues> stored;
    DecodedBatch batch{.first_offset = next_offset_};
    caller_ = std::this_thread::get_id();
    STOKER_ASSIGN_OR_RETURN(batch.rows, reader_->Next(stored));
    CountStageBytes(Stage::kRead, uncounted_bytes_.exchange(0));
    next_offset_ += batch.rows;
    if (batch.rows == 0) {
      reader_.reset();
      ++group_;
      return absl::OkStatus();
    }
    if (next_offset_ <= from_) return absl::OkStatus();
    auto next = stored.begin();
    for (size_t i = 0; i < table_.columns.size(); ++i) {
      const Column& column = table_.columns[i];
      const ColumnOrigin& origin = columns_.origins[i];
      StoredValues values = origin.field != nullptr
                                ? std::move(*next++)
                                : RepeatedValue(origin.partition != nullptr
                                                    ? origin.partition->value
                                                    : std::nullopt,
                                                batch.rows, column);
      STOKER_ASSIGN_OR_RETURN(
          batch.columns.emplace_back(),
          DecodeColumn(column, table_.missing, std::move(values),
                       block.is_parsed_in_place, pool, batch.faults));
      block_bytes_ += batch.columns.back().bytes(batch.rows);
    }
    return MakeRowRecords(table_.columns, std::move(batch),
                          files_.environment().max_record_bytes, pool, block);
  }

  const ColumnarTable& table_;
  const FileSet& files_;
  const RowShard shard_;
  const FileColumns columns_;
  const int64_t from_;
  int group_;
  int64_t next_offset_ = 0;
  int64_t block_bytes_ = 0;  // What the block that is being filled holds.
  // Reads on Arrow's threads are outside the source's call, which counts bytes.
  std::thread::id caller_;
  std::atomic<int64_t> uncounted_bytes_ = 0;
  ColumnarFilePtr file_;
  FetchedGroups fetched_;
  FetchedGroups next_fetched_;
  std::unique_ptr<RowGroupReader> reader_;
};

class RowStream : public Stream {
 public:
  static absl::StatusOr<std::shared_ptr<RowStream>> Make(ColumnarTable table) {
    auto stream = std::make_shared<RowStream>(std::move(table));
    const FileSet& files = stream->footers().files();
    STOKER_ASSIGN_OR_RETURN(const uint64_t data, files.Fingerprint());
    stream->fingerprint_ = CombineKeys({data, HashOfPartitions(files)});
    for (const ShardInfo& shard : stream->shards()) {
      stream->fingerprint_ = CombineKeys(
          {stream->fingerprint_, static_cast<uint64_t>(shard.bytes)});
    }
    STOKER_ASSIGN_OR_RETURN(stream->content_digest_, files.ContentDigest());
    return stream;
  }

  explicit RowStream(ColumnarTable table)
      : table_(std::move(table)), shards_(SplitIntoShards(table_)) {}

  std::vector<ShardInfo> shards() const override {
    return DescribeShards(footers(), shards_);
  }
  std::vector<std::string> blobs() const override {
    return BlobNames(table_.columns);
  }
  uint64_t fingerprint() const override { return fingerprint_; }
  uint64_t content_digest() const override { return content_digest_; }

  absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& /*ctx*/, int shard,
      std::optional<ShardPosition> from) const override {
    return std::make_unique<RowShardReader>(table_, shards_[shard], from);
  }

  Prefetched Prefetch(int shard) const override {
    if (!footers().files().has_remote()) return nullptr;
    const RowShard& own = shards_[shard];
    const ColumnarFilePtr file = footers().Kept(own.file);
    if (file == nullptr) return footers().Prefetch(own.file);
    return FetchGroups(footers().files(), *file, own,
                       FileColumns(table_, own.file).requests)
        .prefetcher;
  }

  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     Chunk& out) const override {
    return ParseRowRecords(
        table_.columns, ctx, records,
        [this](const RawRecord& record) { return Describe(record); }, out);
  }

  std::string Describe(const RawRecord& record) const override {
    const int file = shards_[record.shard].file;
    const int64_t offset = record.position.offset;
    const RowGroup& group = footers().groups(file)[offset >> kRowBits];
    const int64_t row = offset & ((int64_t{1} << kRowBits) - 1);
    const std::string& path = footers().files().path(file);
    return group.first_row != RowGroup::kUnknown
               ? Cat(path, ", row ", group.first_row + row)
               : Cat(path, ", row ", row, " from record batch ",
                     group.first_batch, " on");
  }

  const Footers& footers() const { return *table_.footers; }
  const ColumnarTable& table() const { return table_; }
  const std::vector<RowShard>& row_shards() const { return shards_; }

 private:
  const ColumnarTable table_;
  const std::vector<RowShard> shards_;
  uint64_t fingerprint_ = 0;
  uint64_t content_digest_ = 0;
};

// Holds the packed records of a whole stream.
class HeldRows : public Dataset {
 public:
  explicit HeldRows(std::shared_ptr<const RowStream> stream)
      : stream_(std::move(stream)) {}

  absl::Status Load() {
    const ReaderEnvironment& environment =
        stream_->footers().files().environment();
    const auto poll = [&] { return environment.opening->status(); };
    int64_t room = FreeMemory();
    for (int i = 0; i < std::ssize(stream_->row_shards()); ++i) {
      const RowShard& shard = stream_->row_shards()[i];
      RowShardReader reader(stream_->table(), shard, std::nullopt);
      for (;;) {
        RecordBlock block;
        STOKER_RETURN_IF_ERROR(
            reader.Fill(environment.context->pool(), poll, block));
        if (block.records.empty()) break;
        room -= static_cast<int64_t>(block.memory.capacity() +
                                     block.records.size() * sizeof(RawRecord));
        if (room < 0) {
          return absl::ResourceExhaustedError(
              Cat(stream_->footers().files().path(shard.file),
                  ": the rows do not fit into the free memory; leave out "
                  "in_memory to stream them"));
        }
        for (RawRecord& record : block.records) record.shard = i;
        records_.insert(records_.end(), block.records.begin(),
                        block.records.end());
        memory_.push_back(std::move(block.memory));
      }
    }
    return absl::OkStatus();
  }

  int64_t size() const override { return std::ssize(records_); }
  std::vector<std::string> blobs() const override { return stream_->blobs(); }
  uint64_t fingerprint() const override { return stream_->fingerprint(); }
  uint64_t content_digest() const override { return stream_->content_digest(); }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    std::vector<RawRecord> picked;
    picked.reserve(records.size());
    for (const int64_t record : records) picked.push_back(records_[record]);
    return stream_->Parse(ctx, picked, out);
  }

  std::string Describe(int64_t record) const override {
    return stream_->Describe(records_[record]);
  }

 private:
  const std::shared_ptr<const RowStream> stream_;
  std::deque<RawRecord> records_;
  std::vector<Buffer> memory_;
};

}  // namespace

absl::StatusOr<StreamPtr> StreamRows(ColumnarTable table) {
  return RowStream::Make(std::move(table));
}

absl::StatusOr<DatasetPtr> HoldRows(ColumnarTable table) {
  STOKER_ASSIGN_OR_RETURN(auto stream, RowStream::Make(std::move(table)));
  auto held = std::make_shared<HeldRows>(std::move(stream));
  STOKER_RETURN_IF_ERROR(held->Load());
  return held;
}

}  // namespace stoker::internal
