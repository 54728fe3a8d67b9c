// Reads the rows of array files as a data set, with random access.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "data_workers/readers/records/arrays.h"
#include "data_workers/readers/records/record_numbering.h"
#include "data_workers/readers/storage/free_memory.h"
#include "data_workers/readers/storage/mapped_copy.h"
#include "data_workers/sampling/prefetch.h"
#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"
#include "workspace/base/process_limits.h"
#include "workspace/tensor/host_memory.h"

namespace stoker::internal {
namespace {

// Linux allows a process about 65,000 mappings.
constexpr int kMostMappedFiles = 8192;

// The most that is gathered between two looks for a stop, besides one row.
constexpr int64_t kGatherStepBytes = 4 << 20;

// Copies pieces of a file end to end. The kernel copies them from the file's
// mapping, and what it cannot copy is read.
class PieceGatherer {
 public:
  // `mapping` may be null.
  PieceGatherer(FetchContext& ctx, FileSet::Reads& reads, int file,
                const char* mapping, char* out)
      : ctx_(ctx), reads_(reads), file_(file), mapping_(mapping), out_(out) {}

  void Add(int64_t offset, size_t size) {
    if (mapping_ == nullptr) return Read(offset, size);
    if (count_ == pieces_.size()) Flush();
    PrefetchRow(mapping_ + offset, 1);  // That never faults.
    pieces_[count_++] = {const_cast<char*>(mapping_ + offset), size};
    bytes_ += size;
  }

  absl::Status Finish() {
    if (count_ > 0) Flush();
    return status_;
  }

 private:
  bool MayGoOn() {
    if (ctx_.cancelled()) status_.Update(ReadingStopped());
    return status_.ok();
  }

  void Read(int64_t offset, size_t size) {
    if (MayGoOn()) status_ = reads_.Read(file_, offset, {out_, size});
    out_ += size;
  }

  void Flush() {
    const std::span pieces(pieces_.data(), std::exchange(count_, 0));
    const std::span out(out_, std::exchange(bytes_, 0));
    if (MayGoOn() && CopyFromMapping(pieces, out)) {
      CountStageBytes(Stage::kRead, std::ssize(out));
      out_ += out.size();
      return;
    }
    for (const iovec& piece : pieces) {
      Read(static_cast<const char*>(piece.iov_base) - mapping_, piece.iov_len);
    }
  }

  FetchContext& ctx_;
  FileSet::Reads& reads_;
  const int file_;
  const char* const mapping_;
  char* out_;
  absl::Status status_;
  // The first `count_` are yet to be copied, and have `bytes_` together.
  std::array<iovec, kMostMappedPieces> pieces_;
  size_t count_ = 0;
  size_t bytes_ = 0;
};

class ArrayDataset : public Dataset {
 public:
  explicit ArrayDataset(ArrayFiles arrays)
      : arrays_(std::move(arrays)), contents_(arrays_.headers.size()) {}

  absl::Status Load(ArrayAccess access) {
    const FileSet& files = *arrays_.files;
    Room room = {kSmallArrayBytes, FreeMemory()};
    // Small remote files are fetched together, as far as the budget goes.
    std::vector<Prefetched> ahead(files.count());
    int64_t left = room.small;
    for (int file = 0; file < files.count(); ++file) {
      const int64_t size = files.info(file).size;
      if (size > left) continue;
      left -= size;
      ahead[file] = files.Prefetch(file, 0, size);
    }
    for (int file = 0; file < files.count(); ++file) {
      const Prefetched own = std::move(ahead[file]);
      STOKER_RETURN_IF_ERROR(LoadFile(file, access, room));
      fetches_rows_ = fetches_rows_ || (files.is_remote(file) &&
                                        contents_[file].data == nullptr);
      numbering_.AddFile(arrays_.headers[file].arrays[0].shape[0]);
    }
    STOKER_ASSIGN_OR_RETURN(const uint64_t data, files.Fingerprint());
    fingerprint_ = HashBytes(arrays_.ValuesKey(), data);
    STOKER_ASSIGN_OR_RETURN(content_digest_, files.ContentDigest());
    return absl::OkStatus();
  }

