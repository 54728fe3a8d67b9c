// Each command under limits of the system: it says what it lacks and where, and
// keeps what was saved.

#include <sys/resource.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>

#include "stoker/data_workers.h"
#include "stoker/sample_json.h"
#include "stoker/training_job.h"
#include "tests/cli/process.h"
#include "tests/sanitizers/detect.h"
#include "tests/training/made_up_job.h"

namespace stoker::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Shell words. Each saves its files in the folder $saved.
struct LimitedCommand {
  const char* name;
  const char* words;
};

std::ostream& operator<<(std::ostream& stream, const LimitedCommand& command) {
  return stream << command.name;
}

constexpr LimitedCommand kLimitedCommands[] = {
    {"cat", "cat a.tsv --threads 2 --batches 2 --save-state $saved/state"},
    {"index", "cat a.tsv --threads 2 --shuffle --option index_cache=$saved"},
    {"profile", "profile a.tsv --threads 2 --save-state $saved/state"},
    {"train",
     "train job.toml --ranks 2 --set threads=1 --set compute_threads=1 "
     "--resume --set checkpoint_dir=$saved --set max_steps=$steps"},
    {"predict",
     "predict model.onnx --inputs inputs.safetensors --outputs $saved/out"},
    {"cost", "cost model.onnx --dot $saved/net.dot"},
    {"timeline", "timeline merge trace.json -o $saved/merged.json"},
};

class LimitsTest : public ::testing::Test {
 protected:
  LimitsTest() {
    folder_.Write("a.tsv", "text\none\ntwo\nthree\n");
    for (const char* name : {"model.onnx", "inputs.safetensors"}) {
      std::filesystem::copy_file(
          std::string(STOKER_SOURCE_DIR "/tests/onnx/data/mlp/") + name,
          folder_.Path(name));
    }
    std::filesystem::create_directory(folder_.Path("saved"));
    EXPECT_OK(
        Context::Create()->timeline().Start({folder_.Path("trace.json")}));
  }

  // `setup` is shell code, which may also set $saved and $steps.
  Outcome Run(const std::string& setup, const std::string& words) const {
    const std::string script =
        "saved=saved steps=2; " + setup + "; exec \"$0\" " + words;
    return Process({"sh", "-c", script, kStoker}, {.folder = folder_.path()})
        .Wait();
  }

  std::map<std::string, std::string> Saved() const {
    std::map<std::string, std::string> files;
    for (const auto& entry :
         std::filesystem::directory_iterator(folder_.Path("saved"))) {
      if (entry.path().extension() == ".lock") continue;  // Empty.
      files[entry.path().filename()] = FileContents(entry.path());
    }
    return files;
  }

  const MadeUpJob folder_;
};

// The command has succeeded once, and has more to save.
class CommandLimitsTest : public LimitsTest,
                          public ::testing::WithParamInterface<LimitedCommand> {
 protected:
  void SetUp() override {
    const Outcome first = Run("steps=1", GetParam().words);
    ASSERT_EQ(first.status, 0) << first;
    saved_ = Saved();
    ASSERT_FALSE(saved_.empty());
    folder_.Write("a.tsv", "text\nfour\nfive\nsix\nseven\n");
  }

  // Whether it failed, which must be for `cause` and lose nothing.
  bool Fails(const std::string& setup,
             const ::testing::Matcher<std::string>& cause) {
    SCOPED_TRACE(setup);
    const Outcome outcome = Run(setup, GetParam().words);
    if (outcome.status == 0) return false;
    EXPECT_EQ(outcome.status, 1) << outcome;
    EXPECT_THAT(outcome.err,
                AllOf(HasSubstr("stoker: "), cause, Not(HasSubstr("threw"))));
    // A run may get as far as a new checkpoint, or a new index.
    std::map<std::string, std::string> now = Saved();
    for (const auto& [name, bytes] : saved_) {
      EXPECT_TRUE(now.contains(name) &&
                  (now[name] == bytes || (may_save_ && !now[name].empty())))
          << name << " is lost";
    }
    EXPECT_TRUE(may_save_ || now.size() == saved_.size());
    return true;
  }

  std::map<std::string, std::string> saved_;
  bool may_save_ = false;
};

TEST_P(CommandLimitsTest, AFullDiskOrAnUnwritableFolderIsNamed) {
  // ThreadSanitizer would die writing a temporary file as it starts.
  EXPECT_TRUE(Fails("export TMPDIR=/nonexistent; ulimit -f 0",
                    AllOf(HasSubstr("saved/"), HasSubstr("File too large"))));
  // Nobody can write there, not even root.
  EXPECT_TRUE(Fails("saved=a.tsv/x",
                    AllOf(HasSubstr("a.tsv/x"), HasSubstr("Not a directory"))));
  EXPECT_FALSE(Fails(":", testing::_));
}

TEST_P(CommandLimitsTest, TooFewDescriptorsAreNamed) {
  if (kSanitized) GTEST_SKIP() << "the sanitizer needs descriptors too";
  // Descriptors that the test has inherited must not count.
  const std::string close_others = "exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-; ";
  int limit = 4;
  for (; limit < 10; ++limit) {
    const std::string number = std::to_string(limit);
    if (!Fails(absl::StrCat(close_others, "ulimit -n ", number),
               HasSubstr(absl::StrCat("Too many open files (ulimit -n is ",
                                      number, ")")))) {
      break;
    }
  }
  EXPECT_GT(limit, 4);
  EXPECT_LT(limit, 10);
}

