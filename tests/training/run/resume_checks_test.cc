// What a resume, or the serving of a checkpoint, refuses and what it allows.

#include <filesystem>
#include <string>
#include <vector>

#include "stoker/checkpoint.h"
#include "tests/training/image_job.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

absl::Status ResumeOfFile(const std::string& file,
                          const std::vector<std::string>& overrides) {
  absl::StatusOr<TrainingJob> job = LoadJobFile(file, overrides);
  if (!job.ok()) return job.status();
  job->checkpoints.resume = true;
  return Train(*job).status();
}

// The digest in an error that asks for `same_graph`.
std::string AdvisedGraph(const absl::Status& error) {
  const std::string message(error.message());
  return "same_graph=" + message.substr(message.rfind(' ') + 1);
}

TEST(ResumedGraphs, AnotherExportIsTheSameNetAndAnotherConstantIsNot) {
  const ImageJob files("graph_older");
  ASSERT_OK(ResumeOfFile(files.file(), {"checkpoint_every=1"}));
  const std::vector<std::string> before =
      Ok(ListCheckpoints(files.Path("run")));
  const std::string other = "model=" + ExportedModel("graph_other_scale");
  EXPECT_TRUE(FailsWith(ResumeOfFile(files.file(), {other, "epochs=3"}),
                        {before.back(), "another net's"}));
  EXPECT_TRUE(FailsWith(LoadTrainedModel(files.file(), "", {other}),
                        {"another net's"}));
  EXPECT_EQ(Ok(ListCheckpoints(files.Path("run"))), before);

  // It has other names, attributes, initial weights and ways to reshape.
  const std::string newer = "model=" + ExportedModel("graph_newer");
  EXPECT_OK(LoadTrainedModel(files.file(), "", {newer}));
  EXPECT_OK(ResumeOfFile(files.file(), {newer, "epochs=2"}));
}

TEST(ResumedGraphs, AnotherReleasesCheckpointNeedsItsFileOrTheUsersWord) {
  const ImageJob files("graph_older");
  ASSERT_OK(ResumeOfFile(files.file(), {}));
  const std::string path = Ok(ListCheckpoints(files.Path("run"))).back();
  Checkpoint old = Ok(ReadCheckpoint(path));
  old.settings.at("graph") = "0.9.0 0123456789abcdef";
  ASSERT_OK(WriteCheckpoint(path, old));
  EXPECT_OK(LoadTrainedModel(files.file()));

  const std::string newer = "model=" + ExportedModel("graph_newer");
  const absl::Status doubt = ResumeOfFile(files.file(), {newer});
  ASSERT_TRUE(FailsWith(doubt, {"another release", "same_graph"}));
  const std::string same = AdvisedGraph(doubt);
  EXPECT_OK(LoadTrainedModel(files.file(), "", {newer, same}));
  EXPECT_TRUE(FailsWith(
      ResumeOfFile(files.file(),
                   {"model=" + ExportedModel("graph_other_scale"), same}),
      {"another net's"}));
  EXPECT_OK(ResumeOfFile(files.file(), {newer, same, "epochs=2"}));
}

struct TwoLayers {
  std::string activation = "Relu";
  std::string label = "y";
  double dropout = 0;

  Model Build() const {
    NetBuilder net;
    net.Declare("x", BatchOf(DataType::kFloat32, {Points::kFeatures}));
    net.Dequeue(kTrainQueue, {"x", label});
    std::string x = net.Apply(activation, {net.FC("x", 5)});
    if (dropout > 0) x = net.Dropout(x, dropout);
    net.SoftmaxCrossEntropy(net.FC(x, 50), label);
    return Ok(net.Build());
  }
};

TEST(ResumedGraphs, ANetFromCppIsKnownByItsOperatorsAndItsBlobs) {
  const TempDir dir;
  TrainingJob job = PointsJob();
  job.evaluation = {};
  job.checkpoints = {.dir = dir.path(), .resume = true};
  const auto resume = [&](const TwoLayers& net) {
    job.model = net.Build();
    ++job.epochs;
    return Train(job);
  };
  ASSERT_OK(resume({}));
  EXPECT_TRUE(FailsWith(resume({.activation = "Tanh"}), {"another net's"}));
  EXPECT_TRUE(FailsWith(resume({.label = "id"}), {"another net's"}));
  EXPECT_OK(resume({.dropout = 0.1}));
}

class ResumedColumns : public ::testing::Test {
 protected:
  // Trains on `columns`, with `more` among the options.
  absl::Status Resume(const std::string& columns,
                      const std::string& more = "") {
    files_.Write("rows.csv", absl::StrCat(header_, "1,2,0,1\n3,4,1,0\n"));
    return ResumeOfFile(
        files_.Write("job.toml",
                     absl::StrCat("input = 'a'\ncheckpoint_dir = 'run'\n"
                                  "layers = [{type = 'fc', units = 2}]\n"
                                  "optimizer.learning_rate = 0.1\n"
                                  "train.path = 'rows.csv'\n"
                                  "[train.options]\ncolumns = '",
                                  columns, "'\n", more)),
        {absl::StrCat("epochs=", ++epochs_)});
  }

