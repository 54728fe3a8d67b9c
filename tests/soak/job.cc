#include "tests/soak/job.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <absl/strings/match.h>
#include <absl/time/clock.h>

#include "stoker/data_workers.h"
#include "tests/soak/check.h"
#include "tests/soak/ledger.h"
#include "tests/soak/sources.h"
#include "tests/soak/trouble.h"

namespace stoker::soak {
namespace {

// Any longer wait, with no call stuck, is a hang.
constexpr absl::Duration kPatience = absl::Seconds(30);
constexpr absl::Duration kShortWait = absl::Milliseconds(5);

// Reads one rank's share of a stream, or all of any other data, into a ledger.
class Consumer {
 public:
  // An undisturbed one uses one thread and meets no trouble.
  Consumer(const Recipe& recipe, const Workspace& workspace, std::string folder,
           int rank, bool disturbed, Ledger& ledger, Tally& tally)
      : recipe_(recipe),
        workspace_(workspace),
        folder_(std::move(folder)),
        rank_(rank),
        disturbed_(disturbed),
        ledger_(ledger),
        tally_(tally),
        rng_(CombineKeys({recipe.seed, static_cast<uint64_t>(rank)})) {}
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;
  ~Consumer() {
    for (const auto& trouble : troubles_) trouble->ReleaseForGood();
  }

  void Run() {
    for (bool ended = false; !ended;) {
      if (!recipe_.has_state() && ledger_.FirstOpenEpoch() == recipe_.epochs) {
        break;
      }
      // Otherwise the names of the stopped sources are used again.
      if (!workers_ || OneIn(rng_, 3)) workers_.emplace(workspace_);
      Start();
      ended = Read();
      Stop();
      if (OneIn(rng_, 3)) {
        troubles_[rng_.Below(troubles_.size())]->ReleaseForGood();
      }
    }
    workers_.reset();
    if (!held_.names().empty()) CheckBytes(recipe_, held_);
  }

 private:
  SourceOptions ChooseOptions() {
    SourceOptions options = {.batch_size = recipe_.batch_size,
                             .num_threads = 1,
                             .epochs = recipe_.epochs - first_epoch_,
                             .seed = recipe_.seed};
    if (!recipe_.has_state()) options.blobs = {"id", "bytes"};
    if (!disturbed_) return options;
    if (recipe_.kind != Kind::kFetcher &&
        recipe_.kind != Kind::kSavingFetcher && OneIn(rng_, 2)) {
      options.batch_size = Between(rng_, 4, 100);
    }
    options.num_threads = static_cast<int>(Between(rng_, 1, 6));
    options.max_buffered_batches = Between(rng_, 1, 8);
    if (OneIn(rng_, 4)) options.max_buffered_bytes = Between(rng_, 1, 20000);
    if (recipe_.kind == Kind::kAsReady) options.order = Order::kAsReady;
    if (recipe_.kind == Kind::kRoundRobin) {
      options.order = Order::kRoundRobin;
    } else if (OneIn(rng_, 8)) {
      options.num_threads = kAutoThreads;
    }
    return options;
  }

  void Start() {
    const std::shared_ptr<Trouble> trouble =
        troubles_.emplace_back(std::make_shared<Trouble>(rng_()));
    if (!recipe_.has_state()) first_epoch_ = ledger_.FirstOpenEpoch();
    SourceOptions options = ChooseOptions();
    sources_.clear();
    if (recipe_.has_state()) {
      AddRanks(std::move(options), trouble);
    } else {
      options.name = "soak";
      sources_.push_back(ValueOrThrow(workers_->AddSource(
          options,
          MakeFetchFunction(recipe_, trouble, ledger_.Missing(first_epoch_)))));
    }
    if (disturbed_) trouble->Arm();
    const absl::Status started = workers_->Start();
    Check(started.ok(), "Start failed: ", started.message());
    ++tally_.starts;
  }

  void AddRanks(SourceOptions options,
                const std::shared_ptr<Trouble>& trouble) {
    const DataSource source =
        recipe_.has_files()
            ? OpenFiles(recipe_, folder_, trouble, workspace_.context())
            : MakeDataSource(recipe_, trouble);
    const int together = recipe_.is_indexed() && disturbed_
                             ? static_cast<int>(Between(rng_, 1, 3))
                             : 1;
    SamplingOptions sampling = {
        .shuffle = recipe_.shuffle,
        .world_size = std::max(together, recipe_.ranks)};
    if (!saved_.empty()) {
      sampling.resume = ValueOrThrow(DataState::Parse(saved_));
      ++tally_.resumes;
      has_just_resumed_ = true;
    }
    for (int i = 0; i < together; ++i) {
      sampling.rank = rank_ + i;
      options.name = internal::Cat("soak ", sampling.rank);
      sources_.push_back(
          ValueOrThrow(workers_->AddSource(options, source, sampling)));
    }
  }

  // Whether it reached the end of the data. A step counts once all ranks have
  // their batch.
  bool Read() {
    while (!disturbed_ || !OneIn(rng_, 60)) {
      std::vector<Batch> step;
      for (Coordinator* source : sources_) {
        absl::StatusOr<Batch> batch = Take(source->queue());
        if (!batch.ok()) return Judge(batch.status(), step.empty());
        step.push_back(*std::move(batch));
      }
      Commit(step);
    }
    ++tally_.stops;
    return false;
  }

