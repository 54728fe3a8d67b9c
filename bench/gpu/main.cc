// Makes one measurement for the rows in check/, and prints its numbers as JSON.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "bench/gpu/measurements.h"
#include "stoker/cuda.h"
#include "workspace/base/json_writer.h"

namespace stoker::bench {
namespace {

constexpr char kUsage[] = R"(Usage: gpu_check full|small COMMAND
  copies                      A feed's copies, beside plain ones.
  write-jpegs FOLDER COUNT    Makes the files for the next two.
  loader FOLDER THREADS       From files to normalised batches on the device.
  waiting FOLDER              The share of its time that a CNN waits for them.
  allreduce                   Between all GPUs, or a launcher's processes.
  job FILE [KEY=VALUE...]     A job's first loss, and its steady speed.
The small sizes are for the simulation.
)";

using Numbers = std::map<std::string, double>;

// The two take turns, and each counts with its median.
Numbers Copies(Workload workload) {
  // Copies are so fast that the pinned memory grows for many of them.
  workload.warm_up = workload.batches;
  std::vector<double> plain;
  std::vector<double> fed;
  for (int round = 0; round < 5; ++round) {
    plain.push_back(MeasurePlainCopies(workload));
    fed.push_back(MeasureFedCopies(workload));
  }
  std::ranges::sort(plain);
  std::ranges::sort(fed);
  return {{"plain_bytes_per_s", plain[2]}, {"fed_bytes_per_s", fed[2]}};
}

Numbers Waiting(Workload workload, const std::string& folder, int64_t filters) {
  // This is long enough to use up what the fetchers had ready at the start.
  workload.warm_up *= 5;
  workload.batches *= 2;
  const TrainingTimes times =
      MeasureTraining(workload, OpenJpegFiles(workload, folder), filters);
  return {
      {"share", times.waiting_seconds / times.seconds},
      {"images_per_s", workload.batch_size * workload.batches / times.seconds}};
}

Numbers Allreduce(int64_t count, int repeats) {
  const ProcessRank place = ValueOrThrow(ProcessRank::FromEnvironment());
  int ranks = place.size;
  double seconds = 0;
  if (ranks > 1) {
    const auto world = ValueOrThrow(Communicator::Connect(place, {}));
    seconds = MeasureAllreduce(*world, /*device=*/0, count, repeats);
  } else {
    ranks = std::ssize(ValueOrThrow(cuda::CreateAccelerator()->Devices()));
    seconds = MeasureAllreduce(ranks, count, repeats);
  }
  return {
      {"ranks", ranks}, {"bytes", count * sizeof(float)}, {"seconds", seconds}};
}

Numbers Measure(const std::vector<std::string>& words) {
  const auto is = [&](const char* command, size_t arguments) {
    return words.size() >= 2 + arguments && words[1] == command;
  };
  const bool small = !words.empty() && words[0] == "small";
  Workload workload;
  if (small) {
    workload = {.batch_size = 4, .side = 32, .warm_up = 1, .batches = 10};
  }
  if (is("copies", 0)) return Copies(workload);
  if (is("write-jpegs", 2)) {
    WriteJpegFiles(workload, words[2], std::stoll(words[3]));
    return {};
  }
  if (is("loader", 2)) {
    // These are for each thread.
    workload.warm_up = 2;
    workload.batches = 12;
    return {{"images_per_s",
             MeasureLoader(workload, OpenJpegFiles(workload, words[2]),
                           std::stoi(words[3]))}};
  }
  if (is("waiting", 1)) return Waiting(workload, words[2], small ? 2 : 64);
  if (is("allreduce", 0)) return Allreduce(small ? 1 << 18 : 1 << 24, 20);
  if (is("job", 1)) {
    const JobSpeed speed = MeasureJob(
        ValueOrThrow(LoadJobFile(words[2], {words.begin() + 3, words.end()})),
        small ? 0.2 : 3);
    return {{"first_loss", speed.first_loss},
            {"samples_per_s", speed.samples_per_s},
            {"pageable_bytes", speed.pageable_bytes}};
  }
  throw Error(absl::InvalidArgumentError(kUsage));
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--help") {
    std::fputs(stoker::bench::kUsage, stdout);
    return 0;
  }
  try {
    const auto numbers = stoker::bench::Measure({argv + 1, argv + argc});
    stoker::internal::JsonWriter json;
    json.BeginObject();
    for (const auto& [name, value] : numbers)
      json.Key(name).Significant(value, 9);
    std::fputs(json.EndObject().EndLine().Take().c_str(), stdout);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
