#include "data_workers/coordinator/source_plan.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "data_workers/coordinator/replica_queues.h"
#include "data_workers/coordinator/source_checks.h"
#include "data_workers/sampling/cursor.h"
#include "data_workers/sampling/dataset_fetcher.h"
#include "data_workers/sampling/source_kind.h"
#include "data_workers/sampling/stream_fetcher.h"
#include "data_workers/workers/worker_group.h"
#include "workspace/base/errors.h"
#include "workspace/base/name_index.h"

namespace stoker::internal {
namespace {

absl::Status CheckSourceOptions(SourceOptions& options, int ranks) {
  constexpr int kMostReplicas = 1024;
  if (options.order == Order::kRoundRobin &&
      (options.num_threads == 0 || options.num_threads == kAutoThreads)) {
    return InvalidArgument(
        "round robin needs `num_threads`, since the stream depends on it");
  }
  if (options.num_threads == kAutoThreads) options.num_threads = 1;
  WorkerLoopOptions worker_options = WorkerOptionsOf(options);
  STOKER_RETURN_IF_ERROR(CheckWorkerOptions(worker_options));
  options.num_threads = worker_options.num_threads;
  STOKER_RETURN_IF_ERROR(CheckQueueOptions(QueueOptionsOf(options, 0)));
  STOKER_RETURN_IF_ERROR(CheckBatchSize(options.batch_size, ranks));
  if (options.epochs < 1 && options.epochs != kEndlessEpochs) {
    return InvalidArgument("`epochs` must be positive or kEndlessEpochs, not ",
                           options.epochs);
  }
  if (options.num_replicas < 1 || options.num_replicas > kMostReplicas) {
    return InvalidArgument("`num_replicas` must be from 1 to ", kMostReplicas,
                           ", not ", options.num_replicas);
  }
  if (!options.feeds.empty() &&
      (std::ssize(options.feeds) != options.num_replicas ||
       std::ranges::count(options.feeds, nullptr) > 0)) {
    return InvalidArgument("`feeds` needs one feed for each of the ",
                           options.num_replicas, " replicas");
  }
  const NameIndex blobs(options.blobs);
  for (const auto& [blob, axis] : options.batch_axes) {
    if (!blobs.Contains(blob)) {
      return InvalidArgument("`batch_axes` names ", Quoted(blob),
                             ", but the blobs are ", QuotedList(options.blobs));
    }
    if (axis < 0) {
      return InvalidArgument("the batch axis of ", Quoted(blob), " is ", axis,
                             "; axes count from 0");
    }
  }
  return absl::OkStatus();
}

// Refuses the options that the way of cutting batches cannot honour.
absl::Status CheckChunking(const SourceOptions& options, Chunking chunking) {
  if (chunking == Chunking::kBuckets && options.dont_rebatch) {
    return InvalidArgument(
        "buckets cut each chunk into batches, so `dont_rebatch` cannot be set");
  }
  if (options.last_batch == LastBatch::kKeep) return absl::OkStatus();
  if (chunking == Chunking::kBuckets) {
    return InvalidArgument(
        "batches from buckets have no full size, so `last_batch` cannot drop "
        "or pad one");
  }
  if (chunking == Chunking::kWhole) {
    return InvalidArgument(
        "with `dont_rebatch` no batch is short, so `last_batch` cannot drop or "
        "pad one");
  }
  return absl::OkStatus();
}

absl::Status CheckOrder(Order order, const DataSource& source) {
  if (!source.is_indexed() && order != Order::kByIndex) {
    return InvalidArgument(
        "`order` must be kByIndex for a stream, a mix, buckets or a Fetcher, "
        "since its ranks and its saved state rely on that; a plain fetch "
        "function may have any order");
  }
  if (order == Order::kAsReady) {
    return InvalidArgument(
        "`order` cannot be kAsReady for a data set, since its ranks and its "
        "saved state rely on the order");
  }
  return absl::OkStatus();
}

// How the chunks of a fetch function, a Fetcher, a stream or a mix are cut.
Chunking ChunkingOf(const SourceOptions& options) {
  return options.dont_rebatch ? Chunking::kWhole : Chunking::kRebatch;
}

// Checks the options, and works out their defaults.
absl::StatusOr<SourcePlan> BeginPlan(SourceOptions options,
                                     std::vector<std::string> chunk_blobs,
                                     Chunking chunking, int ranks) {
  SourcePlan plan{.options = std::move(options),
                  .chunk_blobs = std::move(chunk_blobs),
                  .chunking = chunking};
  plan.has_auto_threads = plan.options.num_threads == kAutoThreads;
  STOKER_RETURN_IF_ERROR(CheckSourceOptions(plan.options, ranks));
  STOKER_RETURN_IF_ERROR(CheckChunking(plan.options, chunking));
  return plan;
}

absl::StatusOr<SourcePlan> BeginDataPlan(SourceOptions options,
                                         const DataSource& source, int ranks) {
  const std::vector<std::string> blobs = source.blobs();
  std::set<std::string_view> lengths;
  for (const PadOptions& pad : source.padding) lengths.insert(pad.lengths);
  std::erase_if(options.blobs, [&](const std::string& blob) {
    return lengths.contains(blob);
  });
  if (options.blobs.empty()) options.blobs = blobs;
  if (!AreSameNames(blobs, options.blobs)) {
    return InvalidArgument("`blobs` is ", QuotedList(options.blobs),
                           ", but the data has ", QuotedList(blobs));
  }
  std::vector<std::string> chunk_blobs = options.blobs;
  for (const PadOptions& pad : source.padding) {
    if (!pad.lengths.empty()) options.blobs.push_back(pad.lengths);
  }
  STOKER_RETURN_IF_ERROR(CheckOrder(options.order, source));
  if (source.is_indexed()) {
    // Each chunk is a batch, which is also what `dont_rebatch` asks for.
    return BeginPlan(std::move(options), std::move(chunk_blobs),
                     Chunking::kDatasetSlices, /*ranks=*/1);
  }
  const Chunking chunking =
      source.buckets ? Chunking::kBuckets : ChunkingOf(options);
  return BeginPlan(std::move(options), std::move(chunk_blobs), chunking, ranks);
}

uint64_t SettingsOf(const DataSource& source, bool shuffle) {
  uint64_t digest = KindOf(source).DigestOrder(source, shuffle);
  const auto add = [&digest](uint64_t value) {
    digest = CombineKeys({digest, value});
  };
  if (source.buckets) {
    add(HashBytes(source.buckets->blob));
    add(source.buckets->max_tokens);
    add(source.buckets->window);
    for (const int64_t boundary : source.buckets->boundaries) add(boundary);
  }
  return digest;
}

// Sets the plan's mark from this rank's saved cursor, and returns the rest of
// the cursor, which belongs to the fetcher. StateAfterBatch writes the cursor.
absl::StatusOr<std::string> ReadCursor(SourcePlan& plan, MemoryPool& pool) {
  const auto saved = plan.start->cursors.find(plan.sampling.rank);
  if (saved == plan.start->cursors.end()) return std::string();
  VarintReader reader(saved->second);
  const uint64_t settings = reader.Number();
  ResumeMark& mark = plan.start_mark;
  mark.call = reader.Int64(kMaxCursorCount);
  mark.used = reader.Int64(kMaxCursorCount);
  mark.bad_records = reader.Int64(kMaxCursorCount);
  STOKER_RETURN_IF_ERROR(CursorStatus(reader));
  if (settings != plan.settings) {
    return FailedPrecondition(
        "the state was saved with other settings; within an epoch, these must "
        "stay: the interleave, the shuffle buffer, a mix's weights and rule, "
        "the buckets",
        plan.has_fixed_batch_size ? ", the batch size" : "");
  }
  if (plan.buckets) mark.bucket_digest = reader.Number();
  STOKER_RETURN_IF_ERROR(CursorStatus(reader));
  STOKER_RETURN_IF_ERROR(SetCursor(reader.rest(), pool, mark));
  return std::string(reader.rest());
}

absl::Status PlanStream(const DataSource& source, MemoryPool& pool,
                        SourcePlan& plan) {
  const SamplingOptions& sampling = plan.sampling;
  const SourceKind& kind = KindOf(source);
  // With buckets or a Fetcher, the batch size shapes the chunks, and a resumed
  // source must make the same chunks again.
  plan.has_fixed_batch_size = source.buckets || kind.makes_own_chunks();
  plan.settings =
      CombineKeys({SettingsOf(source, sampling.shuffle),
                   plan.has_fixed_batch_size
                       ? static_cast<uint64_t>(plan.options.batch_size)
                       : 0});
  plan.shares_move = sampling.world_size > 1 && !sampling.agree;
  StreamStart start{plan.start->epoch};
  STOKER_ASSIGN_OR_RETURN(start.cursor, ReadCursor(plan, pool));
  plan.turns = std::make_shared<ReadTurns>();
  const FlowOrder order{sampling.shuffle, plan.options.seed, sampling.rank,
                        sampling.world_size};
  plan.fetch = kind.MakeFetch(source, order, std::move(start), plan.turns);
  return absl::OkStatus();
}

// A data set's cursor holds the number of ranks, and the records that this one
// has skipped in the epoch. A rank that has skipped none has no cursor.
void SaveSkipped(const SamplingOptions& sampling, int64_t skipped,
                 DataState& state) {
  state.cursors.clear();
  if (skipped == 0) return;
  AppendVarint(sampling.world_size, state.cursors[sampling.rank]);
  AppendVarint(skipped, state.cursors[sampling.rank]);
}

// On another number of ranks, each starts with an equal share of the total.
absl::StatusOr<int64_t> LoadSkipped(const SamplingOptions& sampling) {
  if (!sampling.resume.has_value()) return 0;
  constexpr int64_t kMost = int64_t{1} << 40;
  int64_t own = 0;
  int64_t to_share = 0;
  for (const auto& [rank, cursor] : sampling.resume->cursors) {
    VarintReader reader(cursor);
    const int64_t ranks = reader.Int64(kMaxCursorCount);
    const int64_t skipped = reader.Int64(kMost);
    STOKER_RETURN_IF_ERROR(CursorStatus(reader));
    if (ranks != sampling.world_size) {
      to_share += skipped;
    } else if (rank == sampling.rank) {
      own = skipped;
    }
  }
  return own + RankSlice{sampling.rank, sampling.world_size}.SizeIn(to_share);
}

int64_t BudgetOf(const DataSource& source) {
  constexpr int64_t kUnlimited = int64_t{1} << 61;
  int64_t budget = std::min(source.max_bad_records, kUnlimited);
  for (const MixPart& part : source.mix) {
    budget = std::min(budget + BudgetOf(part.source), kUnlimited);
  }
  return budget;
}

}  // namespace

absl::Status CheckBatchSize(int64_t batch_size, int ranks) {
  constexpr int64_t kLargestBatch = int64_t{1} << 31;
  if (batch_size < 1 || batch_size > kLargestBatch) {
    return InvalidArgument("`batch_size` must be from 1 to ", kLargestBatch,
                           ", not ", batch_size);
  }
  if (batch_size >= ranks) return absl::OkStatus();
  return InvalidArgument("`batch_size` is ", batch_size,
                         " on all ranks together, but each of a stream's ",
                         ranks, " ranks needs a sample");
}

WorkerLoopOptions WorkerOptionsOf(const SourceOptions& options) {
  return {options.name, options.num_threads, options.timeout, options.seed,
          options.hooks};
}

absl::StatusOr<SourcePlan> PlanSource(SourceOptions options,
                                      FetchFunction fetch) {
  if (!fetch) return InvalidArgument("the fetch function is empty");
  std::vector<std::string> blobs = options.blobs;
  const Chunking chunking = ChunkingOf(options);
  STOKER_ASSIGN_OR_RETURN(
      SourcePlan plan,
      BeginPlan(std::move(options), std::move(blobs), chunking, /*ranks=*/1));
  plan.fetch = [fetch = std::move(fetch)](Call& call, ChunkDraft& draft) {
    FetchContext fetch_context = FetchAccess::ContextOf(call);
    Chunk chunk = FetchAccess::ChunkOf(draft);
    return fetch(fetch_context, chunk);
  };
  return plan;
}

absl::StatusOr<SourcePlan> PlanDataSource(SourceOptions options,
                                          const DataSource& source,
                                          const SamplingOptions& sampling,
                                          MemoryPool& pool) {
  STOKER_RETURN_IF_ERROR(CheckDataSource(source));
  DataState fresh{.fingerprint = source.fingerprint(),
                  .seed = options.seed,
                  .shuffle = sampling.shuffle,
                  .content_digest = KindOf(source).ContentDigest(source)};
  if (source.is_indexed()) {
    fresh.size = source.dataset->size();
  } else {
    fresh.world_size = sampling.world_size;
  }
  STOKER_RETURN_IF_ERROR(CheckSampling(sampling, fresh));
  STOKER_ASSIGN_OR_RETURN(
      SourcePlan plan,
      BeginDataPlan(std::move(options), source, sampling.world_size));
  plan.start = sampling.resume.value_or(fresh);
  plan.start->world_size = fresh.world_size;
  plan.start->content_digest = fresh.content_digest;
  std::erase_if(plan.start->cursors, [&](const auto& cursor) {
    return cursor.first != sampling.rank;
  });
  plan.sampling = sampling;
  plan.sampling.resume.reset();
  if (source.is_indexed() || sampling.world_size == 1) {
    plan.sampling.agree = nullptr;
  }
  plan.max_bad_records = BudgetOf(source);
  plan.buckets = source.buckets;
  plan.padding = source.padding;
  if (source.is_indexed()) {
    STOKER_ASSIGN_OR_RETURN(plan.start_mark.bad_records, LoadSkipped(sampling));
    SaveSkipped(sampling, plan.start_mark.bad_records, *plan.start);
    plan.fetch = DatasetFetcher(source, plan.options, sampling, *plan.start);
  } else {
    STOKER_RETURN_IF_ERROR(PlanStream(source, pool, plan));
  }
  return plan;
}

DataState StateAfterBatch(const SourcePlan& plan, const MarkedInfo& info) {
  DataState state = *plan.start;
  state.epoch = info.epoch;
  state.position = info.global_end;
  if (!plan.is_stream()) {
    SaveSkipped(plan.sampling, info.mark.bad_records, state);
    return state.position == state.size ? state.NextEpoch() : state;
  }
  const ResumeMark& mark = info.mark;
  std::string& cursor = state.cursors[plan.sampling.rank];
  cursor.clear();
  AppendVarint(plan.settings, cursor);
  AppendVarint(mark.call, cursor);
  AppendVarint(mark.used, cursor);
  AppendVarint(mark.bad_records, cursor);
  if (plan.buckets) AppendVarint(mark.bucket_digest, cursor);
  cursor += std::string_view(static_cast<const char*>(mark.cursor.data()),
                             mark.cursor_bytes);
  return state;
}

}  // namespace stoker::internal
