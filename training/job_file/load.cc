// From a job file to a TrainingJob, or with a checkpoint to a TrainedModel.

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/numbers.h>

#include "stoker/checkpoint.h"
#include "stoker/training_job.h"
#include "training/checkpoint/checkpoint_folder.h"
#include "training/job_file/embedding_padding.h"
#include "training/job_file/ignored_labels.h"
#include "training/job_file/job_plan.h"
#include "training/job_file/option_meanings.h"
#include "training/job_file/reading_settings.h"
#include "training/run/job_checks.h"
#include "training/run/resume_checks.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker {
namespace internal {
namespace {

constexpr char kClassesSetting[] = "classes";

absl::Status SplitOffEvaluation(const EvaluationPlan& plan,
                                const DatasetPtr& unaugmented,
                                TrainingJob& job) {
  if (job.train.dataset == nullptr) {
    return InvalidArgument(
        plan.split_place,
        " needs training data that is indexed, not a stream or a mix; give "
        "[evaluation] a path, or set the option in_memory = true for "
        "compressed files, or index = true for remote ones");
  }
  STOKER_ASSIGN_OR_RETURN(const DatasetSplit split,
                          SplitDataset(job.train.dataset, *plan.split));
  if (split.train->size() == 0 || split.validation->size() == 0) {
    return InvalidArgument(plan.split_place, " leaves ", split.train->size(),
                           " samples to train on and ",
                           split.validation->size(), " to evaluate");
  }
  // The records are the same, so this holds out the same ones.
  STOKER_ASSIGN_OR_RETURN(const DatasetSplit plain,
                          SplitDataset(unaugmented, *plan.split));
  job.evaluation = job.train;
  job.train.dataset = split.train;
  job.evaluation.dataset = plain.validation;
  return absl::OkStatus();
}

void SetStorage(const std::shared_ptr<const FileSystem>& file_system,
                DataPlan& data) {
  for (ReaderPlan& part : data.readers) part.reader.file_system = file_system;
}

absl::StatusOr<JobData> OpenTrainingData(
    const JobPlan& plan, const Settings& saved,
    const std::shared_ptr<Context>& context) {
  const TrainingJob& job = plan.job;
  absl::StatusOr<JobData> data = OpenData(plan.train, {}, context, job.timeout);
  if (!AsksForClasses(data.status())) return data;
  const std::vector<std::string> stored =
      NamesFromJson(SettingOf(saved, kClassesSetting))
          .value_or(std::vector<std::string>());
  if (stored.empty()) return data;
  return OpenData(plan.train, stored, context, job.timeout);
}

absl::Status OpenJob(JobPlan plan, const std::shared_ptr<Context>& context,
                     const std::shared_ptr<const FileSystem>& file_system,
                     TrainingJob& job) {
  SetStorage(file_system, plan.train);
  if (plan.evaluation.data) SetStorage(file_system, *plan.evaluation.data);
  const ModelStorage storage(file_system, context);
  job = plan.job;
  job.checkpoints.file_system = file_system;
  plan.train.is_split = plan.evaluation.split.has_value();
  // A folder that holds checkpoints can only be resumed from.
  Settings saved;
  if (!job.checkpoints.dir.empty()) {
    STOKER_ASSIGN_OR_RETURN(
        saved, SettingsOfNewestCheckpoint(storage, job.checkpoints.dir));
  }
  STOKER_ASSIGN_OR_RETURN(JobData train,
                          OpenTrainingData(plan, saved, context));
  if (train.source.classes.empty())
    train.source.classes = TokensOf(plan.train, plan.net.label);
  job.train = train.source;
  STOKER_RETURN_IF_ERROR(
      Annotate(CheckScheduleHasLength(job), plan.schedule_place));
  if (saved.empty()) {
    STOKER_RETURN_IF_ERROR(
        ChooseEmbeddingPadding(plan.train.readers[0], train.blobs, plan.net));
  } else {
    RestoreEmbeddingPadding(saved, plan.net);
  }
  STOKER_ASSIGN_OR_RETURN(
      JobNet net, BuildNet(plan.net, storage, train.blobs, job.seed, saved));
  job.model = std::move(net.model);
  STOKER_RETURN_IF_ERROR(
      IgnoreUnlabelledPositions(plan, train.blobs, job.model));
  job.settings = std::move(net.settings);
  job.settings.merge(plan.net.stated_weights);
  // The data's fingerprint leaves out the columns, so that a resume can follow
  // an error's advice. The resume compares them as a setting.
  job.settings[kColumnsSetting] = ColumnsSetting(plan.train);
  job.settings.merge(ReadingSettings(plan.train));
  const std::vector<std::string>& classes = train.source.classes;
  const JobMeanings meanings = {plan.train.readers[0], classes, net.blobs,
                                plan.net.label, job.timeout};
  STOKER_RETURN_IF_ERROR(CheckSameMeanings(meanings, plan.train, classes));
  if (!classes.empty()) job.settings[kClassesSetting] = NamesAsJson(classes);
  STOKER_RETURN_IF_ERROR(train.CheckLabels(net.classes));
  for (const std::string& warning : net.warnings) {
    context->Log(LogLevel::kWarning, warning);
  }
  const EvaluationPlan& evaluation = plan.evaluation;
  if (evaluation.split) {
    return SplitOffEvaluation(evaluation, train.unaugmented, job);
  }
  if (!evaluation.data) return absl::OkStatus();

  STOKER_ASSIGN_OR_RETURN(
      const JobData held_out,
      OpenData(*evaluation.data, classes, context, job.timeout));
  job.evaluation = held_out.source;
  STOKER_RETURN_IF_ERROR(held_out.CheckSameLayoutAs(train, net.blobs));
  STOKER_RETURN_IF_ERROR(
      CheckSameMeanings(meanings, *evaluation.data, held_out.source.classes));
  return held_out.CheckLabels(net.classes);
}

absl::StatusOr<std::string> FindCheckpoint(const ModelStorage& storage,
                                           const std::string& place) {
  STOKER_ASSIGN_OR_RETURN(const bool is_folder, storage.IsFolder(place));
  if (!is_folder) return place;
  STOKER_ASSIGN_OR_RETURN(const auto paths, ListCheckpoints(storage, place));
  if (!paths.empty()) return paths.back();
  return absl::NotFoundError(Cat(QuotedPath(place), " holds no checkpoint"));
}

// Dropout's operators hold the seed, and the run may have had an override.
uint64_t SeedOfRun(const Settings& saved, const TrainingJob& job) {
  const auto found = saved.find("seed");
  uint64_t seed = 0;
  return found != saved.end() && absl::SimpleAtoi(found->second, &seed)
             ? seed
             : job.seed;
}

absl::Status RebuildModel(JobPlan plan, const ModelStorage& storage,
                          const Checkpoint& checkpoint, TrainedModel& trained) {
  const Settings& saved = checkpoint.settings;
  STOKER_ASSIGN_OR_RETURN(const BlobSpecs blobs, BlobSpecs::Restore(saved));
  RestoreEmbeddingPadding(saved, plan.net);
  STOKER_ASSIGN_OR_RETURN(
      JobNet net,
      BuildNet(plan.net, storage, blobs, SeedOfRun(saved, plan.job), saved));
  STOKER_RETURN_IF_ERROR(CheckHasAllWeights(net.model, checkpoint.weights));
  STOKER_RETURN_IF_ERROR(CheckSameNet(checkpoint, net.model, net.settings));
  trained.model = std::move(net.model);
  trained.weights = checkpoint.weights;
  if (!saved.contains(kClassesSetting)) return absl::OkStatus();
  const auto classes = NamesFromJson(saved.at(kClassesSetting));
  if (classes.ok()) trained.classes = *classes;
  return Annotate(classes.status(), "its setting \"classes\"");
}

absl::Status OpenTrainedModel(const JobPlan& plan, const ModelStorage& storage,
                              const std::string& place, TrainedModel& trained) {
  STOKER_ASSIGN_OR_RETURN(const std::string path,
                          FindCheckpoint(storage, place));
  STOKER_ASSIGN_OR_RETURN(const Checkpoint checkpoint,
                          ReadCheckpoint(storage, path));
  return Annotate(RebuildModel(plan, storage, checkpoint, trained),
                  Cat("cannot use ", QuotedPath(path)));
}

// Reads the job file, and has `open` fill in a Result from it and from what
// `also_reads` names, under the stall watch.
template <typename Result, typename Open>
absl::StatusOr<Result> OpenFromPlan(const std::string& path,
                                    const std::vector<std::string>& overrides,
                                    std::shared_ptr<Context> context,
                                    std::string_view also_reads,
                                    const Open& open) {
  if (context == nullptr) {
    context = Context::Create({.timeline_from_environment = false});
  }
  const TimeoutGuard guard(
      context, Cat("reading ", QuotedPath(path), " and ", also_reads),
      absl::InfiniteDuration());
  Result result;
  STOKER_RETURN_IF_ERROR(CallCatching([&]() -> absl::Status {
    STOKER_ASSIGN_OR_RETURN(const JobPlan plan, ReadJobPlan(path, overrides));
    return open(plan, context, result);
  }));
  return result;
}

}  // namespace
}  // namespace internal