  // A timeout means that the consumer has chosen to give up on a stuck call.
  absl::StatusOr<Batch> Take(BlobsQueue& queue) {
    Trouble& trouble = *troubles_.back();
    for (const absl::Time start = absl::Now();;) {
      const bool was_stuck = trouble.holds_deaf_call();
      absl::StatusOr<Batch> batch = queue.Dequeue(kShortWait);
      if (!IsTimeout(batch.status())) return batch;
      const absl::string_view report = batch.status().message();
      Check(absl::Now() - start < kPatience, "a hang: ", report);
      // With several ranks, the stuck call may be another's.
      Check(!was_stuck || sources_.size() > 1 ||
                absl::StrContains(report, "has spent"),
            "a stall report names no call: ", report);
      if (!trouble.holds_call()) continue;
      ++tally_.stalls;
      if (OneIn(rng_, 2)) return batch;
      trouble.Release();
    }
  }

  void Commit(const std::vector<Batch>& step) {
    has_just_resumed_ = false;
    std::vector<DataState> states;
    for (size_t i = 0; i < step.size(); ++i) {
      ledger_.Enter(first_epoch_ + step[i].info().epoch, step[i]);
      tally_.samples += step[i].size();
      if (!recipe_.has_state()) continue;
      states.push_back(ValueOrThrow(sources_[i]->StateAfter(step[i])));
    }
    if (!states.empty()) {
      saved_ = (states.size() > 1 ? ValueOrThrow(DataState::Merge(states))
                                  : states[0])
                   .Serialize();
    }
    // A batch must not change while it is held, past restarts too.
    if (!OneIn(rng_, 20)) return;
    if (!held_.names().empty()) CheckBytes(recipe_, held_);
    held_ = step[0];
  }

  // Whether `status` is the end of the data.
  bool Judge(const absl::Status& status, bool is_first_rank) {
    if (IsEndOfData(status)) {
      Check(is_first_rank, "the ranks end on different steps");
      return true;
    }
    if (IsTimeout(status)) return false;
    const std::string message(status.message());
    const size_t place = message.find(kPlantedFailure);
    Check(place != std::string::npos && absl::StrContains(message, "worker"),
          "an error that was not planted: ", message);
    ++tally_.failures;
    // A resumed source reads its last chunk again, and may fail within that.
    if (recipe_.is_ascending() && !recipe_.has_files() &&
        sources_.size() == 1 && !has_just_resumed_) {
      const int64_t record =
          std::stoll(message.substr(place + sizeof(kPlantedFailure) - 1));
      const int64_t epoch = ledger_.FirstOpenEpoch();
      const int64_t due =
          epoch < recipe_.epochs ? ledger_.Missing(epoch)[0] : -1;
      Check(due == record % recipe_.size, "an error came when sample ", due,
            " was due: ", message);
    }
    return false;
  }

  void Stop() {
    Trouble& trouble = *troubles_.back();
    if (trouble.holds_deaf_call() && !OneIn(rng_, 4)) {
      const absl::Status stopped = workers_->Stop(kShortWait);
      Check(IsTimeout(stopped) &&
                absl::StrContains(stopped.message(), "has spent"),
            "Stop does not name a stuck call: ", stopped.ToString());
      ++tally_.stuck_stops;
    } else {
      trouble.ReleaseForGood();
      for (const Coordinator* source : sources_) {
        const absl::Status stopped = workers_->Stop(source->name(), kPatience);
        Check(stopped.ok(), "Stop failed: ", stopped.message());
      }
    }
    tally_.slow_calls += trouble.slow_calls();
  }

  const Recipe& recipe_;
  const Workspace workspace_;
  const std::string folder_;
  const int rank_;
  const bool disturbed_;
  Ledger& ledger_;
  Tally& tally_;
  Rng rng_;

  std::optional<DataWorkers> workers_;
  std::vector<std::shared_ptr<Trouble>> troubles_;  // One for each start.
  std::vector<Coordinator*> sources_;
  int64_t first_epoch_ = 0;  // What a fetch function's epoch 0 stands for.
  std::string saved_;        // The state after the last step.
  bool has_just_resumed_ = false;
  Batch held_;
};

Ledger ReadAll(const Recipe& recipe, const Workspace& workspace,
               const std::string& folder, bool disturbed, Tally& tally) {
  Ledger ledger(recipe);
  for (int rank = 0; rank < recipe.ranks; ++rank) {
    Consumer(recipe, workspace, folder, rank, disturbed, ledger, tally).Run();
  }
  ledger.CheckComplete();
  return ledger;
}

}  // namespace

void RunJob(const Recipe& recipe, const Workspace& workspace,
            const std::string& folder, Tally& tally) {
  if (recipe.has_files()) WriteFiles(recipe, folder);
  const Ledger ledger =
      ReadAll(recipe, workspace, folder, /*disturbed=*/true, tally);
  // The ledger has checked an ascending order by itself.
  if (recipe.is_ordered() && !recipe.is_ascending()) {
    Tally uncounted;
    const Ledger calm =
        ReadAll(recipe, workspace, folder, /*disturbed=*/false, uncounted);
    Check(ledger.order() == calm.order(),
          "the order differs from that of an undisturbed run on one thread");
  }
  ++tally.jobs;
}

}  // namespace stoker::soak
