// `stoker train`: runs a job file.

#include <atomic>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/stop_signals.h"
#include "cli/weights_report.h"
#include "stoker/accelerator.h"
#include "stoker/checkpoint.h"
#include "stoker/trainer.h"
#include "training/checkpoint/model_storage.h"
#include "workspace/base/errors.h"
#include "workspace/base/json_writer.h"
#include "workspace/base/text.h"

namespace stoker::cli {
namespace {

using internal::Cat;

constexpr char kStoppedBeforeTraining[] = "stopped before training began";

std::string ResultAsJson(const TrainingResult& result, const Model& model,
                         int ranks) {
  const std::optional<Evaluation>& evaluation = result.evaluation;
  internal::JsonWriter json(internal::JsonWriter::Style::kSpaced);
  const auto number_or_null = [&json](std::optional<double> value) {
    value ? json.Significant(*value, 9) : json.Null();
  };
  json.BeginObject();
  json.Key("steps").Number(result.steps);
  json.Key("samples").Number(result.samples);
  json.Key("samples_per_s").Fixed(result.samples_per_s, 1);
  json.Key("eval_loss");
  number_or_null(evaluation ? std::optional(evaluation->loss) : std::nullopt);
  json.Key("eval_accuracy");
  number_or_null(evaluation ? evaluation->accuracy : std::nullopt);
  json.Key("eval_samples").Number(evaluation ? evaluation->samples : 0);
  json.Key("weights_digest").String(result.weights_digest);
  json.Key("training_s").Fixed(absl::ToDoubleSeconds(result.training_time), 6);
  json.Key("ranks").Number(ranks);
  json.Key("stopped").Bool(result.stopped);
  json.Key("skipped").Number(result.skipped);
  json.Key("dropped").Number(result.dropped);
  json.Key("eval_skipped").Number(evaluation ? evaluation->skipped : 0);
  WriteWeightRoles(result, model, json);
  return json.EndObject().EndLine().Take();
}

std::string ResultAsText(const TrainingResult& result, const Model& model) {
  std::string text = Cat("steps       ", result.steps,
                         result.stopped ? " (stopped early)" : "",
                         "\nsamples     ", result.samples, "\n");
  if (result.samples_per_s > 0) {
    text +=
        absl::StrFormat("speed       %.0f samples/s\n", result.samples_per_s);
  }
  if (result.skipped > 0) text += Cat("skipped     ", result.skipped, "\n");
  if (result.dropped > 0) text += Cat("dropped     ", result.dropped, "\n");
  if (result.evaluation) {
    text += Cat("evaluation  ", DescribeEvaluation(*result.evaluation), "\n");
  }
  return Cat(text, DescribeWeightRoles(result, model), "weights     ",
             result.weights_digest, "\n");
}

// One rank's signal stops all of them. `world` is null for a lone process.
absl::StatusOr<int> SignalOfAnyRank(int own, Communicator* world) {
  if (world == nullptr) return own;
  const Tensor signal = Tensor::FromValues<int32_t>({}, {own});
  STOKER_RETURN_IF_ERROR(
      world->Allreduce("train.signal", signal, ReduceOp::kMax));
  return signal.Span<int32_t>()[0];
}

class TrainCommand : public Command {
 public:
  Usage Describe() override {
    return {"train",
            "Train a net as a job file describes",
            {{.name = "JOB",
              .target = &path_,
              .help = "A job file in TOML",
              .required = true},
             SetArgument(overrides_),
             {.name = "-n,--ranks",
              .target = &thread_ranks_,
              .help = "Train on N ranks, as threads of this process",
              .value_name = "N",
              .min = 1,
              .max = 1024},
             DeviceArgument(device_),
             {.name = "--resume",
              .target = &resume_,
              .help = "Go on from the newest checkpoint in checkpoint_dir"},
             {.name = "--json",
              .target = &json_,
              .help = "Print the result as one line of JSON"}},
            "A key of the job is changed with --set, as in --set epochs=3."};
  }

