#include "data_workers/readers/formats/columnar/row_records.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

#include "data_workers/readers/columns/column_buffer.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// What a record's bytes are, as its tag says.
enum RowTag : uint32_t {
  kRowInBatch,  // The DecodedBatch that has the row.
  // For each column: the count of a list, the length of each string, and the
  // values.
  kPackedRow,
  kBadRow,  // The error.
};

// Its counts and lengths fit, since `max_record_bytes` does.
using PackedCount = uint32_t;

void PutCount(int64_t count, char*& next) {
  const auto narrow = static_cast<PackedCount>(count);
  std::memcpy(next, &narrow, sizeof(narrow));
  next += sizeof(narrow);
}

int64_t TakeCount(const char*& next) {
  PackedCount count = 0;
  std::memcpy(&count, next, sizeof(count));
  next += sizeof(count);
  return count;
}

bool HasFixedBytes(const Column& column) {
  return !column.is_list && column.type != DataType::kBytes;
}

// Calls `copy` with `size`, as a constant if it is that of a number, so that a
// memcpy of it becomes one instruction.
template <typename Copy>
void WithKnownSize(size_t size, const Copy& copy) {
  if (size == 8) return copy(std::integral_constant<size_t, 8>());
  if (size == 4) return copy(std::integral_constant<size_t, 4>());
  if (size == 1) return copy(std::integral_constant<size_t, 1>());
  copy(size);
}

// The packed size of the rows from `begin` up to `end`.
int64_t PackedBytes(const Column& column, const DecodedColumn& decoded,
                    int64_t begin, int64_t end) {
  const int64_t first = decoded.FirstValueOf(begin);
  const int64_t last = decoded.FirstValueOf(end);
  const int64_t counts = (column.is_list ? end - begin : 0) +
                         (column.type == DataType::kBytes ? last - first : 0);
  return counts * int64_t{sizeof(PackedCount)} + decoded.FirstByteOf(last) -
         decoded.FirstByteOf(first);
}

// Returns each row's packed size, and adds the faults of those too large.
std::vector<int64_t> MeasureRows(std::span<const Column> columns,
                                 DecodedBatch& batch, int64_t most_bytes) {
  int64_t fixed = 0;
  std::vector<int64_t> sizes(batch.rows);
  for (size_t i = 0; i < columns.size(); ++i) {
    if (HasFixedBytes(columns[i])) {
      fixed += columns[i].count() * batch.columns[i].value_bytes;
      continue;
    }
    for (int64_t row = 0; row < batch.rows; ++row) {
      sizes[row] += PackedBytes(columns[i], batch.columns[i], row, row + 1);
    }
  }
  for (int64_t row = 0; row < batch.rows; ++row) {
    sizes[row] += fixed;
    if (sizes[row] <= most_bytes) continue;
    batch.faults.emplace(
        row, Cat("it takes ", sizes[row], " bytes, but max_record_bytes is ",
                 most_bytes));
  }
  return sizes;
}

// Where a good row is being packed.
struct RowCursor {
  int64_t row;
  char* next;
};

void PackColumn(const Column& column, const DecodedColumn& decoded,
                std::span<RowCursor> cursors) {
  const char* const data = decoded.data;
  if (HasFixedBytes(column) && decoded.row_offsets.empty()) {
    return WithKnownSize(decoded.value_bytes, [&](auto size) {
      for (RowCursor& cursor : cursors) {
        std::memcpy(std::exchange(cursor.next, cursor.next + size),
                    data + cursor.row * size, size);
      }
    });
  }
  for (RowCursor& cursor : cursors) {
    const int64_t first = decoded.FirstValueOf(cursor.row);
    const int64_t last = decoded.FirstValueOf(cursor.row + 1);
    if (column.is_list) PutCount(last - first, cursor.next);
    for (int64_t i = first; i < last && column.type == DataType::kBytes; ++i) {
      PutCount(decoded.FirstByteOf(i + 1) - decoded.FirstByteOf(i),
               cursor.next);
    }
    cursor.next = std::copy(data + decoded.FirstByteOf(first),
                            data + decoded.FirstByteOf(last), cursor.next);
  }
}

