// Where parsers put a call's fields until the sizes of its blobs are known.

#ifndef STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMN_BUFFER_H_
#define STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMN_BUFFER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/columns/numbers.h"
#include "stoker/fetch.h"

namespace stoker::internal {

// Bytes that stay in place until Clear, which keeps the memory.
class ByteArena {
 public:
  std::span<char> Allocate(size_t size);
  std::string_view Copy(std::string_view bytes);
  void Clear();

 private:
  std::vector<std::vector<char>> blocks_;
  size_t used_ = 0;  // Of the last block.
};

// One blob. Strings are views, so each is copied once: into the batch. A number
// that the column's type cannot hold is an error.
class ColumnBuffer {
 public:
  void Reset(const Column& column);
  const Column& column() const { return *column_; }
  int64_t values() const;
  bool takes_one_value() const { return one_value_; }
  bool takes_one_string() const { return one_string_; }

  // For kBytes. The bytes must last until Emit.
  void AddString(std::string_view bytes) { strings_.push_back(bytes); }
  // For the other types.
  absl::Status AddInteger(int64_t value);
  absl::Status AddUnsigned(uint64_t value);
  absl::Status AddReal(double value);
  // Room for that many bytes of numbers, which the caller fills.
  char* AddRaw(size_t bytes);
  // For any type.
  absl::Status AddText(std::string_view text, NumberStyle style);

  // Ends a sample, whose count of values must fit the column's shape.
  absl::Status EndSample();

  // Each adds and ends a sample. A list's values are parted by
  // `list_delimiter`. Without one, spaces do it, or commas between numbers in
  // brackets.
  absl::Status AddSampleFromText(std::string_view text, NumberStyle style,
                                 char list_delimiter = 0) {
    return one_value_ ? AddText(text, style)
                      : AddListFromText(text, style, list_delimiter);
  }
  // A field that is absent: `filler` for numbers, and else nothing.
  absl::Status AddMissingSample(const std::optional<std::string>& filler);
  // Forgets what follows the first `samples`, ended or not.
  void Truncate(int64_t samples);

  absl::Status Emit(int64_t samples, Chunk& out) const;

 private:
  template <typename T>
  void Push(T value);
  template <typename Integer>
  absl::Status AddWhole(Integer value);
  absl::Status AddListFromText(std::string_view text, NumberStyle style,
                               char list_delimiter);
  // False, with nothing added, unless `text` is a number in its plainest form.
  bool AddPlainNumber(std::string_view text);

  const Column* column_ = nullptr;
  bool one_value_ = true;  // In each sample.
  bool one_string_ = false;
  std::vector<char> numbers_;
  size_t number_bytes_ = 0;  // In use.
  std::vector<std::string_view> strings_;
  std::vector<int64_t> list_offsets_;  // Unless `one_value_`.
};

// What a parser fills. Each thread reuses one.
struct RecordBuffers {
  std::vector<ColumnBuffer> columns;
  ByteArena arena;
  // For the parser's own use within a record.
  std::vector<std::string_view> fields;
  std::vector<char> seen;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_COLUMN_BUFFER_H_
