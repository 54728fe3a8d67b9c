// `stoker train` on data that differs in one label, far from the file's ends.

#include <deque>
#include <string>

#include <absl/strings/str_cat.h>

#include "tests/cli/train_support.h"

namespace stoker::test {
namespace {

class OneOtherLabel : public ::testing::Test {
 protected:
  OneOtherLabel() {
    constexpr int kSamples = 70'000;
    files_.WriteSamples("train", kSamples, /*seed=*/1);
    std::string labels = FileContents(files_.Path("train-labels.idx"));
    files_.Write("copy.idx", labels);
    labels[kSamples / 2] = labels[kSamples / 2] == 0 ? 1 : 0;
    files_.Write("other.idx", labels);
    files_.Write("job.toml", R"(layers = [{ type = "fc", units = 3 }]
[train]
path = "train-data.idx"
options.normalize = "unit"
zip = { path = "train-labels.idx", options = { columns = "label=data" } }
[optimizer]
learning_rate = 0.1
)");
  }

  std::string Labels(const std::string& name) const {
    return "train.zip.path=" + files_.Path(name);
  }

  // Runs rank 0 on the job's own labels and rank 1 on `name`. Returns rank 0's.
  Outcome RunBeside(const std::string& name) const {
    const TempDir meeting;
    std::deque<Process> ranks;
    for (const std::string& labels :
         {Labels("train-labels.idx"), Labels(name)}) {
      const ProcessOptions place = {
          .environment = {absl::StrCat("STOKER_RANK=", ranks.size()),
                          "STOKER_WORLD_SIZE=2",
                          "STOKER_RENDEZVOUS=file:" + meeting.path()}};
      ranks.emplace_back(TrainCommand(files_.file(), {labels, "max_steps=1"}),
                         place);
    }
    return ranks[0].Wait();
  }

  const MadeUpJob files_;
};

TEST_F(OneOtherLabel, AResumeRefusesItAndTakesACopy) {
  const auto resume = [&](const std::string& name, int steps) {
    return RunTrain(files_.file(), {Labels(name), "--resume",
                                    "checkpoint_dir=" + files_.checkpoints(),
                                    absl::StrCat("max_steps=", steps)});
  };
  EXPECT_EQ(TrainReport::Of(resume("train-labels.idx", 1)).steps, 1);
  const Outcome refused = resume("other.idx", 2);
  EXPECT_EQ(refused.status, 1) << refused;
  EXPECT_THAT(refused.err, ::testing::HasSubstr("their content"));
  EXPECT_THAT(resume("copy.idx", 2).err,
              ::testing::HasSubstr("resuming at step 1"));
}

TEST_F(OneOtherLabel, RanksRefuseItAndTakeACopy) {
  const Outcome refused = RunBeside("other.idx");
  EXPECT_EQ(refused.status, 1) << refused;
  EXPECT_THAT(refused.err, ::testing::HasSubstr("and content"));
  EXPECT_EQ(TrainReport::Of(RunBeside("copy.idx")).ranks, 2);
}

}  // namespace
}  // namespace stoker::test
