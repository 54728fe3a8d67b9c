// Buffers that collect the fields of one call's records, until the sizes of the
// blobs are known and their tensors can be allocated.

#ifndef STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMN_BUFFER_H_
#define STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMN_BUFFER_H_

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/columns/numbers.h"
#include "stoker/fetch.h"

namespace stoker::internal {

// Allocates bytes that stay in place until Clear, which keeps the largest block
// for reuse.
class ByteArena {
 public:
  ByteArena() = default;
  explicit ByteArena(size_t smallest_block) : smallest_block_(smallest_block) {}

  std::span<char> Allocate(size_t size);
  std::string_view Copy(std::string_view bytes);
  void Clear();

 private:
  size_t smallest_block_ = 64 << 10;
  std::vector<std::vector<char>> blocks_;
  size_t used_ = 0;  // The bytes in use in the last block.
};

// Collects the values of one blob. A parser adds each sample's values and ends
// the sample, and Emit then copies all samples into a chunk. Strings are kept
// as views, so they are copied only once. A number that the column's type
// cannot hold is an error.
class ColumnBuffer {
 public:
  void Reset(const Column& column);
  const Column& column() const { return *column_; }
  int64_t values() const;
  // The bytes of the numbers so far.
  std::string_view numbers() const { return {numbers_.data(), number_bytes_}; }
  bool takes_one_value() const { return one_value_; }
  bool takes_one_string() const { return one_string_; }
  bool takes_one_real() const { return one_real_; }

  // Adds a value to a column of strings. The bytes must last until Emit.
  void AddString(std::string_view bytes) { strings_.push_back(bytes); }
  // Each adds a value to a column of numbers or booleans.
  absl::Status AddInteger(int64_t value);
  absl::Status AddUnsigned(uint64_t value);
  absl::Status AddReal(double value);
  // Returns room for that many bytes of numbers, which the caller fills.
  char* AddRaw(size_t bytes);
  // Parses `text` as one value of the column's type, and adds that.
  absl::Status AddText(std::string_view text, NumberStyle style);
  // Adds `text` if it is a number that needs no cleaning and fits the type.
  // Otherwise it adds nothing, and returns false.
  bool AddPlainNumber(std::string_view text);

  // Ends a sample, whose count of values must fit the column's shape.
  absl::Status EndSample();

  // Adds and ends a sample. A list's values are separated by `list_delimiter`
  // or, if that is 0, by spaces. A list may also be in brackets, as Python,
  // NumPy and JSON write it.
  absl::Status AddSampleFromText(std::string_view text, NumberStyle style,
                                 char list_delimiter = 0) {
    return one_value_ ? AddText(text, style)
                      : AddListFromText(text, style, list_delimiter);
  }
  // Adds and ends a sample for an absent field. Numbers get `filler`, and
  // strings and lists are empty. Without a filler it is an error.
  absl::Status AddMissingSample(const std::optional<std::string>& filler);
  // Drops all but the first `samples` samples, and any unfinished one.
  void Truncate(int64_t samples);

  // Adds the column's blobs to `out`. `samples` is how many were collected.
  absl::Status Emit(int64_t samples, Chunk& out) const;

 private:
  template <typename T>
  void Push(T value);
  template <typename Integer>
  absl::Status AddWhole(Integer value);
  absl::Status AddListFromText(std::string_view text, NumberStyle style,
                               char list_delimiter);
  absl::Status AddListValues(std::string_view text, NumberStyle style,
                             char list_delimiter);
  // Adds an array such as `[[1, 2], [3, 4]]`, whose sizes must be `shape`.
  // A first size of -1 stands for any.
  absl::Status AddNestedValues(std::string_view text,
                               std::span<const int64_t> shape,
                               NumberStyle style, char list_delimiter);
  absl::Status EmitValues(int64_t samples, Chunk& out) const;

  const Column* column_ = nullptr;
  bool one_value_ = true;  // Each sample has exactly one value.
  bool one_string_ = false;
  bool one_real_ = false;
  std::vector<char> numbers_;
  size_t number_bytes_ = 0;  // How much of `numbers_` is in use.
  std::vector<std::string_view> strings_;
  // Where each sample's values start, and the end. It is unused if
  // `one_value_`.
  std::vector<int64_t> list_offsets_;
  // Holds rewritten text. It starts small, as there may be many columns.
  ByteArena arena_{256};
};

// If the column is a list of rows, adds the blob with each sample's shape.
absl::Status AddShapeBlob(const Column& column,
                          std::span<const int64_t> list_offsets, Chunk& out);

// The buffers that a parser fills. Each thread reuses one set.
struct RecordBuffers {
  std::vector<ColumnBuffer> columns;
  ByteArena arena;
  // Scratch space for one record: a table row's fields, and FieldPicker's flag
  // for each column that the record has had.
  std::vector<std::string_view> fields;
  std::vector<char> seen;
  // If it is set, FieldPicker adds the names of fields that have no column.
  std::set<std::string, std::less<>>* unwanted_fields = nullptr;
  // The call that is parsing, if any. Long work polls it for cancellation.
  const FetchContext* call = nullptr;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMN_BUFFER_H_