  absl::Status Run() override {
    STOKER_ASSIGN_OR_RETURN(const ProcessRank place,
                            ProcessRank::FromEnvironment());
    STOKER_RETURN_IF_ERROR(CheckUsage(place));
    std::atomic<bool> cancelled = false;
    StopSignals signals([&cancelled] { cancelled = true; });
    // A signal cancels a wait for other ranks, if that does not end.
    const auto failure = [&signals](const absl::Status& error) {
      return absl::IsCancelled(error) && signals.received() != 0
                 ? StoppedBy(signals.received(), error)
                 : error;
    };
    const CommunicatorOptions options = {
        .context = Context::Create({.log_sink = display_}),
        .cancelled = [&cancelled] { return cancelled.load(); }};
    // Connect before loading the job, so that a rank that cannot load it can
    // tell the others why.
    std::unique_ptr<Communicator> world;
    if (place.size > 1) {
      auto connected = Communicator::Connect(place, options);
      if (!connected.ok()) return failure(connected.status());
      world = *std::move(connected);
    }

    // Reading a file cannot be cancelled, and there is nothing to save yet.
    signals.SetAction([&signals] {
      std::_Exit(Conclude(StoppedBy(
          signals.received(), absl::CancelledError(kStoppedBeforeTraining))));
    });
    absl::StatusOr<TrainingJob> job = LoadJob(options.context);
    if (!job.ok()) {
      if (world != nullptr) world->Abort(job.status());
      return job.status();
    }
    job->checkpoints.resume = resume_;

    Trainer trainer(*job, display_->Callbacks(*job));
    signals.SetAction([&] {
      trainer.RequestStop();
      display_->Write(LogLevel::kInfo,
                      "stopping; a second Ctrl-C ends at once");
    });
    const absl::Cleanup forget_trainer = [&] { signals.SetAction(nullptr); };
    const int ranks = static_cast<int>(thread_ranks_);
    const absl::StatusOr<TrainingResult> result =
        world != nullptr ? trainer.Run(*world)
                         : trainer.RunOnThreads(ranks, options);
    display_->Clear();
    if (std::string path = display_->last_checkpoint(); !path.empty()) {
      // A run can fail after it has written a checkpoint and before it has
      // reported that. Remote storage is not asked, since it may be the cause.
      if (!result.ok() && internal::OnLocalDisk(path)) {
        const auto all = ListCheckpoints(job->checkpoints.dir);
        if (all.ok() && !all->empty()) path = all->back();
      }
      PrintMessage(Cat("last checkpoint: ", internal::QuotedPath(path), "\n"));
    }
    if (!result.ok()) return failure(result.status());
    absl::Status printed =
        place.rank != 0
            ? absl::OkStatus()
            : PrintResult(
                  json_ ? ResultAsJson(*result, job->model, ranks * place.size)
                        : ResultAsText(*result, job->model));
    if (!result->stopped) return printed;
    // The run is unfinished, whether or not its terminal is still there.
    STOKER_ASSIGN_OR_RETURN(const int signal,
                            SignalOfAnyRank(signals.received(), world.get()));
    return StoppedBy(
        signal,
        absl::CancelledError(
            place.rank == 0 && job->checkpoints.dir.empty()
                ? "the weights are lost, since the job has no checkpoint_dir"
                : printed.message()));
  }

 private:
  absl::StatusOr<TrainingJob> LoadJob(
      const std::shared_ptr<Context>& context) const {
    // Check the GPU first, since the data may take long to read.
    std::shared_ptr<Accelerator> accelerator;
    if (device_ == "cuda") {
      STOKER_ASSIGN_OR_RETURN(accelerator, LoadCudaAccelerator());
      STOKER_RETURN_IF_ERROR(accelerator->Devices().status());
    }
    STOKER_ASSIGN_OR_RETURN(TrainingJob job,
                            LoadJobFile(path_, overrides_, context));
    job.accelerator = std::move(accelerator);
    return job;
  }

  absl::Status CheckUsage(const ProcessRank& place) const {
    STOKER_RETURN_IF_ERROR(CheckOverrides(overrides_));
    if (place.size > 1 && thread_ranks_ > 1) {
      return UsageError(
          Cat("--ranks makes threads, but a launcher has started ", place.size,
              " processes; use one or the other"));
    }
    return absl::OkStatus();
  }

  std::string path_;
  std::vector<std::string> overrides_;
  int64_t thread_ranks_ = 1;
  std::string device_ = "cpu";
  bool resume_ = false;
  bool json_ = false;
  std::shared_ptr<ProgressDisplay> display_ =
      std::make_shared<ProgressDisplay>();
};

}  // namespace

std::unique_ptr<Command> MakeTrainCommand() {
  return std::make_unique<TrainCommand>();
}

}  // namespace stoker::cli
