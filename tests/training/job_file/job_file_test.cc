#include <absl/strings/str_replace.h>

#include "stoker/training_job.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

using Words = std::vector<std::string>;

std::string EditedJob(const std::string& from, const std::string& to) {
  std::string text = kMadeUpJob;
  return text.replace(text.find(from), from.size(), to);
}

TEST(JobFile, ReadsEverySetting) {
  const MadeUpJob files;
  const TrainingJob job = Ok(LoadJobFile(
      files.file(),
      {"max_steps=9", "shuffle=false", "threads=3", "compute_threads=2",
       "matrix_product=onednn", "timeout=1.5", "checkpoint_every=7",
       "checkpoint_keep=4", "evaluation.every=2", "optimizer.nesterov=true",
       "optimizer.weight_decay=1e-3", "schedule.warmup_steps=6",
       "schedule.total_steps=40", "schedule.final_rate=0.01"}));
  EXPECT_EQ(job.epochs, 3);
  EXPECT_EQ(job.batch_size, 16);
  EXPECT_EQ(job.seed, 5);
  EXPECT_EQ(job.max_steps, 9);
  EXPECT_FALSE(job.shuffle);
  EXPECT_EQ(job.num_threads, 3);
  EXPECT_EQ(job.cpu.num_threads, 2);
  EXPECT_EQ(job.cpu.matrix_product, MatrixProduct::kOneDnn);
  EXPECT_EQ(job.timeout, absl::Milliseconds(1500));
  EXPECT_EQ(job.checkpoints.every_steps, 7);
  EXPECT_EQ(job.checkpoints.keep, 4);
  EXPECT_EQ(job.evaluate_every, 2);
  EXPECT_EQ(job.train.dataset->size(), 100);
  EXPECT_EQ(job.evaluation.dataset->size(), 50);
  EXPECT_EQ(job.optimizer.momentum, 0.9);
  EXPECT_TRUE(job.optimizer.nesterov);
  EXPECT_EQ(job.optimizer.weight_decay, 1e-3);
  const RateSchedule& schedule = job.optimizer.schedule;
  EXPECT_EQ(schedule.kind, ScheduleKind::kCosine);
  EXPECT_EQ(schedule.rate, 0.05);
  EXPECT_EQ(schedule.warmup_steps, 6);
  EXPECT_EQ(schedule.total_steps, 40);
  EXPECT_EQ(schedule.final_rate, 0.01);

  const OptimizerOptions adamw =
      Ok(LoadJobFile(
             files.file(),
             {"optimizer={learning_rate=1, beta1=0.5, beta2=0.6, epsilon=0.7}",
              "optimizer.type=adamw",
              "schedule={type='step', step_size=4, gamma=0.8}"}))
          .optimizer;
  EXPECT_EQ(adamw.kind, OptimizerKind::kAdamW);
  EXPECT_EQ(std::tuple(adamw.beta1, adamw.beta2, adamw.epsilon),
            std::tuple(0.5, 0.6, 0.7));
  EXPECT_EQ(adamw.schedule.step_size, 4);
  EXPECT_EQ(adamw.schedule.gamma, 0.8);
}

