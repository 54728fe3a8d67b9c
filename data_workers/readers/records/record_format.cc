#include "data_workers/readers/records/record_format.h"

#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {

std::string_view FileParser::Trim(std::string_view bytes) const {
  Frame frame;
  const bool found = FindFrame(bytes, true, frame).ok() && frame.is_record;
  return found ? bytes.substr(0, frame.length) : bytes;
}

RecordFormat::RecordFormat(FileSetPtr files)
    : files_(std::move(files)), parsers_(files_->count()) {}

RecordFormat::~RecordFormat() {
  for (const std::atomic<const FileParser*>& parser : parsers_) {
    delete parser.load();
  }
}

absl::StatusOr<const FileParser*> RecordFormat::Parser(int file) const {
  const FileParser* known = parsers_[file].load(std::memory_order_acquire);
  if (known != nullptr) return known;
  absl::StatusOr<std::unique_ptr<FileParser>> made = MakeParser(file);
  if (!made.ok()) return Annotate(made.status(), files_->path(file));
  if (!parsers_[file].compare_exchange_strong(known, made->get())) return known;
  return made->release();
}

std::string RecordFormat::Place(int file, ShardPosition position) const {
  return position.line > 0
             ? Cat(files_->path(file), ", line ", position.line)
             : Cat(files_->path(file), ", offset ", position.offset);
}

absl::Status RecordFormat::Parse(FetchContext& ctx,
                                 std::span<const RawRecord> records,
                                 absl::FunctionRef<std::string(int64_t)> place,
                                 Chunk& out) const {
  thread_local RecordBuffers reused;
  RecordBuffers& buffers = reused;
  buffers.arena.Clear();
  buffers.call = &ctx;
  // The vector never shrinks. Zipped formats share it, and would otherwise free
  // each other's buffers on every call.
  if (buffers.columns.size() < columns_.size()) {
    buffers.columns.resize(columns_.size());
  }
  const std::span columns(buffers.columns.data(), columns_.size());
  for (size_t i = 0; i < columns.size(); ++i) columns[i].Reset(columns_[i]);

  int64_t kept = 0;
  for (int64_t i = 0; i < std::ssize(records); ++i) {
    STOKER_ASSIGN_OR_RETURN(const FileParser* parser, Parser(records[i].shard));
    const absl::Status status = parser->Parse(records[i].bytes, buffers);
    if (status.ok()) {
      ++kept;
      continue;
    }
    if (!IsFaultOfRecord(status) || IsFaultOfFile(status)) {
      return Annotate(status, place(i));
    }
    STOKER_RETURN_IF_ERROR(ctx.SkipBadRecord(i, Annotate(status, place(i))));
    for (ColumnBuffer& column : columns) column.Truncate(kept);
  }
  for (const ColumnBuffer& column : columns) {
    STOKER_RETURN_IF_ERROR(column.Emit(kept, out));
  }
  return absl::OkStatus();
}

absl::Status RecordFormat::VisitFirstRecords(
    absl::FunctionRef<void(std::string_view)> visit) const {
  constexpr int kMostRecords = 1000;
  constexpr int kFewestRecords = 3;
  constexpr size_t kMostBytes = 4 << 20;
  int count = 0;
  size_t bytes = 0;
  Prefetched starts;
  for (int file = 0; file < files_->count(); ++file) {
    starts = files_->PrefetchStartsFrom(file);
    RecordScanner scanner(*this, file);
    RecordBlock block;
    do {
      block = {};
      absl::Status status =
          scanner.Next(files_->environment().context->pool(), block);
      for (const RawRecord& record : block.records) {
        visit(record.bytes);
        bytes += record.bytes.size();
        if (++count == kMostRecords ||
            (count >= kFewestRecords && bytes >= kMostBytes)) {
          return absl::OkStatus();
        }
      }
      // Once some records were seen, damage is left for the reading itself to
      // report, at its place in the stream.
      if (!status.ok()) {
        return count > 0 && (absl::IsDataLoss(status) ||
                             absl::IsInvalidArgument(status))
                   ? absl::OkStatus()
                   : status;
      }
    } while (!block.records.empty());
  }
  return absl::OkStatus();
}

void RecordFormat::SetColumns(std::vector<Column> columns) {
  columns_ = std::move(columns);
  if (columns_.empty()) columns_.push_back(Column::Named("data"));
}

}  // namespace stoker::internal
