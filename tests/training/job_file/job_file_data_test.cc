// Job files that use the readers, and ONNX models.

#include <absl/strings/str_replace.h>

#include "stoker/safetensors.h"
#include "stoker/training_job.h"
#include "tests/local_storage.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"
#include "training/job_file/job_plan.h"
#include "training/job_file/option_meanings.h"

namespace stoker::test {
namespace {

// Tests refer to its lines by number.
constexpr char kTableJob[] = R"(version = 1
epochs = 4
batch_size = 10
input = ["a", "b"]
label = "kind"
layers = [{ type = "fc", units = 2 }]
[optimizer]
learning_rate = 0.5
[train]
path = "rows-*.csv"
[train.options]
columns = ["a:float32", "b:int32", "kind", "words"]
kind.tokens = ["low", "high"]
[evaluation]
split = 0.25
)";

constexpr char kWordLayers[] = R"(layers=[
  {type="embedding", rows=5, units=4, pool="mean", padding_id=0},
  {type="fc", units=2}])";

class JobFileData : public ::testing::Test {
 protected:
  JobFileData() {
    Rng rng(1);
    for (const char* name : {"rows-0.csv", "rows-1.csv"}) {
      std::string text = "a,b,kind,words\n";
      for (int row = 0; row < 40; ++row) {
        const bool high = rng.Below(2) == 1;
        absl::StrAppend(&text, rng.Normal(), ",", high ? 1 : -1, ",",
                        high ? "high,up" : "low,down");
        for (uint64_t n = rng.Below(4); n > 0; --n) text += " the";
        text += "\n";
      }
      files_.Write(name, text);
    }
    files_.Write("words.txt", "<pad>\nthe\nup\ndown\n<unk>\n");
  }

  // The table job, with `train` in place of its tables of data.
  absl::StatusOr<TrainingJob> LoadWith(
      const std::string& train,
      const std::vector<std::string>& overrides = {}) {
    const std::string text = kTableJob;
    return LoadText(text.substr(0, text.find("[train]")) + train, overrides);
  }
  absl::StatusOr<TrainingJob> LoadText(
      const std::string& text, const std::vector<std::string>& overrides = {}) {
    return LoadJobFile(files_.Write("job.toml", text), overrides);
  }
  static double Accuracy(const TrainingJob& job, int ranks = 1) {
    return *Ok(Train(job, ranks)).evaluation->accuracy;
  }

  MadeUpJob files_;
};

TEST_F(JobFileData, ColumnsOfATableAreInputsAndLabel) {
  const TrainingJob job = Ok(LoadText(kTableJob, {"threads=auto"}));
  EXPECT_EQ(job.num_threads, kAutoThreads);
  EXPECT_EQ(job.train.dataset->size() + job.evaluation.dataset->size(), 80);
  EXPECT_EQ(Accuracy(job), 1);
  EXPECT_EQ(Accuracy(Ok(LoadText(kTableJob, {"input=b"}))), 1);
  EXPECT_LT(Accuracy(Ok(LoadText(kTableJob, {"input=a"}))), 0.9);
}

TEST_F(JobFileData, AColumnNamedLikeABlobOfTheTrainingMustBeRenamed) {
  for (const std::string name : {"step", "learning_rate", "loss", "loss_sum",
                                 "accuracy", "correct", "global_samples"}) {
    const std::string columns =
        "train.options.columns=a:float32," + name + "=b:int32,kind";
    for (const std::string key : {"input", "label"}) {
      EXPECT_TRUE(FailsWith(LoadText(kTableJob, {columns, "input=a",
                                                 absl::StrCat(key, "=", name)}),
                            {key, "its own blob", name, "`columns`"}));
    }
    EXPECT_OK(LoadText(kTableJob, {columns, "input=a"}));
  }
}

TEST_F(JobFileData, ACheckpointKeepsTheBadRecordsOfEachRank) {
  std::string text = "a,b,kind,words\n";
  for (int row = 0; row < 30; ++row) {  // Rank 1 has rows 5 to 9 of each ten.
    text += row % 10 == 7 ? "x,1,low,up\n" : "1,1,low,up\n";
  }
  files_.Write("bad.csv", text);
  TrainingJob job = Ok(LoadWith(R"([train]
      path = "bad.csv"
      [train.options]
      columns = "a:float32,b:int32,kind"
      kind.tokens = "low,high"
      on_error = "skip"
      max_bad_records = 2)",
                                {"shuffle=false", "max_steps=2"}));
  job.checkpoints = {.dir = files_.checkpoints()};
  ASSERT_OK(Train(job, 2));
  job.checkpoints.resume = true;
  job.max_steps = 3;
  EXPECT_TRUE(FailsWith(Train(job, 2), {"bad.csv, line 29"}));
}