TEST(JobFile, LayersMeanWhatTheBuildersDo) {
  const MadeUpJob files;
  const TrainingJob job = Ok(LoadJobFile(files.file(), {R"(layers=[
      {type="rescale", scale=0.5, shift=-2}, {type="reshape", shape=[4, -1, 3]},
      {type="conv", filters=6, size=2, stride=1, padding=3, dilation=2, groups=2, bias=false, name="first"},
      {type="batch_norm", momentum=0.3, epsilon=0.01, name="norm"}, {type="tanh"},
      {type="max_pool", size=3, stride=2, padding=1}, {type="sigmoid"},
      {type="average_pool", size=2}, {type="global_average_pool"},
      {type="flatten"}, {type="dropout", ratio=0.25}, {type="relu"},
      {type="fc", units=3, bias=false, name="last"}])"}));

  NetBuilder net({.seed = 5});
  net.Declare("data", BatchOf(DataType::kUint8, {6, 6}));
  net.Declare("label", BatchOf(DataType::kInt64, {}));
  net.Dequeue("train", {"data", "label"});
  std::string x = net.Reshape(net.Rescale("data", 0.5, -2), {4, -1, 3});
  x = net.Conv(x, 6, 2,
               {.name = "first",
                .padding = 3,
                .dilation = 2,
                .groups = 2,
                .bias = false});
  x = net.BatchNorm(x, {.name = "norm", .momentum = 0.3, .epsilon = 0.01});
  x = net.Sigmoid(net.MaxPool(net.Tanh(x), 3, {.stride = 2, .padding = 1}));
  x = net.Flatten(net.GlobalAveragePool(net.AveragePool(x, 2)));
  x = net.FC(net.Relu(net.Dropout(x, 0.25)), 3,
             {.name = "last", .bias = false});
  net.SoftmaxCrossEntropy(x, "label");
  net.Accuracy(x, "label");
  const Model expected = Ok(net.Build());
  EXPECT_EQ(job.model.forward.ToString(), expected.forward.ToString());
  EXPECT_EQ(job.model.forward.Fingerprint(), expected.forward.Fingerprint());
  EXPECT_EQ(job.model.init.Fingerprint(), expected.init.Fingerprint());
}

TEST(JobFile, BytesNeedNoRescaling) {
  const MadeUpJob files;
  EXPECT_OK(Train(Ok(LoadJobFile(
      files.file(), {"layers=[{type='fc', units=3}]", "max_steps=1"}))));
}

TEST(JobFile, PathsStartAtTheFileAndOverridesAtTheWorkingFolder) {
  const MadeUpJob files;
  files.Write("job.toml", EditedJob("seed = 5", "checkpoint_dir = 'out'"));
  const auto dir = [&](const Words& overrides) {
    return Ok(LoadJobFile(files.file(), overrides)).checkpoints.dir;
  };
  EXPECT_EQ(dir({}), files.Path("out"));
  // A path is taken as it was typed, whatever else TOML would make of it.
  for (const std::string typed :
       {"out", "/a b/c=d", "007", "1e3", "true", "2030-01-01", "1 #2", "é"}) {
    EXPECT_EQ(dir({"checkpoint_dir=" + typed}), typed);
  }
  files.Write("job.toml", EditedJob("seed = 5", "checkpoint_dir = 'a://b'"));
  EXPECT_EQ(dir({}), "a://b");
  if (const char* home = std::getenv("HOME")) {
    EXPECT_EQ(dir({"checkpoint_dir=~/out"}), absl::StrCat(home, "/out"));
  }
  EXPECT_EQ(dir({"checkpoint_dir=a", "checkpoint_dir=\"b\""}), "b");
}

TEST(JobFile, ReadsTheSameHoweverItWasSaved) {
  const MadeUpJob files;
  const std::string plain = EditedJob("seed = 5", "checkpoint_dir = '@'");
  const auto narrow = [&](const char* line_end) {
    return absl::StrReplaceAll(plain, {{"\n", line_end}, {"@", "é"}});
  };
  const auto wide = [&](int width, bool big_endian, bool marked) {
    std::u32string letters = marked ? U"\uFEFF" : U"";
    for (const char letter : absl::StrReplaceAll(plain, {{"\n", "\r\n"}})) {
      letters += letter == '@' ? U'é' : static_cast<char32_t>(letter);
    }
    std::string bytes;
    for (const char32_t letter : letters) {
      for (int i = 0; i < width; ++i) {
        bytes +=
            static_cast<char>(letter >> 8 * (big_endian ? width - 1 - i : i));
      }
    }
    return bytes;
  };
  const uint64_t net = Ok(LoadJobFile(files.Write("job.toml", narrow("\n"))))
                           .model.forward.Fingerprint();
  for (const std::string& bytes :
       {"\xEF\xBB\xBF" + narrow("\r\n"), narrow("\r"), wide(2, false, true),
        wide(2, true, true), wide(4, false, true), wide(4, true, true)}) {
    const TrainingJob job = Ok(LoadJobFile(files.Write("job.toml", bytes)));
    EXPECT_EQ(job.checkpoints.dir, files.Path("é"));
    EXPECT_EQ(job.model.forward.Fingerprint(), net);
    EXPECT_EQ(job.optimizer.schedule.kind, ScheduleKind::kCosine);
  }
  EXPECT_TRUE(FailsWith(
      LoadJobFile(files.Write("job.toml", wide(2, false, true) + "x")),
      {"job.toml", "UTF-16LE"}));
  for (const bool big_endian : {false, true}) {
    EXPECT_TRUE(FailsWith(
        LoadJobFile(files.Write("job.toml", wide(2, big_endian, false))),
        {"job.toml", "encoding", "byte-order mark", "save it as UTF-8"}));
  }
}

TEST(JobFile, AMistakeInTheFileIsGivenWithItsLine) {
  struct Case {
    std::string from, to;
    Words expected;
  };
  const MadeUpJob files;
  const std::string deep_key =
      absl::StrReplaceAll(std::string(99999, 'a'), {{"a", "a."}}) + "a";
  for (const Case& mistake : std::vector<Case>{
           {"epochs", "epcohs", {":2: unknown key", "mean \"epochs\""}},
           {"version", "verison", {":1: unknown", "mean \"version\""}},
           {"layers", "layer", {":5: unknown", "mean \"layers\""}},
           {"[train]", "[trian]", {":11: unknown", "mean \"train\""}},
           {"learning_rate", "learningrate", {":18:", "mean \"learning_rate"}},
           {"units = 12", "unit = 12", {":7:", "layers[1].unit", "\"units\""}},
           {"type = \"fc\"", "tpye = \"fc\"", {":7:", "mean \"type\""}},
           {"\"fc\"", "\"fx\"", {":7:", "\"fx\"", "mean \"fc\""}},
           {"\"cosine\"", "\"cosine\"\nthreads = 2", {":22:", "top-level"}},
           {"version = 1", "version = 2\nnew = 1", {":1: version is 2"}},
           {"version = 1", "version = '1'", {":1: version", "whole number"}},
           {"epochs = 3", "epochs = '3'", {":2:", "whole number", "string"}},
           {"epochs = 3", "epochs = 3.0", {":2:", "whole number, not 3.0"}},
           {"= 16", "= 0", {":3: batch_size must be at least 1, not 0"}},
           {"= 0.9", "= 1", {":19: optimizer.momentum", "below 1"}},
           {"= 0.05", "= nan", {":18:", "finite"}},
           {"= 0.05", "= 0,05", {":18: not valid TOML"}},
           {"seed = 5", "epochs = 4", {":4: not valid TOML", "epochs"}},
           {"momentum", "beta1", {":19: optimizer.beta1 has no effect on sgd"}},
           {"\"cosine\"", "\"step\"", {":20: schedule.step_size is missing"}},
           {", units = 12", "", {":7: layers[1].units is missing"}},
           {"{ type = \"relu\" }", "'relu'", {":8: layers[2] must be a table"}},
           {"train-data", "data\\train", {":12: train.data", "control"}},
           {"train-data", "absent", {":12: train.data", "absent.idx"}},
           {"\"relu\"",
            "\"conv\", filters = 2, size = 3",
            {":8: layers[2] (conv on float32 [batch, 12])"}},
           {"\"fc\", units = 3",
            "\"reshape\", shape = [3, 4]",
            {":9:", "one score for each class", "[batch, 3, 4]"}},
           {"units = 3",
            "units = 2",
            {":13:", "train-labels.idx", "the label 2", "0 to 1"}},
           {"train-labels", "test-labels", {":13:", "100 records", "with 50"}},
           {"train-labels", "train-data", {":13:", "one integer for each"}},
           {"test-data", "test-labels", {":15:", "[batch],", "[batch, 6, 6]"}},
           {"seed", deep_key, {":4:", "dots"}},
       }) {
    files.Write("job.toml", EditedJob(mistake.from, mistake.to));
    const absl::StatusOr<TrainingJob> job = LoadJobFile(files.file());
    EXPECT_TRUE(FailsWith(job, mistake.expected)) << mistake.expected[0];
    EXPECT_TRUE(FailsWith(job, {files.file()}));
  }
  EXPECT_TRUE(FailsWith(LoadJobFile(files.Path("none.toml")), {"none.toml"}));
  EXPECT_TRUE(FailsWith(LoadJobFile(files.Write("job.toml", "")),
                        {"layers is missing"}));
}

TEST(JobFile, AMistakeInAnOverrideNamesIt) {
  const MadeUpJob files;
  for (const auto& [assignment, expected] :
       std::vector<std::pair<std::string, std::string>>{
           {"max_step=3", "did you mean \"max_steps\""},
           {"learning_rate=1", "did you mean \"optimizer.learning_rate\""},
           {"optimiser.momentum=0", "did you mean \"optimizer\""},
           {"layers[1].unts=3", "did you mean \"units\""},
           {"optimizer.clip_norm=1", "\"optimizer.clip_norm\". The keys here"},
           {"layers[4].units=3", "has 4 entries"},
           {"epochs.x=1", "has no key"},
           {"epochs=many", "whole number"},
           {"epochs=1\nseed=2", "whole number"},
           {"epochs=", "whole number"},
           {"threads=-1", "at least 0"},
           {"threads=4294967297", "at most"},
           {"shuffle=yes", "true or false"},
           {"checkpoint_dir=", "a path"},
           {"layers=[{", "not valid TOML"},
           {"layers=[]", "is empty"},
           {"optimizer=3", "must be a table"},
           {"evaluation.split=0.1", "cannot be combined"},
           {"evaluation={split=1e-9}", "0 to evaluate"},
           {"epochs", "KEY=VALUE"},
       }) {
    EXPECT_TRUE(FailsWith(LoadJobFile(files.file(), {assignment}),
                          {"--set \"" + assignment.substr(0, 6), expected}));
  }
}

TEST(JobFile, ASplitStandsInForEvaluationData) {
  const MadeUpJob files;
  const std::string split = "evaluation={split=0.3}";
  const TrainingJob job = Ok(LoadJobFile(files.file(), {split}));
  EXPECT_EQ(job.train.dataset->size() + job.evaluation.dataset->size(), 100);
  EXPECT_NEAR(job.evaluation.dataset->size(), 30, 15);
  EXPECT_EQ(Ok(Train(job)).evaluation->samples, job.evaluation.dataset->size());

  // Runs with different seeds are judged on the same samples.
  const auto held_out = [&](const std::string& more) {
    return Ok(LoadJobFile(files.file(), {split, more}))
        .evaluation.fingerprint();
  };
  EXPECT_EQ(held_out("seed=6"), job.evaluation.fingerprint());
  EXPECT_NE(held_out("evaluation.split_seed=1"), job.evaluation.fingerprint());
}

}  // namespace
}  // namespace stoker::test
