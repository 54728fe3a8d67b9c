// Runs random jobs with slow, failing and stuck fetchers in one context, and
// checks each sample and what the process holds. scripts/soak runs it:
//
//   stoker_soak MINUTES SEED FOLDER

#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <memory>
#include <string>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "stoker/context.h"
#include "tests/soak/check.h"
#include "tests/soak/gauges.h"
#include "tests/soak/job.h"

namespace stoker::soak {
namespace {

constexpr double kShareOfCore = 0.35;
// By then, each kind of job has filled the caches that it uses.
constexpr int64_t kWarmUpJobs = 100;

// Bad records are warned of by the thousand. No job should log an error.
class ErrorLog : public LogSink {
 public:
  void Write(LogLevel level, std::string_view message) override {
    if (level != LogLevel::kError) return;
    absl::FPrintF(stderr, "FAILED: logged: %s\n", internal::ToAbsl(message));
    std::_Exit(1);
  }
};

absl::Duration CpuTime() {
  return absl::Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

void PrintRow(absl::Duration time, const Tally& tally, const Gauges& gauges) {
  absl::PrintF("%7.0f %7d %10d %7d %11d %8d %12d\n",
               absl::ToDoubleSeconds(time), tally.jobs, tally.samples,
               gauges.threads, gauges.descriptors, gauges.heap_bytes >> 10,
               gauges.resident_bytes >> 10);
  std::fflush(stdout);
}

void PrintSummary(absl::Duration time, const Tally& tally) {
  absl::PrintF(
      "Passed: %d samples in %d jobs, on %.2f of a core.\n"
      "%d starts, %d of them from saved state; %d stops in mid-stream.\n"
      "%d slow calls, %d failures and %d stalls; %d stops left a stuck call "
      "behind.\n",
      tally.samples, tally.jobs, absl::FDivDuration(CpuTime(), time),
      tally.starts, tally.resumes, tally.stops, tally.slow_calls,
      tally.failures, tally.stalls, tally.stuck_stops);
}

// One job in eight records a timeline.
void RunJobIn(const Workspace& workspace, const Recipe& recipe,
              const std::string& folder, Tally& tally) {
  Timeline& timeline = workspace.context()->timeline();
  absl::Status status;
  if (recipe.seed % 8 == 0) status = timeline.Start({folder + "/trace.json"});
  RunJob(recipe, workspace, folder + "/data", tally);
  status.Update(timeline.Stop());
  Check(status.ok(), status.message());
  Check(workspace.List().empty(), "a queue is left in the Workspace");
}

// Job n has the seed `seed` + n.
int Soak(absl::Duration length, uint64_t seed, const std::string& folder) {
  const auto context =
      Context::Create({.log_sink = std::make_shared<ErrorLog>(),
                       .timeline_from_environment = false});
  const Workspace workspace(context);
  // The stall watch's thread stays once it has started.
  { const TimeoutGuard guard(context, "starting", absl::InfiniteDuration()); }
  const Gauges idle = Gauges::Read(context->pool());
  Gauges warm;
  Tally tally;
  absl::PrintF(
      "seconds    jobs    samples threads descriptors heap KiB resident KiB\n");
  const absl::Time start = absl::Now();
  absl::Time next_row = start + length / 10;
  for (bool goes_on = true; goes_on;) {
    const Recipe recipe(seed + tally.jobs);
    Gauges now;
    try {
      RunJobIn(workspace, recipe, folder, tally);
      now = AwaitIdle(context->pool(), idle);
      if (tally.jobs == kWarmUpJobs) warm = now;
      if (tally.jobs > kWarmUpJobs) CheckMemoryIsFlat(warm, now);
    } catch (const std::exception& failure) {
      absl::FPrintF(stderr, "FAILED: %s\n--seed %d starts with this job (%s)\n",
                    failure.what(), recipe.seed, recipe.Describe());
      return 1;
    }
    absl::SleepFor(start + CpuTime() / kShareOfCore - absl::Now());
    // A run always lasts long enough to check its memory.
    goes_on = absl::Now() < start + length || tally.jobs < 2 * kWarmUpJobs;
    if (tally.jobs == kWarmUpJobs || absl::Now() >= next_row || !goes_on) {
      PrintRow(absl::Now() - start, tally, now);
    }
    if (absl::Now() >= next_row) next_row = absl::Now() + length / 10;
  }
  PrintSummary(absl::Now() - start, tally);
  return 0;
}

}  // namespace
}  // namespace stoker::soak

int main(int argc, char** argv) {
  double minutes = 0;
  uint64_t seed = 0;
  if (argc != 4 || !absl::SimpleAtod(argv[1], &minutes) || !(minutes > 0) ||
      !absl::SimpleAtoi(argv[2], &seed)) {
    absl::FPrintF(stderr, "Usage: stoker_soak MINUTES SEED FOLDER\n");
    return 2;
  }
  // With an arena for each thread, resident memory wanders by megabytes.
  mallopt(M_ARENA_MAX, 1);
  return stoker::soak::Soak(absl::Minutes(minutes), seed, argv[3]);
}
