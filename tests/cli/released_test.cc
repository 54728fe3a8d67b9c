// What users stored with a release opens in this one. See tests/released/make.

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <vector>

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "stoker/checkpoint.h"
#include "stoker/predictor.h"
#include "stoker/training_job.h"
#include "tests/cli/process.h"
#include "tests/test_support.h"
#include "tests/training/made_up_job.h"

namespace stoker::test {
namespace {

// Works on a copy of one release's folder.
class ReleasedTest : public testing::TestWithParam<const char*> {
 protected:
  ReleasedTest() {
    std::filesystem::copy(
        std::string(STOKER_SOURCE_DIR "/tests/released/") + GetParam(),
        copy_.path(), std::filesystem::copy_options::recursive);
  }

  std::string Path(const std::string& name) const { return copy_.Path(name); }
  Outcome Stoker(const std::vector<std::string>& arguments) const {
    return RunStoker(arguments, {.folder = copy_.path()});
  }
  Checkpoint NewestIn(const std::string& folder) const {
    return Ok(ReadCheckpoint(Ok(ListCheckpoints(Path(folder))).back()));
  }

 private:
  const TempDir copy_;
};

TEST_P(ReleasedTest, ADataStateGoesOnWithTheSameSamples) {
  for (const std::string name :
       {"indexed", "streamed", "bucketed", "sniffed", "arrays", "images"}) {
    SCOPED_TRACE(name);
    std::vector<std::string> arguments =
        absl::StrSplit("cat\n" + FileContents(Path(name + ".arguments")), '\n',
                       absl::SkipEmpty());
    const std::string unbroken = Stoker(arguments).out;
    arguments.insert(arguments.end(), {"--load-state", name + ".state"});
    const Outcome rest = Stoker(arguments);
    ASSERT_EQ(rest.status, 0) << rest;
    EXPECT_NE(rest.out, "");
    EXPECT_EQ(rest.out, FileContents(Path(name + ".after")));
    EXPECT_EQ(FileContents(Path(name + ".before")) + rest.out, unbroken);
  }
}

TEST_P(ReleasedTest, AStreamedTableGoesOnWithTheOptionThatAnErrorAsksFor) {
  const Outcome rest =
      Stoker({"cat", "rows.csv.gz", "--option", "columns=id:int64", "--option",
              "decimal=,", "--load-state", "sniffed.state"});
  EXPECT_EQ(rest.out, FileContents(Path("sniffed.after"))) << rest;
}

TEST_P(ReleasedTest, AnIndexIsUsedAndNotBuiltAgain) {
  for (const char* name : {"rows-0.tsv", "rows-1.tsv"}) {
    const timespec times[] = {{1'000'000'000, 0}, {1'000'000'000, 0}};
    ASSERT_EQ(utimensat(AT_FDCWD, Path(name).c_str(), times, 0), 0);
  }
  const Outcome cached = Stoker(
      {"cat", "rows-0.tsv", "rows-1.tsv", "--option", "index_cache=index"});
  ASSERT_EQ(cached.status, 0) << cached;
  EXPECT_EQ(cached.err, "");
  EXPECT_EQ(cached.out, Stoker({"cat", "rows-0.tsv", "rows-1.tsv"}).out);
  // Building one would have left a lock file beside it.
  EXPECT_EQ(
      std::distance(std::filesystem::directory_iterator(Path("index")), {}), 1);
}

TEST_P(ReleasedTest, AJobResumesToTheSameWeights) {
  for (const std::string job : {"indexed", "mixed", "idx", "onnx"}) {
    SCOPED_TRACE(job);
    const Outcome run = Stoker({"train", job + ".toml", "--resume", "--set",
                                "checkpoint_dir=" + job + ".begun"});
    ASSERT_EQ(run.status, 0) << run;
    EXPECT_THAT(run.err, testing::HasSubstr("resuming at step 3"));
    const Checkpoint ours = NewestIn(job + ".begun");
    const Checkpoint theirs = NewestIn(job + ".ended");
    EXPECT_EQ(ours.step, theirs.step);
    EXPECT_EQ(ours.samples, theirs.samples);
    // Processors round differently.
    EXPECT_LT(LargestDifference(ours.weights, theirs.weights), 1e-4);
  }
}

TEST_P(ReleasedTest, ACheckpointServes) {
  const TrainedModel trained =
      Ok(LoadTrainedModel(Path("indexed.toml"), Path("indexed.ended")));
  EXPECT_EQ(
      LargestDifference(trained.weights, NewestIn("indexed.ended").weights), 0);
  EXPECT_OK(Predictor::Create(trained.model, trained.weights));
  EXPECT_THAT(
      Ok(LoadTrainedModel(Path("onnx.toml"), Path("onnx.ended"))).classes,
      testing::ElementsAre("gre", "rgb"));
}

TEST_P(ReleasedTest, ATimelineMerges) {
  const Outcome run =
      Stoker({"timeline", "merge", "timeline.json", "-o", "merged.json"});
  ASSERT_EQ(run.status, 0) << run;
  const auto count_spans = [&](const std::string& name) {
    const auto events = nlohmann::json::parse(FileContents(Path(name)));
    return std::count_if(events.begin(), events.end(), [](const auto& event) {
      return event.at("ph") == "X";
    });
  };
  EXPECT_GT(count_spans("timeline.json"), 0);
  EXPECT_EQ(count_spans("merged.json"), count_spans("timeline.json"));
}

INSTANTIATE_TEST_SUITE_P(Releases, ReleasedTest, testing::Values("1.0.0"));

}  // namespace
}  // namespace stoker::test
