#include "tests/fuzz/reading.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "data_workers/batching/scratch_chunk.h"
#include "data_workers/workers/call.h"
#include "stoker/sample_json.h"
#include "tests/fuzz/support.h"
#include "workspace/base/errors.h"

namespace stoker::fuzz {
namespace {

class MemoryFile : public File {
 public:
  MemoryFile(std::string_view bytes, size_t longest_read, bool can_map)
      : bytes_(bytes), longest_read_(longest_read), can_map_(can_map) {}

  absl::StatusOr<size_t> Read(int64_t offset,
                              std::span<char> out) const override {
    if (offset < 0) return internal::InvalidArgument("a negative offset");
    if (offset >= std::ssize(bytes_)) return 0;
    return bytes_.copy(out.data(), std::min(out.size(), longest_read_), offset);
  }

  absl::StatusOr<Buffer> Map(int64_t size) const override {
    if (!can_map_) return File::Map(size);
    STOKER_ASSIGN_OR_RETURN(Buffer mapped, Buffer::FromHeap(bytes_.size()));
    bytes_.copy(static_cast<char*>(mapped.data()), bytes_.size());
    return mapped;
  }

 private:
  const std::string_view bytes_;
  const size_t longest_read_;
  const bool can_map_;
};

class MemoryFileSystem : public FileSystem {
 public:
  MemoryFileSystem(Files files, size_t longest_read, bool can_map)
      : files_(std::move(files)),
        longest_read_(longest_read),
        can_map_(can_map) {}

  bool IsLocal(const std::string& /*path*/) const override { return true; }
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    if (path == "d") return FileInfo{.is_folder = true};
    if (!files_.contains(path)) return absl::NotFoundError("no such file");
    return FileInfo{.size = std::ssize(files_.at(path))};
  }

  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    if (folder != "d") return absl::NotFoundError("no such folder");
    std::vector<std::string> names;
    names.reserve(files_.size());
    for (const auto& file : files_) names.push_back(file.first.substr(2));
    return names;
  }

  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    if (!files_.contains(path)) return absl::NotFoundError("no such file");
    return std::make_unique<MemoryFile>(files_.at(path), longest_read_,
                                        can_map_);
  }

 private:
  const Files files_;
  const size_t longest_read_;
  const bool can_map_;
};

// Makes the calls that the data workers would make.
class DirectReader {
 public:
  DirectReader(const DataSource& source, Reading& reading)
      : scratch_(source.blobs(), QuietContext()->pool()), reading_(reading) {
    call_.context = QuietContext().get();
    call_.may_skip = true;
  }

  absl::Status Read(const Dataset& dataset) {
    constexpr int64_t kRun = 3;
    const int64_t size = std::min(dataset.size(), kMostRecords);
    reading_.is_whole = size == dataset.size();
    const auto add = [&](int64_t first, int64_t count) {
      std::vector<int64_t> records(count);
      std::iota(records.begin(), records.end(), first);
      return Add([&](Chunk& out) { return dataset.Read(ctx_, records, out); });
    };
    for (int64_t first = 0; first < size; first += kRun) {
      const int64_t count = std::min(kRun, size - first);
      if (add(first, count).ok()) continue;
      // Images of two sizes cannot share a chunk.
      for (int64_t i = 0; i < count; ++i) {
        STOKER_RETURN_IF_ERROR(add(first + i, 1));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Read(const Stream& stream) {
    const int shards = static_cast<int>(stream.shards().size());
    for (int shard = 0; shard < shards && reading_.is_whole; ++shard) {
      STOKER_RETURN_IF_ERROR(ReadShard(stream, shard));
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kMostRecords = 40;

  absl::Status ReadShard(const Stream& stream, int shard) {
    STOKER_ASSIGN_OR_RETURN(const auto reader,
                            stream.Open(ctx_, shard, std::nullopt));
    for (;;) {
      RecordBlock block;
      absl::Status status = reader->Next(ctx_, block);
      for (RawRecord& record : block.records) {
        reading_.is_whole = streamed_ < kMostRecords;
        if (!reading_.is_whole) return absl::OkStatus();
        record.shard = shard;
        record.id = streamed_++;
        STOKER_RETURN_IF_ERROR(Add([&](Chunk& out) {
          return stream.Parse(ctx_, {&record, 1}, out);
        }));
      }
      if (!status.ok() || block.records.empty()) return status;
    }
  }

  absl::Status Add(absl::FunctionRef<absl::Status(Chunk&)> fill) {
    call_.yields.clear();
    call_.bad_records.clear();
    STOKER_ASSIGN_OR_RETURN(
        internal::OwnedBatch chunk, scratch_.Make([&](Chunk& out) {
          return internal::CallCatching([&] { return fill(out); });
        }));
    Require(chunk != nullptr, "a reader added no blob");
    std::ranges::stable_sort(call_.bad_records, {},
                             &internal::BadRecord::input);
    for (const internal::BadRecord& bad : call_.bad_records) {
      reading_.bad_records += bad.message + "\n";
    }
    STOKER_ASSIGN_OR_RETURN(chunk, WithoutSpareRows(*chunk));
    const Batch batch = internal::BatchData::Adopt(chunk.release());
    // Options may ask for samples that take long to print.
    const auto is_large = [&](const Tensor& tensor) {
      return tensor.type() != DataType::kBytes && !tensor.is_ragged() &&
             tensor.num_values() > 4096 * batch.size();
    };
    if (std::ranges::any_of(batch.tensors(), is_large)) return absl::OkStatus();
    return AppendJsonLines(batch, reading_.samples);
  }

  // A transform that skips a record leaves its row unused.
  absl::StatusOr<internal::OwnedBatch> WithoutSpareRows(
      const internal::BatchData& chunk) {
    return scratch_.Make([&](Chunk& out) {
      for (size_t i = 0; i < chunk.tensors.size(); ++i) {
        const internal::TensorRows rows = {&chunk.tensors[i], 0, chunk.size};
        STOKER_RETURN_IF_ERROR(
            internal::AddRows({&rows, 1}, chunk.batch_pool->names()[i], out));
      }
      return absl::OkStatus();
    });
  }

  internal::Call call_;
  FetchContext ctx_ = internal::FetchAccess::ContextOf(call_);
  internal::ScratchChunk scratch_;
  Reading& reading_;
  int64_t streamed_ = 0;
};

}  // namespace

std::shared_ptr<const FileSystem> InMemory(const Files& files, int longest_read,
                                           bool can_map) {
  return std::make_shared<MemoryFileSystem>(
      files, longest_read > 0 ? longest_read : SIZE_MAX, can_map);
}

Reading ReadRecords(ReaderOptions reader) {
  reader.context = QuietContext();
  const absl::StatusOr<DataSource> source = OpenReader(reader);
  Reading reading{source.status()};
  if (source.ok()) {
    DirectReader direct(*source, reading);
    reading.status = source->dataset ? direct.Read(*source->dataset)
                                     : direct.Read(*source->stream);
  }
  return reading;
}

}  // namespace stoker::fuzz
