// What a source says about itself: metrics, bad records, saved states, and its
// part of a stall report.

#include <algorithm>
#include <utility>

#include "data_workers/coordinator/source.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

void ExportMetrics(const Context& context, std::string_view source,
                   const SourceMetrics& metrics) {
  const auto record = [&](std::string_view name, auto value) {
    context.Record({name, source, static_cast<double>(value)});
  };
  record("samples", metrics.samples);
  record("samples_per_s", metrics.samples_per_s);
  record("queue_fill", metrics.queue_fill);
  record("buffered_bytes", metrics.buffered_bytes);
  record("work_seconds", absl::ToDoubleSeconds(metrics.work_time));
  record("blocked_seconds", absl::ToDoubleSeconds(metrics.blocked_time));
  record("consumer_wait_seconds", absl::ToDoubleSeconds(metrics.consumer_wait));
}

void ExportEpoch(const Context& context, std::string_view source,
                 const EpochCounts& counts) {
  const auto record = [&](std::string_view name, int64_t value) {
    context.Record({name, source, static_cast<double>(value)});
  };
  record("epoch", counts.epoch);
  record("epoch_delivered", counts.delivered);
  record("epoch_dropped", counts.dropped);
  record("epoch_padded", counts.padded);
  record("epoch_skipped", counts.skipped);
  record("epoch_filtered", counts.filtered);
  record("epoch_repeated", counts.repeated);
}

}  // namespace

void Source::PushMetrics(Lock& lock, Worker& worker,
                         const EpochCounts* ended_epoch) {
  worker.hook = "the metric sink";
  SetActivity(worker, Activity::kInHook);
  next_metrics_push_ = After(worker.since, plan_.options.metrics_interval);
  const SourceMetrics totals = Totals();
  WakeOneIfUseful();
  lock.unlock();
  ExportMetrics(context(), name(), totals);
  if (ended_epoch != nullptr) ExportEpoch(context(), name(), *ended_epoch);
  lock.lock();
}

void Source::PushFinalMetrics() { ExportMetrics(context(), name(), metrics()); }

SourceMetrics Source::Totals() {
  SourceMetrics totals;
  for (const auto& ring : rings()) {
    totals.samples += ring->taken_samples();
    totals.queued_batches += ring->CountReadyBatches();
    totals.consumer_wait += ring->consumer_wait();
  }
  if (const double seconds = absl::ToDoubleSeconds(TimeRunning());
      seconds > 0) {
    totals.samples_per_s = static_cast<double>(totals.samples) / seconds;
  }
  totals.queue_fill = static_cast<double>(totals.queued_batches) /
                      static_cast<double>(BatchLimit());
  queues_.Refresh();
  totals.buffered_bytes = stopping() ? 0 : BufferedBytes();
  totals.work_time =
      TimeSpent(Activity::kInCall) + TimeSpent(Activity::kRebatching);
  totals.blocked_time = TimeSpent(Activity::kResting);
  for (size_t stage = 0; stage < kNumStages; ++stage) {
    totals.stages[stage] = {absl::FromChrono(stages_.time[stage]),
                            stages_.bytes[stage]};
  }
  return totals;
}

void Source::CollectStages(StageLog& log) {
  for (size_t stage = 0; stage < kNumStages; ++stage) {
    stages_.time[stage] += log.time[stage];
    stages_.bytes[stage] += log.bytes[stage];
  }
  log = {};
}

void Source::EndChunkAt(const BadRecord& bad, CallResult& result) const {
  if (result.chunk == nullptr) return;
  BatchData& chunk = *result.chunk;
  const int64_t kept = std::min(bad.samples_before, chunk.size);
  if (plan_.chunking == Chunking::kDatasetSlices) {
    chunk.info.global_end = chunk.info.global_begin + bad.input;
    if (plan_.options.last_batch == LastBatch::kPad) {
      chunk.padding += chunk.size - kept;
    }
  }
  chunk.size = kept;
  result.has_spare_rows = true;
}

absl::Status Source::CountBadRecords(CallResult& result) {
  constexpr size_t kMostListed = 1000;
  for (BadRecord& bad : result.bad_records) {
    if (bad_records_in_epoch_ >= plan_.max_bad_records) {
      EndChunkAt(bad, result);
      return absl::DataLossError(Cat("more than ", plan_.max_bad_records,
                                     " bad records in one epoch; the next is ",
                                     bad.message));
    }
    ++bad_records_in_epoch_;
    ++counts_.back().skipped;
    if (bad_records_.size() < kMostListed) {
      bad_records_.push_back(std::move(bad.message));
    }
  }
  return absl::OkStatus();
}

void Source::LogBadRecords(Lock& lock, Worker& worker) {
  constexpr size_t kMostLogged = 100;
  const size_t end = std::min(bad_records_.size(), kMostLogged);
  if (bad_records_logged_ == end) return;
  const std::vector<std::string> fresh(
      bad_records_.begin() + std::exchange(bad_records_logged_, end),
      bad_records_.begin() + end);
  worker.hook = "the log sink";
  SetActivity(worker, Activity::kInHook);
  WakeOneIfUseful();
  lock.unlock();
  for (const std::string& message : fresh) {
    context().Log(LogLevel::kWarning,
                  Cat(label(), " skipped a bad record: ", message));
  }
  if (end == kMostLogged) {
    context().Log(LogLevel::kWarning,
                  Cat(label(), " will count further bad records in silence"));
  }
  lock.lock();
}

absl::StatusOr<DataState> Source::StateAfter(const Batch& batch) const {
  if (!plan_.start.has_value()) {
    return FailedPrecondition(
        label(),
        " is no data set, stream or Fetcher, so it has no state to save");
  }
  const std::string* names = batch.names().data();
  if (batch.names().empty()) return *plan_.start;
  if (names != chunk_shelf_->names().data() &&
      names != batch_shelf_->names().data()) {
    return InvalidArgument("the batch is not from ", label());
  }
  return StateAfterBatch(plan_, BatchData::Of(batch)->info);
}

SourceMetrics Source::metrics() {
  const Lock lock = TakeLock();
  SourceMetrics all = Totals();
  all.epochs.assign(counts_.begin(), counts_.end());
  all.bad_records = bad_records_;
  return all;
}

std::string Source::DescribeWork() {
  const Lock lock = TakeLock();
  std::string lines = DescribeWorkers() + queues_.DescribeFullQueues();
  if (empty_calls_in_a_row_ > 0) {
    absl::StrAppend(&lines, "\n  the last ", empty_calls_in_a_row_,
                    " calls gave neither samples nor EndOfData");
  }
  return lines;
}

}  // namespace stoker::internal