absl::Status PackRows(std::span<const Column> columns, DecodedBatch& batch,
                      int64_t most_bytes, MemoryPool& pool,
                      RecordBlock& block) {
  std::vector<int64_t> sizes = MeasureRows(columns, batch, most_bytes);
  for (const auto& [row, error] : batch.faults) sizes[row] = std::ssize(error);
  int64_t total = 0;
  for (const int64_t size : sizes) total += size;
  STOKER_ASSIGN_OR_RETURN(block.memory, pool.Allocate(total));
  char* next = static_cast<char*>(block.memory.data());
  std::vector<RowCursor> cursors;
  cursors.reserve(batch.rows);
  auto fault = batch.faults.begin();
  for (int64_t row = 0; row < batch.rows; next += sizes[row++]) {
    RawRecord& record = block.records.emplace_back();
    record.bytes = {next, static_cast<size_t>(sizes[row])};
    record.position.offset = batch.first_offset + row;
    if (fault != batch.faults.end() && fault->first == row) {
      record.tag = kBadRow;
      std::ranges::copy((fault++)->second, next);
    } else {
      record.tag = kPackedRow;
      cursors.push_back({row, next});
    }
  }
  // A few rows at a time stay in the processor's cache.
  constexpr size_t kRowsAtOnce = 64;
  for (size_t at = 0; at < cursors.size(); at += kRowsAtOnce) {
    const std::span some = std::span(cursors).subspan(
        at, std::min(kRowsAtOnce, cursors.size() - at));
    for (size_t i = 0; i < columns.size(); ++i) {
      PackColumn(columns[i], batch.columns[i], some);
    }
  }
  return absl::OkStatus();
}

void PointToRows(std::span<const Column> columns, DecodedBatch decoded,
                 int64_t most_bytes, RecordBlock& block) {
  const auto batch = std::make_shared<DecodedBatch>(std::move(decoded));
  int64_t total = 0;
  for (size_t i = 0; i < columns.size(); ++i) {
    total += PackedBytes(columns[i], batch->columns[i], 0, batch->rows);
  }
  if (total > most_bytes) MeasureRows(columns, *batch, most_bytes);
  // The buffer is never read. Its size says how much the block holds.
  block.memory = Buffer::Wrap(batch.get(), block.memory.capacity() + total + 1,
                              {}, [batch, earlier = block.memory] {});
  const size_t first = block.records.size();
  const std::string_view at_batch(reinterpret_cast<const char*>(batch.get()),
                                  sizeof(DecodedBatch));
  for (int64_t offset = batch->first_offset, end = offset + batch->rows;
       offset < end; ++offset) {
    RawRecord& record = block.records.emplace_back();
    record.bytes = at_batch;
    record.position.offset = offset;
    record.tag = kRowInBatch;
  }
  for (const auto& [row, error] : batch->faults) {
    block.records[first + row].bytes = error;
    block.records[first + row].tag = kBadRow;
  }
}

// Fills the tensors of one column, a few rows at a time.
class BlobWriter {
 public:
  explicit BlobWriter(const Column& column) : column_(column) {}

  absl::Status Allocate(int64_t rows, int64_t values, int64_t bytes,
                        Chunk& out) {
    TensorLayout layout{column_.type, {rows}, column_.is_list};
    if (column_.is_list) {
      layout.list_values = values;
    } else {
      layout.shape.insert(layout.shape.end(), column_.shape.begin(),
                          column_.shape.end());
    }
    if (column_.type == DataType::kBytes) layout.string_bytes = bytes;
    STOKER_ASSIGN_OR_RETURN(Tensor * tensor,
                            out.TryAllocate(column_.name, layout));
    data = static_cast<char*>(tensor->mutable_data());
    if (column_.is_list) {
      lists_ = tensor->mutable_list_offsets();
      *(list_end_ = lists_.data()) = 0;
    }
    if (column_.type == DataType::kBytes) {
      *(string_end_ = tensor->mutable_string_offsets().data()) = 0;
    }
    return absl::OkStatus();
  }

  void AddList(int64_t values) {
    list_end_[1] = list_end_[0] + values;
    ++list_end_;
  }
  void AddString(int64_t bytes) {
    string_end_[1] = string_end_[0] + bytes;
    ++string_end_;
  }

  absl::Status Finish(Chunk& out) const {
    return AddShapeBlob(column_, lists_, out);
  }

  char* data = nullptr;  // Where the next value goes.

 private:
  const Column& column_;
  std::span<int64_t> lists_;
  int64_t* list_end_ = nullptr;
  int64_t* string_end_ = nullptr;
};

// Consecutive good rows of one batch.
struct RowRun {
  const DecodedBatch* batch;
  int64_t begin;
  int64_t end;
  const RawRecord* first;
};