absl::StatusOr<TrainingJob> LoadJobFile(
    const std::string& path, const std::vector<std::string>& overrides,
    std::shared_ptr<Context> context,
    const std::shared_ptr<const FileSystem>& file_system) {
  const auto open = [&](const internal::JobPlan& plan,
                        const std::shared_ptr<Context>& in, TrainingJob& job) {
    return internal::OpenJob(plan, in, file_system, job);
  };
  return internal::OpenFromPlan<TrainingJob>(
      path, overrides, std::move(context), "its data", open);
}

absl::StatusOr<TrainedModel> LoadTrainedModel(
    const std::string& job_path, const std::string& checkpoint,
    const std::vector<std::string>& overrides, std::shared_ptr<Context> context,
    const std::shared_ptr<const FileSystem>& file_system) {
  const auto open = [&](const internal::JobPlan& plan,
                        const std::shared_ptr<Context>& in,
                        TrainedModel& trained) {
    const std::string& place =
        checkpoint.empty() ? plan.job.checkpoints.dir : checkpoint;
    if (place.empty()) {
      return internal::InvalidArgument(
          job_path, " has no checkpoint_dir, and no checkpoint was named");
    }
    return internal::OpenTrainedModel(
        plan, internal::ModelStorage(file_system, in), place, trained);
  };
  return internal::OpenFromPlan<TrainedModel>(
      job_path, overrides, std::move(context), "its checkpoint", open);
}

}  // namespace stoker