  int64_t size() const override { return numbering_.size(); }
  uint64_t fingerprint() const override { return fingerprint_; }
  uint64_t content_digest() const override { return content_digest_; }

  std::vector<std::string> blobs() const override {
    return ArrayNames(arrays_.blobs);
  }

  std::string Describe(int64_t record) const override {
    if (!numbering_.Has(record)) return Dataset::Describe(record);
    const int file = numbering_.FileOf(record);
    return Cat(arrays_.files->path(file), ", row ",
               record - numbering_.first(file));
  }

  Prefetched Prefetch(std::span<const int64_t> records) const override {
    if (!fetches_rows_) return nullptr;
    std::vector<Prefetched> runs;
    numbering_.ForEachRun(records, [&](int file, int64_t row, int64_t count) {
      if (contents_[file].data != nullptr) return;
      for (const StoredArray& array : arrays_.headers[file].arrays) {
        runs.push_back(arrays_.files->Prefetch(
            file, array.offset + row * array.row_bytes(),
            count * array.row_bytes()));
      }
    });
    return HoldTogether(std::move(runs));
  }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    STOKER_RETURN_IF_ERROR(numbering_.Check(records));
    const Prefetched prefetched = Prefetch(records);
    const StageTimer timer(Stage::kRead);
    for (size_t blob = 0; blob < arrays_.blobs.size(); ++blob) {
      const StoredArray& first = arrays_.blobs[blob];
      Shape shape = first.shape;
      shape[0] = std::ssize(records);
      STOKER_ASSIGN_OR_RETURN(
          Tensor * tensor,
          out.TryAllocate(first.name, first.blob_type(), shape));
      if (tensor->num_bytes() == 0) continue;
      char* const rows = static_cast<char*>(tensor->mutable_data());
      STOKER_RETURN_IF_ERROR(
          arrays_.files->ReadTogether([&](FileSet::Reads& reads) {
            return Gather(ctx, reads, blob, records, rows);
          }));
    }
    return absl::OkStatus();
  }

 private:
  struct Content {
    // The content in `held`, or in `mapped` if this process may touch that.
    const char* data = nullptr;
    Buffer mapped;
    std::string held;
  };

  // The bytes that are left of kSmallArrayBytes, and of the host's memory.
  struct Room {
    int64_t small;
    int64_t memory;
  };

  absl::Status LoadFile(int file, ArrayAccess access, Room& room) {
    const FileSet& files = *arrays_.files;
    const std::string& path = files.path(file);
    const int64_t size = files.info(file).size;
    const absl::StatusOr<ByteStreamPtr> stream = OpenBytes(files, file);
    STOKER_RETURN_IF_ERROR(Annotate(stream.status(), path));
    const bool is_plain =
        (*stream)->is_plain() && !arrays_.headers[file].is_compressed;
    const bool is_small = is_plain && size <= room.small;
    if (is_small) room.small -= size;
    // Holding a file is only faster, so it must leave most of the memory.
    if (!is_plain ||
        (access == ArrayAccess::kAutomatic && is_small &&
         size < room.memory / 4 && MemoryLimitAllows(4 * size + 1))) {
      access = ArrayAccess::kHold;
    }
    const auto load = [&] {
      if (is_plain) {
        STOKER_RETURN_IF_ERROR(
            Annotate(CheckContentSize(arrays_.headers[file], size), path));
      }
      return Annotate(MapOrHold(file, access, room.memory), path);
    };
    if (is_plain && !is_small) return load();
    STOKER_ASSIGN_OR_RETURN(const uint64_t digest,
                            files.DigestWhile(file, load));
    files.SetDigest(file, digest);
    return absl::OkStatus();
  }

