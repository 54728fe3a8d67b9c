// A job's embedding leaves out the id that its data is padded with.

#include <map>
#include <string>
#include <vector>

#include "stoker/predictor.h"
#include "stoker/training_job.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

class EmbeddingPadding : public ::testing::Test {
 protected:
  EmbeddingPadding() {
    files_.Write("t.csv", "text,label\ngood,1\nbad bad good,0\nbad,0\n");
    files_.Write("job.toml", R"(input = "text"
      layers = [{ type = "embedding", rows = 4, units = 2, pool = "mean" }]
      batch_size = 1
      optimizer.learning_rate = 0.5
      train.path = "t.csv"
      train.options.columns = "text,label:int64"
      train.options.text = { tokens = "good,<pad>,bad", pad = "back" })");
  }

  absl::StatusOr<TrainingJob> Job(const std::vector<std::string>& keys) const {
    return LoadJobFile(files_.Path("job.toml"), keys);
  }

  std::string Folder() const { return "checkpoint_dir=" + files_.Path("run"); }

  std::vector<float> Served(const std::vector<int64_t>& ids) const {
    const TrainedModel trained =
        Ok(LoadTrainedModel(files_.Path("job.toml"), "", {Folder()}));
    NamedTensors outputs;
    EXPECT_OK(
        Ok(Predictor::Create(trained.model, trained.weights))
            ->Run(0, {{"text", Tensor::FromValues({1, std::ssize(ids)}, ids)}},
                  outputs));
    const auto scores = outputs.begin()->second.Span<float>();
    return {scores.begin(), scores.end()};
  }

  const TempDir files_;
};

TEST_F(EmbeddingPadding, APoolLeavesItOutUnasked) {
  // A batch of one sample that is padded to its longest has no padding.
  const NamedTensors unpadded = Ok(Train(Ok(Job({})))).weights;
  for (const std::vector<std::string>& keys :
       std::vector<std::vector<std::string>>{
           {"train.options.text.max_length=5"},
           {"train.options.text.pad_multiple=4"},
           {"train.options.text.max_length=5",
            "train.options.text.pad_value=3"},
           {"train.options.text.max_length=5", "layers[0].padding_id=1"}}) {
    EXPECT_LT(LargestDifference(Ok(Train(Ok(Job(keys)))).weights, unpadded),
              1e-6)
        << keys.back();
  }
}

TEST_F(EmbeddingPadding, ResumesAndServingLeaveItOutToo) {
  for (const char* steps : {"max_steps=1", "max_steps=2", "max_steps=3"}) {
    TrainingJob job = Ok(Job({Folder(), steps}));
    job.checkpoints.resume = true;
    ASSERT_OK(Train(job));
  }
  EXPECT_EQ(Served({0, 2, 1, 1}), Served({0, 2}));
}

TEST_F(EmbeddingPadding, AnIdThatDoesNotFitIsRefused) {
  const std::string pad = "train.options.text.pad_value=";
  for (const auto& [key, expected] : std::map<std::string, std::string>{
           {"layers[0].padding_id=0", "set padding_id = 1"},
           {pad + "-1", "no row of the embedding"},
           {pad + "4", "`rows` must be at least 5"},
           {pad + "2", "a token has too"}}) {
    EXPECT_TRUE(FailsWith(Job({key}), {"layers[0]", expected}));
  }
  EXPECT_OK(Job({pad + "2", "layers[0].padding_id=2"}));
}

}  // namespace
}  // namespace stoker::test
