// The interfaces for formats whose files hold records end to end, such as csv
// and tar. A format says where a record ends (framing) and what its fields are
// (parsing). Streams and indexes are built on those two steps.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_FORMAT_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_FORMAT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/columns/column_buffer.h"
#include "data_workers/readers/records/opened_files.h"
#include "data_workers/readers/storage/byte_stream.h"
#include "data_workers/readers/storage/file_set.h"
#include "stoker/stream.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

// Describes what a run of bytes starts with: a record, or something to skip,
// such as a blank line.
struct Frame {
  size_t size = 0;  // The bytes to consume, or 0 if more are needed to tell.
  bool is_record = false;
  // How many of those are the record, without its line break.
  size_t length = 0;
  // How many lines the frame spans.
  int64_t lines = 0;
  // If `size` is 0, the least number of bytes that the frame needs, if known.
  uint64_t needs = 0;
  // No record follows. What does follow goes to FileParser::CheckTrailer.
  bool ends_records = false;
};

// Frames and parses the records of one file. Several threads call it at once.
// The caller adds the file and the position to an error.
class FileParser {
 public:
  virtual ~FileParser() = default;

  // Finds the frame at the start of `bytes`, which are not empty. `at_end` says
  // that they reach the end of the file, so needing more then means that the
  // file is cut short. An error ends the source.
  virtual absl::Status FindFrame(std::string_view bytes, bool at_end,
                                 Frame& frame) const = 0;
  // Adds a sample to every column. An error makes it a bad record.
  virtual absl::Status Parse(std::string_view record,
                             RecordBuffers& out) const = 0;
  // An index knows only where records start. Given the bytes from one record's
  // start to the next one's, this returns the part that Parse needs.
  virtual std::string_view Trim(std::string_view bytes) const;
  // Reads the rest of the file after a frame that ends the records: `buffered`,
  // and then `rest`. It polls `cancelled`.
  virtual absl::Status CheckTrailer(
      std::string_view /*buffered*/, ByteStream& /*rest*/,
      absl::FunctionRef<bool()> /*cancelled*/) const {
    return absl::OkStatus();
  }

  ShardPosition start;   // Where the records start, after any header.
  std::string encoding;  // The encoding to pass to OpenBytes.
  char line_end = '\n';
  bool has_trailer = false;  // Any amount of other data may follow the records.
  // The bytes that the file must have, if its header says so.
  std::optional<int64_t> promised_size;
};

// A source's files in one format. It holds the columns, which all files share,
// and makes each file's parser on first use. Once it is set up, it is safe for
// several threads.
class RecordFormat {
 public:
  explicit RecordFormat(FileSetPtr files);
  virtual ~RecordFormat();

  const FileSet& files() const { return *files_; }
  const std::vector<Column>& columns() const { return columns_; }
  // A key that changes when the options split the same bytes into other
  // records. Saved states and cached indexes depend on it, so its spelling must
  // not change.
  virtual std::string FramingKey() const = 0;
  // The same for a cached index, where an option that may change on resuming
  // decides which rows are records.
  virtual std::string IndexKey() const { return FramingKey(); }

  // Fails if gaps are filled, and no record has the field of some column. It
  // reads until each field has turned up, which is usually in the first record.
  absl::Status CheckFieldsOccur();

  // Returns the file's parser. The first call reads the header. Errors name the
  // file.
  absl::StatusOr<const FileParser*> Parser(int file) const;
  // Frees the file's parser, which nobody may be using. Parser makes it anew.
  void ReleaseParser(int file) const {
    delete parsers_[file].exchange(nullptr);
  }
  // Describes a position: "a.csv, line 7", or the offset in a format without
  // lines.
  std::string Place(int file, ShardPosition position) const;

  // Parses `records` into `out`. `place` describes a bad record, given its
  // index in `records`.
  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     absl::FunctionRef<std::string(int64_t)> place,
                     Chunk& out) const;

 protected:
  virtual absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int file) const = 0;

  // Calls `visit` for the first records, from which a format can infer its
  // columns.
  absl::Status VisitFirstRecords(
      absl::FunctionRef<void(std::string_view)> visit) const;
  // If `columns` is empty, as for files without records, it adds one, since a
  // source needs a blob.
  void SetColumns(std::vector<Column> columns);

 private:
  const FileSetPtr files_;
  std::vector<Column> columns_;
  mutable std::vector<std::atomic<const FileParser*>> parsers_;  // Owned.
};

using RecordFormatPtr = std::shared_ptr<const RecordFormat>;

// Reads a file in blocks and frames its records, from the first record or from
// the one at `from`. The format must outlive the scanner. Errors name the file
// and the position.
class RecordScanner {
 public:
  RecordScanner(const RecordFormat& format, int file,
                std::optional<ShardPosition> from = std::nullopt)
      : format_(format), file_(file), from_(from) {}

  // Works like ShardReader::Next. It polls `cancelled` while it finds no
  // record.
  absl::Status Next(
      MemoryPool& pool, RecordBlock& block,
      absl::FunctionRef<bool()> cancelled = [] { return false; });

 private:
  absl::Status Start(absl::FunctionRef<bool()> cancelled);
  absl::Status Refill(MemoryPool& pool);
  absl::Status FindRecords(std::vector<RawRecord>& records,
                           absl::FunctionRef<bool()> cancelled);
  absl::Status TooLarge() const;

  const RecordFormat& format_;
  const int file_;
  const std::optional<ShardPosition> from_;

  const FileParser* parser_ = nullptr;
  ByteStreamPtr stream_;
  Buffer memory_;
  std::string_view rest_;   // The bytes in `memory_` that are not yet framed.
  ShardPosition position_;  // Where `rest_` starts in the file.
  // Frame::needs of the incomplete frame in `rest_`.
  uint64_t needs_ = 0;
  bool at_end_ = false;
  // The last block was full, so `rest_` may hold whole frames.
  bool has_frames_left_ = false;
};

// Returns `own` and the options that every RecordFormat takes.
OptionList WithRecordOptions(OptionList own);

// Wraps a format that is set up as the result of Format::open.
OpenedFilesPtr OpenedRecords(RecordFormatPtr format);

// The Format::open of a RecordFormat that reads its options in SetUp.
template <typename Records>
absl::StatusOr<OpenedFilesPtr> OpenRecords(FormatInput input,
                                           KeyValueOptions& options) {
  auto format =
      std::make_shared<Records>(MakeFileSet(std::move(input), options));
  STOKER_RETURN_IF_ERROR(format->SetUp(options));
  STOKER_RETURN_IF_ERROR(format->CheckFieldsOccur());
  return OpenedRecords(std::move(format));
}

// Makes a stream in which each file is a shard.
absl::StatusOr<StreamPtr> StreamRecords(RecordFormatPtr format);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_FORMAT_H_
