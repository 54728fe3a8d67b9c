// Reads Arrow's own files with Apache's library: the IPC file, which is also
// called Feather, and the IPC stream, which has no footer.

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "data_workers/readers/arrow_module/batch_reader.h"
#include "data_workers/readers/arrow_module/fields.h"
#include "workspace/base/errors.h"
#include "workspace/base/export.h"

namespace stoker::internal {
namespace {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

constexpr std::string_view kIpcFileMark = "ARROW1";
// The footer's size and the mark end a file.
constexpr int64_t kIpcTrailerBytes = 4 + kIpcFileMark.size();

// All columns are read if `fields` is empty.
arrow::ipc::IpcReadOptions IpcOptions(BytesForArrow& bytes,
                                      std::span<const FieldRequest> fields) {
  std::set<int> columns;
  for (const FieldRequest& request : fields) {
    columns.insert(request.field->column);
  }
  arrow::ipc::IpcReadOptions options;
  options.memory_pool = bytes.pool();
  options.included_fields.assign(columns.begin(), columns.end());
  options.use_threads = false;
  options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
  return options;
}

bool HasDictionary(const arrow::ArrayData& array) {
  return array.dictionary != nullptr ||
         std::ranges::any_of(array.child_data, [](const auto& child) {
           return HasDictionary(*child);
         });
}

// Gives out the stored record batches in slices.
class IpcReader : public BatchReader {
 protected:
  using BatchReader::BatchReader;

  // Returns null at the end.
  virtual arrow::Result<BatchPtr> ReadStoredBatch() = 0;

 private:
  arrow::Result<BatchPtr> ReadBatch(int64_t rows) override {
    while (stored_ == nullptr || next_row_ == stored_->num_rows()) {
      stored_.reset();
      next_row_ = 0;
      ARROW_ASSIGN_OR_RAISE(stored_, ReadStoredBatch());
      if (stored_ == nullptr) return nullptr;
      // The offsets come straight from the file.
      ARROW_RETURN_NOT_OK(stored_->ValidateFull());
      most_rows_ = MostRows();
    }
    if (rows == 0) rows = most_rows_.value_or(kRowsOfUnknownSize);
    BatchPtr slice =
        stored_->Slice(next_row_, std::min(rows, most_rows_.value_or(rows)));
    next_row_ += slice->num_rows();
    return slice;
  }

  // How many rows of `stored_` fit a batch, if its size tells that.
  std::optional<int64_t> MostRows() const {
    for (const auto& column : stored_->column_data()) {
      if (HasDictionary(*column)) return std::nullopt;
    }
    return RowsThatFit(
        static_cast<double>(arrow::util::TotalBufferSize(*stored_)) /
        static_cast<double>(std::max<int64_t>(stored_->num_rows(), 1)));
  }

  BatchPtr stored_;
  int64_t next_row_ = 0;
  std::optional<int64_t> most_rows_;
};

class IpcStreamReader : public IpcReader {
 public:
  IpcStreamReader(RowGroupRequest request, int64_t size)
      : IpcReader(std::move(request), size, size) {}

 private:
  arrow::Result<BatchPtr> ReadStoredBatch() override {
    if (stream_ == nullptr) {
      ARROW_ASSIGN_OR_RAISE(
          stream_, arrow::ipc::RecordBatchStreamReader::Open(
                       bytes(), IpcOptions(*bytes(), request().fields)));
    }
    arrow::Result<BatchPtr> batch = stream_->Next();
    const bool is_at_end = *bytes()->Tell() == *bytes()->GetSize();
    if (!batch.ok() && is_at_end && !batch.status().IsOutOfMemory()) {
      return batch.status().WithMessage("the file is cut short or damaged: ",
                                        batch.status().message());
    }
    if (batch.ok() && *batch == nullptr && !is_at_end) {
      return arrow::Status::Invalid("more bytes follow the stream's end mark");
    }
    return batch;
  }

