// What the readers of Parquet and of Arrow's own files share: the bytes, a
// limit on memory, errors, and the size of batches.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_BATCH_READER_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_BATCH_READER_H_

#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "data_workers/readers/formats/columnar/columnar_file.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// A file's bytes as Arrow wants them, and the memory that is decoded from them.
// It must outlive whatever comes from its pool.
class BytesForArrow : public arrow::io::RandomAccessFile {
 public:
  BytesForArrow(ReadBytes read, int64_t size, int64_t memory_limit);

  arrow::MemoryPool* pool() { return &capped_; }
  // Runs Arrow's code. If a read fails in it, the result is that read's own
  // error. Any other error or exception is taken for damage to the file.
  absl::Status Run(absl::FunctionRef<arrow::Status()> work);

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Seek(int64_t position) override;
  arrow::Result<int64_t> Read(int64_t count, void* out) override;
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override;
  using arrow::io::RandomAccessFile::ReadAsync;
  using arrow::io::RandomAccessFile::ReadAt;
  arrow::Result<int64_t> ReadAt(int64_t offset, int64_t count,
                                bool may_be_short, void* out) override;
  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(
      int64_t offset, int64_t count, bool may_be_short) override;
  // It reads on the calling thread, which the source can stop.
  arrow::Future<std::shared_ptr<arrow::Buffer>> ReadAsync(
      const arrow::io::IOContext& context, int64_t offset, int64_t count,
      bool may_be_short) override;

 private:
  // How many of `count` bytes the file has from `offset` on.
  arrow::Result<int64_t> Available(int64_t offset, int64_t count,
                                   bool may_be_short) const;

  const ReadBytes read_;
  const int64_t size_;
  int64_t position_ = 0;
  arrow::ProxyMemoryPool counted_;
  arrow::CappedMemoryPool capped_;
  Mutex mutex_;
  absl::Status read_error_ ABSL_GUARDED_BY(mutex_);
};

// The bytes of a file whose footer is to be read.
std::shared_ptr<BytesForArrow> BytesForFooter(const ReadBytes& read,
                                              int64_t size);

// Call it before columns are decoded on Arrow's threads. Arrow's tracing uses
// statics for a moment after each task has returned, which the exit destroys.
void AwaitArrowThreadsAtExit();

// Takes record batches from a subclass, and sizes each by the one before.
class BatchReader : public RowGroupReader {
 public:
  absl::StatusOr<int64_t> Next(std::vector<StoredValues>& values) final;

 protected:
  // Until a batch has shown otherwise, a dictionary's strings may be long.
  static constexpr int64_t kRowsOfUnknownSize = 64;

  // The row group takes `stored_bytes` of a file of `file_size`.
  BatchReader(RowGroupRequest request, int64_t file_size, int64_t stored_bytes);

  const RowGroupRequest& request() const { return request_; }
  const std::shared_ptr<BytesForArrow>& bytes() const { return bytes_; }
  // How many rows of that size make a batch.
  int64_t RowsThatFit(double row_bytes) const;

  // Returns up to `rows` rows but at least one, or null at the end. For the
  // first batch `rows` is 0, and the subclass chooses. It returns no more than
  // fit by the mean size that the file states, as small rows may precede large.
  virtual arrow::Result<std::shared_ptr<arrow::RecordBatch>> ReadBatch(
      int64_t rows) = 0;
  // Sets the values of the requested fields that the batch just read leaves
  // out.
  virtual arrow::Status ReadOtherFields(
      int64_t /*rows*/, std::span<std::optional<StoredValues>> /*values*/) {
    return arrow::Status::OK();
  }

 private:
  const RowGroupRequest request_;
  const std::shared_ptr<BytesForArrow> bytes_;
  int64_t next_rows_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_BATCH_READER_H_
