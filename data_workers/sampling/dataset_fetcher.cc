#include "data_workers/sampling/dataset_fetcher.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "data_workers/batching/good_prefix.h"
#include "data_workers/batching/scratch_chunk.h"
#include "data_workers/sampling/permutation.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

DatasetFetcher::DatasetFetcher(const DataSource& source,
                               const SourceOptions& options,
                               const SamplingOptions& sampling, DataState start)
    : dataset_(source.dataset),
      may_skip_(source.max_bad_records > 0),
      last_batch_(options.last_batch),
      slice_{sampling.rank, sampling.world_size},
      start_(std::move(start)) {}

absl::Status DatasetFetcher::operator()(Call& call, ChunkDraft& draft) const {
  FetchContext fetch_context = FetchAccess::ContextOf(call);
  const int64_t first = call.epoch == start_.epoch ? start_.position : 0;
  if (call.offset >= start_.size - first) return fetch_context.EndOfData();
  const int64_t begin = first + call.offset;
  const int64_t size = std::min(call.batch_size, start_.size - begin);
  if (size < call.batch_size && last_batch_ == LastBatch::kDrop) {
    call.counts.dropped = slice_.SizeIn(size);
    return fetch_context.EndOfData();
  }

  const int64_t position = begin + slice_.BeginIn(size);
  auto& records = call.Scratch<std::vector<int64_t>>(this);
  records.resize(slice_.SizeIn(size));
  std::iota(records.begin(), records.end(), position);
  if (start_.shuffle) {
    const Permutation permutation(start_.size, start_.seed, call.epoch);
    for (int64_t& record : records) record = permutation[record];
  }

  draft.chunk().info = {{.position = position,
                         .global_begin = begin,
                         .global_end = begin + size}};
  if (last_batch_ == LastBatch::kPad)
    draft.PadTo(slice_.SizeIn(call.batch_size));
  Chunk chunk = FetchAccess::ChunkOf(draft);
  call.may_skip = may_skip_;
  const StageTimer timer(Stage::kDecode);
  const auto read = [&](int64_t count) -> absl::Status {
    if (slice_.world_size == 1) draft.chunk().info.global_end = begin + count;
    STOKER_RETURN_IF_ERROR(dataset_->Read(
        fetch_context, std::span<const int64_t>(records).first(count), chunk));
    if (std::exchange(call.saw_end, false)) {
      return FailedPrecondition("the data set has ", start_.size,
                                " records, but its Read gave EndOfData");
    }
    return draft.IsBlank() ? AddedNoBlob("the data set's Read")
                           : absl::OkStatus();
  };
  // No saved state could stand for a step that is short on one rank of several.
  return slice_.world_size == 1 ? FillUpToError(call, draft, size, read)
                                : read(std::ssize(records));
}

}  // namespace stoker::internal