absl::Status CopyRuns(const Column& column, size_t number,
                      std::span<const RowRun> runs,
                      absl::FunctionRef<std::string(const RawRecord&)> place,
                      Chunk& out) {
  int64_t rows = 0;
  int64_t values = 0;
  int64_t bytes = 0;
  for (const RowRun& run : runs) {
    const DecodedColumn& decoded = run.batch->columns[number];
    const int64_t first = decoded.FirstValueOf(run.begin);
    const int64_t last = decoded.FirstValueOf(run.end);
    rows += run.end - run.begin;
    values += last - first;
    bytes += decoded.FirstByteOf(last) - decoded.FirstByteOf(first);
  }
  BlobWriter blob(column);
  STOKER_RETURN_IF_ERROR(blob.Allocate(rows, values, bytes, out));
  for (const RowRun& run : runs) {
    const DecodedColumn& decoded = run.batch->columns[number];
    const int64_t first = decoded.FirstValueOf(run.begin);
    const int64_t last = decoded.FirstValueOf(run.end);
    for (int64_t row = run.begin; row < run.end && column.is_list; ++row) {
      blob.AddList(decoded.row_offsets[row + 1] - decoded.row_offsets[row]);
    }
    for (int64_t i = first; i < last && column.type == DataType::kBytes; ++i) {
      blob.AddString(decoded.string_offsets[i + 1] - decoded.string_offsets[i]);
    }
    const int64_t start = decoded.FirstByteOf(first);
    const int64_t size = decoded.FirstByteOf(last) - start;
    char* const to = std::exchange(blob.data, blob.data + size);
    if (decoded.encoded == nullptr) {
      std::copy_n(decoded.data + start, size, to);
    } else if (const absl::Status status =
                   decoded.encoded->Decode(first, last, to);
               !status.ok()) {
      return Annotate(InField(status, column.fields[0]),
                      Cat(place(*run.first), " or a later one"));
    }
  }
  return blob.Finish(out);
}

// Takes the column that each cursor stands at, and moves the cursor past it.
absl::Status UnpackColumn(const Column& column, std::span<const char*> cursors,
                          Chunk& out) {
  const auto value_bytes = static_cast<int64_t>(DataTypeSize(column.type));
  const int64_t fixed_count = column.count();
  BlobWriter blob(column);
  if (HasFixedBytes(column)) {
    STOKER_RETURN_IF_ERROR(blob.Allocate(std::ssize(cursors), 0, 0, out));
    WithKnownSize(fixed_count * value_bytes, [&](auto size) {
      char* to = blob.data;
      for (const char*& next : cursors) {
        std::memcpy(to, std::exchange(next, next + size), size);
        to += size;
      }
    });
    return absl::OkStatus();
  }
  const bool is_text = column.type == DataType::kBytes;
  int64_t values = 0;
  int64_t bytes = 0;
  for (const char* next : cursors) {
    const int64_t count = column.is_list ? TakeCount(next) : fixed_count;
    values += count;
    for (int64_t i = 0; i < count && is_text; ++i) bytes += TakeCount(next);
  }
  STOKER_RETURN_IF_ERROR(
      blob.Allocate(std::ssize(cursors), values, bytes, out));
  for (const char*& next : cursors) {
    const int64_t count = column.is_list ? TakeCount(next) : fixed_count;
    if (column.is_list) blob.AddList(count);
    int64_t size = is_text ? 0 : count * value_bytes;
    for (int64_t i = 0; i < count && is_text; ++i) {
      const int64_t length = TakeCount(next);
      blob.AddString(length);
      size += length;
    }
    blob.data = std::copy_n(next, size, blob.data);
    next += size;
  }
  return blob.Finish(out);
}

}  // namespace

absl::Status MakeRowRecords(std::span<const Column> columns, DecodedBatch batch,
                            int64_t max_record_bytes, MemoryPool& pool,
                            RecordBlock& block) {
  if (!block.is_parsed_in_place) {
    return PackRows(columns, batch, max_record_bytes, pool, block);
  }
  PointToRows(columns, std::move(batch), max_record_bytes, block);
  return absl::OkStatus();
}

absl::Status ParseRowRecords(
    std::span<const Column> columns, FetchContext& ctx,
    std::span<const RawRecord> records,
    absl::FunctionRef<std::string(const RawRecord&)> place, Chunk& out) {
  // The records of one call are of one pass, so only one of these is filled.
  std::vector<RowRun> runs;
  std::vector<const char*> cursors;
  for (int64_t i = 0; i < std::ssize(records); ++i) {
    const RawRecord& record = records[i];
    if (record.tag == kRowInBatch) {
      const auto* batch =
          reinterpret_cast<const DecodedBatch*>(record.bytes.data());
      const int64_t row = record.position.offset - batch->first_offset;
      if (runs.empty() || runs.back().batch != batch ||
          runs.back().end != row) {
        runs.push_back({batch, row, row, &record});
      }
      ++runs.back().end;
    } else if (record.tag == kPackedRow) {
      if (cursors.empty()) cursors.reserve(records.size());
      cursors.push_back(record.bytes.data());
    } else {
      STOKER_RETURN_IF_ERROR(ctx.SkipBadRecord(
          i, InvalidArgument(place(record), ": ", record.bytes)));
    }
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    STOKER_RETURN_IF_ERROR(runs.empty()
                               ? UnpackColumn(columns[i], cursors, out)
                               : CopyRuns(columns[i], i, runs, place, out));
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
