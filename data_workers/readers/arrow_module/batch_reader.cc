#include "data_workers/readers/arrow_module/batch_reader.h"

#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/util/future.h>
#include <arrow/util/thread_pool.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <new>
#include <tuple>
#include <utility>

#include "data_workers/readers/arrow_module/fields.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Each row also costs a RawRecord.
constexpr int64_t kMostBatchRows = 1 << 14;

int64_t DecodedBytes(const StoredValues& values) {
  int64_t bytes = 0;
  for (const StoredValues::Lists& level : values.lists) {
    bytes += 8 * std::ssize(level.offsets);
  }
  if (values.type != DataType::kBytes) {
    return bytes +
           values.count * static_cast<int64_t>(DataTypeSize(values.type));
  }
  return bytes + 8 * values.count + values.string_offsets.back() -
         values.string_offsets.front();
}

}  // namespace

BytesForArrow::BytesForArrow(ReadBytes read, int64_t size, int64_t memory_limit)
    : read_(std::move(read)),
      size_(size),
      counted_(arrow::default_memory_pool()),
      capped_(&counted_, memory_limit) {}

absl::Status BytesForArrow::Run(absl::FunctionRef<arrow::Status()> work) {
  arrow::Status status;
  try {
    status = work();
  } catch (const std::bad_alloc&) {
    return CurrentExceptionStatus();
  } catch (const std::exception& error) {
    status = arrow::Status::IOError(error.what());
  }
  if (status.ok()) return absl::OkStatus();
  const MutexLock lock(mutex_);
  if (!read_error_.ok()) return read_error_;
  // Arrow's messages may have several lines.
  std::string message = status.message();
  std::ranges::replace(message, '\n', ' ');
  if (status.IsOutOfMemory() ||
      message.find("Out of memory") != std::string::npos) {
    return absl::ResourceExhaustedError(
        Cat("decoding it takes too much memory; if it is sound, raise "
            "max_record_bytes (",
            message, ")"));
  }
  return status.IsNotImplemented() ? absl::UnimplementedError(message)
                                   : absl::DataLossError(message);
}

arrow::Status BytesForArrow::Seek(int64_t position) {
  position_ = position;
  return arrow::Status::OK();
}

arrow::Result<int64_t> BytesForArrow::Read(int64_t count, void* out) {
  ARROW_ASSIGN_OR_RAISE(count, ReadAt(position_, count, true, out));
  position_ += count;
  return count;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> BytesForArrow::Read(
    int64_t count) {
  ARROW_ASSIGN_OR_RAISE(auto buffer, ReadAt(position_, count, true));
  position_ += buffer->size();
  return buffer;
}

arrow::Result<int64_t> BytesForArrow::Available(int64_t offset, int64_t count,
                                                bool may_be_short) const {
  if (offset < 0 || count < 0 || offset > size_ ||
      (count > size_ - offset && !may_be_short)) {
    return arrow::Status::IOError(
        "the file is cut short or damaged: it refers to bytes that it lacks");
  }
  return std::min(count, size_ - offset);
}

arrow::Result<int64_t> BytesForArrow::ReadAt(int64_t offset, int64_t count,
                                             bool may_be_short, void* out) {
  ARROW_ASSIGN_OR_RAISE(count, Available(offset, count, may_be_short));
  if (count == 0) return 0;
  const absl::Status status =
      read_(offset, {static_cast<char*>(out), static_cast<size_t>(count)});
  if (status.ok()) return count;
  const MutexLock lock(mutex_);
  read_error_.Update(status);
  return arrow::Status::IOError("a read failed");
}

arrow::Result<std::shared_ptr<arrow::Buffer>> BytesForArrow::ReadAt(
    int64_t offset, int64_t count, bool may_be_short) {
  ARROW_ASSIGN_OR_RAISE(count, Available(offset, count, may_be_short));
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                        arrow::AllocateBuffer(count, pool()));
  ARROW_RETURN_NOT_OK(ReadAt(offset, count, false, buffer->mutable_data()));
  return buffer;
}

arrow::Future<std::shared_ptr<arrow::Buffer>> BytesForArrow::ReadAsync(
    const arrow::io::IOContext& /*context*/, int64_t offset, int64_t count,
    bool may_be_short) {
  return arrow::Future<std::shared_ptr<arrow::Buffer>>::MakeFinished(
      ReadAt(offset, count, may_be_short));
}

std::shared_ptr<BytesForArrow> BytesForFooter(const ReadBytes& read,
                                              int64_t size) {
  return std::make_shared<BytesForArrow>(read, size, int64_t{1} << 30);
}

void AwaitArrowThreadsAtExit() {
  [[maybe_unused]] static const int kRegistered = [] {
    // The first task makes the statics, so the handler runs before their end.
    std::ignore = arrow::internal::GetCpuThreadPool()->Spawn([] {});
    return std::atexit([] {
      auto& pool = *arrow::internal::GetCpuThreadPool();
      if (!pool.OwnsThisThread()) pool.WaitForIdle();
    });
  }();
}

BatchReader::BatchReader(RowGroupRequest request, int64_t file_size,
                         int64_t stored_bytes)
    : request_(std::move(request)),
      bytes_(std::make_shared<BytesForArrow>(
          request_.read, file_size, request_.memory_limit + 4 * stored_bytes)) {
}

int64_t BatchReader::RowsThatFit(double row_bytes) const {
  return static_cast<int64_t>(std::clamp<double>(
      static_cast<double>(request_.batch_bytes) / std::max(row_bytes, 1.0), 1,
      kMostBatchRows));
}

absl::StatusOr<int64_t> BatchReader::Next(std::vector<StoredValues>& values) {
  // The array goes first, as it gives its memory back to the pool.
  struct Kept {
    std::shared_ptr<BytesForArrow> pool;
    std::shared_ptr<const void> array;
  };
  values.clear();
  std::shared_ptr<arrow::RecordBatch> batch;
  STOKER_RETURN_IF_ERROR(
      bytes_->Run([&] { return ReadBatch(next_rows_).Value(&batch); }));
  if (batch == nullptr) return 0;
  std::vector<std::optional<StoredValues>> read(request_.fields.size());
  STOKER_RETURN_IF_ERROR(
      bytes_->Run([&] { return ReadOtherFields(batch->num_rows(), read); }));
  double decoded = 0;
  for (size_t i = 0; i < read.size(); ++i) {
    const FieldRequest& field = request_.fields[i];
    const absl::Status status = bytes_->Run([&] {
      if (read[i].has_value()) return arrow::Status::OK();
      return ValuesOfField(*batch, field, bytes_->pool()).Value(&read[i]);
    });
    if (!status.ok()) {
      return Annotate(status, "field " + Quoted(field.field->name));
    }
    StoredValues& one = values.emplace_back(*std::move(read[i]));
    one.memory = std::make_shared<Kept>(Kept{bytes_, std::move(one.memory)});
    decoded += static_cast<double>(DecodedBytes(one));
  }
  // A few rows say little about the size of many.
  next_rows_ =
      std::min(RowsThatFit(decoded / static_cast<double>(batch->num_rows())),
               2 * std::max(next_rows_, batch->num_rows()));
  return batch->num_rows();
}

}  // namespace stoker::internal