TEST_F(JobFileData, APluginsPathsFollowLinksAsTheSystemDoes) {
  std::filesystem::create_directories(files_.Path("real/jobs"));
  std::filesystem::create_directory_symlink(files_.Path("real/jobs"),
                                            files_.Path("link"));
  std::filesystem::create_symlink(files_.Path("rows-0.csv"),
                                  files_.Path("real/data"));
  files_.Write("real/jobs/job.toml", R"(layers = [{ type = "fc", units = 2 }]
      optimizer.learning_rate = 1
      train = { plugin = "p.so", path = "../data" })");
  const auto plan = Ok(internal::ReadJobPlan(files_.Path("link/job.toml"), {}));
  EXPECT_THAT(plan.train.readers.at(0).reader.paths,
              testing::ElementsAre(
                  std::filesystem::canonical(files_.Path("real")) / "data"));
}

TEST_F(JobFileData, TheLabelsTokensAreTheClasses) {
  EXPECT_THAT(Ok(LoadText(kTableJob)).train.classes,
              testing::ElementsAre("low", "high"));
  EXPECT_TRUE(FailsWith(LoadText(kTableJob, {"layers[0].units=1"}),
                        {"2 classes", "1 scores"}));
}

TEST_F(JobFileData, OptionsAreComparedByWhatTheyMean) {
  const auto part = [](const std::map<std::string, std::string>& options) {
    internal::ReaderPlan plan{.reader = {.options = options}, .place = "part"};
    for (const auto& option : options) plan.option_places[option.first] = "key";
    return plan;
  };
  const internal::DataPlan mix{
      .readers = {part({{"kind.tokens", "low,high"},
                        {"words.vocab", files_.Path("words.txt")}}),
                  part({{"sequence", "kind"},
                        {"pad_value", "0"},
                        {"tokens", "low, high"},
                        {"words.vocab", files_.Path("./words.txt")}}),
                  part({{"kind.tokens", "low,high"},
                        {"zip", "z"},
                        {"zip.columns", "n"}})}};
  EXPECT_TRUE(FailsWith(internal::CheckSameMeanings({.first = mix.readers[0],
                                                     .blobs = {"words", "kind"},
                                                     .label = "kind"},
                                                    mix, {}),
                        {R"(part: the option "words.vocab" is not set)"}));
  EXPECT_THAT(internal::TokensOf(mix, "kind"),
              testing::ElementsAre("low", "high"));
  EXPECT_THAT(internal::ColumnsSetting(mix), testing::HasSubstr("\" zip n\""));
}

TEST_F(JobFileData, AResumeTellsOfOtherColumns) {
  const std::string keep = "checkpoint_dir=" + files_.checkpoints();
  ASSERT_OK(Train(Ok(LoadText(kTableJob, {keep, "max_steps=1"}))));
  TrainingJob job = Ok(LoadText(
      kTableJob, {keep, "train.options.columns=a:float32,b:int64,kind"}));
  job.checkpoints.resume = true;
  const auto log = std::make_shared<CapturedLog>();
  ASSERT_OK(Trainer(job).RunOnThreads(
      1, {.context = Context::Create({.log_sink = log})}));
  EXPECT_THAT(log->lines(),
              testing::Contains(testing::HasSubstr("columns was")));
}

TEST_F(JobFileData, ZippedReadersGiveWhatDataAndLabelsDo) {
  const std::string digest =
      Ok(Train(Ok(LoadJobFile(files_.file())))).weights_digest;
  const std::string job = absl::StrReplaceAll(
      kMadeUpJob,
      {{"data =", "path ="},
       {"labels =", "zip.options.columns = 'label=data'\nzip.path ="}});
  EXPECT_EQ(Ok(Train(Ok(LoadText(job)))).weights_digest, digest);
}

