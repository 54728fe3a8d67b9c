#include "data_workers/readers/records/record_index.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "data_workers/readers/records/record_numbering.h"
#include "data_workers/readers/storage/in_parallel.h"
#include "data_workers/sampling/prefetch.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

absl::Status FindOffsets(const RecordFormat& format, int file,
                         FileIndex& index) {
  MemoryPool& pool = format.files().environment().context->pool();
  RecordScanner scanner(format, file);
  RecordBlock block;
  do {
    block.records.clear();
    STOKER_RETURN_IF_ERROR(scanner.Next(pool, block));
    for (const RawRecord& record : block.records) {
      if (index.offsets.size() % kRecordsPerLineMark == 0) {
        index.lines.push_back(record.position.line);
      }
      index.offsets.push_back(record.position.offset);
    }
  } while (!block.records.empty());
  index.offsets.shrink_to_fit();
  return absl::OkStatus();
}

absl::Status IndexFile(const RecordFormat& format, int file, FileIndex& index) {
  STOKER_ASSIGN_OR_RETURN(index.digest, format.files().DigestWhile(file, [&] {
    return FindOffsets(format, file, index);
  }));
  return absl::OkStatus();
}

class IndexedRecords : public Dataset {
 public:
  IndexedRecords(RecordFormatPtr format, RecordIndex index)
      : format_(std::move(format)),
        index_(std::move(index)),
        held_(index_.size()),
        ends_(index_.size()) {}

  absl::Status Load(bool in_memory) {
    const FileSet& files = format_->files();
    STOKER_ASSIGN_OR_RETURN(fingerprint_, files.Fingerprint());
    for (int file = 0; file < files.count(); ++file) {
      files.SetDigest(file, index_[file].digest);
      numbering_.AddFile(std::ssize(index_[file].offsets));
      fingerprint_ =
          HashBytes(BytesOfWords(index_[file].offsets), fingerprint_);
      STOKER_ASSIGN_OR_RETURN(const FileParser* parser, format_->Parser(file));
      if (in_memory || !parser->encoding.empty()) {
        STOKER_RETURN_IF_ERROR(
            Annotate(Hold(file, parser->encoding), files.path(file)));
      }
      const WordArray& offsets = index_[file].offsets;
      if (!offsets.empty() && offsets.back() >= ContentSize(file)) {
        return absl::DataLossError(Cat(
            files.path(file),
            ": the index has a record past its end, so index_cache is damaged "
            "and should be deleted"));
      }
      ends_[file] = ContentSize(file);
      if (parser->has_trailer && !offsets.empty() && !held_[file]) {
        STOKER_RETURN_IF_ERROR(
            Annotate(LeaveOutTrailer(file, *parser), files.path(file)));
      }
    }
    STOKER_ASSIGN_OR_RETURN(content_digest_, files.ContentDigest());
    return absl::OkStatus();
  }

  int64_t size() const override { return numbering_.size(); }
  uint64_t fingerprint() const override { return fingerprint_; }
  uint64_t content_digest() const override { return content_digest_; }
  std::vector<std::string> blobs() const override {
    return BlobNames(format_->columns());
  }

  std::string Describe(int64_t record) const override {
    if (!numbering_.Has(record)) return Dataset::Describe(record);
    const int file = numbering_.FileOf(record);
    const int64_t row = record - numbering_.first(file);
    return format_->Place(file, {index_[file].offsets[row], LineOf(file, row)});
  }