  const TempDir files_;
  std::string header_ = "a,b,label,other\n";
  int epochs_ = 0;
};

TEST_F(ResumedColumns, ABlobOfTheNetKeepsItsField) {
  ASSERT_OK(Resume("a:int32,label:int32"));
  EXPECT_TRUE(FailsWith(Resume("a:int32,label=other:int32"),
                        {"\"label\" from another field"}));
  EXPECT_TRUE(
      FailsWith(Resume("a=b:int32,label:int32"), {"\"a\" from another field"}));
  EXPECT_TRUE(FailsWith(Resume("a:int32,label=other|label:int32"),
                        {"\"label\" from another field"}));
  EXPECT_OK(Resume("c=b:int32, label=label|other:int64, a:float32"));
  EXPECT_OK(Resume("c=other:int32,label:int64,a:float32"));
}

TEST_F(ResumedColumns, WithoutAHeaderABlobKeepsItsPlace) {
  header_ = "";
  ASSERT_OK(Resume("a:int32,_,label:int32,_", "header = false"));
  EXPECT_TRUE(FailsWith(Resume("a:int32,_,_,label:int32", "header = false"),
                        {"\"label\" from another field"}));
  EXPECT_OK(Resume("a:float32,b:int32,label:int32,_", "header = false"));
}

TEST_F(ResumedColumns, AnOptionThatGivesValuesMayBeAddedButNotChanged) {
  const std::string columns = "a:float32,label:int32";
  ASSERT_OK(Resume(columns));
  ASSERT_OK(Resume(columns, "missing = 0"));
  EXPECT_TRUE(FailsWith(Resume(columns, "missing = 1"), {"missing was \"0\""}));
}

TEST(ResumedSettings, ClassesKeepTheirNumbersAndBlobsTheirShapes) {
  const TempDir dir;
  TrainingJob job = PointsJob();
  job.checkpoints = {.dir = dir.path(), .resume = true};
  job.settings = {{"classes", R"(["a", "b"])"},
                  {"blob.x", "int8 batch length"}};
  ASSERT_OK(Train(job));
  const auto resume = [&](const char* name, const char* value) {
    TrainingJob changed = job;
    changed.settings.at(name) = value;
    return Train(changed);
  };
  EXPECT_TRUE(FailsWith(resume("classes", R"(["b", "a"])"), {"classes was"}));
  EXPECT_TRUE(FailsWith(resume("blob.x", "int8 length batch"), {"blob.x was"}));
  EXPECT_OK(resume("classes", R"(["a", "renamed"])"));
  EXPECT_OK(resume("blob.x", "int64 batch length"));
}

TEST(ResumedState, IsHeldOnceOnEachRank) {
  constexpr int64_t kRows = 1 << 18;
  constexpr size_t kBytes = kRows * sizeof(float);
  NetBuilder net;
  net.Dequeue(kTrainQueue, {"id"});
  net.SetLoss(net.Apply(
      "ReduceMean",
      {net.Apply("Gather", {net.Parameter("table", {kRows}, 0, 1), "id"})},
      {{"keepdims", 0}}));
  const TempDir dir;
  TrainingJob job = PointsJob();
  job.model = Ok(net.Build());
  job.evaluation = {};
  job.checkpoints = {.dir = dir.path(), .resume = true};
  job.max_steps = 1;
  ASSERT_OK(Train(job));
  job.max_steps = 2;
  for (const int ranks : {1, 2}) {
    const auto context = Context::Create();
    size_t peak = 0;
    const void* restored = nullptr;
    const auto table = [](const TrainingProgress& at) {
      return Ok(at.workspace.Get<Tensor>("table"))->data();
    };
    const TrainerCallbacks callbacks = {
        .on_start =
            [&](const TrainingProgress& at) {
              if (at.rank > 0) return absl::OkStatus();
              peak = context->pool().stats().peak_bytes_in_use;
              restored = table(at);
              return absl::OkStatus();
            },
        .on_step =
            [&](const TrainingProgress& at) {
              EXPECT_TRUE(at.rank > 0 || table(at) == restored);
              return absl::OkStatus();
            }};
    ASSERT_OK(
        Trainer(job, callbacks).RunOnThreads(ranks, {.context = context}));
    // Each rank has the table and its momentum. The other rank may have made
    // its gradient already.
    EXPECT_GE(peak, 2 * kBytes * ranks);
    EXPECT_LT(peak, kBytes * (3 * ranks - 1) + kBytes / 2);
    ++*job.max_steps;
  }
}

}  // namespace
}  // namespace stoker::test