TEST_F(JobFileData, PathsWithASchemeReachTheCallersStorage) {
  const std::string digest =
      Ok(Train(Ok(LoadJobFile(files_.file())))).weights_digest;
  const std::vector<std::string> overrides = {
      "train.data=own://train-data.idx",
      "evaluation={path='own://test-data.idx', "
      "zip={path='own://test-labels.idx', "
      "options.columns='label=data'}}",
      "train={path='own://train-data.idx', zip={path='" +
          files_.Path("train-labels.idx") +
          "', options.columns='label=data'}}"};
  const auto storage = FileSystemByScheme(
      {{"own", std::make_shared<FolderStorage>(files_.Path(""))}});
  for (const std::vector<std::string>& some :
       {std::vector{overrides[0]}, overrides}) {
    EXPECT_EQ(Ok(Train(Ok(LoadJobFile(files_.file(), some, nullptr, storage))))
                  .weights_digest,
              digest);
    EXPECT_TRUE(
        FailsWith(LoadJobFile(files_.file(), some), {"scheme \"own\""}));
  }
}

TEST_F(JobFileData, AMixOfSequencesInBuckets) {
  const std::string options = R"(
      columns = "kind,words"
      kind.tokens = "low,high"
      words = { vocab = "words.txt", unknown_token = "<unk>", pad = "back" }
      bucket_by = "words"
      max_tokens = 12
  )";
  const TrainingJob job = Ok(LoadWith(absl::StrCat(R"(
      [train]
      run_out = "repeat"
      surplus = "drop"
      mix = [{ path = "rows-0.csv", weight = 3 },
             { path = ["rows-1.csv"], options = { index = false } }]
      [train.options])",
                                                   options, R"(
      [evaluation]
      path = "rows-{0,1}.csv"
      [evaluation.options])",
                                                   options),
                                      {"input=words", kWordLayers}));
  ASSERT_EQ(job.train.mix.size(), 2);
  EXPECT_EQ(job.train.mix[0].weight, 3);
  EXPECT_NE(job.train.mix[0].source.dataset, nullptr);
  EXPECT_NE(job.train.mix[1].source.stream, nullptr);
  EXPECT_EQ(job.train.run_out, RunOut::kRepeat);
  EXPECT_EQ(job.surplus, Surplus::kDrop);
  EXPECT_EQ(job.train.buckets->max_tokens, 12);
  const Evaluation evaluation = *Ok(Train(job, 2)).evaluation;
  EXPECT_EQ(evaluation.samples, 80);
  EXPECT_EQ(evaluation.accuracy, 1);
}

TEST_F(JobFileData, PoolingLeavesThePaddingOut) {
  const auto loss = [&](const char* max_length) {
    return Ok(Train(Ok(LoadText(
                  kTableJob,
                  {"input=words", kWordLayers,
                   "train.options.words.vocab=" + files_.Path("words.txt"),
                   absl::StrCat("train.options.words.max_length=", max_length),
                   "max_steps=3"}))))
        .evaluation->loss;
  };
  EXPECT_NEAR(loss("4"), loss("9"), 1e-5);
  EXPECT_NE(loss("4"), loss("1"));
}

TEST_F(JobFileData, APluginBesideTheJobNeedsNoPath) {
  std::filesystem::copy(STOKER_WAVES_PLUGIN, files_.Path("waves.so"));
  const TrainingJob job = Ok(LoadText(R"(version = 1
      batch_size = 8
      layers = [{ type = "fc", units = 4 }]
      optimizer.learning_rate = 0.1
      train = { plugin = "waves.so", options.calls = 5 }
      evaluation = { plugin = "waves.so", options.calls = 2 })"));
  const TrainingResult result = Ok(Train(job, 2));
  EXPECT_EQ(result.samples, 5 * 8);
  EXPECT_EQ(result.evaluation->samples, 2 * 8);
}

TEST_F(JobFileData, APluginGetsTheSamePathsFromAnyWorkingFolder) {
  const std::string job = files_.Write("plugin.toml", R"(
      layers = [{ type = "fc", units = 4 }]
      optimizer.learning_rate = 0.1
      train = { plugin = "a.so", path = ["shards/*.bin", "db://table"] })");
  const auto paths = [](const std::string& file) {
    return Ok(internal::ReadJobPlan(file, {})).train.readers.at(0).reader.paths;
  };
  const std::string whole = std::filesystem::canonical(job);
  EXPECT_EQ(paths(whole).at(1), "db://table");
  EXPECT_EQ(paths(std::filesystem::relative(job)), paths(whole));
}

// Two classes of one image each, in a folder a class.
std::string ImageTables(const TempDir& files) {
  for (const char* image : {"420.jpg", "rgb8.png"}) {
    std::filesystem::create_directories(files.Path("images/") + image[0]);
    std::filesystem::copy(
        absl::StrCat(STOKER_SOURCE_DIR "/tests/readers/data/images/", image),
        files.Path("images/") + image[0]);
  }
  return R"(
      [optimizer]
      learning_rate = 0.01
      [train]
      path = "images"
      options = { size = "21x19", layout = "chw" }
      [evaluation]
      path = "images"
      options = { size = "21x19", layout = "chw" }
  )";
}