  Prefetched Prefetch(std::span<const int64_t> records) const override {
    const FileSet& files = format_->files();
    if (!files.has_remote()) return nullptr;
    std::vector<Prefetched> runs;
    numbering_.ForEachRun(records, [&](int file, int64_t row, int64_t count) {
      if (held_[file]) return;
      const int64_t begin = index_[file].offsets[row];
      runs.push_back(
          files.Prefetch(file, begin, EndOf(file, row + count - 1) - begin));
    });
    return HoldTogether(std::move(runs));
  }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    thread_local std::vector<RawRecord> raw;
    thread_local ByteArena bytes;
    STOKER_RETURN_IF_ERROR(numbering_.Check(records));
    const Prefetched prefetched = Prefetch(records);
    STOKER_RETURN_IF_ERROR(
        format_->files().ReadTogether([&](FileSet::Reads& reads) {
          return ReadRaw(ctx, reads, records, bytes, raw);
        }));
    // The note names the last file that was read. It is cleared if there were
    // several, since a bad record may come from another one.
    if (!raw.empty() && !std::ranges::all_of(raw, [&](const RawRecord& record) {
          return record.shard == raw[0].shard;
        })) {
      ctx.SetNote("");
    }
    return format_->Parse(
        ctx, raw, [&](int64_t i) { return Describe(records[i]); }, out);
  }

 private:
  int64_t ContentSize(int file) const {
    return held_[file] ? std::ssize(*held_[file])
                       : format_->files().info(file).size;
  }

  // Any number of blank rows may follow a record, so its read stops at the size
  // limit, plus two bytes for a line break.
  int64_t EndOf(int file, size_t row) const {
    const WordArray& offsets = index_[file].offsets;
    const int64_t limit = format_->files().environment().max_record_bytes;
    return std::min(row + 1 < offsets.size() ? offsets[row + 1] : ends_[file],
                    offsets[row] + limit + 2);
  }

  // Finds the end of the last record, so that each epoch does not read a long
  // trailer along with it.
  absl::Status LeaveOutTrailer(int file, const FileParser& parser) {
    const int64_t last = index_[file].offsets.back();
    for (std::string bytes(kStreamStepBytes, '\0');
         std::ssize(bytes) < ends_[file] - last;
         bytes.resize(2 * bytes.size())) {
      STOKER_RETURN_IF_ERROR(format_->files().Read(file, last, bytes));
      const std::string_view record = parser.Trim(bytes);
      if (record.size() < bytes.size()) ends_[file] = last + std::ssize(record);
    }
    return absl::OkStatus();
  }

  absl::Status Hold(int file, const std::string& encoding) {
    STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream,
                            OpenBytes(format_->files(), file, encoding));
    std::string& content = held_[file].emplace();
    if (stream->is_plain()) {
      content.reserve(format_->files().info(file).size + kStreamStepBytes);
    }
    STOKER_RETURN_IF_ERROR(
        stream->ReadUpTo(std::numeric_limits<size_t>::max(), content));
    if (content.capacity() > content.size() / 8 * 9) content.shrink_to_fit();
    return absl::OkStatus();
  }

  absl::Status ReadRaw(FetchContext& ctx, FileSet::Reads& reads,
                       std::span<const int64_t> records, ByteArena& arena,
                       std::vector<RawRecord>& out) const {
    out.clear();
    arena.Clear();
    while (!records.empty()) {
      const int file = numbering_.FileOf(records[0]);
      const std::span<const int64_t> own =
          numbering_.TakeLeadingInFile(file, records);
      ctx.SetNote(format_->files().path(file));
      for (size_t i = 0, end = 0; i < own.size(); i = end) {
        if (ctx.cancelled()) return ReadingStopped();
        end = EndOfConsecutive(own, i);
        STOKER_RETURN_IF_ERROR(ReadRun(
            reads, file, own[i] - numbering_.first(file), end - i, arena, out));
      }
    }
    return absl::OkStatus();
  }

  // Appends `count` consecutive records to `out`, with one read.
  absl::Status ReadRun(FileSet::Reads& reads, int file, size_t first,
                       size_t count, ByteArena& arena,
                       std::vector<RawRecord>& out) const {
    const WordArray& offsets = index_[file].offsets;
    const int64_t begin = offsets[first];
    const char* data = nullptr;
    if (held_[file]) {
      data = held_[file]->data() + begin;
    } else {
      const std::span<char> room =
          arena.Allocate(EndOf(file, first + count - 1) - begin);
      STOKER_RETURN_IF_ERROR(reads.Read(file, begin, room));
      data = room.data();
    }
    STOKER_ASSIGN_OR_RETURN(const FileParser* parser, format_->Parser(file));
    for (size_t row = first; row < first + count; ++row) {
      const std::string_view bytes(data + (offsets[row] - begin),
                                   EndOf(file, row) - offsets[row]);
      out.push_back({.bytes = parser->Trim(bytes), .shard = file});
    }
    return absl::OkStatus();
  }

  // Returns the line on which a record starts, or 0 if the format has no lines
  // or the file cannot be read.
  int64_t LineOf(int file, int64_t row) const {
    const FileIndex& index = index_[file];
    const int64_t marked = row - row % kRecordsPerLineMark;
    int64_t line = index.lines[row / kRecordsPerLineMark];
    if (line == 0 || marked == row) return line;
    const absl::StatusOr<const FileParser*> parser = format_->Parser(file);
    ByteArena arena;
    for (int64_t before = marked; before < row; ++before) {
      const int64_t offset = index.offsets[before];
      const std::span<char> room =
          arena.Allocate(index.offsets[before + 1] - offset);
      if (held_[file]) {
        held_[file]->copy(room.data(), room.size(), offset);
      } else if (!format_->files().Read(file, offset, room).ok()) {
        return 0;
      }
      line += std::ranges::count(room, (*parser)->line_end);
      arena.Clear();
    }
    return line;
  }

  const RecordFormatPtr format_;
  const RecordIndex index_;
  std::vector<std::optional<std::string>> held_;
  std::vector<int64_t> ends_;  // Where each file's records end.
  RecordNumbering numbering_;
  uint64_t fingerprint_ = 0;
  uint64_t content_digest_ = 0;
};

}  // namespace

absl::StatusOr<RecordIndex> BuildIndex(const RecordFormat& format) {
  const int count = format.files().count();
  RecordIndex index(count);
  const int threads = std::max(AvailableCores(),
                               format.files().has_remote() ? ReadsAtOnce() : 1);
  STOKER_RETURN_IF_ERROR(RunInParallel(count, threads, [&](int file) {
    try {
      return IndexFile(format, file, index[file]);
    } catch (...) {
      // Free the partial index, which may have used up the memory.
      index[file] = {};
      return Annotate(CurrentExceptionStatus(), format.files().path(file));
    }
  }));
  return index;
}

absl::StatusOr<DatasetPtr> IndexedDataset(RecordFormatPtr format,
                                          RecordIndex index, bool in_memory) {
  auto dataset =
      std::make_shared<IndexedRecords>(std::move(format), std::move(index));
  STOKER_RETURN_IF_ERROR(dataset->Load(in_memory));
  return dataset;
}

}  // namespace stoker::internal
