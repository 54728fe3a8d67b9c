#include "data_workers/readers/arrow_module/parquet/number_chunk.h"

#include <parquet/column_page.h>
#include <parquet/exception.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "data_workers/readers/arrow_module/parquet/pages.h"

namespace stoker::internal {
namespace {

using PagePtr = std::shared_ptr<parquet::Page>;

[[noreturn]] void ThrowTooFewValues() {
  throw parquet::ParquetException(
      "a row group does not have the rows that the footer promises");
}

// Gives two pages that were read already, unless they are null, and then the
// rest.
class ResumedPages : public parquet::PageReader {
 public:
  ResumedPages(PagePtr first, PagePtr second,
               std::unique_ptr<parquet::PageReader> rest)
      : first_(std::move(first)),
        second_(std::move(second)),
        rest_(std::move(rest)) {}

  PagePtr NextPage() override {
    if (first_ != nullptr) return std::exchange(first_, nullptr);
    if (second_ != nullptr) return std::exchange(second_, nullptr);
    return rest_->NextPage();
  }
  void set_max_page_header_size(uint32_t size) override {
    rest_->set_max_page_header_size(size);
  }

 private:
  PagePtr first_;
  PagePtr second_;
  const std::unique_ptr<parquet::PageReader> rest_;
};

// Whether definition levels of one bit say that none of `count` values is null.
bool AreAllDefined(std::string_view levels, int64_t count) {
  while (count > 0) {
    const HybridRun run = TakeHybridRun(levels, 1);
    if (run.count == 0 || (run.packed == nullptr && run.value != 1)) {
      return false;
    }
    const int64_t used = std::min(run.count, count);
    for (int64_t bit = 0; bit < used && run.packed != nullptr; bit += 8) {
      const int wanted = (1 << std::min<int64_t>(used - bit, 8)) - 1;
      if ((run.packed[bit / 8] & wanted) != wanted) return false;
    }
    count -= used;
  }
  return true;
}

// Reads `count` values. A null one is 0.
template <typename Type>
void ReadWithLibrary(parquet::ColumnReader& column, uint8_t* bytes,
                     int64_t first_row, int64_t count,
                     std::vector<uint8_t>& is_null) {
  auto& reader = static_cast<parquet::TypedColumnReader<Type>&>(column);
  auto* out = reinterpret_cast<typename Type::c_type*>(bytes);
  std::vector<int16_t> levels(count);
  for (int64_t done = 0, rows = 0; done < count; done += rows) {
    int64_t values = 0;
    rows = reader.ReadBatch(count - done, levels.data(), nullptr, out + done,
                            &values);
    const int64_t defined = column.descr()->max_definition_level() == 0
                                ? rows
                                : std::count(&levels[0], &levels[0] + rows, 1);
    if (rows == 0 || values != defined) ThrowTooFewValues();
    if (values == rows) continue;
    is_null.resize(first_row + count);
    for (int64_t row = rows - 1; row >= values; --row) {
      is_null[first_row + done + row] = levels[row] == 0 ? 1 : 0;
      out[done + row] = levels[row] == 0 ? 0 : out[done + --values];
    }
  }
}

}  // namespace

bool NumberChunk::CanRead(const FieldRequest& request,
                          const parquet::ColumnDescriptor& column) {
  const StoredField& field = *request.field;
  if (field.path.size() > 1 || column.max_repetition_level() > 0 ||
      request.type != field.type) {
    return false;
  }
  const std::string& type = field.arrow_type;
  switch (column.physical_type()) {
    case parquet::Type::INT32:
      return type == "int32" || type == "uint32";
    case parquet::Type::INT64:
      return type == "int64" || type == "uint64";
    case parquet::Type::FLOAT:
      return type == "float";
    case parquet::Type::DOUBLE:
      return type == "double";
    default:
      return false;
  }
}

NumberChunk::NumberChunk(const parquet::ColumnDescriptor& column, DataType type,
                         std::unique_ptr<parquet::PageReader> pages,
                         arrow::MemoryPool* pool)
    : column_(column),
      type_(type),
      value_bytes_(static_cast<int64_t>(DataTypeSize(type))),
      pages_(std::move(pages)),
      pool_(pool) {}

arrow::Result<StoredValues> NumberChunk::Read(int64_t rows) {
  BEGIN_PARQUET_CATCH_EXCEPTIONS
  StoredValues values{.type = type_, .count = rows};
  const auto runs = std::make_shared<NumberRuns>(value_bytes_);
  while (runs->count() < rows) {
    const int64_t wanted = rows - runs->count();
    if (library_ != nullptr) {
      TakeFromLibrary(wanted, *runs, values.is_null);
    } else if (values_left_ > 0) {
      TakeFromPage(std::min(wanted, values_left_), *runs);
    } else {
      ReadPage();
    }
  }
  values.encoded = runs.get();
  values.memory = runs;
  return values;
  END_PARQUET_CATCH_EXCEPTIONS
}

void NumberChunk::ReadPage() {
  PagePtr page = pages_->NextPage();
  if (page == nullptr) ThrowTooFewValues();
  // A page is held until its rows are in batches, beside the pages after it.
  constexpr int64_t kLargestPage = 8 << 20;
  if (page->size() <= kLargestPage &&
      (page->type() == parquet::PageType::DICTIONARY_PAGE
           ? BeginDictionary(*page)
           : BeginDataPage(*page))) {
    return;
  }
  page_ = nullptr;
  library_ = parquet::ColumnReader::Make(
      &column_,
      std::make_unique<ResumedPages>(std::move(dictionary_), std::move(page),
                                     std::move(pages_)),
      pool_);
}

bool NumberChunk::BeginDictionary(const parquet::Page& page) {
  const auto& head = static_cast<const parquet::DictionaryPage&>(page);
  if (dictionary_ != nullptr ||
      page.size() != head.num_values() * value_bytes_ ||
      (head.encoding() != parquet::Encoding::PLAIN &&
       head.encoding() != parquet::Encoding::PLAIN_DICTIONARY)) {
    return false;
  }
  dictionary_ = std::make_shared<parquet::DictionaryPage>(
      KeepPage(*pages_, page, pool_), head.num_values(), head.encoding());
  return true;
}

bool NumberChunk::BeginDataPage(const parquet::Page& page) {
  const auto& head = static_cast<const parquet::DataPage&>(page);
  const bool is_nullable = column_.max_definition_level() > 0;
  page_ = KeepPage(*pages_, page, pool_);
  std::string_view rest = BytesOf(*page_);
  uint32_t level_bytes = 0;
  if (page.type() == parquet::PageType::DATA_PAGE_V2) {
    const auto& v2 = static_cast<const parquet::DataPageV2&>(page);
    if (v2.repetition_levels_byte_length() != 0) return false;
    level_bytes = v2.definition_levels_byte_length();
  } else if (is_nullable) {
    const auto& v1 = static_cast<const parquet::DataPageV1&>(page);
    if (v1.definition_level_encoding() != parquet::Encoding::RLE ||
        rest.size() < sizeof(level_bytes)) {
      return false;
    }
    std::memcpy(&level_bytes, rest.data(), sizeof(level_bytes));
    rest.remove_prefix(sizeof(level_bytes));
  }
  if (level_bytes > rest.size() ||
      (is_nullable &&
       !AreAllDefined(rest.substr(0, level_bytes), head.num_values()))) {
    return false;
  }
  rest.remove_prefix(level_bytes);

  is_plain_ = head.encoding() == parquet::Encoding::PLAIN;
  if (is_plain_) {
    if (std::ssize(rest) < head.num_values() * value_bytes_) return false;
  } else {
    if ((head.encoding() != parquet::Encoding::RLE_DICTIONARY &&
         head.encoding() != parquet::Encoding::PLAIN_DICTIONARY) ||
        dictionary_ == nullptr || rest.empty()) {
      return false;
    }
    index_bits_ = static_cast<uint8_t>(rest[0]);
    if (index_bits_ > 32) return false;
    rest.remove_prefix(1);
    run_ = {};
    taken_of_run_ = 0;
  }
  bytes_left_ = rest;
  values_left_ = head.num_values();
  return true;
}

void NumberChunk::TakeFromPage(int64_t count, NumberRuns& out) {
  values_left_ -= count;
  out.Keep(page_);
  if (is_plain_) {
    out.AddPlain(bytes_left_.data(), count);
    bytes_left_.remove_prefix(count * value_bytes_);
    return;
  }
  out.Keep(dictionary_);
  const std::string_view dictionary = BytesOf(*dictionary_->buffer());
  while (count > 0) {
    if (taken_of_run_ == run_.count) BeginRun(out);
    const int64_t taken = std::min(count, run_.count - taken_of_run_);
    if (run_.packed != nullptr) {
      out.AddPacked(dictionary, run_.packed, index_bits_, taken_of_run_, taken);
    } else {
      out.AddRepeated(dictionary, run_.value, taken);
    }
    taken_of_run_ += taken;
    count -= taken;
  }
}

void NumberChunk::BeginRun(NumberRuns& out) {
  run_ = TakeHybridRun(bytes_left_, index_bits_);
  taken_of_run_ = 0;
  if (run_.count == 0) ThrowTooFewValues();
  if (run_.packed == nullptr || bytes_left_.size() >= NumberRuns::kPadding)
    return;
  // The page ends too soon after this run, so its rest is copied.
  std::string rest(run_.packed, bytes_left_.data() + bytes_left_.size());
  const size_t left = bytes_left_.size();
  const size_t run_bytes = rest.size() - left;
  page_ = arrow::Buffer::FromString(
      std::move(rest.append(NumberRuns::kPadding, 0)));
  run_.packed = page_->data_as<char>();
  bytes_left_ = BytesOf(*page_).substr(run_bytes, left);
  out.Keep(page_);
}

void NumberChunk::TakeFromLibrary(int64_t count, NumberRuns& out,
                                  std::vector<uint8_t>& is_null) {
  PARQUET_ASSIGN_OR_THROW(const std::shared_ptr<arrow::Buffer> values,
                          arrow::AllocateBuffer(count * value_bytes_, pool_));
  auto* read = &ReadWithLibrary<parquet::DoubleType>;
  if (column_.physical_type() == parquet::Type::INT32) {
    read = &ReadWithLibrary<parquet::Int32Type>;
  } else if (column_.physical_type() == parquet::Type::INT64) {
    read = &ReadWithLibrary<parquet::Int64Type>;
  } else if (column_.physical_type() == parquet::Type::FLOAT) {
    read = &ReadWithLibrary<parquet::FloatType>;
  }
  read(*library_, values->mutable_data(), out.count(), count, is_null);
  out.AddPlain(values->data_as<char>(), count);
  out.Keep(values);
}

}  // namespace stoker::internal
