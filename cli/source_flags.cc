#include "cli/source_flags.h"

#include <map>
#include <utility>

#include <absl/strings/numbers.h>

#include "cli/job_flags.h"
#include "cli/output.h"
#include "cli/watched.h"
#include "data_workers/readers/option_table.h"
#include "data_workers/readers/options/option_errors.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "stoker/reader.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::cli {
namespace {

absl::StatusOr<DataState> LoadDataState(const std::string& path) {
  STOKER_ASSIGN_OR_RETURN(const std::string text, WatchReading(path, [&] {
                            return internal::ReadFile(path);
                          }));
  absl::StatusOr<DataState> state = DataState::Parse(text);
  if (!state.ok()) return internal::Annotate(state.status(), path);
  return state;
}

absl::StatusOr<std::map<std::string, std::string>> SplitKeyValues(
    const std::vector<std::string>& words) {
  std::map<std::string, std::string> options;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    // A URL's own "=" ends no key.
    if (equals == 0 || equals >= word.find("://")) {
      return UsageError("--option takes KEY=VALUE, not " +
                        internal::Quoted(word));
    }
    const std::string key = word.substr(0, equals);
    if (!options.emplace(key, word.substr(equals + 1)).second) {
      return UsageError("--option sets " + internal::Quoted(key) + " twice");
    }
  }
  return options;
}

}  // namespace

std::vector<Argument> SourceFlags::Arguments() {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  return {
      {"PATH", &paths_,
       "Files, folders, globs or ranges such as a-{00..15}.tar"},
      {.name = "--format",
       .target = &format_,
       .help = "The files' format (default: told from name and content)",
       .value_name = "F",
       .choices = ReaderFormats()},
      {"--plugin", &plugin_, "Read with this plugin instead of a format",
       "LIBRARY"},
      {"--option", &options_,
       "An option from the lists below, such as columns=id:int64,text",
       "KEY=VALUE"},
      {"--threads", &threads_, "Fetcher threads, or auto (default: one a core)",
       "N"},
      {"--batch-size", &batch_size_,
       internal::Cat("Samples a batch on each rank (default: ", batch_size_,
                     ")"),
       "N", false, 1, kMost},
      {"--shuffle", &shuffle_, "Shuffle each epoch"},
      {"--seed", &seed_, "Seeds shuffling and transforms (default: 0)", "S",
       false, 0},
      {"--epochs", &epochs_, "Passes over the data (default: 1)", "N", false,
       1},
      {"--rank", &rank_, "Take this rank's share", "R", false, 0, kMost},
      {"--world-size", &world_size_, "The number of ranks", "W", false, 1,
       kMost},
      {"--batches", &batches_, "Stop after this many batches", "N", false, 0},
      {"--save-state", &save_state_, "Write where it ended", "FILE"},
      {"--load-state", &load_state_, "Go on from a saved state", "FILE"}};
}

std::string SourceFlags::MoreHelp() const {
  return internal::ReaderHelp(format_);
}

absl::StatusOr<Coordinator*> SourceFlags::AddTo(DataWorkers& workers,
                                                Layout layout) {
  if (paths_.empty() && plugin_.empty()) {
    return UsageError("PATH is required, unless there is a --plugin");
  }
  if (format_.empty() && plugin_.empty() && IsJobFile(paths_[0])) {
    return UsageError(
        "this reads data, not a job file; give the `path` and `options` of its "
        "[train] table, or --format text for the file's lines");
  }
  STOKER_ASSIGN_OR_RETURN(const SamplingOptions sampling, Sampling());
  STOKER_ASSIGN_OR_RETURN(const int threads, Threads());
  // Made first, so that no sample is used whose state cannot be saved.
  if (!save_state_.empty()) {
    STOKER_ASSIGN_OR_RETURN(internal::AtomicFile file,
                            WatchWriting(save_state_, [&] {
                              return internal::AtomicFile::Create(save_state_);
                            }));
    state_file_.emplace(std::move(file));
  }
  STOKER_ASSIGN_OR_RETURN(DataSource source, Open());
  if (layout == Layout::kSamplesFirst) {
    for (PadOptions& pad : source.padding) pad.time_major = false;
  }
  // A plugin's random numbers depend on the source's name, which therefore must
  // not depend on how the paths are typed.
  return workers.AddSource(
      {.name = plugin_.empty() ? internal::WithoutSecrets(paths_[0]) : "plugin",
       .batch_size = batch_size_ * sampling.world_size,
       .num_threads = threads,
       .epochs = epochs_,
       .seed = static_cast<uint64_t>(seed_)},
      source, sampling);
}

