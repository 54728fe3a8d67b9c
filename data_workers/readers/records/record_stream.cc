// Reads files of records in sequence, a block at a time.

#include <algorithm>
#include <utility>

#include "data_workers/readers/records/parser_leases.h"
#include "data_workers/readers/records/record_format.h"
#include "data_workers/readers/storage/remote/read_ahead.h"
#include "data_workers/sampling/cursor.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Text is read in small blocks, which fit a core's cache even when several
// shards are read ahead. Other blocks are larger, since binary records are.
uint64_t ScanBlockBytes(bool has_lines) {
  return has_lines ? 64 << 10 : 256 << 10;
}

class FileShardReader : public ShardReader {
 public:
  FileShardReader(const RecordFormat& format, ParserLeases& parsers, int file,
                  std::optional<ShardPosition> from)
      : path_(format.files().path(file)),
        lease_(parsers, file),
        scanner_(format, file, from) {}

  absl::Status Next(FetchContext& ctx, RecordBlock& block) override {
    ctx.SetNote(path_);
    return scanner_.Next(ctx.pool(), block, [&] { return ctx.cancelled(); });
  }

 private:
  const std::string& path_;
  const ParserLeases::Lease lease_;
  RecordScanner scanner_;
};

class FileStream : public Stream {
 public:
  FileStream(RecordFormatPtr format, uint64_t fingerprint,
             uint64_t content_digest)
      : format_(std::move(format)),
        fingerprint_(fingerprint),
        content_digest_(content_digest),
        parsers_(
            format_->files().count(),
            [this](int file) { format_->ReleaseParser(file); },
            format_->files().has_remote()) {}

  std::vector<ShardInfo> shards() const override {
    const FileSet& files = format_->files();
    std::vector<ShardInfo> shards(files.count());
    for (int file = 0; file < files.count(); ++file) {
      shards[file] = {files.path(file), files.info(file).size};
    }
    return shards;
  }
  std::vector<std::string> blobs() const override {
    return BlobNames(format_->columns());
  }
  uint64_t fingerprint() const override { return fingerprint_; }
  uint64_t content_digest() const override { return content_digest_; }

  Prefetched Prefetch(int shard) const override {
    return PrefetchForReadAhead(format_->files(), shard);
  }

  absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& /*ctx*/, int shard,
      std::optional<ShardPosition> from) const override {
    return std::make_unique<FileShardReader>(*format_, parsers_, shard, from);
  }

  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     Chunk& out) const override {
    const ParserLeases::Lease lease(parsers_, records);
    return format_->Parse(
        ctx, records, [&](int64_t i) { return Describe(records[i]); }, out);
  }

  std::string Describe(const RawRecord& record) const override {
    return format_->Place(record.shard, record.position);
  }

 private:
  const RecordFormatPtr format_;
  const uint64_t fingerprint_;
  const uint64_t content_digest_;
  mutable ParserLeases parsers_;
};

}  // namespace

absl::Status RecordScanner::Next(MemoryPool& pool, RecordBlock& block,
                                 absl::FunctionRef<bool()> cancelled) {
  if (parser_ == nullptr) {
    STOKER_ASSIGN_OR_RETURN(parser_, format_.Parser(file_));
    STOKER_RETURN_IF_ERROR(
        Annotate(Start(cancelled), format_.files().path(file_)));
  }
  absl::Status status;
  while (status.ok() && block.records.empty() &&
         (has_frames_left_ || !at_end_)) {
    if (!has_frames_left_) status = Refill(pool);
    if (status.ok()) status = FindRecords(block.records, cancelled);
    if (block.records.empty() && cancelled()) status.Update(ReadingStopped());
  }
  if (!block.records.empty()) block.memory = memory_;
  if (at_end_ && !has_frames_left_) {
    stream_.reset();
    memory_ = {};
  }
  if (status.ok()) return status;
  return Annotate(status, format_.Place(file_, position_));
}

absl::Status RecordScanner::Start(absl::FunctionRef<bool()> cancelled) {
  constexpr int64_t kSkipStep = 64 << 20;
  constexpr int64_t kMostLines = int64_t{1} << 62;
  position_ = from_.value_or(parser_->start);
  if (position_.offset < parser_->start.offset || position_.line < 0 ||
      position_.line > kMostLines) {
    return DamagedCursor();
  }
  STOKER_ASSIGN_OR_RETURN(stream_,
                          OpenBytes(format_.files(), file_, parser_->encoding));
  for (int64_t left = position_.offset; left > 0; left -= kSkipStep) {
    STOKER_RETURN_IF_ERROR(stream_->Skip(std::min(left, kSkipStep)));
    if (left > kSkipStep && cancelled()) return ReadingStopped();
  }
  return absl::OkStatus();
}

