// Reads Parquet files with Apache's library.

#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/parallel.h>
#include <arrow/util/thread_pool.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/size_statistics.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "data_workers/readers/arrow_module/batch_reader.h"
#include "data_workers/readers/arrow_module/fields.h"
#include "data_workers/readers/arrow_module/parquet/number_chunk.h"
#include "data_workers/readers/arrow_module/parquet/pages.h"
#include "workspace/base/errors.h"
#include "workspace/base/export.h"

namespace stoker::internal {
namespace {

using FooterPtr = std::shared_ptr<parquet::FileMetaData>;

// It reads the footer if `footer` is null.
arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> MakeParquetReader(
    const std::shared_ptr<BytesForArrow>& bytes, const FooterPtr& footer,
    bool holds_whole_chunks) {
  // A footer goes on using the pool that it was read with.
  parquet::ReaderProperties pages(
      footer != nullptr ? bytes->pool() : arrow::default_memory_pool());
  pages.set_page_checksum_verification(true);
  if (!holds_whole_chunks) pages.enable_buffered_stream();
  pages.set_buffer_size(16 << 10);
  parquet::ArrowReaderProperties arrays;
  arrays.set_pre_buffer(false);
  // In nanoseconds, the year 9999 would wrap around.
  arrays.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  // With an extension's type, a part of its struct could not be read.
  arrays.set_arrow_extensions_enabled(false);
  return parquet::arrow::FileReader::Make(
      bytes->pool(), OpenPages(bytes, pages, footer), arrays);
}

std::vector<int> LeafNumbers(std::span<const FieldRequest> fields) {
  std::set<int> leaves;
  for (const FieldRequest& request : fields) leaves.insert(request.field->leaf);
  return {leaves.begin(), leaves.end()};
}

class ParquetGroupReader : public BatchReader {
 public:
  ParquetGroupReader(RowGroupRequest request, int64_t file_size,
                     FooterPtr footer, int group, const RowGroup& info)
      : BatchReader(std::move(request), file_size, info.bytes),
        footer_(std::move(footer)),
        group_(group),
        rows_left_(info.rows) {}

 private:
  // Returns the number of rows for the first batch.
  arrow::Result<int64_t> Begin() {
    const std::vector<int> leaves = LeafNumbers(request().fields);
    const auto group = footer_->RowGroup(group_);
    int64_t stored = 0;
    double decoded = 0;
    bool is_size_known = true;
    for (const int leaf : leaves) {
      const auto chunk = group->ColumnChunk(leaf);
      stored += chunk->total_compressed_size();
      int64_t size = chunk->total_uncompressed_size();
      if (chunk->type() == parquet::Type::BYTE_ARRAY) {
        const auto sizes = chunk->size_statistics();
        if (sizes != nullptr && sizes->unencoded_byte_array_data_bytes) {
          size = *sizes->unencoded_byte_array_data_bytes;
        } else if (chunk->has_dictionary_page()) {
          is_size_known = false;
        }
      }
      decoded += std::max(static_cast<double>(size),
                          8 * static_cast<double>(chunk->num_values()));
    }
    const int64_t rows = RowsThatFit(decoded / static_cast<double>(rows_left_));
    most_rows_ = rows;
    // Reading small chunks whole saves a copy.
    ARROW_ASSIGN_OR_RAISE(
        file_,
        MakeParquetReader(bytes(), footer_, stored <= request().batch_bytes));
    // The source's threads decode up to three row groups side by side, which is
    // enough for small groups, and for few cores.
    const bool has_idle_cores = std::min(footer_->num_row_groups(), 3) <
                                arrow::GetCpuThreadPoolCapacity();
    use_threads_ = request().use_threads && has_idle_cores &&
                   (decoded > 32 << 20 || rows_left_ > 1 << 17);
    if (use_threads_) AwaitArrowThreadsAtExit();
    ARROW_RETURN_NOT_OK(OpenColumns());
    return is_size_known ? rows : std::min(rows, kRowsOfUnknownSize);
  }

