// Reads the rows of array files as a data set, with random access.

#include <algorithm>
#include <cstring>
#include <utility>

#include "data_workers/readers/records/arrays.h"
#include "data_workers/readers/records/record_numbering.h"
#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"
#include "workspace/tensor/host_memory.h"

namespace stoker::internal {
namespace {

// Linux allows a process about 65,000 mappings.
constexpr int kMostMappedFiles = 8192;

// Copies a row of an array whose first axis varies fastest.
void GatherColumnMajor(const StoredArray& array, const char* content,
                       int64_t row, std::span<char> out) {
  const auto width = static_cast<int64_t>(DataTypeSize(array.type));
  const size_t rank = array.shape.size();
  Shape strides(rank, width);
  for (size_t axis = 1; axis < rank; ++axis) {
    strides[axis] = strides[axis - 1] * array.shape[axis - 1];
  }
  Shape place(rank, 0);
  int64_t from = array.offset + row * width;
  for (size_t at = 0; at < out.size(); at += width) {
    std::memcpy(out.data() + at, content + from, width);
    for (size_t axis = rank - 1; axis > 0; --axis) {
      from += strides[axis];
      if (++place[axis] < array.shape[axis]) break;
      from -= strides[axis] * std::exchange(place[axis], 0);
    }
  }
}

class ArrayDataset : public Dataset {
 public:
  explicit ArrayDataset(ArrayFiles arrays)
      : arrays_(std::move(arrays)), contents_(arrays_.headers.size()) {}

  absl::Status Load(ArrayAccess access) {
    const FileSet& files = *arrays_.files;
    for (int file = 0; file < files.count(); ++file) {
      STOKER_RETURN_IF_ERROR(
          Annotate(LoadFile(file, access), files.path(file)));
      numbering_.AddFile(arrays_.headers[file].arrays[0].shape[0]);
    }
    STOKER_ASSIGN_OR_RETURN(const uint64_t data, files.Fingerprint());
    fingerprint_ = HashBytes(arrays_.ValuesKey(), data);
    return absl::OkStatus();
  }

  int64_t size() const override { return numbering_.size(); }
  uint64_t fingerprint() const override { return fingerprint_; }

  std::vector<std::string> blobs() const override {
    return ArrayNames(arrays_.blobs);
  }

  std::string Describe(int64_t record) const override {
    if (!numbering_.Has(record)) return Dataset::Describe(record);
    const int file = numbering_.FileOf(record);
    return Cat(arrays_.files->path(file), ", row ",
               record - numbering_.first(file));
  }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    STOKER_RETURN_IF_ERROR(numbering_.Check(records));
    const StageTimer timer(Stage::kRead);
    for (size_t blob = 0; blob < arrays_.blobs.size(); ++blob) {
      const StoredArray& first = arrays_.blobs[blob];
      Shape shape = first.shape;
      shape[0] = std::ssize(records);
      STOKER_ASSIGN_OR_RETURN(
          Tensor * tensor,
          out.TryAllocate(first.name, first.blob_type(), shape));
      if (tensor->num_bytes() == 0) continue;
      STOKER_RETURN_IF_ERROR(Gather(
          ctx, blob, records, static_cast<char*>(tensor->mutable_data())));
    }
    return absl::OkStatus();
  }

 private:
  struct Content {
    // The content in `mapped` or `held`. If it is null, rows are read from the
    // file.
    const char* data = nullptr;
    Buffer mapped;
    std::string held;
  };

  absl::Status LoadFile(int file, ArrayAccess access) {
    const FileSet& files = *arrays_.files;
    const ArrayHeader& header = arrays_.headers[file];
    Content& content = contents_[file];
    STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
    if (stream->is_plain() && access != ArrayAccess::kHold) {
      STOKER_RETURN_IF_ERROR(CheckContentSize(header, files.info(file).size));
      if (access == ArrayAccess::kMap && file < kMostMappedFiles) {
        STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<const File> opened,
                                files.Open(file));
        content.mapped = opened->Map(header.content_size).value_or(Buffer());
        content.data = static_cast<const char*>(content.mapped.data());
      }
      // A row in column-major order is scattered over the whole file.
      if (content.data != nullptr || !header.arrays[0].column_major) {
        return absl::OkStatus();
      }
    }
    STOKER_ASSIGN_OR_RETURN(content.held, LoadContent(files, file, header));
    content.data = content.held.data();
    return absl::OkStatus();
  }

