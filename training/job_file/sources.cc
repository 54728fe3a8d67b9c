#include "training/job_file/sources.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "stoker/data_workers.h"
#include "training/checkpoint/model_storage.h"
#include "training/job_file/idx_pair.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

class DiscardedLog : public LogSink {
 public:
  void Write(LogLevel /*level*/, std::string_view /*message*/) override {}
};

void RejectOtherData(JobTable& table, const char* chosen,
                     std::initializer_list<const char*> others) {
  for (const char* key : others) {
    if (table.Take(key) == nullptr) continue;
    table.Reject(key, Cat("cannot be combined with ", chosen));
  }
}

void ReadMix(JobTable& table, DataPlan& plan) {
  ReaderPlan shared;
  shared.ReadOptions(table);
  table.ReadStrings("may_differ", shared.may_differ);
  for (JobTable* part : table.Tables("mix")) {
    plan.readers.emplace_back(shared).Read(*part);
    part->ReadNumber("weight", plan.weights.emplace_back(1), kPositive);
  }
  if (plan.readers.empty()) table.Reject("mix", "is empty");
  std::string rule = "continue";
  table.ReadChoice("run_out", rule, {"continue", "stop", "repeat"});
  if (rule == "stop") plan.run_out = RunOut::kStop;
  if (rule == "repeat") plan.run_out = RunOut::kRepeat;
}

bool HaveSameBatching(const DataSource& left, const DataSource& right) {
  const auto buckets = [](const DataSource& source) {
    const BucketOptions of = source.buckets.value_or(BucketOptions());
    return std::tuple(of.blob, of.max_tokens, of.boundaries, of.window);
  };
  const auto padding = [](const PadOptions& of) {
    return std::tie(of.blob, of.lengths, of.value, of.side, of.time_major,
                    of.multiple_of);
  };
  return buckets(left) == buckets(right) &&
         std::ranges::is_permutation(left.padding, right.padding, {}, padding,
                                     padding);
}

// Buckets and padding work on batches, so they move from the parts to the mix.
absl::StatusOr<DataSource> OpenMix(const DataPlan& plan,
                                   std::vector<std::string> classes,
                                   const std::shared_ptr<Context>& context) {
  std::vector<MixPart> parts;
  DataSource first;
  for (size_t i = 0; i < plan.readers.size(); ++i) {
    STOKER_ASSIGN_OR_RETURN(DataSource part,
                            plan.readers[i].Open(classes, context));
    if (classes.empty()) classes = part.classes;
    if (i == 0) first = part;
    if (!HaveSameBatching(part, first)) {
      return InvalidArgument(plan.readers[i].place,
                             ": its buckets or padding differ from those of "
                             "the first part, with which it shares batches");
    }
    part.buckets.reset();
    part.padding.clear();
    parts.push_back({std::move(part), plan.weights[i]});
  }
  absl::StatusOr<DataSource> mix = Mix(std::move(parts), plan.run_out);
  if (!mix.ok()) return Annotate(mix.status(), plan.place);
  mix->classes = std::move(classes);
  mix->buckets = first.buckets;
  mix->padding = first.padding;
  return mix;
}

absl::StatusOr<NamedTensors> ReadFirstBatch(
    const JobData& data, int64_t batch_size,
    const std::shared_ptr<Context>& context, absl::Duration timeout) {
  const TimeoutGuard guard(context, Cat("the first record of ", data.place),
                           absl::InfiniteDuration());
  DataWorkers workers{Workspace(QuietContext())};
  STOKER_ASSIGN_OR_RETURN(Coordinator* const source,
                          workers.AddSource({.name = "first record",
                                             .batch_size = batch_size,
                                             .num_threads = 1,
                                             .max_buffered_batches = 1,
                                             .timeout = timeout},
                                            data.source));
  const absl::Status started = workers.Start();
  absl::StatusOr<Batch> batch =
      started.ok() ? source->queue().Dequeue() : absl::StatusOr<Batch>(started);
  while (batch.ok() && batch->size() == 0) batch = source->queue().Dequeue();
  // A call that hangs is left behind, and is named in the batch's error.
  workers.Stop(std::min(timeout, absl::Seconds(5))).IgnoreError();
  if (IsEndOfData(batch.status())) return InvalidArgument("it has no samples");
  STOKER_RETURN_IF_ERROR(batch.status());
  NamedTensors first;
  for (const std::string& blob : batch->names()) first[blob] = (*batch)[blob];
  return first;
}

