#include "data_workers/batching/buckets.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

struct BucketMemory {
  std::vector<std::pair<int64_t, int64_t>> sorted;   // Length and row.
  std::vector<std::pair<int64_t, int64_t>> batches;  // Runs of `sorted`.
};

int64_t LengthOfRow(const Tensor& tensor, int64_t row) {
  if (!tensor.is_ragged() && tensor.type() == DataType::kInt64) {
    return tensor.Span<int64_t>()[row];
  }
  if (!tensor.is_ragged() && tensor.type() == DataType::kInt32) {
    return tensor.Span<int32_t>()[row];
  }
  const std::span<const int64_t> offsets =
      tensor.is_ragged() ? tensor.list_offsets() : tensor.string_offsets();
  return offsets[row + 1] - offsets[row];
}

void CutSorted(const BucketOptions& options, int64_t most_samples,
               BucketMemory& memory) {
  memory.batches.clear();
  auto boundary = options.boundaries.begin();
  for (int64_t i = 0; i < std::ssize(memory.sorted); ++i) {
    const int64_t length = memory.sorted[i].first;
    bool is_first = i == 0;
    for (; boundary != options.boundaries.end() && *boundary < length;
         ++boundary) {
      is_first = true;
    }
    if (!is_first) {
      const int64_t samples = i + 1 - memory.batches.back().first;
      is_first =
          samples > most_samples ||
          (options.max_tokens > 0 && length > options.max_tokens / samples);
    }
    if (is_first) memory.batches.emplace_back(i, i);
    ++memory.batches.back().second;
  }
}

}  // namespace

absl::StatusOr<Buffer> PlanBuckets(const BucketOptions& options,
                                   const Tensor& lengths, int64_t samples,
                                   bool shuffle, uint64_t key, Call& call) {
  const DataType type = lengths.type();
  if (lengths.rank() != 1 ||
      !(lengths.is_ragged() || type == DataType::kBytes ||
        type == DataType::kInt64 || type == DataType::kInt32)) {
    return InvalidArgument(
        "buckets go by ", Quoted(options.blob), ", which is ",
        lengths.Describe(),
        "; they need one list, string, int32 or int64 a sample");
  }
  const StageTimer timer(Stage::kTransform);
  auto& memory = call.Scratch<BucketMemory>(&options);
  memory.sorted.clear();
  for (int64_t row = 0; row < samples; ++row) {
    memory.sorted.emplace_back(LengthOfRow(lengths, row), row);
  }
  std::sort(memory.sorted.begin(), memory.sorted.end());
  CutSorted(options, call.batch_size, memory);
  Rng rng(CombineKeys({call.seed, static_cast<uint64_t>(call.epoch),
                       static_cast<uint64_t>(call.rank), key}));
  for (size_t i = memory.batches.size(); shuffle && i > 1; --i) {
    std::swap(memory.batches[i - 1], memory.batches[rng.Below(i)]);
  }

  STOKER_ASSIGN_OR_RETURN(Buffer plan, call.context->pool().Allocate(
                                           samples * sizeof(BucketedRow)));
  auto* next = static_cast<BucketedRow*>(plan.data());
  for (const auto& [begin, end] : memory.batches) {
    for (int64_t i = begin; i < end; ++i) {
      *next++ = {memory.sorted[i].second, end - i};
    }
  }
  return plan;
}

uint64_t DigestOfBuckets(const Buffer& plan, int64_t samples,
                         std::span<const BadRecord> bad_records) {
  uint64_t digest = 0;
  // A sum ignores the order of the bad records, which depends on the transform
  // that found them.
  for (const BadRecord& bad : bad_records) digest += MixBits(bad.input + 1);
  for (const BucketedRow& place : std::span(BucketedRowsIn(plan), samples)) {
    digest = MixBits(digest + place.row + 1);
  }
  return digest;
}

}  // namespace stoker::internal
