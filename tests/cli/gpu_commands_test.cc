// `--device cuda` with jobs, and `stoker doctor`, on the simulated module.

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "stoker/safetensors.h"
#include "tests/cli/train_support.h"

namespace stoker::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

void ExpectOneLineFailure(const Outcome& outcome, const std::string& words) {
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr(words));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome;
}

TEST(GpuCommands, AMissingOrWrongModuleIsOneLine) {
  const MadeUpJob files;
  for (const std::string& module : {files.Path("none.so"), files.file()}) {
    const ProcessOptions options = {{"STOKER_CUDA_MODULE=" + module}};
    ExpectOneLineFailure(
        RunStoker({"train", files.file(), "--device", "cuda"}, options),
        "cannot load the CUDA back end");
    const Outcome doctor = RunStoker({"doctor"}, options);
    EXPECT_EQ(doctor.status, 0) << doctor;
    EXPECT_THAT(doctor.out, AllOf(HasSubstr("CPU back end"),
                                  HasSubstr("CUDA back end  none: cannot")));
  }
}

TEST(GpuCommands, DoctorGivesTheVersionOfTheCommand) {
  const std::string version = RunStoker({"--version"}).out;
  EXPECT_THAT(RunStoker({"doctor"}, {{"STOKER_CUDA_MODULE=/dev/null"}}).out,
              HasSubstr(version.substr(version.find(' '))));
}

#ifdef STOKER_SIM_MODULE

ProcessOptions WithSimulatedGpus(int devices) {
  return {{std::string("STOKER_CUDA_MODULE=") + STOKER_SIM_MODULE,
           "STOKER_SIM_DEVICES=" + std::to_string(devices)}};
}

TEST(GpuCommands, WithoutADriverOrEnoughGpusTrainSaysSoInOneLine) {
  const MadeUpJob files;
  const auto command =
      TrainCommand(files.file(), {"--device=cuda", "--ranks=2"});
  ExpectOneLineFailure(Process(command, WithSimulatedGpus(-1)).Wait(),
                       "no NVIDIA driver");
  ExpectOneLineFailure(Process(command, WithSimulatedGpus(0)).Wait(),
                       "no CUDA device");
  ExpectOneLineFailure(Process(command, WithSimulatedGpus(1)).Wait(),
                       "2 ranks need a GPU each");
}

TEST(GpuCommands, TrainsOnThreadsAndOnProcessesAsOnTheCpu) {
  const MadeUpJob files;
  const TrainReport cpu = TrainReport::Of(RunTrain(files.file()));
  std::vector<std::string> command =
      TrainCommand(files.file(), {"--device=cuda", "gpu.tf32=false"});
  std::vector<std::string> launched = {kStoker, "launch", "-n", "2", "--"};
  launched.insert(launched.end(), command.begin(), command.end());
  command.insert(command.end(), {"--ranks", "2"});
  for (const auto& words : {command, launched}) {
    const TrainReport gpu =
        TrainReport::Of(Process(words, WithSimulatedGpus(2)).Wait());
    EXPECT_EQ(gpu.ranks, 2);
    EXPECT_EQ(gpu.samples, cpu.samples);
    EXPECT_NEAR(*gpu.eval_loss, *cpu.eval_loss, 1e-4);
  }
}

TEST(GpuCommands, ProcessesShareAGpuOnlyIfNcclTakesThemForTwoHosts) {
  const MadeUpJob files;
  const auto train = [&](const std::string& host) {
    return Process({kStoker, "launch", "-n", "2", "--no-prefix", "--", "sh",
                    "-c", "NCCL_HOSTID=" + host + " exec \"$@\"", "sh", kStoker,
                    "train", files.file(), "--device=cuda", "--json"},
                   WithSimulatedGpus(1))
        .Wait();
  };
  EXPECT_THAT(train("one").err, HasSubstr("have the same GPU"));
  EXPECT_NEAR(*TrainReport::Of(train("host$STOKER_RANK")).eval_loss,
              *TrainReport::Of(RunTrain(files.file())).eval_loss, 1e-4);
}

TEST(GpuCommands, PredictsWithAJobsCheckpointAsOnTheCpu) {
  const MadeUpJob files;
  const std::string keep = "checkpoint_dir=" + files.checkpoints();
  ASSERT_EQ(RunTrain(files.file(), {kStatefulLayers, keep}).status, 0);
  std::vector<uint8_t> pixels(72);
  std::iota(pixels.begin(), pixels.end(), 90);
  ASSERT_OK(WriteSafetensors(
      files.Path("in"), {{{"data", Tensor::FromValues({2, 6, 6}, pixels)}}}));
  const auto scores_on = [&](const std::string& device) {
    const Outcome outcome =
        RunStoker({"predict", files.file(), "--set", kStatefulLayers, "--set",
                   keep, "--device", device, "--inputs", files.Path("in"),
                   "--outputs", files.Path(device)},
                  WithSimulatedGpus(1));
    EXPECT_EQ(outcome.status, 0) << outcome;
    return Ok(ReadSafetensors(files.Path(device))).tensors;
  };
  EXPECT_LT(LargestDifference(scores_on("cuda"), scores_on("cpu")), 1e-4);
}

TEST(GpuCommands, OnlyARunOnGpusLoadsCudaLibraries) {
  const MadeUpJob files;
  const auto libraries_of = [&](const std::string& device) {
    Process run(TrainCommand(files.file(), {kEndless, "gpu.pinned_mib=1",
                                            "--device=" + device}),
                WithSimulatedGpus(1));
    run.AwaitStderr("epoch 1");
    return FileContents("/proc/" + std::to_string(run.pid()) + "/maps");
  };
  const auto is_cuda = ::testing::ContainsRegex(
      "/lib(stoker_[a-z]+_module|cuda|cublas|cudnn|nccl)[^/]*\\.so");
  EXPECT_THAT(libraries_of("cpu"), AllOf(HasSubstr("libc.so"), Not(is_cuda)));
  EXPECT_THAT(libraries_of("cuda"), is_cuda);
}

TEST(GpuCommands, DoctorListsDevicesAndLibraries) {
  const Outcome two = RunStoker({"doctor"}, WithSimulatedGpus(2));
  EXPECT_EQ(two.status, 0) << two;
  for (const char* line : {"\ncuda:1 ", "\nCUDA runtime   13.", "\ncuBLAS ",
                           "\ncuDNN          9.", "\nNCCL           2."}) {
    EXPECT_THAT(two.out, HasSubstr(line));
  }
  EXPECT_THAT(two.out, Not(HasSubstr("not found")));
  const Outcome none = RunStoker({"doctor"}, WithSimulatedGpus(-1));
  EXPECT_EQ(none.status, 0) << none;
  EXPECT_THAT(none.out, HasSubstr("none: there is no NVIDIA driver"));
}

#endif  // STOKER_SIM_MODULE

}  // namespace
}  // namespace stoker::test