// Makes `all`, which has every sample, the data set. Checkpoints know such a
// job's data by the digest of these two tensors, so their form must not change.
absl::Status HoldIdxPair(const ReaderPlan& reader, NamedTensors& all,
                         JobData& data) {
  data.labels_place = Cat(reader.option_places.at("zip"), ": ",
                          QuotedPath(reader.reader.options.at("zip")));
  const absl::StatusOr<Tensor> labels = WidenLabels(all.at(kLabelBlob));
  STOKER_RETURN_IF_ERROR(Annotate(labels.status(), data.labels_place));
  data.held_labels = all[kLabelBlob] = *labels;
  STOKER_ASSIGN_OR_RETURN(data.source,
                          DatasetFromTensors({all.begin(), all.end()}));
  return absl::OkStatus();
}

}  // namespace

std::shared_ptr<Context> QuietContext() {
  return Context::Create({.log_sink = std::make_shared<DiscardedLog>(),
                          .timeline_from_environment = false});
}

bool NamesData(const JobTable& table) {
  return table.Has("data") || table.Has("labels") || table.Has("path") ||
         table.Has("plugin") || table.Has("mix");
}

DataPlan ReadDataPlan(JobTable& table) {
  DataPlan plan;
  if (table.Has("mix")) {
    plan.place = table.Locate("mix");
    RejectOtherData(table, "a mix",
                    {"path", "format", "plugin", "zip", "data", "labels"});
    ReadMix(table, plan);
    return plan;
  }
  if (table.Has("path") || table.Has("plugin") || !NamesData(table)) {
    RejectOtherData(table, "a path; `label` names a blob, and `zip` adds files",
                    {"data", "labels", "mix"});
    plan.readers.emplace_back().Read(table);
  } else {
    RejectOtherData(table, "data and labels, which are IDX files; use a path",
                    {"path", "format", "plugin", "options", "zip", "mix"});
    plan.readers.emplace_back().ReadIdxPair(table);
    plan.is_idx_pair = true;
  }
  plan.place = plan.readers[0].place;
  if (table.Take("run_out") != nullptr) table.Reject("run_out", "needs a mix");
  return plan;
}

absl::Status JobData::CheckSameLayoutAs(
    const JobData& train, const std::vector<std::string>& used) const {
  constexpr char kOwnOptions[] =
      ". [evaluation] takes no options from [train], so repeat those it needs";
  for (const std::string& blob : used) {
    const absl::StatusOr<TensorSpec> own = blobs.Spec(blob);
    if (!own.ok()) {
      return InvalidArgument(place, ": ", own.status().message(), kOwnOptions);
    }
    STOKER_ASSIGN_OR_RETURN(const TensorSpec wanted, train.blobs.Spec(blob));
    // Where the net takes any length, it takes a fixed one.
    const auto fits = [](const Expr& size, const Expr& wanted_size) {
      return !wanted_size.number() || size == wanted_size;
    };
    if (own->type == wanted.type &&
        std::ranges::equal(own->shape, wanted.shape, fits)) {
      continue;
    }
    return InvalidArgument(place, ": the blob ", Quoted(blob), " is ",
                           own->Describe(), ", but in the training data it is ",
                           wanted.Describe(), kOwnOptions);
  }
  return absl::OkStatus();
}

absl::Status JobData::CheckLabels(std::optional<int64_t> scores) const {
  if (!scores) return absl::OkStatus();
  if (std::ssize(source.classes) > *scores) {
    return InvalidArgument(place, ": there are ", source.classes.size(),
                           " classes, ", QuotedList(source.classes),
                           ", but the net gives ", *scores, " scores");
  }
  if (!held_labels) return absl::OkStatus();
  return Annotate(CheckLabelRange(*held_labels, *scores), labels_place);
}

absl::StatusOr<JobData> OpenData(const DataPlan& plan,
                                 const std::vector<std::string>& classes,
                                 const std::shared_ptr<Context>& context,
                                 absl::Duration timeout) {
  JobData data = {.place = plan.place};
  DataSource unaugmented;
  STOKER_ASSIGN_OR_RETURN(
      data.source,
      plan.weights.empty()
          ? plan.readers[0].Open(classes, context,
                                 plan.is_split ? &unaugmented : nullptr)
          : OpenMix(plan, classes, context));
  const int64_t count = plan.is_idx_pair ? data.source.dataset->size() : 1;
  absl::StatusOr<NamedTensors> first =
      ReadFirstBatch(data, std::max<int64_t>(count, 1), context, timeout);
  STOKER_RETURN_IF_ERROR(Annotate(first.status(), plan.place));
  if (plan.is_idx_pair) {
    STOKER_RETURN_IF_ERROR(HoldIdxPair(plan.readers[0], *first, data));
  }
  data.unaugmented =
      plan.is_idx_pair ? data.source.dataset : unaugmented.dataset;
  data.blobs = BlobSpecs::OfBatch(*first, data.source.padding);
  return data;
}

}  // namespace stoker::internal
