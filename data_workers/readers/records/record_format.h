// Formats whose files are records end to end. Each says where a record ends and
// what its fields are; streams and indexes are built on those two.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_FORMAT_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_FORMAT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/columns/column_buffer.h"
#include "data_workers/readers/records/opened_files.h"
#include "data_workers/readers/storage/byte_stream.h"
#include "data_workers/readers/storage/file_set.h"
#include "stoker/stream.h"

namespace stoker::internal {

// What some bytes start with: a record, or something to pass over.
struct Frame {
  size_t size = 0;  // 0: more bytes are needed to tell.
  bool is_record = false;
  size_t length = 0;  // The record's part of `size`.
  int64_t lines = 0;
  // Without a size: how many bytes it takes at least, if that is known.
  uint64_t needs = 0;
};

// How to read one file. Called from several threads at once. Errors leave it to
// the caller to name the place.
class FileParser {
 public:
  virtual ~FileParser() = default;

  // `bytes` are not empty, and are all that is left if `at_end`. Needing more
  // then means that the file is cut short. An error ends the source.
  virtual absl::Status FindFrame(std::string_view bytes, bool at_end,
                                 Frame& frame) const = 0;
  // Adds a sample to every column. An error makes it a bad record.
  virtual absl::Status Parse(std::string_view record,
                             RecordBuffers& out) const = 0;
  // What Parse needs of a record and all that lies before the next one.
  virtual std::string_view Trim(std::string_view bytes) const;

  ShardPosition start;   // After the header.
  std::string encoding;  // As for OpenBytes.
  char line_end = '\n';
  // The bytes that the file must have, if its header says so.
  std::optional<int64_t> promised_size;
};

// Safe for several threads, once it is set up.
class RecordFormat {
 public:
  explicit RecordFormat(FileSetPtr files);
  virtual ~RecordFormat();

  const FileSet& files() const { return *files_; }
  const std::vector<Column>& columns() const { return columns_; }
  // Differs when the options make other records of the same bytes. Saved states
  // and cached indexes depend on it, so its spelling must not change.
  virtual std::string FramingKey() const = 0;

  // Reads the file's header on the first call. Errors name the file.
  absl::StatusOr<const FileParser*> Parser(int file) const;
  // "a.csv, line 7", or the offset in a format without lines.
  std::string Place(int file, ShardPosition position) const;

  // Makes the chunk. `place` is asked about bad records, by their index.
  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     absl::FunctionRef<std::string(int64_t)> place,
                     Chunk& out) const;

 protected:
  virtual absl::StatusOr<std::unique_ptr<FileParser>> MakeParser(
      int file) const = 0;

  // Shows the first records, from which a format can tell its columns.
  absl::Status VisitFirstRecords(
      absl::FunctionRef<void(std::string_view)> visit) const;
  // Files without records get one column, since a source needs a blob.
  void SetColumns(std::vector<Column> columns);

 private:
  const FileSetPtr files_;
  std::vector<Column> columns_;
  mutable std::vector<std::atomic<const FileParser*>> parsers_;  // Owned.
};

using RecordFormatPtr = std::shared_ptr<const RecordFormat>;

// Reads from the file's first record, or from the one at `from`. The format
// must outlive it. Errors name the place.
class RecordScanner {
 public:
  RecordScanner(const RecordFormat& format, int file,
                std::optional<ShardPosition> from = std::nullopt)
      : format_(format), file_(file), from_(from) {}

  // As ShardReader::Next. `cancelled` is polled while no record comes.
  absl::Status Next(
      MemoryPool& pool, RecordBlock& block,
      absl::FunctionRef<bool()> cancelled = [] { return false; });

 private:
  absl::Status Start(absl::FunctionRef<bool()> cancelled);
  absl::Status Refill(MemoryPool& pool);
  absl::Status FindRecords(std::vector<RawRecord>& records);
  absl::Status TooLarge() const;

  const RecordFormat& format_;
  const int file_;
  const std::optional<ShardPosition> from_;

  const FileParser* parser_ = nullptr;
  ByteStreamPtr stream_;
  Buffer memory_;
  std::string_view rest_;   // In `memory_`, and not yet framed.
  ShardPosition position_;  // Of `rest_`.
  uint64_t needs_ = 0;
  bool at_end_ = false;
};

// `own` and the options that all formats of this kind take.
OptionList WithRecordOptions(OptionList own);

// For Format::open.
OpenedFilesPtr OpenedRecords(RecordFormatPtr format);

// Each file is a shard.
absl::StatusOr<StreamPtr> StreamRecords(RecordFormatPtr format);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_RECORD_FORMAT_H_
