// The pages of a Parquet file's column chunks. Apache's library finds them and
// verifies their checksums. It also decompresses them, but for Snappy's.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_PAGES_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_PAGES_H_

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <cstdint>
#include <memory>
#include <string_view>

namespace stoker::internal {

int64_t StartOfChunk(const parquet::ColumnChunkMetaData& chunk);

// As ParquetFileReader::Open, which reads the footer if `footer` is null. Like
// the library, the reader and its pages throw ParquetException.
std::unique_ptr<parquet::ParquetFileReader> OpenPages(
    const std::shared_ptr<arrow::io::RandomAccessFile>& bytes,
    const parquet::ReaderProperties& properties,
    const std::shared_ptr<parquet::FileMetaData>& footer);

// A page's bytes are valid only until the next page is read. This returns bytes
// that stay so, and copies them only if it must.
std::shared_ptr<arrow::Buffer> KeepPage(const parquet::PageReader& pages,
                                        const parquet::Page& page,
                                        arrow::MemoryPool* pool);

inline std::string_view BytesOf(const arrow::Buffer& buffer) {
  return {buffer.data_as<char>(), static_cast<size_t>(buffer.size())};
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_PAGES_H_
