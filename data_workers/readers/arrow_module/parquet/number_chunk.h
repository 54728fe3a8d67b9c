// Reads a column chunk of plain numbers without decoding them. The threads that
// make batches then decode their rows side by side, straight into the tensors.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_NUMBER_CHUNK_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_NUMBER_CHUNK_H_

#include <arrow/result.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "data_workers/readers/arrow_module/parquet/number_runs.h"
#include "data_workers/readers/formats/columnar/columnar_file.h"

namespace stoker::internal {

// It knows pages of ordinary size, without nulls, that are plain or refer to a
// dictionary. From the first page of another kind on, it leaves the decoding to
// Apache's library.
class NumberChunk {
 public:
  // Whether the column's stored numbers are, bit for bit, those asked for.
  static bool CanRead(const FieldRequest& request,
                      const parquet::ColumnDescriptor& column);

  // `column` and `pool` must outlive it.
  NumberChunk(const parquet::ColumnDescriptor& column, DataType type,
              std::unique_ptr<parquet::PageReader> pages,
              arrow::MemoryPool* pool);

  // Returns the values of the next `rows` rows.
  arrow::Result<StoredValues> Read(int64_t rows);

 private:
  void ReadPage();
  // These return false if the page is not of a kind that this class knows.
  bool BeginDictionary(const parquet::Page& page);
  bool BeginDataPage(const parquet::Page& page);
  void BeginRun(NumberRuns& out);
  // Each adds the next `count` values.
  void TakeFromPage(int64_t count, NumberRuns& out);
  void TakeFromLibrary(int64_t count, NumberRuns& out,
                       std::vector<uint8_t>& is_null);

  const parquet::ColumnDescriptor& column_;
  const DataType type_;
  const int64_t value_bytes_;
  std::unique_ptr<parquet::PageReader> pages_;
  arrow::MemoryPool* const pool_;
  std::shared_ptr<parquet::DictionaryPage> dictionary_;

  // The current page, and what is left of it.
  std::shared_ptr<arrow::Buffer> page_;
  int64_t values_left_ = 0;
  std::string_view bytes_left_;
  bool is_plain_ = false;
  int index_bits_ = 0;
  HybridRun run_;
  int64_t taken_of_run_ = 0;

  // Once it is set, it has taken `pages_`.
  std::shared_ptr<parquet::ColumnReader> library_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_NUMBER_CHUNK_H_