absl::Status SourceFlags::Finish(const Coordinator& source, const Batch& last,
                                 bool ended_early) {
  // The source's counts run ahead of the batches, unless all have been taken.
  const int64_t taken = last.names().empty() ? 0 : last.info().index + 1;
  const bool took_all = !ended_early && taken < batches_;
  int64_t skipped = took_all || taken == 0 ? 0 : last.info().skipped;
  for (const EpochCounts& counts : source.metrics().epochs) {
    if (took_all || (taken > 0 && counts.epoch < last.info().epoch)) {
      skipped += counts.skipped;
    }
  }
  if (skipped > 0) {
    PrintMessage(internal::Cat("stoker: skipped ", skipped, " bad record",
                               skipped == 1 ? "\n" : "s\n"));
  }
  if (!state_file_.has_value()) return absl::OkStatus();
  STOKER_ASSIGN_OR_RETURN(const DataState state, source.StateAfter(last));
  return WatchWriting(save_state_, [&] {
    STOKER_RETURN_IF_ERROR(state_file_->Append(state.Serialize() + "\n"));
    return state_file_->Commit();
  });
}

absl::Status SourceFlags::Abandon(const absl::Status& cause) const {
  if (!state_file_.has_value() || !IsQuietSuccess(cause)) return cause;
  return absl::AbortedError(internal::Cat(
      "stdout was closed before the end, so ", internal::Quoted(save_state_),
      " is not written; to stop early and save the state, use --batches"));
}

absl::StatusOr<SamplingOptions> SourceFlags::Sampling() const {
  if (rank_.has_value() != world_size_.has_value()) {
    return UsageError("--rank and --world-size go together");
  }
  SamplingOptions sampling{shuffle_, static_cast<int>(rank_.value_or(0)),
                           static_cast<int>(world_size_.value_or(1))};
  if (sampling.rank >= sampling.world_size) {
    return UsageError("--rank counts from 0, and must be below --world-size");
  }
  // A URL is not shown, since it may hold a secret.
  if (!internal::SplitAtSecrets(save_state_).scheme.empty() ||
      !internal::SplitAtSecrets(load_state_).scheme.empty()) {
    return UsageError("--save-state and --load-state take a local path");
  }
  if (!load_state_.empty()) {
    STOKER_ASSIGN_OR_RETURN(sampling.resume, LoadDataState(load_state_));
  }
  return sampling;
}

absl::StatusOr<int> SourceFlags::Threads() const {
  if (threads_.empty()) return 0;
  if (threads_ == "auto") return kAutoThreads;
  int count = 0;
  if (absl::SimpleAtoi(threads_, &count) && count >= 1 &&
      count <= internal::kMostWorkerThreads) {
    return count;
  }
  return UsageError(internal::Cat(
      "--threads takes auto or a whole number from "
      "1 to ",
      internal::kMostWorkerThreads, ", not ", internal::Quoted(threads_)));
}

absl::StatusOr<DataSource> SourceFlags::Open() const {
  ReaderOptions reader{.paths = paths_,
                       .format = format_,
                       .ragged_images = true,
                       .plugin = plugin_};
  STOKER_ASSIGN_OR_RETURN(reader.options, SplitKeyValues(options_));
  for (const auto& entry : reader.options) {
    const internal::Option* option = internal::FindOption(entry.first);
    if (option != nullptr && option->key == entry.first &&
        option->needs_shuffle && !shuffle_ && plugin_.empty()) {
      return UsageError(internal::Cat("option ", internal::Quoted(entry.first),
                                      " needs --shuffle"));
    }
  }
  reader.prefer_index = shuffle_ || world_size_.has_value() ||
                        !save_state_.empty() || !load_state_.empty();
  absl::StatusOr<DataSource> source = OpenReader(reader);
  auto fault = internal::OptionAtFault(source.status());
  // A state refuses other labels than its own, so it can settle their order.
  if (fault && fault->key == "classes" && !load_state_.empty() &&
      reader.options.emplace("classes", "natural").second) {
    source = OpenReader(reader);
    fault = internal::OptionAtFault(source.status());
  }
  if (fault && !fault->in_file) {
    return UsageError(internal::FromAbsl(source.status().message()));
  }
  return source;
}

}  // namespace stoker::cli
