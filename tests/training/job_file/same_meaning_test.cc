// Ids, labels and pixels mean the same in all of a job's data.

#include <filesystem>
#include <string>
#include <vector>

#include "stoker/training_job.h"
#include "tests/training/image_job.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

constexpr char kWordsJob[] = R"(input = "text"
layers = [{ type = "embedding", rows = 4, units = 2, pool = "mean" },
          { type = "fc", units = 2 }]
optimizer.learning_rate = 0.1
)";
constexpr char kWordsOptions[] = R"(options.columns = "text,label,note"
options.label.tokens = "no,yes"
options.text = { vocab = "words", max_length = 2, pad_token = "pad" }
)";

class SameMeaning : public ::testing::Test {
 protected:
  SameMeaning() {
    files_.Write("t.csv",
                 "text,label,guess,note\ngood,yes,no,x\nbad,no,no,x\n");
    files_.Write("no.csv", "text,y,note\nbad,no,x\n");
    files_.Write("words", "pad\ngood\nbad\nunk\n");
    files_.Write("words.json", R"({"bad": 2, "good": 1, "pad": 0, "unk": 3})");
    files_.Write("swapped", "pad\nbad\ngood\nunk\n");
    files_.Write(
        "job.toml",
        absl::StrCat(kWordsJob, "[train]\npath = 't.csv'\n", kWordsOptions,
                     "[evaluation]\npath = 't.csv'\n", kWordsOptions));
  }

  absl::Status Load(const std::vector<std::string>& overrides) const {
    return LoadJobFile(files_.Path("job.toml"), overrides).status();
  }

  const TempDir files_;
};

TEST_F(SameMeaning, AnEvaluationWithOtherIdsIsRefused) {
  const std::string options = "evaluation.options.";
  for (const auto& [key, value] : std::map<std::string, std::string>{
           {"text.vocab", files_.Path("swapped")},
           {"text.pad", "front"},
           {"text.pad_token", "unk"},
           {"text.unknown_id", "1"},
           {"label.tokens", "yes,no"},
           {"columns", "text,label=guess,note"}}) {
    std::vector<std::string> overrides = {
        "train.options.text.unknown_id=3",
        absl::StrCat(options, key, "=", value)};
    EXPECT_TRUE(FailsWith(Load(overrides), {"may_differ = [\"" + key + "\"]"}));
    overrides.push_back("evaluation.may_differ=" + key);
    EXPECT_OK(Load(overrides)) << key;
  }
}

TEST_F(SameMeaning, TheSameIdsMayBeWrittenInAnotherWay) {
  for (const std::vector<std::string>& overrides :
       std::vector<std::vector<std::string>>{
           {"evaluation.options.text.vocab=" + files_.Path("words.json")},
           {"evaluation.options.text={tokens='pad,good,bad,unk', max_length=2, "
            "pad_value=0}"},
           {"evaluation.options.text.unknown_token=unk"},
           {"evaluation.options.text.unknown_token=unk",
            "train.options.text.unknown_id=3"},
           {"evaluation.options.note.tokens=x"},
           {"evaluation.path=" + files_.Path("no.csv"),
            "evaluation.options.columns=text,label=y",
            "evaluation.options.label.tokens=no"}}) {
    EXPECT_OK(Load(overrides)) << overrides[0];
  }
}

TEST_F(SameMeaning, TheVocabularysOwnPaddingCounts) {
  files_.Write("words", "good\n<pad>\nbad\n");
  const auto load = [&](const std::string& padding) {
    const std::string text =
        ".options.text={max_length=2, vocab='" + files_.Path("words") + "'";
    return Load({"train" + text + "}", "evaluation" + text + padding + "}"});
  };
  EXPECT_OK(load(", pad_token='<pad>'"));
  EXPECT_TRUE(FailsWith(load(", pad_value=0"), {"text.pad_value"}));
}

