// Which scores count as probabilities. weights_test.cc trains on such scores.

#include "training/job_file/final_softmax.h"

#include "tests/training/made_up_job.h"

namespace stoker::test {
namespace {

// `ops` compute the scores "y" from the logits "z".
absl::Status UndoSoftmaxIn(std::vector<OpDef> ops) {
  Model model;
  model.forward.inputs = {"z", "label"};
  model.forward.declared["z"] = BatchOf(DataType::kFloat32, {4});
  model.forward.declared["label"] = BatchOf(DataType::kInt64, {});
  model.forward.ops = std::move(ops);
  model.forward.ops.push_back(
      {"SoftmaxCrossEntropyLoss", {"y", "label"}, {"loss"}});
  return internal::UndoFinalSoftmax(model);
}

TEST(FinalSoftmax, AMaskLeavesProbabilitiesButOtherFactorsDoNot) {
  const auto scaled_by = [](const std::string& factor) {
    return UndoSoftmaxIn({{"Softmax", {"z"}, {"p"}},
                          {"Neg", {"z"}, {"values"}},
                          {"Greater", {"z", "values"}, {"flags"}},
                          {"CastLike", {"flags", "z"}, {"mask"}},
                          {"Mul", {"p", factor}, {"y"}}});
  };
  EXPECT_TRUE(FailsWith(scaled_by("mask"), {R"(through "Mul")", "logits"}));
  EXPECT_OK(scaled_by("values"));
}

TEST(FinalSoftmax, TheExponentialOfALogSoftmaxIsRefused) {
  const auto ending_in = [](const std::string& type) {
    return UndoSoftmaxIn({{"LogSoftmax", {"z"}, {"logarithms"}},
                          {"Identity", {"logarithms"}, {"moved"}},
                          {type, {"moved"}, {"y"}}});
  };
  EXPECT_TRUE(FailsWith(ending_in("Exp"), {R"(through "Exp")", "logits"}));
  EXPECT_OK(ending_in("Identity"));
}

TEST(FinalSoftmax, OneOverTheBatchIsRefused) {
  EXPECT_TRUE(
      FailsWith(UndoSoftmaxIn({{"Softmax", {"z"}, {"y"}, {{"axis", 0}}}}),
                {"has 4 classes"}));
  EXPECT_OK(UndoSoftmaxIn({{"Softmax", {"z"}, {"y"}, {{"axis", 1}}}}));
}

}  // namespace
}  // namespace stoker::test