  std::shared_ptr<arrow::ipc::RecordBatchStreamReader> stream_;
};

class IpcStream : public ColumnarFile {
 public:
  arrow::Status ReadSchema(const std::shared_ptr<BytesForArrow>& bytes) {
    ARROW_ASSIGN_OR_RAISE(const auto stream,
                          arrow::ipc::RecordBatchStreamReader::Open(
                              bytes, IpcOptions(*bytes, {})));
    fields = LeavesOf(*stream->schema());
    groups.push_back({.bytes = *bytes->GetSize(), .first_row = 0});
    footer_bytes = *bytes->Tell();
    return arrow::Status::OK();
  }

  std::vector<ByteRange> RangesOf(
      int /*group*/, std::span<const FieldRequest> /*wanted*/) const override {
    return {{0, groups[0].bytes}};
  }

  absl::StatusOr<std::unique_ptr<RowGroupReader>> Open(
      int /*group*/, RowGroupRequest request) const override {
    return std::make_unique<IpcStreamReader>(std::move(request),
                                             groups[0].bytes);
  }
};

class IpcFileReader : public IpcReader {
 public:
  IpcFileReader(RowGroupRequest request, int64_t file_size,
                const RowGroup& group, int end_batch)
      : IpcReader(std::move(request), file_size, group.bytes),
        next_batch_(group.first_batch),
        end_batch_(end_batch) {}

 private:
  arrow::Result<BatchPtr> ReadStoredBatch() override {
    if (next_batch_ == end_batch_) return nullptr;
    if (file_ == nullptr) {
      ARROW_ASSIGN_OR_RAISE(
          file_, arrow::ipc::RecordBatchFileReader::Open(
                     bytes(), IpcOptions(*bytes(), request().fields)));
    }
    return file_->ReadRecordBatch(next_batch_++);
  }

  int next_batch_;
  const int end_batch_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
};

// Finds the record batches in the footer's FlatBuffer, since Arrow does not
// tell where they lie. They are the fourth field of its root table. What lies
// outside the footer reads as 0.
std::vector<ByteRange> RangesOfBatches(std::string_view footer, int count) {
  const auto at = [&](int64_t offset, auto value) -> int64_t {
    if (offset >= 0 && offset + sizeof(value) <= footer.size()) {
      std::memcpy(&value, footer.data() + offset, sizeof(value));
    }
    return value;
  };
  const int64_t table = at(0, uint32_t{});
  const int64_t field_offsets = table - at(table, int32_t{});
  const int64_t field = table + at(field_offsets + 10, uint16_t{});
  int64_t block = field + at(field, uint32_t{}) + 4;
  std::vector<ByteRange> ranges(count);
  for (ByteRange& range : ranges) {
    constexpr int64_t kMostBodyBytes = int64_t{1} << 48;
    range.offset = at(block, int64_t{});
    range.size =
        at(block + 8, int32_t{}) +
        std::clamp<int64_t>(at(block + 16, int64_t{}), 0, kMostBodyBytes);
    block += 24;
  }
  return ranges;
}

class IpcFile : public ColumnarFile {
 public:
  explicit IpcFile(int64_t size) : size_(size) {}

  arrow::Status ReadFooter(const std::shared_ptr<BytesForArrow>& bytes) {
    ARROW_ASSIGN_OR_RAISE(
        const auto file,
        arrow::ipc::RecordBatchFileReader::Open(bytes, IpcOptions(*bytes, {})));
    fields = LeavesOf(*file->schema());
    columns_ = file->schema()->num_fields();
    batches_ = file->num_record_batches();
    int32_t stated = 0;
    ARROW_RETURN_NOT_OK(
        bytes->ReadAt(size_ - kIpcTrailerBytes, 4, false, &stated));
    footer_bytes = stated + kIpcTrailerBytes;
    ARROW_ASSIGN_OR_RAISE(
        const auto footer,
        bytes->ReadAt(size_ - footer_bytes, footer_bytes, false));
    footer_ = footer->ToString();
    return GroupBatches(RangesOfBatches(footer_, batches_));
  }

