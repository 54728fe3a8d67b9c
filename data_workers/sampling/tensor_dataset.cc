// A data set whose records are the rows of tensors in memory.

#include <cstring>

#include <absl/container/inlined_vector.h>

#include "data_workers/batching/chunk_draft.h"
#include "stoker/dataset.h"
#include "workspace/base/errors.h"
#include "workspace/tensor/host_memory.h"

namespace stoker {
namespace {

using TensorColumns = std::vector<std::pair<std::string, Tensor>>;

uint64_t HashTensor(const Tensor& tensor, uint64_t hash) {
  hash = HashBytes(DataTypeName(tensor.type()), hash);
  for (const int64_t size : tensor.shape())
    hash = CombineKeys({hash, static_cast<uint64_t>(size)});
  for (const std::span<const int64_t> offsets :
       {tensor.list_offsets(), tensor.string_offsets()}) {
    hash = HashBytes(
        {reinterpret_cast<const char*>(offsets.data()), offsets.size_bytes()},
        hash);
  }
  return HashBytes(
      {static_cast<const char*>(tensor.data()), tensor.num_bytes()}, hash);
}

absl::Status GatherDense(const Tensor& from, std::span<const int64_t> records,
                         std::string_view name, Chunk& out) {
  constexpr size_t kRowsAhead = 4;
  Shape shape = from.shape();
  shape[0] = std::ssize(records);
  STOKER_ASSIGN_OR_RETURN(Tensor * to,
                          out.TryAllocate(name, from.type(), shape));
  if (to->num_bytes() == 0) return absl::OkStatus();
  const size_t row_bytes = to->num_bytes() / records.size();
  const auto* rows = static_cast<const char*>(from.data());
  auto* next = static_cast<char*>(to->mutable_data());
  for (size_t i = 0; i < records.size(); ++i, next += row_bytes) {
    if (i + kRowsAhead < records.size()) {
      internal::PrefetchRow(rows + records[i + kRowsAhead] * row_bytes,
                            row_bytes);
    }
    std::memcpy(next, rows + records[i] * row_bytes, row_bytes);
  }
  return absl::OkStatus();
}

// Gathers the rows of a blob of lists or strings.
absl::Status GatherUneven(const Tensor& from, std::span<const int64_t> records,
                          std::string_view name, Chunk& out) {
  // The vector stays on the stack for batches of ordinary size.
  absl::InlinedVector<internal::TensorRows, 1025> list = {{&from, 0, 0}};
  for (const int64_t record : records) list.push_back({&from, record, 1});
  return internal::AddRows({list.data(), list.size()}, name, out);
}

class TensorDataset : public Dataset {
 public:
  explicit TensorDataset(TensorColumns tensors) : tensors_(std::move(tensors)) {
    for (const auto& [name, tensor] : tensors_) {
      fingerprint_ = HashTensor(tensor, fingerprint_);
    }
  }

  int64_t size() const override { return tensors_[0].second.dim(0); }
  uint64_t fingerprint() const override { return fingerprint_; }

  std::vector<std::string> blobs() const override {
    std::vector<std::string> names;
    for (const auto& [name, tensor] : tensors_) names.push_back(name);
    return names;
  }

  absl::Status Read(FetchContext& /*ctx*/, std::span<const int64_t> records,
                    Chunk& out) const override {
    const int64_t rows = size();
    for (const int64_t record : records) {
      if (record < 0 || record >= rows) {
        return internal::InvalidArgument("there is no record ", record,
                                         " among ", rows);
      }
    }
    for (const auto& [name, tensor] : tensors_) {
      const bool uneven =
          tensor.is_ragged() || tensor.type() == DataType::kBytes;
      STOKER_RETURN_IF_ERROR(uneven ? GatherUneven(tensor, records, name, out)
                                    : GatherDense(tensor, records, name, out));
    }
    return absl::OkStatus();
  }

 private:
  const TensorColumns tensors_;
  uint64_t fingerprint_ = 0;
};

}  // namespace

absl::StatusOr<DatasetPtr> DatasetFromTensors(TensorColumns blobs) {
  using internal::InvalidArgument;
  using internal::Quoted;
  if (blobs.empty()) return InvalidArgument("a data set needs a tensor");
  for (const auto& [name, tensor] : blobs) {
    if (tensor.rank() == 0 || !tensor.device().is_cpu()) {
      return InvalidArgument("blob ", Quoted(name), " is ", tensor.Describe(),
                             " on ", tensor.device().ToString(),
                             ", but a data set needs rows on the host");
    }
    if (tensor.dim(0) != blobs[0].second.dim(0)) {
      return InvalidArgument("blob ", Quoted(name), " has ", tensor.dim(0),
                             " rows, but ", Quoted(blobs[0].first), " has ",
                             blobs[0].second.dim(0));
    }
  }
  return std::make_shared<TensorDataset>(std::move(blobs));
}

}  // namespace stoker