  arrow::Status OpenColumns() {
    const std::vector<FieldRequest>& fields = request().fields;
    std::map<int, int> uses;
    for (const FieldRequest& field : fields) ++uses[field.field->leaf];
    const auto group = file_->parquet_reader()->RowGroup(group_);
    std::vector<FieldRequest> others;
    for (size_t i = 0; i < fields.size(); ++i) {
      const int leaf = fields[i].field->leaf;
      const parquet::ColumnDescriptor& column =
          *footer_->schema()->Column(leaf);
      // A chunk is read only once, also for several blobs.
      if (uses[leaf] > 1 || !NumberChunk::CanRead(fields[i], column)) {
        others.push_back(fields[i]);
        continue;
      }
      numbers_.push_back(
          {i, NumberChunk(column, fields[i].type,
                          group->GetColumnPageReader(leaf), bytes()->pool())});
    }
    if (others.empty()) return arrow::Status::OK();
    const std::vector<int> leaves = LeafNumbers(others);
    file_->set_use_threads(use_threads_ && leaves.size() > 1);
    return file_->GetRecordBatchReader({group_}, leaves).Value(&batches_);
  }

  arrow::Result<std::shared_ptr<arrow::RecordBatch>> ReadBatch(
      int64_t rows) override {
    if (rows_left_ == 0) return nullptr;
    if (file_ == nullptr) {
      ARROW_ASSIGN_OR_RAISE(rows, Begin());
    }
    rows = std::min(rows, most_rows_);
    std::shared_ptr<arrow::RecordBatch> batch;
    if (batches_ == nullptr) {
      batch = arrow::RecordBatch::Make(
          arrow::schema({}), std::min(rows, rows_left_), arrow::ArrayVector());
    } else {
      file_->set_batch_size(rows);
      ARROW_RETURN_NOT_OK(batches_->ReadNext(&batch));
    }
    if (batch == nullptr || batch->num_rows() == 0 ||
        batch->num_rows() > rows_left_) {
      return arrow::Status::Invalid(
          "a row group does not have the rows that the footer promises");
    }
    ARROW_RETURN_NOT_OK(batch->Validate());
    rows_left_ -= batch->num_rows();
    return batch;
  }

  arrow::Status ReadOtherFields(
      int64_t rows, std::span<std::optional<StoredValues>> values) override {
    return arrow::internal::OptionalParallelFor(
        use_threads_ && numbers_.size() > 1, static_cast<int>(numbers_.size()),
        [&](int i) {
          auto& [field, chunk] = numbers_[i];
          return chunk.Read(rows).Value(&values[field]);
        });
  }

  const FooterPtr footer_;
  const int group_;
  int64_t rows_left_;
  int64_t most_rows_ = 0;  // Of a batch, by the footer's sizes.
  bool use_threads_ = false;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  // Each has the number of its field in the request.
  std::vector<std::pair<size_t, NumberChunk>> numbers_;
  // It reads all other fields, and is null if there are none.
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

class ParquetFile : public ColumnarFile {
 public:
  explicit ParquetFile(int64_t size) : size_(size) {}

  arrow::Status ReadFooter(const std::shared_ptr<BytesForArrow>& bytes) {
    ARROW_ASSIGN_OR_RAISE(const auto reader,
                          MakeParquetReader(bytes, nullptr, false));
    std::shared_ptr<arrow::Schema> schema;
    ARROW_RETURN_NOT_OK(reader->GetSchema(&schema));
    fields = LeavesOf(*schema);
    footer_ = reader->parquet_reader()->metadata();
    footer_bytes = footer_->size();
    int64_t first_row = 0;
    for (int i = 0; i < footer_->num_row_groups(); ++i) {
      const auto group = footer_->RowGroup(i);
      ARROW_RETURN_NOT_OK(AddGroup(*group, first_row));
      first_row += group->num_rows();
    }
    return arrow::Status::OK();
  }

