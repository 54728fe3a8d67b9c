#include "data_workers/readers/arrow_module/parquet/pages.h"

#include <parquet/column_reader.h>
#include <parquet/exception.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "data_workers/readers/arrow_module/parquet/snappy.h"

namespace stoker::internal {
namespace {

// Decompresses the pages of a reader that takes them for uncompressed. Each
// page has bytes of its own.
class SnappyPages : public parquet::PageReader {
 public:
  SnappyPages(std::unique_ptr<parquet::PageReader> stored,
              arrow::MemoryPool* pool)
      : stored_(std::move(stored)), pool_(pool) {}

  std::shared_ptr<parquet::Page> NextPage() override {
    std::shared_ptr<parquet::Page> page = stored_->NextPage();
    if (page == nullptr) return nullptr;
    if (page->type() == parquet::PageType::DICTIONARY_PAGE) {
      const auto& head = static_cast<const parquet::DictionaryPage&>(*page);
      return std::make_shared<parquet::DictionaryPage>(
          Decompress(head, 0, std::nullopt), head.num_values(), head.encoding(),
          head.is_sorted());
    }
    if (page->type() == parquet::PageType::DATA_PAGE) {
      const auto& head = static_cast<const parquet::DataPageV1&>(*page);
      return std::make_shared<parquet::DataPageV1>(
          Decompress(head, 0, head.uncompressed_size()), head.num_values(),
          head.encoding(), head.definition_level_encoding(),
          head.repetition_level_encoding(), head.uncompressed_size());
    }
    const auto& head = static_cast<const parquet::DataPageV2&>(*page);
    if (!head.is_compressed()) return page;
    const int64_t level_bytes = int64_t{head.definition_levels_byte_length()} +
                                head.repetition_levels_byte_length();
    return std::make_shared<parquet::DataPageV2>(
        Decompress(head, level_bytes, head.uncompressed_size()),
        head.num_values(), head.num_nulls(), head.num_rows(), head.encoding(),
        head.definition_levels_byte_length(),
        head.repetition_levels_byte_length(), head.uncompressed_size());
  }

  void set_max_page_header_size(uint32_t size) override {
    stored_->set_max_page_header_size(size);
  }

 private:
  // The first `level_bytes` of the page are not compressed.
  std::shared_ptr<arrow::Buffer> Decompress(
      const parquet::Page& page, int64_t level_bytes,
      std::optional<int64_t> stated_size) {
    constexpr char kDamaged[] = "a page's Snappy data is damaged";
    if (level_bytes < 0 || level_bytes > page.size()) {
      throw parquet::ParquetException(kDamaged);
    }
    const std::string_view stored = BytesOf(*page.buffer());
    const std::string_view compressed = stored.substr(level_bytes);
    // For no values, some writers store nothing at all.
    const std::optional<size_t> values =
        compressed.empty() ? 0 : SnappySize(compressed);
    const int64_t size = level_bytes + static_cast<int64_t>(values.value_or(0));
    if (!values || size != stated_size.value_or(size) || size > INT32_MAX) {
      throw parquet::ParquetException(kDamaged);
    }
    PARQUET_ASSIGN_OR_THROW(std::shared_ptr<arrow::Buffer> out,
                            arrow::AllocateBuffer(size, pool_));
    char* const rest =
        std::copy_n(stored.data(), level_bytes, out->mutable_data_as<char>());
    if (!compressed.empty() && !DecompressSnappy(compressed, {rest, *values})) {
      throw parquet::ParquetException(kDamaged);
    }
    return out;
  }

  const std::unique_ptr<parquet::PageReader> stored_;
  arrow::MemoryPool* const pool_;
};

// What the readers of one file share.
struct PagedFile {
  std::shared_ptr<arrow::io::RandomAccessFile> bytes;
  parquet::ReaderProperties properties;
  std::unique_ptr<parquet::ParquetFileReader::Contents> library;
};

class GroupPages : public parquet::RowGroupReader::Contents {
 public:
  GroupPages(std::shared_ptr<PagedFile> file, int group)
      : file_(std::move(file)), library_(file_->library->GetRowGroup(group)) {}