// The net normalises bytes with `in_net`; the reader normalises for `plain`.
void ExpectNormalizesAsTheReader(const TempDir& files, const std::string& plain,
                                 const std::string& in_net) {
  const std::string tables = ImageTables(files);
  const auto loss = [&](const std::string& net, const std::string& options) {
    const std::string text = absl::StrCat(
        "version = 1\nmax_steps = 1\n", net,
        absl::StrReplaceAll(tables, {{"layout", options + "layout"}}));
    return Ok(Train(Ok(LoadJobFile(files.Write("job.toml", text)))))
        .evaluation->loss;
  };
  const double expected = loss(plain, "normalize = 'imagenet', ");
  EXPECT_NEAR(loss(in_net, ""), expected, 0.01 * expected);
}

constexpr char kImageNetLevels[] =
    "mean = [123.675, 116.28, 103.53], std = [58.395, 57.12, 57.375]";

TEST_F(JobFileData, LayersNormalizeEachChannel) {
  const std::string rest =
      "{type='conv', filters=2, size=5}, {type='global_average_pool'}, "
      "{type='fc', units=2}]";
  ExpectNormalizesAsTheReader(files_, "layers = [" + rest,
                              absl::StrCat("layers = [{type='normalize', ",
                                           kImageNetLevels, "}, ", rest));
  EXPECT_TRUE(
      FailsWith(LoadJobFile(files_.file(), {"train.options.layout=hwc"}),
                {":3: layers[0]", "layout = \"chw\""}));
}

TEST_F(JobFileData, AnOnnxModelsInputIsNormalized) {
  const std::string model = "model = '" STOKER_SOURCE_DIR
                            "/tests/onnx/data/residual_cnn/model.onnx'\n";
  ExpectNormalizesAsTheReader(
      files_, model, absl::StrCat(model, "inputs.x = {", kImageNetLevels, "}"));
  EXPECT_TRUE(FailsWith(LoadJobFile(files_.file(), {"train.options.size=8"}),
                        {":4: inputs.x", "3, 21, 19]", "3, 8, 8]"}));
}

TEST_F(JobFileData, AnOnnxModelTakesPyTorchsSteps) {
  const std::string folder = STOKER_SOURCE_DIR "/tests/onnx/data/mlp/";
  std::filesystem::copy(folder + "model.onnx", files_.path());
  std::filesystem::copy(folder + "inputs.safetensors", files_.path());
  std::filesystem::copy(folder + "gradients.safetensors", files_.path());
  const std::string text = R"(version = 1
      model = "model.onnx"
      epochs = 5
      optimizer = { learning_rate = 0.05, weight_decay = 0.01, momentum = 0.9 }
      [train]
      path = "inputs.safetensors"
      zip = { path = "gradients.safetensors", options.columns = "label" })";
  const Safetensors expected =
      Ok(ReadSafetensors(folder + "after_5_sgd_steps.safetensors"));
  // By the input's own name, as the only blob, and as the job names it.
  const std::string renamed = "train.options.columns=pixels=x";
  for (const auto& overrides : std::vector<std::vector<std::string>>{
           {}, {renamed}, {renamed, "inputs.x.blob=pixels"}}) {
    for (const int ranks : {1, 2}) {
      EXPECT_LT(LargestDifference(
                    Ok(Train(Ok(LoadText(text, overrides)), ranks)).weights,
                    {expected.tensors.begin(), expected.tensors.end()}),
                1e-5);
    }
  }
  EXPECT_TRUE(FailsWith(LoadText(text, {"inputs.y.blob=x"}),
                        {"inputs.y", "no such input", "\"x\""}));
  EXPECT_TRUE(FailsWith(LoadText(text, {"output=odds"}),
                        {":2: model", "\"odds\"", "\"logits\""}));
  files_.Write("model.onnx", "not a model");
  EXPECT_TRUE(FailsWith(LoadText(text), {":2: model", "model.onnx"}));
}