  absl::Status Gather(FetchContext& ctx, size_t blob,
                      std::span<const int64_t> records, char* out) const {
    const int64_t out_bytes = arrays_.blobs[blob].blob_row_bytes();
    while (!records.empty()) {
      const int file = numbering_.FileOf(records[0]);
      const std::span<const int64_t> own =
          numbering_.TakeLeadingInFile(file, records);
      const StoredArray& array = arrays_.headers[file].arrays[blob];
      const std::string& path = arrays_.files->path(file);
      ctx.SetNote(path);
      if (contents_[file].data != nullptr) {
        CountStageBytes(Stage::kRead, std::ssize(own) * array.row_bytes());
      }
      if (contents_[file].data != nullptr && !array.column_major) {
        GatherInPlace(file, array, own, out);
      } else {
        STOKER_RETURN_IF_ERROR(
            Annotate(GatherByCopies(file, array, own, out), path));
      }
      out += std::ssize(own) * out_bytes;
    }
    return absl::OkStatus();
  }

  // Gathers rows that lie contiguously in memory. Consecutive rows take one
  // copy.
  void GatherInPlace(int file, const StoredArray& array,
                     std::span<const int64_t> records, char* out) const {
    constexpr size_t kRowsAhead = 4;
    const auto row_bytes = static_cast<size_t>(array.row_bytes());
    const int64_t out_bytes = array.blob_row_bytes();
    const char* const rows = contents_[file].data + array.offset;
    const auto row = [&, first = numbering_.first(file)](size_t i) {
      return rows + (records[i] - first) * row_bytes;
    };
    for (size_t i = 0, end = 0; i < records.size(); i = end) {
      end = EndOfConsecutive(records, i);
      array.CopyToBlob(
          {row(i), (end - i) * row_bytes}, out + i * out_bytes,
          i + kRowsAhead < records.size() ? row(i + kRowsAhead) : nullptr);
    }
  }

  // Gathers rows that are in column-major order, or must be read from the file.
  // Consecutive rows take one read.
  absl::Status GatherByCopies(int file, const StoredArray& array,
                              std::span<const int64_t> records,
                              char* out) const {
    thread_local std::vector<char> staging;
    const int64_t row_bytes = array.row_bytes();
    for (size_t i = 0, end = 0; i < records.size(); i = end) {
      end = array.column_major ? i + 1 : EndOfConsecutive(records, i);
      char* const place = out + i * array.blob_row_bytes();
      std::span stored(place, (end - i) * row_bytes);
      if (array.normalization) {
        staging.resize(std::max(staging.size(), stored.size()));
        stored = {staging.data(), stored.size()};
      }
      const int64_t row = records[i] - numbering_.first(file);
      if (array.column_major) {
        GatherColumnMajor(array, contents_[file].data, row, stored);
      } else {
        STOKER_RETURN_IF_ERROR(
            arrays_.files->Read(file, array.offset + row * row_bytes, stored));
      }
      array.CopyToBlob(stored, place);
    }
    return absl::OkStatus();
  }

  const ArrayFiles arrays_;
  std::vector<Content> contents_;
  RecordNumbering numbering_;
  uint64_t fingerprint_ = 0;
};

}  // namespace

absl::StatusOr<DatasetPtr> IndexArrays(ArrayFiles arrays, ArrayAccess access) {
  auto dataset = std::make_shared<ArrayDataset>(std::move(arrays));
  STOKER_RETURN_IF_ERROR(dataset->Load(access));
  return dataset;
}

}  // namespace stoker::internal