  std::unique_ptr<parquet::PageReader> GetColumnPageReader(int leaf) override {
    const auto chunk = metadata()->ColumnChunk(leaf);
    if (chunk->compression() != parquet::Compression::SNAPPY ||
        chunk->crypto_metadata() != nullptr || IsWriterFaulty()) {
      return library_->GetColumnPageReader(leaf);
    }
    return std::make_unique<SnappyPages>(
        parquet::PageReader::Open(
            file_->properties.GetStream(file_->bytes, StartOfChunk(*chunk),
                                        chunk->total_compressed_size()),
            chunk->num_values(), parquet::Compression::UNCOMPRESSED,
            file_->properties, *metadata()->schema()->Column(leaf)),
        file_->properties.memory_pool());
  }

  const parquet::RowGroupMetaData* metadata() const override {
    return library_->metadata();
  }
  const parquet::ReaderProperties* properties() const override {
    return &file_->properties;
  }

 private:
  // Some old writers misstate a chunk's size, or whether a page is compressed.
  // The library makes up for that.
  bool IsWriterFaulty() const {
    using Version = parquet::ApplicationVersion;
    const Version& writer = file_->library->metadata()->writer_version();
    return writer.VersionLt(Version::PARQUET_816_FIXED_VERSION()) ||
           writer.VersionLt(Version::PARQUET_CPP_10353_FIXED_VERSION());
  }

  const std::shared_ptr<PagedFile> file_;
  const std::shared_ptr<parquet::RowGroupReader> library_;
};

class FilePages : public parquet::ParquetFileReader::Contents {
 public:
  explicit FilePages(PagedFile file)
      : file_(std::make_shared<PagedFile>(std::move(file))) {}

  std::shared_ptr<parquet::RowGroupReader> GetRowGroup(int group) override {
    return std::make_shared<parquet::RowGroupReader>(
        std::make_unique<GroupPages>(file_, group));
  }

  void Close() override { file_->library->Close(); }
  std::shared_ptr<parquet::FileMetaData> metadata() const override {
    return file_->library->metadata();
  }
  std::shared_ptr<parquet::PageIndexReader> GetPageIndexReader() override {
    return file_->library->GetPageIndexReader();
  }
  parquet::BloomFilterReader& GetBloomFilterReader() override {
    return file_->library->GetBloomFilterReader();
  }

 private:
  const std::shared_ptr<PagedFile> file_;
};

}  // namespace

// Some writers give a dictionary's offset as 0 if there is none.
int64_t StartOfChunk(const parquet::ColumnChunkMetaData& chunk) {
  const int64_t dictionary =
      chunk.has_dictionary_page() ? chunk.dictionary_page_offset() : 0;
  return dictionary > 0 ? std::min(dictionary, chunk.data_page_offset())
                        : chunk.data_page_offset();
}

std::unique_ptr<parquet::ParquetFileReader> OpenPages(
    const std::shared_ptr<arrow::io::RandomAccessFile>& bytes,
    const parquet::ReaderProperties& properties,
    const std::shared_ptr<parquet::FileMetaData>& footer) {
  auto reader = std::make_unique<parquet::ParquetFileReader>();
  reader->Open(std::make_unique<FilePages>(PagedFile{
      bytes, properties,
      parquet::ParquetFileReader::Contents::Open(bytes, properties, footer)}));
  return reader;
}

std::shared_ptr<arrow::Buffer> KeepPage(const parquet::PageReader& pages,
                                        const parquet::Page& page,
                                        arrow::MemoryPool* pool) {
  if (dynamic_cast<const SnappyPages*>(&pages) != nullptr) return page.buffer();
  PARQUET_ASSIGN_OR_THROW(auto copy,
                          page.buffer()->CopySlice(0, page.size(), pool));
  return copy;
}

}  // namespace stoker::internal