TEST_F(JobFileData, AMistakeIsGivenWithItsLine) {
  struct Case {
    std::string from, to;
    std::vector<std::string> expected;
  };
  files_.Write("empty.csv", "a,b,kind,words\n");
  files_.Write("other.csv", "a,b,kind\n1,2,0\n");
  const std::string path = "path = \"rows-*.csv\"";
  const std::string tokens = "kind.tokens = [\"low\", \"high\"]";
  const std::string split = "split = 0.25";
  for (const Case& mistake : std::vector<Case>{
           {"rows-*", "lines-*", {":10: train.path", "no file matches"}},
           {"rows-*", "empty", {":10: train.path", "no samples"}},
           {"path =", "paths =", {":10: unknown key", "mean \"path\""}},
           {path, "", {"train.path is missing"}},
           {path, "path = []", {":10: train.path is empty"}},
           {path, path + "\nformat = 'cvs'", {":11:", "mean \"csv\""}},
           {path, path + "\nlabels = 'a'", {":11:", "cannot be combined"}},
           {path, path + "\nrun_out = 'stop'", {":11:", "needs a mix"}},
           {path, path + "\nzip.path = 'none.npy'", {":11: train.zip.path"}},
           {path,
            "plugin = 'none.so'",
            {":10: train.plugin", files_.Path("none.so")}},
           {path, "mix = [{path='rows-0.csv', weight=0}]", {":10:", "weight"}},
           {path,
            "mix = [{path='rows-0.csv'},\n{path='x.csv'}]",
            {":11: train.mix[1].path"}},
           {tokens,
            tokens + "\nheadr = true",
            {":14: train.options.headr", "mean \"header\""}},
           {path + "\n[train.options]",
            "path = 'option header=1'\n[train.options]\nheader = true",
            {":10: train.path", "cannot open it"}},
           {tokens, tokens + "\nheader = 7", {":14: train.options.header"}},
           {tokens,
            tokens + "\nindex = false",
            {":16: evaluation.split", "indexed"}},
           {tokens,
            "kind.vocab = 'none.txt'",
            {":13:", files_.Path("none.txt")}},
           {"\"low\", ", "\"low,mid\", ", {":13:", "without commas"}},
           {tokens, "", {":5: label", "holds text"}},
           {"b:int32", "b:int32[]", {":4: input", "holds lists"}},
           {"a:float32", "a:int8", {":10: train.path", "rows-0.csv, line 2"}},
           {"label = \"kind\"", "label = \"a\"", {":4:", "names the label"}},
           {"label = \"kind\"", "", {"label", "no blob \"label\"", "\"kind\""}},
           {"input = [\"a\", \"b\"]", "", {"input is missing", "\"a\", \"b\""}},
           {"epochs = 4", "threads = 'many'", {":2:", "\"auto\""}},
           {"epochs = 4", "model = 'm.onnx'", {":2:", "cannot be combined"}},
           {"epochs = 4", "output = 'y'", {":2:", "without a model"}},
           {"[evaluation]\n" + split,
            "index = false\n[schedule]\ntype = 'linear'",
            {":16: schedule.type", "set schedule.total_steps"}},
           {split,
            "path = 'dev-*.csv'",
            {":15: evaluation.path", "no file matches"}},
           {split,
            "path = 'other.csv'\noptions.columns = "
            "'a:float64,b:int32,kind:int64'",
            {":15:", "float64 [batch]", "float32 [batch]"}},
       }) {
    const auto job =
        LoadText(absl::StrReplaceAll(kTableJob, {{mistake.from, mistake.to}}));
    EXPECT_TRUE(FailsWith(job, mistake.expected)) << mistake.to;
    EXPECT_TRUE(FailsWith(job, {files_.file()})) << mistake.to;
  }
}

}  // namespace
}  // namespace stoker::test