TEST_F(SameMeaning, ThePartsOfAMixHaveOneVocabulary) {
  files_.Write("job.toml",
               absl::StrCat(kWordsJob, "[train]\n", kWordsOptions,
                            "mix = [{path = 't.csv'}, {path = 't.csv', "
                            "options.text.vocab = 'swapped'}]"));
  EXPECT_TRUE(FailsWith(Load({}), {"train.mix[1]", "text.vocab", "swapped"}));
}

TEST(SamePixels, NormalizingIsComparedByItsNumbers) {
  const ImageJob files("cnn_default");
  const auto load = [&](const std::string& options) {
    return LoadJobFile(files.file(),
                       {"inputs={}", "train.options.normalize=imagenet",
                        "evaluation.options={size=4, " + options + "}"});
  };
  EXPECT_OK(load("mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]"));
  EXPECT_TRUE(FailsWith(load("normalize='unit'"), {"normalize", "imagenet"}));
}

// The bytes of the blob in all of the evaluation's batches.
std::string EvaluatedBytes(const TrainingJob& job, const std::string& blob) {
  std::string bytes;
  const auto note = [&](const TrainingProgress&, const Batch& batch,
                        const Workspace&) {
    bytes.append(static_cast<const char*>(batch[blob].data()),
                 batch[blob].num_bytes());
    return absl::OkStatus();
  };
  EXPECT_OK(Train(job, 1, {.on_evaluation_batch = note}));
  return bytes;
}

TEST(SamePixels, ASplitIsEvaluatedOnCentralCropsWithoutFlips) {
  const ImageJob files("cnn_default");
  const auto load = [&](const std::string& options) {
    TrainingJob job =
        Ok(LoadJobFile(files.file(), {"evaluation={split=0.5}",
                                      "train.options={size=4, layout='chw', " +
                                          options + "}"}));
    job.checkpoints.dir.clear();
    return job;
  };
  const TrainingJob central = load("crop='center'");
  const std::string expected = EvaluatedBytes(central, "image");
  EXPECT_FALSE(expected.empty());
  for (const char* options : {"crop='random', crop_area=[0.2, 0.5], flip=true",
                              "crop='center', flip=true"}) {
    const TrainingJob job = load(options);
    EXPECT_TRUE(EvaluatedBytes(job, "image") == expected) << options;
    EXPECT_NE(job.train.fingerprint(), central.train.fingerprint());
  }
}

TEST(SameLabels, TheTrainingDataOrACheckpointSettlesTheOrderOfClasses) {
  const ImageJob files("cnn_default");
  for (const auto& [from, to] :
       std::map<std::string, std::string>{{"train/ant", "train/1"},
                                          {"train/bee", "train/2"},
                                          {"train/cat", "train/10"},
                                          {"val/bee", "val/2"},
                                          {"val/cat", "val/10"}}) {
    std::filesystem::rename(files.Path(from), files.Path(to));
  }
  EXPECT_TRUE(FailsWith(LoadJobFile(files.file()), {"train.path", "sorted"}));
  const std::string sorted = "train.options.classes=sorted";
  EXPECT_OK(
      LoadJobFile(files.file(), {sorted, "evaluation.options.classes=sorted"}));
  EXPECT_TRUE(FailsWith(
      LoadJobFile(files.file(), {sorted, "evaluation.options.classes=natural"}),
      {"not numbered like"}));
  ASSERT_OK(Train(Ok(LoadJobFile(files.file(), {sorted, "max_steps=1"}))));

  TrainingJob resumed = Ok(LoadJobFile(files.file()));
  EXPECT_THAT(resumed.train.classes, ::testing::ElementsAre("1", "10", "2"));
  EXPECT_EQ(resumed.evaluation.classes, resumed.train.classes);
  resumed.checkpoints.resume = true;
  EXPECT_OK(Train(resumed));
  EXPECT_EQ(Ok(LoadTrainedModel(files.file())).classes, resumed.train.classes);
}

}  // namespace
}  // namespace stoker::test