  absl::Status MapOrHold(int file, ArrayAccess access, int64_t& free_memory) {
    const FileSet& files = *arrays_.files;
    ArrayHeader& header = arrays_.headers[file];
    Content& content = contents_[file];
    if ((access == ArrayAccess::kAutomatic || access == ArrayAccess::kMap) &&
        file < kMostMappedFiles) {
      STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<const File> opened,
                              files.Open(file));
      content.mapped = opened->Map(header.content_size).value_or(Buffer());
      if (access == ArrayAccess::kMap) {
        content.data = static_cast<const char*>(content.mapped.data());
      }
    }
    // A row in column-major order is scattered over the whole file.
    if (access != ArrayAccess::kHold &&
        (content.mapped.data() != nullptr ||
         std::ranges::none_of(header.arrays, &StoredArray::column_major))) {
      return absl::OkStatus();
    }
    STOKER_ASSIGN_OR_RETURN(content.held,
                            LoadContent(files, file, header, free_memory));
    free_memory -= std::ssize(content.held);
    content.data = content.held.data();
    return absl::OkStatus();
  }

  absl::Status Gather(FetchContext& ctx, FileSet::Reads& reads, size_t blob,
                      std::span<const int64_t> records, char* out) const {
    const int64_t row_bytes = arrays_.blobs[blob].row_bytes();
    const int64_t out_bytes = arrays_.blobs[blob].blob_row_bytes();
    const size_t step = kGatherStepBytes / row_bytes + 1;
    while (!records.empty()) {
      if (ctx.cancelled()) return ReadingStopped();
      const int file = numbering_.FileOf(records[0]);
      std::span<const int64_t> some =
          records.first(std::min(step, records.size()));
      const std::span<const int64_t> own =
          numbering_.TakeLeadingInFile(file, some);
      records = records.subspan(own.size());
      const StoredArray& array = arrays_.headers[file].arrays[blob];
      const Content& content = contents_[file];
      ctx.SetNote(arrays_.files->path(file));
      if (content.held.empty()) STOKER_RETURN_IF_ERROR(reads.Include(file));
      if (content.data != nullptr) {
        CountStageBytes(Stage::kRead, std::ssize(own) * row_bytes);
      }
      if (content.data != nullptr && !array.column_major) {
        GatherInPlace(file, array, own, out);
      } else {
        STOKER_RETURN_IF_ERROR(
            GatherByCopies(ctx, reads, file, array, own, out));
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

  // Gathers rows that are in column-major order, or are not in memory.
  // Consecutive rows of the other order take one read.
  absl::Status GatherByCopies(FetchContext& ctx, FileSet::Reads& reads,
                              int file, const StoredArray& array,
                              std::span<const int64_t> records,
                              char* out) const {
    thread_local std::vector<char> staging;
    const Content& content = contents_[file];
    const int64_t row_bytes = array.row_bytes();
    const size_t width = DataTypeSize(array.type);
    std::span stored(out, records.size() * row_bytes);
    if (array.normalization) {
      staging.resize(std::max(staging.size(), stored.size()));
      stored = {staging.data(), stored.size()};
    }
    char* next = stored.data();
    PieceGatherer pieces(ctx, reads, file,
                         static_cast<const char*>(content.mapped.data()), next);
    for (size_t i = 0, end = 0; i < records.size(); i = end) {
      end = array.column_major ? i + 1 : EndOfConsecutive(records, i);
      const int64_t row = records[i] - numbering_.first(file);
      if (!array.column_major) {
        pieces.Add(array.offset + row * row_bytes, (end - i) * row_bytes);
      } else if (content.data == nullptr) {
        VisitColumnMajor(array, row,
                         [&](int64_t offset) { pieces.Add(offset, width); });
      } else {
        VisitColumnMajor(array, row, [&](int64_t offset) {
          std::memcpy(next, content.data + offset, width);
          next += width;
        });
      }
    }
    STOKER_RETURN_IF_ERROR(pieces.Finish());
    array.CopyToBlob(stored, out);
    return absl::OkStatus();
  }

  ArrayFiles arrays_;
  std::vector<Content> contents_;
  RecordNumbering numbering_;
  bool fetches_rows_ = false;  // Some file is remote, and is not held.
  uint64_t fingerprint_ = 0;
  uint64_t content_digest_ = 0;
};

}  // namespace

absl::StatusOr<DatasetPtr> IndexArrays(ArrayFiles arrays, ArrayAccess access) {
  auto dataset = std::make_shared<ArrayDataset>(std::move(arrays));
  STOKER_RETURN_IF_ERROR(dataset->Load(access));
  return dataset;
}

}  // namespace stoker::internal