  // With only some of the columns, Arrow reads just their parts of each batch.
  std::vector<ByteRange> RangesOf(
      int group, std::span<const FieldRequest> wanted) const override {
    std::set<int> columns;
    for (const FieldRequest& request : wanted) {
      columns.insert(request.field->column);
    }
    if (std::ssize(columns) < columns_) return {};
    return {ranges_[group]};
  }

  absl::StatusOr<std::unique_ptr<RowGroupReader>> Open(
      int group, RowGroupRequest request) const override {
    // Arrow's reader wants the footer again.
    request.read = [this, read = std::move(request.read)](int64_t offset,
                                                          std::span<char> out) {
      if (offset < size_ - footer_bytes) return read(offset, out);
      footer_.copy(out.data(), out.size(), offset - (size_ - footer_bytes));
      return absl::OkStatus();
    };
    const int end = group + 1 < std::ssize(groups)
                        ? groups[group + 1].first_batch
                        : batches_;
    return std::make_unique<IpcFileReader>(std::move(request), size_,
                                           groups[group], end);
  }

 private:
  // Each group's reader parses the footer and reads the dictionaries, so small
  // batches are joined.
  arrow::Status GroupBatches(const std::vector<ByteRange>& batches) {
    constexpr int64_t kLeastGroupBytes = 4 << 20;
    for (int i = 0; i < batches_; ++i) {
      const ByteRange& batch = batches[i];
      if (batch.offset < 0 || batch.size < 0 ||
          batch.size > size_ - batch.offset) {
        return arrow::Status::Invalid("a batch lies beyond the file's end");
      }
      if (i == 0 || groups.back().bytes >= kLeastGroupBytes) {
        groups.push_back(
            {.first_row = i == 0 ? 0 : RowGroup::kUnknown, .first_batch = i});
        ranges_.push_back(batch);
      }
      groups.back().bytes += batch.size;
      ByteRange& range = ranges_.back();
      range.size = std::max(range.size, batch.end() - range.offset);
    }
    return arrow::Status::OK();
  }

  const int64_t size_;
  int columns_ = 0;
  int batches_ = 0;
  std::string footer_;             // With the trailer.
  std::vector<ByteRange> ranges_;  // One for each group.
};

absl::StatusOr<ColumnarFilePtr> OpenIpc(const ReadBytes& read, int64_t size) {
  std::string mark(kIpcFileMark.size(), '\0');
  if (size < std::ssize(mark)) {
    return absl::DataLossError("the file is cut short");
  }
  const auto bytes = BytesForFooter(read, size);
  STOKER_RETURN_IF_ERROR(read(0, mark));
  if (mark.starts_with("FEA1")) {
    return absl::UnimplementedError(
        "it is in version 1 of Feather; write it again in version 2");
  }
  if (mark != kIpcFileMark) {
    auto stream = std::make_shared<IpcStream>();
    const absl::Status status =
        bytes->Run([&] { return stream->ReadSchema(bytes); });
    if (status.ok()) return stream;
    return absl::IsDataLoss(status)
               ? Annotate(status, "it is cut short, or is not an Arrow file")
               : status;
  }
  STOKER_RETURN_IF_ERROR(read(size - std::ssize(mark), mark));
  if (mark != kIpcFileMark) {
    return absl::DataLossError("the file is cut short: it has no footer");
  }
  auto file = std::make_shared<IpcFile>(size);
  STOKER_RETURN_IF_ERROR(bytes->Run([&] { return file->ReadFooter(bytes); }));
  return file;
}

}  // namespace

extern "C" STOKER_EXPORT void StokerOpenIpc(
    const ReadBytes& read, int64_t size,
    absl::StatusOr<ColumnarFilePtr>* file) {
  *file = OpenIpc(read, size);
}

}  // namespace stoker::internal
