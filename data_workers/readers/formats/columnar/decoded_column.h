// Brings a field's stored values into the type and the shape of their blob.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_DECODED_COLUMN_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_DECODED_COLUMN_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/formats/columnar/columnar_file.h"

namespace stoker::internal {

// One column of consecutive rows, laid out as in a tensor. The values of a bad
// row are there, but may be any.
struct DecodedColumn {
  // Both also take the number past the last.
  int64_t FirstValueOf(int64_t row) const {
    return row_offsets.empty() ? row : row_offsets[row];
  }
  int64_t FirstByteOf(int64_t value) const {
    return string_offsets.empty() ? value * value_bytes : string_offsets[value];
  }
  // The memory of all rows. It is never 0.
  int64_t bytes(int64_t rows) const {
    return FirstByteOf(FirstValueOf(rows)) - FirstByteOf(0) +
           8 * (1 + std::ssize(string_offsets) + std::ssize(row_offsets));
  }

  const char* data = nullptr;
  const EncodedValues* encoded = nullptr;  // Numbers may be here instead.
  int64_t value_bytes = 1;
  std::vector<int64_t> string_offsets;  // It is empty for numbers.
  std::vector<int64_t> row_offsets;     // It is empty if a row is one value.
  // One of these keeps the values alive.
  std::shared_ptr<const void> stored_memory;
  Buffer own_memory;
};

// The first fault of each bad row, by the row's number.
using RowFaults = std::map<int64_t, std::string>;

// The type in which DecodeColumn wants the values of `field`.
DataType TypeToRequest(const StoredField& field, const Column& column);

// The values of a column that a file does not store: `rows` times the same
// text, or null.
StoredValues RepeatedValue(const std::optional<std::string>& text, int64_t rows,
                           const Column& column);

// A null is a gap, which `missing` fills. Values that have the blob's type and
// no gaps are not copied, and stay encoded if `may_stay_encoded`.
absl::StatusOr<DecodedColumn> DecodeColumn(
    const Column& column, const std::optional<std::string>& missing,
    StoredValues stored, bool may_stay_encoded, MemoryPool& pool,
    RowFaults& faults);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_DECODED_COLUMN_H_
