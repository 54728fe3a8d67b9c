#include "data_workers/sampling/dataset_fetcher.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "data_workers/batching/good_prefix.h"
#include "data_workers/batching/scratch_chunk.h"
#include "data_workers/sampling/permutation.h"
#include "data_workers/sampling/prefetch.h"
#include "stoker/mutex.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

// The batches that have been prefetched, and whose calls have yet to come.
struct DatasetFetcher::Window {
  std::atomic<bool> dataset_prefetches = true;
  Mutex mutex;
  int64_t epoch ABSL_GUARDED_BY(mutex) = -1;
  int64_t end ABSL_GUARDED_BY(mutex) = 0;
  std::map<int64_t, Prefetched> by_begin ABSL_GUARDED_BY(mutex);
};

DatasetFetcher::DatasetFetcher(const DataSource& source,
                               const SourceOptions& options,
                               const SamplingOptions& sampling, DataState start)
    : dataset_(source.dataset),
      may_skip_(source.max_bad_records > 0),
      last_batch_(options.last_batch),
      slice_{sampling.rank, sampling.world_size},
      start_(std::move(start)),
      window_(std::make_shared<Window>()) {}

void DatasetFetcher::FindRecords(int64_t epoch, int64_t begin, int64_t size,
                                 std::vector<int64_t>& records) const {
  records.resize(slice_.SizeIn(size));
  std::iota(records.begin(), records.end(), begin + slice_.BeginIn(size));
  if (!start_.shuffle) return;
  const Permutation permutation(start_.size, start_.seed, epoch);
  for (int64_t& record : records) record = permutation[record];
}

Prefetched DatasetFetcher::Prefetch(const Call& call, int64_t begin) const {
  Window& window = *window_;
  if (!window.dataset_prefetches) return nullptr;
  const int64_t step = std::min(call.batch_size, start_.size);
  const int64_t ahead = std::max(2 * step, kRecordsAhead * slice_.world_size);
  std::vector<int64_t> records;
  std::vector<Prefetched> own;
  const MutexLock lock(window.mutex);
  if (std::exchange(window.epoch, call.epoch) != call.epoch) {
    window.by_begin.clear();
    window.end = 0;
  }
  window.end = std::max(window.end, begin);
  while (window.dataset_prefetches &&
         window.end < std::min(start_.size, begin + step + ahead)) {
    const int64_t size = std::min(step, start_.size - window.end);
    FindRecords(call.epoch, window.end, size, records);
    Prefetched& batch = window.by_begin[window.end];
    batch = dataset_->Prefetch(records);
    window.dataset_prefetches = batch != nullptr;
    window.end += size;
  }
  for (auto batch = window.by_begin.lower_bound(begin);
       batch != window.by_begin.end() && batch->first < begin + step;
       batch = window.by_begin.erase(batch)) {
    own.push_back(std::move(batch->second));
  }
  return HoldTogether(std::move(own));
}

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
  FindRecords(call.epoch, begin, size, records);
  const Prefetched prefetched = Prefetch(call, begin);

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
