// Streams side by side. A zipped record's bytes hold each part's record.

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "data_workers/sampling/prefetch.h"
#include "data_workers/sampling/zip.h"
#include "data_workers/workers/call.h"
#include "stoker/stream.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace {

// This header comes before each part's bytes.
struct PackedRecordHeader {
  size_t size;
  ShardPosition position;
  uint32_t tag;
};

RawRecord UnpackRecord(const RawRecord& zipped, size_t part) {
  const char* next = zipped.bytes.data();
  for (;; --part) {
    PackedRecordHeader header;
    std::memcpy(&header, next, sizeof(header));
    next += sizeof(header);
    if (part == 0) {
      return {{next, header.size},
              header.position,
              header.tag,
              zipped.shard,
              zipped.id};
    }
    next += header.size;
  }
}

class ZippedReader : public ShardReader {
 public:
  struct Side {
    size_t ready() const { return block.records.size() - next; }

    std::string name;
    std::unique_ptr<ShardReader> reader;
    RecordBlock block;
    size_t next = 0;
    absl::Status error;  // It takes effect after the block.
  };

  explicit ZippedReader(std::vector<Side> sides) : sides_(std::move(sides)) {}

  absl::Status Next(FetchContext& ctx, RecordBlock& block) override {
    for (Side& side : sides_) {
      if (side.ready() > 0) continue;
      STOKER_RETURN_IF_ERROR(side.error);
      side.block.records.clear();
      side.block.memory = Buffer();
      side.next = 0;
      side.error = side.reader->Next(ctx, side.block);
      if (side.ready() == 0) STOKER_RETURN_IF_ERROR(side.error);
    }
    const auto [fewest, most] =
        std::ranges::minmax_element(sides_, {}, &Side::ready);
    if (fewest->ready() > 0) return Pack(fewest->ready(), ctx.pool(), block);
    if (most->ready() == 0) return absl::OkStatus();
    const bool is_blank =
        most->block.records[most->next].bytes.find_first_not_of(" \t\r") ==
        std::string_view::npos;
    return absl::DataLossError(internal::Cat(
        "cannot zip ", internal::Quoted(fewest->name), ", which ends after ",
        count_, " records, with the longer ", internal::Quoted(most->name),
        is_blank ? "; its next record is blank, and blank lines of text count "
                   "unless blank_lines=skip"
                 : ""));
  }

 private:
  absl::Status Pack(size_t count, MemoryPool& pool, RecordBlock& block) {
    size_t bytes = count * sides_.size() * sizeof(PackedRecordHeader);
    for (const Side& side : sides_) {
      for (size_t i = 0; i < count; ++i) {
        bytes += side.block.records[side.next + i].bytes.size();
      }
    }
    STOKER_ASSIGN_OR_RETURN(block.memory, pool.Allocate(bytes));
    char* next = static_cast<char*>(block.memory.data());
    for (size_t i = 0; i < count; ++i) {
      const char* begin = next;
      for (Side& side : sides_) {
        const RawRecord& record = side.block.records[side.next++];
        const PackedRecordHeader header{record.bytes.size(), record.position,
                                        record.tag};
        std::memcpy(next, &header, sizeof(header));
        next = std::ranges::copy(record.bytes, next + sizeof(header)).out;
      }
      block.records.push_back(
          {{begin, static_cast<size_t>(next - begin)}, {.offset = count_++}});
    }
    return absl::OkStatus();
  }

  std::vector<Side> sides_;
  int64_t count_ = 0;
};

class ZippedStream : public Stream {
 public:
  ZippedStream(std::vector<StreamPtr> parts, internal::Zipper zipper)
      : parts_(std::move(parts)), zipper_(std::move(zipper)) {
    for (const StreamPtr& part : parts_) shards_.push_back(part->shards());
  }

  std::vector<std::string> blobs() const override { return zipper_.blobs(); }
  uint64_t fingerprint() const override { return zipper_.fingerprint(); }
  uint64_t content_digest() const override { return zipper_.content_digest(); }

  std::vector<ShardInfo> shards() const override {
    std::vector<ShardInfo> all = shards_[0];
    for (size_t part = 1; part < parts_.size(); ++part) {
      for (size_t i = 0; i < all.size(); ++i) {
        all[i].name += " with " + shards_[part][i].name;
        all[i].bytes += shards_[part][i].bytes;
      }
    }
    return all;
  }

  Prefetched Prefetch(int shard) const override {
    return internal::PrefetchInAll(parts_, shard);
  }

  // One ShardPosition cannot hold the positions of all parts, so the reader
  // always starts at the beginning.
  absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& ctx, int shard,
      std::optional<ShardPosition> /*from*/) const override {
    std::vector<ZippedReader::Side> sides(parts_.size());
    for (size_t part = 0; part < parts_.size(); ++part) {
      sides[part].name = shards_[part][shard].name;
      STOKER_ASSIGN_OR_RETURN(sides[part].reader,
                              parts_[part]->Open(ctx, shard, std::nullopt));
    }
    return std::make_unique<ZippedReader>(std::move(sides));
  }

  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     Chunk& out) const override {
    auto& unpacked =
        internal::FetchAccess::CallOf(ctx).Scratch<std::vector<RawRecord>>(
            this);
    return zipper_.Read(
        ctx, std::ssize(records),
        [&](size_t part, std::span<const int64_t> inputs) {
          unpacked.clear();
          for (const int64_t i : inputs) {
            unpacked.push_back(UnpackRecord(records[i], part));
          }
          return parts_[part]->Parse(ctx, unpacked, out);
        },
        out);
  }

  std::string Describe(const RawRecord& record) const override {
    return parts_[0]->Describe(UnpackRecord(record, 0));
  }

 private:
  const std::vector<StreamPtr> parts_;
  const internal::Zipper zipper_;
  std::vector<std::vector<ShardInfo>> shards_;
};

}  // namespace

absl::StatusOr<StreamPtr> ZipStreams(std::vector<StreamPtr> parts) {
  using internal::InvalidArgument;
  if (parts.empty() || std::ranges::count(parts, nullptr) > 0) {
    return InvalidArgument("zipping needs streams, and none of them null");
  }
  internal::Zipper zipper;
  const size_t shards = parts[0]->shards().size();
  for (const StreamPtr& part : parts) {
    if (part->shards().size() != shards) {
      return InvalidArgument("cannot zip ", shards, " shards of ",
                             internal::QuotedList(parts[0]->blobs()), " with ",
                             part->shards().size(), " of ",
                             internal::QuotedList(part->blobs()));
    }
    STOKER_RETURN_IF_ERROR(zipper.AddPart(part->blobs(), part->fingerprint(),
                                          part->content_digest()));
  }
  return std::make_shared<ZippedStream>(std::move(parts), std::move(zipper));
}

}  // namespace stoker