absl::Status RecordScanner::TooLarge() const {
  const int64_t limit = format_.files().environment().max_record_bytes;
  return InvalidArgument(
      "the record is larger than ", FormatBytes(static_cast<double>(limit)),
      ": the file is damaged or has an unclosed quote, or else the option "
      "max_record_bytes is too low");
}

absl::Status RecordScanner::Refill(MemoryPool& pool) {
  // A parser may need to see a little past a record in order to find its end.
  constexpr uint64_t kLookAhead = 64 << 10;
  const uint64_t most =
      format_.files().environment().max_record_bytes + kLookAhead;
  if (needs_ > most || rest_.size() >= most) return TooLarge();
  // A record's declared size may be damaged, so the buffer only doubles as
  // bytes arrive. For a plain file it grows at once, as the file's size bounds
  // it.
  uint64_t size = std::max(ScanBlockBytes(position_.line > 0),
                           std::min(2 * rest_.size(), most));
  if (stream_->is_plain()) {
    // Asking for one byte more than is left detects the end in the same pass.
    const uint64_t left = format_.files().info(file_).size - position_.offset;
    size = std::min(std::max(size, needs_ + kLookAhead), left + 1);
  }
  STOKER_ASSIGN_OR_RETURN(Buffer memory, pool.Allocate(size));
  const std::span room(static_cast<char*>(memory.data()), size);
  const size_t carried = rest_.copy(room.data(), rest_.size());
  size_t filled = carried;
  while (filled < size && !at_end_) {
    const absl::StatusOr<size_t> count = stream_->Read(room.subspan(filled));
    if (!count.ok() && filled == carried) return count.status();
    // The records before the error come first. The stream repeats the error on
    // the next read.
    if (!count.ok()) break;
    filled += *count;
    at_end_ = *count == 0;
  }
  memory_ = std::move(memory);
  rest_ = {room.data(), filled};
  return absl::OkStatus();
}

absl::Status RecordScanner::FindRecords(std::vector<RawRecord>& records,
                                        absl::FunctionRef<bool()> cancelled) {
  const auto limit =
      static_cast<size_t>(format_.files().environment().max_record_bytes);
  const std::optional<int64_t> promised = parser_->promised_size;
  // A buffer that has grown for one long record may hold millions of others.
  constexpr size_t kMostRecords = 1 << 16;
  needs_ = 0;
  has_frames_left_ = false;
  while (!rest_.empty()) {
    if (records.size() == kMostRecords) {
      has_frames_left_ = true;
      return absl::OkStatus();
    }
    if (promised && position_.offset >= *promised) {
      return absl::DataLossError("more bytes follow than the header promises");
    }
    Frame frame;
    STOKER_RETURN_IF_ERROR(parser_->FindFrame(rest_, at_end_, frame));
    needs_ = frame.needs;
    if (frame.size == 0) break;
    if (frame.is_record) {
      if (frame.length > limit) return TooLarge();
      // It is filled in place, since a copy from the stack is slow wherever the
      // compiler does not inline push_back.
      RawRecord& record = records.emplace_back();
      record.bytes = rest_.substr(0, frame.length);
      record.position = position_;
    }
    rest_.remove_prefix(frame.size);
    position_.offset += static_cast<int64_t>(frame.size);
    position_.line += frame.lines;
    if (frame.ends_records) {
      at_end_ = true;
      return parser_->CheckTrailer(std::exchange(rest_, {}), *stream_,
                                   cancelled);
    }
  }
  if (at_end_ && (!rest_.empty() || position_.offset < promised.value_or(0))) {
    return absl::DataLossError("the file is cut short");
  }
  return absl::OkStatus();
}

absl::StatusOr<StreamPtr> StreamRecords(RecordFormatPtr format) {
  STOKER_ASSIGN_OR_RETURN(const uint64_t data, format->files().Fingerprint());
  const uint64_t fingerprint = HashBytes(format->FramingKey(), data);
  STOKER_ASSIGN_OR_RETURN(const uint64_t content,
                          format->files().ContentDigest());
  return std::make_shared<FileStream>(std::move(format), fingerprint, content);
}

}  // namespace stoker::internal
