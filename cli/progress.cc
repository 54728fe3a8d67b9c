#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include <absl/strings/str_format.h>

#include "cli/output.h"
#include "workspace/base/printable.h"
#include "workspace/base/text.h"

namespace stoker::cli {
namespace {

using internal::Cat;

constexpr absl::Duration kBarInterval = absl::Milliseconds(200);
constexpr absl::Duration kLineInterval = absl::Seconds(10);
constexpr char kEraseLine[] = "\r\x1b[K";

bool StderrIsTerminal() {
  const char* type = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (type == nullptr || std::string_view(type) != "dumb");
}

int TerminalColumns() {
  winsize size = {};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
  return known && size.ws_col > 0 ? size.ws_col : 80;
}

std::string Counted(int64_t count, const char* noun) {
  return Cat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

void ProgressDisplay::Interval::Add(const TrainingProgress& progress) {
  const Batch& batch = progress.batch;
  ++steps;
  records += batch.info().global_end - batch.info().global_begin;
  own_samples += batch.size();
  own_loss_sum += progress.loss * static_cast<double>(batch.size());
}

std::string ProgressDisplay::Interval::Close(const TrainingProgress& progress) {
  const absl::Duration waited = progress.source->metrics().consumer_wait;
  const absl::Duration time =
      std::max(progress.training_time - began, absl::Nanoseconds(1));
  std::string figures = absl::StrFormat(
      "loss %.4f  %.0f samples/s  data wait %.0f%%",
      own_loss_sum / static_cast<double>(std::max<int64_t>(own_samples, 1)),
      static_cast<double>(records) / absl::ToDoubleSeconds(time),
      100 * absl::FDivDuration(waited - waited_before, time));
  *this = {.began = progress.training_time, .waited_before = waited};
  return figures;
}

ProgressDisplay::ProgressDisplay() : on_terminal_(StderrIsTerminal()) {}

TrainerCallbacks ProgressDisplay::Callbacks(const TrainingJob& job) {
  epochs_ = job.epochs;
  TrainerCallbacks callbacks;
  knows_length_ = job.train.is_indexed();
  const std::string data = job.train.dataset != nullptr
                               ? Counted(job.train.dataset->size(), "sample")
                               : "a stream";
  const bool keeps_weights = !job.checkpoints.dir.empty();
  callbacks.on_start = [this, data,
                        keeps_weights](const TrainingProgress& progress) {
    if (progress.rank == 0) {
      if (!keeps_weights) {
        Write(LogLevel::kWarning,
              "the job has no checkpoint_dir, so its weights will not be kept");
      }
      ShowLine(Cat(
          "training on ", data, " with ", Counted(progress.world_size, "rank"),
          ": ",
          knows_length_
              ? Counted(progress.last_step - progress.step, "step") + " to go"
              : Counted(epochs_, "epoch")));
    }
    return absl::OkStatus();
  };
  callbacks.on_epoch_end = [this](const TrainingProgress& progress,
                                  const EpochCounts& /*counts*/) {
    if (progress.rank == 0) ShowMeans(progress);
    return absl::OkStatus();
  };
  callbacks.on_step = [this](const TrainingProgress& progress) {
    if (progress.rank == 0) ShowStep(progress);
    return absl::OkStatus();
  };
  callbacks.on_evaluation = [this](const TrainingProgress& progress,
                                   const Evaluation& evaluation) {
    if (progress.rank == 0) {
      ShowLine(Cat(EpochText(progress),
                   "  evaluation: ", DescribeEvaluation(evaluation)));
    }
    return absl::OkStatus();
  };
  callbacks.on_checkpoint = [this](const TrainingProgress& /*progress*/,
                                   const std::string& path) {
    last_checkpoint_ = path;
    return absl::OkStatus();
  };
  return callbacks;
}

void ProgressDisplay::Write(LogLevel level, std::string_view message) {
  ShowLine(Cat(level == LogLevel::kInfo ? "" : "stoker: ",
               level == LogLevel::kWarning ? "warning: " : "",
               internal::PrintableLines(message)));
}

void ProgressDisplay::Clear() {
  const internal::MutexLock lock(mutex_);
  if (!bar_.empty()) PrintMessage(kEraseLine);
  bar_.clear();
}

void ProgressDisplay::ShowStep(const TrainingProgress& progress) {
  recent_.Add(progress);
  epoch_.Add(progress);
  const absl::Duration age = progress.training_time - recent_.began;
  const bool opens_epoch = epoch_.began == recent_.began;
  if (on_terminal_ && (age >= kBarInterval || opens_epoch)) {
    ShowBar(progress, recent_.Close(progress));
  }
  if (progress.epoch_ended || progress.step == progress.last_step) {
    ShowMeans(progress);
  } else if (!on_terminal_ && age >= kLineInterval) {
    ShowLine(Cat(StepText(progress), "  ", recent_.Close(progress)));
  }
}

void ProgressDisplay::ShowMeans(const TrainingProgress& progress) {
  if (epoch_.steps == 0) return;
  ShowLine(Cat(StepText(progress), "  mean ", epoch_.Close(progress)));
  recent_ = epoch_;
}

void ProgressDisplay::ShowBar(const TrainingProgress& progress,
                              const std::string& figures) {
  const double done = static_cast<double>(progress.step) /
                      static_cast<double>(progress.last_step);
  const std::string left =
      Cat(knows_length_ ? EpochText(progress) : StepText(progress), " ");
  const std::string right =
      knows_length_
          ? absl::StrFormat("%3d%%  %s", static_cast<int>(100 * done), figures)
          : Cat(" ", figures);
  // The line must not wrap, even after the terminal has added "^C".
  const int64_t columns = std::max(TerminalColumns() - 3, 0);
  const int64_t cells =
      std::min<int64_t>(columns - std::ssize(left) - std::ssize(right) - 3, 40);
  std::string bar;
  if (knows_length_ && cells >= 5) {
    bar.assign(static_cast<size_t>(done * static_cast<double>(cells)), '#');
    bar.resize(cells, '.');
    bar = Cat("[", bar, "] ");
  }
  const internal::MutexLock lock(mutex_);
  bar_ = Cat(left, bar, right).substr(0, columns);
  PrintMessage(Cat(kEraseLine, bar_));
}

void ProgressDisplay::ShowLine(std::string_view line) {
  const internal::MutexLock lock(mutex_);
  PrintMessage(Cat(bar_.empty() ? "" : kEraseLine, line, "\n", bar_));
}

std::string ProgressDisplay::EpochText(const TrainingProgress& progress) const {
  return Cat("epoch ", progress.epoch + 1, "/", epochs_);
}

std::string ProgressDisplay::StepText(const TrainingProgress& progress) const {
  return Cat(EpochText(progress), "  step ", progress.step,
             knows_length_ ? Cat("/", progress.last_step) : "");
}

std::string DescribeEvaluation(const Evaluation& evaluation) {
  std::string text = absl::StrFormat("loss %.4f", evaluation.loss);
  if (evaluation.accuracy) {
    absl::StrAppendFormat(&text, ", accuracy %.4f", *evaluation.accuracy);
  }
  text += Cat(" over ", Counted(evaluation.samples, "sample"));
  if (evaluation.skipped == 0) return text;
  return Cat(text, ", without ", Counted(evaluation.skipped, "bad record"));
}

}  // namespace stoker::cli