INSTANTIATE_TEST_SUITE_P(Each, CommandLimitsTest,
                         ::testing::ValuesIn(kLimitedCommands),
                         ::testing::PrintToStringParamName());

// Those that need threads, whose stacks count as memory.
class ThreadedLimitsTest : public CommandLimitsTest {};

TEST_P(ThreadedLimitsTest, TooLittleMemoryIsNamed) {
  if (kSanitized) GTEST_SKIP() << "the sanitizer needs far more";
  constexpr int kStep = 1500;  // In KiB, as is each limit.
  constexpr int kPlenty = 200 << 10;
  const auto setup = [](int limit) {
    return "ulimit -s 1024; ulimit -d " + std::to_string(limit);
  };
  int limit = kStep;
  // With less, the system cannot load the command.
  while (limit < kPlenty && Run(setup(limit), "--help").status != 0) {
    limit += kStep;
  }
  may_save_ = true;
  const int least = limit;
  while (limit < kPlenty && Fails(setup(limit), HasSubstr("out of memory"))) {
    limit += kStep;
  }
  EXPECT_GT(limit, least);
  EXPECT_LT(limit, kPlenty);
}

INSTANTIATE_TEST_SUITE_P(Each, ThreadedLimitsTest,
                         ::testing::Values(kLimitedCommands[0],
                                           kLimitedCommands[3]),
                         ::testing::PrintToStringParamName());

TEST_F(LimitsTest, SamplesThatNobodyGotAreNotSavedAsDone) {
  const std::string words = kLimitedCommands[0].words;
  for (const auto& [redirection, cause] :
       {std::pair(">&-", "Bad file descriptor"),
        {">/dev/full", "No space left on device"}}) {
    const Outcome outcome = Run(std::string("exec ") + redirection, words);
    EXPECT_EQ(outcome.status, 1) << outcome;
    EXPECT_EQ(outcome.err,
              std::string("stoker: cannot write to stdout: ") + cause + "\n");
    EXPECT_THAT(Saved(), ::testing::IsEmpty());
  }
  // Messages are not worth failing for.
  EXPECT_EQ(Run("exec 2>&- <&-", words).status, 0);
  EXPECT_EQ(Saved().size(), 1);
}

// For a child process: leaves it 4 MiB more than it has, calls `work`, and
// prints the error.
void ExitAfterStarving(const std::function<absl::Status()>& work) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmData:") {
  }
  rlim_t kibibytes = 0;
  status >> kibibytes;
  const rlimit limit = {(kibibytes + 4096) << 10, (kibibytes + 4096) << 10};
  if (setrlimit(RLIMIT_DATA, &limit) == 0) std::cerr << work();
  std::_Exit(0);
}

TEST(MemoryCapDeathTest, WhatGrowsWithTheDataFailsAsAStatus) {
  if (kSanitized) GTEST_SKIP() << "the sanitizer needs far more";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  constexpr int64_t kMany = 1 << 24;
  const auto zeros = [](const Shape& shape) {
    return Tensor::Zeros(DataType::kBool, shape);
  };
  const auto queue = [](int64_t batches) {
    return BlobsQueue::Create(nullptr, {"q", {"x"}, batches});
  };
  using Work = std::function<absl::Status()>;
  const auto expect = [](const std::string& place,
                         const std::function<Work()>& prepare) {
    EXPECT_EXIT(ExitAfterStarving(prepare()), ::testing::ExitedWithCode(0),
                "RESOURCE_EXHAUSTED: " + place + ": out of memory .ulimit -d");
  };
  expect("queue .q.",
         [&]() -> Work { return [&] { return queue(1 << 20).status(); }; });
  expect("source .s.", []() -> Work {
    return [] {
      return DataWorkers(Workspace())
          .AddSource(
              {.name = "s", .blobs = {"x"}, .max_buffered_batches = 1 << 20},
              [](FetchContext& ctx, Chunk&) { return ctx.EndOfData(); })
          .status();
    };
  });
  expect("splitting a data set", [&]() -> Work {
    const DatasetPtr data = Ok(DatasetFromTensors({{"x", zeros({kMany})}}));
    return [data] { return SplitDataset(data, {}).status(); };
  });
  expect("writing a batch as JSON", [&]() -> Work {
    const std::shared_ptr<BlobsQueue> one = Ok(queue(1));
    const Tensor wide = zeros({1, kMany});
    one->Enqueue({&wide, 1}).IgnoreError();
    return [batch = Ok(one->Dequeue())] {
      std::string text;
      return AppendJsonLines(batch, text);
    };
  });
}

// A pipe without a writer stands for storage that does not answer.
TEST(StuckStorage, AJobFileThatDoesNotComeIsReported) {
  const TempDir folder;
  const std::string path = folder.Path("job.toml");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const auto log = std::make_shared<CapturedLog>();
  const std::jthread storage([&] {
    EXPECT_THAT(log->AwaitLine(0), HasSubstr("reading \"" + path + "\""));
    folder.Write("job.toml", "epochs = = 1");
  });
  const auto context = Context::Create(
      {.log_sink = log, .stall_warning = absl::Milliseconds(1)});
  EXPECT_TRUE(FailsWith(LoadJobFile(path, {}, context), {"job.toml"}));
}

}  // namespace
}  // namespace stoker::test
