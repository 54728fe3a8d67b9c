// What the Arrow module offers to the formats `parquet` and `arrow`: a file's
// fields and row groups, and their values as plain arrays.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_COLUMNAR_FILE_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_COLUMNAR_FILE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/tensor.h"

namespace stoker::internal {

// Fills `out` from a file's offset on. Several threads may call it at once.
using ReadBytes =
    std::function<absl::Status(int64_t offset, std::span<char> out)>;

struct ByteRange {
  int64_t offset = 0;
  int64_t size = 0;

  int64_t end() const { return offset + size; }
};

// A leaf of a file's schema.
struct StoredField {
  static constexpr int64_t kAnySize = -1;

  std::string name;  // Struct fields are joined by dots.
  std::string arrow_type;
  std::string obstacle;  // Why it cannot be read, or else empty.
  // What its values are read as, unless another type is asked for.
  DataType type = DataType::kBytes;
  // For a time, what its integers count, such as "timestamp[ms]".
  std::string unit;
  Shape lists;  // The sizes of the lists that hold it, the outermost first.
  bool is_all_null = false;  // Its type says so.
  bool is_default = true;    // It is read if the user picks no columns.

  // The names of its column and of the struct fields on the way to it.
  std::vector<std::string> path;
  int column = 0;  // The number of its column.
  int leaf = 0;    // Its number among all leaves.
};

// Numbers that are still as the file stores them. It is safe for several
// threads.
class EncodedValues {
 public:
  virtual ~EncodedValues() = default;

  // Writes the values from number `begin` up to `end`. `out` is aligned for
  // them. An error means that the file is damaged.
  virtual absl::Status Decode(int64_t begin, int64_t end, char* out) const = 0;
};

// One field's values in consecutive rows. Each `is_null` has a flag for each
// list or value, or is empty if none is null.
struct StoredValues {
  struct Lists {
    // Where each list starts in the next level, and the end. The first is 0,
    // and a null list is empty.
    std::vector<int64_t> offsets;
    std::vector<uint8_t> is_null;
  };

  std::vector<Lists> lists;  // The outermost first.
  DataType type = DataType::kBytes;
  int64_t count = 0;
  const char* data = nullptr;              // Numbers, or the bytes of strings.
  const EncodedValues* encoded = nullptr;  // Numbers may be here instead.
  // Where each string starts in `data`, and the end. A null one is empty.
  std::vector<int64_t> string_offsets;
  std::vector<uint8_t> is_null;
  std::shared_ptr<const void> memory;  // It keeps the values alive.
};

struct FieldRequest {
  const StoredField* field;
  // The field's own type, a 64-bit one that holds all its values, or kBytes for
  // their text. Decimals that int64 cannot hold come as text all the same.
  DataType type;
};

struct RowGroupRequest {
  ReadBytes read;
  std::vector<FieldRequest> fields;
  int64_t batch_bytes = 0;  // About how much each Next should give.
  // The most memory that decoding may take, besides a multiple of the bytes
  // that are stored.
  int64_t memory_limit = 0;
  bool use_threads = false;  // Columns may be decoded on Arrow's threads.
};

// Called by one thread at a time.
class RowGroupReader {
 public:
  virtual ~RowGroupReader() = default;

  // Sets `values` to the next rows of each requested field, and returns the
  // number of rows: 0 at the end.
  virtual absl::StatusOr<int64_t> Next(std::vector<StoredValues>& values) = 0;
};

// The rows that can be read without those before them: a row group of Parquet,
// a few record batches of an Arrow file, or all of an Arrow stream.
struct RowGroup {
  static constexpr int64_t kUnknown = -1;

  int64_t bytes = 0;
  int64_t rows = kUnknown;
  int64_t first_row = kUnknown;
  int first_batch = 0;  // For messages, if `first_row` is unknown.
};

// A file whose footer has been read. It is safe for several threads. Errors do
// not name the file.
class ColumnarFile {
 public:
  virtual ~ColumnarFile() = default;

  // The ranges that a reader of these fields goes through, each from its start
  // to its end. It may read others too.
  virtual std::vector<ByteRange> RangesOf(
      int group, std::span<const FieldRequest> wanted) const = 0;
  // This object and the requested fields must outlive the reader.
  virtual absl::StatusOr<std::unique_ptr<RowGroupReader>> Open(
      int group, RowGroupRequest request) const = 0;

  std::vector<StoredField> fields;
  std::vector<RowGroup> groups;
  int64_t footer_bytes = 0;
};

using ColumnarFilePtr = std::shared_ptr<const ColumnarFile>;

// The module's entry points, one for each format. They do not keep `read`.
using OpenColumnarEntry = void(const ReadBytes& read, int64_t size,
                               absl::StatusOr<ColumnarFilePtr>* file);
inline constexpr char kOpenParquetEntry[] = "StokerOpenParquet";
inline constexpr char kOpenIpcEntry[] = "StokerOpenIpc";

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_COLUMNAR_FILE_H_