  std::vector<ByteRange> RangesOf(
      int group, std::span<const FieldRequest> wanted) const override {
    std::vector<ByteRange> ranges;
    if (groups[group].rows == 0) return ranges;
    const auto chunks = footer_->RowGroup(group);
    for (const int leaf : LeafNumbers(wanted)) {
      const auto chunk = chunks->ColumnChunk(leaf);
      ranges.push_back({StartOfChunk(*chunk), chunk->total_compressed_size()});
    }
    return ranges;
  }

  absl::StatusOr<std::unique_ptr<RowGroupReader>> Open(
      int group, RowGroupRequest request) const override {
    return std::make_unique<ParquetGroupReader>(std::move(request), size_,
                                                footer_, group, groups[group]);
  }

 private:
  // It also checks all that RangesOf relies on.
  arrow::Status AddGroup(const parquet::RowGroupMetaData& group,
                         int64_t first_row) {
    constexpr int64_t kMostRows = int64_t{1} << 40;
    if (group.num_rows() < 0 || group.num_rows() >= kMostRows - first_row ||
        group.num_columns() != footer_->num_columns()) {
      return arrow::Status::Invalid("its footer is damaged");
    }
    int64_t stored = 0;
    for (int i = 0; i < group.num_columns(); ++i) {
      const auto chunk = group.ColumnChunk(i);
      // Outside a list, each value is a row. Arrow would drop the surplus.
      if (group.schema()->Column(i)->max_repetition_level() == 0 &&
          chunk->num_values() > group.num_rows()) {
        return arrow::Status::Invalid(
            "its footer is damaged: a column has more rows than its group");
      }
      if (group.num_rows() == 0) continue;
      if (!chunk->file_path().empty()) {
        return arrow::Status::Invalid("it is a summary of other files");
      }
      const int64_t start = StartOfChunk(*chunk);
      const int64_t size = chunk->total_compressed_size();
      if (start < 0 || size < 0 || size > size_ - start) {
        return arrow::Status::Invalid("a column lies beyond the file's end");
      }
      stored = std::min(stored + size, size_);
    }
    groups.push_back({stored, group.num_rows(), first_row});
    return arrow::Status::OK();
  }

  const int64_t size_;
  FooterPtr footer_;
};

absl::Status CheckParquetMarks(const ReadBytes& read, int64_t size) {
  std::array<char, 4> bytes = {};
  const std::string_view mark(bytes.data(), bytes.size());
  if (size >= 12) STOKER_RETURN_IF_ERROR(read(size - 4, bytes));
  if (mark == "PAR1") return absl::OkStatus();
  if (mark == "PARE") {
    return absl::UnimplementedError("it is encrypted, which cannot be read");
  }
  if (size >= 4) STOKER_RETURN_IF_ERROR(read(0, bytes));
  if (mark == "PAR1" || size < 4) {
    return absl::DataLossError("the file is cut short: it has no footer");
  }
  return InvalidArgument(
      "it is not a Parquet file; if it is a compressed one, unpack it");
}

absl::StatusOr<ColumnarFilePtr> OpenParquet(const ReadBytes& read,
                                            int64_t size) {
  STOKER_RETURN_IF_ERROR(CheckParquetMarks(read, size));
  const auto bytes = BytesForFooter(read, size);
  auto file = std::make_shared<ParquetFile>(size);
  STOKER_RETURN_IF_ERROR(bytes->Run([&] { return file->ReadFooter(bytes); }));
  return file;
}

}  // namespace

extern "C" STOKER_EXPORT void StokerOpenParquet(
    const ReadBytes& read, int64_t size,
    absl::StatusOr<ColumnarFilePtr>* file) {
  *file = OpenParquet(read, size);
}

}  // namespace stoker::internal
