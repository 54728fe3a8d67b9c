// How requests become batches, and how results become answers.

#include "tests/data_workers/serving/batcher_support.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

TEST_F(BatcherTest, TakesWhatIsWaitingAndGivesEachItsRows) {
  auto first = StartBusy();
  auto a = Submit({1, 2});
  auto b = Submit({3, 4, 5});
  auto c = Submit({6});
  released.Raise();
  EXPECT_EQ(OutputIds(first.get()), Ids{0});
  EXPECT_EQ(OutputIds(a.get()), (Ids{10, 20}));
  EXPECT_EQ(OutputIds(b.get()), (Ids{30, 40, 50}));
  EXPECT_EQ(OutputIds(c.get()), Ids{60});
  EXPECT_THAT(batches, ElementsAre(Ids{0}, Ids{1, 2, 6}, Ids{3, 4, 5}));
  EXPECT_THAT(batcher->metrics().batch_sizes,
              ElementsAre(Pair(1, 1), Pair(3, 2)));
}

TEST_F(BatcherTest, WaitsForAFullBatchUntilTheDelayOrHalfTheTimeout) {
  options.max_delay = absl::Seconds(2);
  Start();
  auto a = Submit({1});
  world.clock->AwaitSleepers(2);
  world.clock->Advance(absl::Milliseconds(1999));
  auto b = Submit({2});
  world.clock->Advance(absl::Milliseconds(1));
  EXPECT_EQ(OutputIds(b.get()), Ids{20});

  auto c = Submit({3, 4});
  EXPECT_EQ(OutputIds(Submit({5, 6}).get()), (Ids{50, 60}));
  auto hurried = batcher->Submit(IdRequest({7}), absl::Seconds(1));
  world.clock->Advance(absl::Milliseconds(500));
  EXPECT_EQ(OutputIds(hurried.get()), Ids{70});
  EXPECT_THAT(batches, ElementsAre(Ids{1, 2}, Ids{3, 4, 5, 6}, Ids{7}));
}

TEST_F(BatcherTest, SplitsALargeRequestAndFillsAllowedSizes) {
  options.allowed_batch_sizes = {1, 4};
  options.max_queued_samples = 4;
  Start();
  EXPECT_EQ(OutputIds(Submit({1, 2, 3, 4, 5, 6}).get()),
            (Ids{10, 20, 30, 40, 50, 60}));
  EXPECT_THAT(batches, ElementsAre(Ids{1, 2, 3, 4}, Ids{5, 6, 5, 5}));
  EXPECT_EQ(batcher->metrics().padded_samples, 2);
}

TEST_F(BatcherTest, KeepsUnequalShapesApart) {
  options.inputs[0].sample_shape = {kAnySize};
  held = 1;
  Start();
  const auto submit = [&](const Ids& ids) {
    return batcher->Submit(
        {{"id", Tensor::FromValues<int64_t>({1, std::ssize(ids)}, ids)}});
  };
  auto first = submit({0});
  entered.Await();
  auto a = submit({1, 2});
  auto b = submit({3});
  auto c = submit({4, 5});
  released.Raise();
  EXPECT_EQ(OutputIds(b.get()), Ids{30});
  EXPECT_EQ(OutputIds(c.get()), (Ids{40, 50}));
  EXPECT_THAT(batches, ElementsAre(Ids{0}, Ids{1, 2, 4, 5}, Ids{3}));
}

TEST_F(BatcherTest, PadsUnevenLengthsAndTrimsTheOutputs) {
  options.inputs[0].sample_shape = {kAnySize};
  options.inputs[0].padding = {.value = 9,
                               .multiple_of = 2,
                               .lengths = "length",
                               .trimmed_outputs = {"out"}};
  options.max_batch_size = 3;
  options.max_delay = absl::Seconds(1);
  Start([](int runner, const Batch& batch, NamedTensors& outputs) {
    outputs["length"] = batch["length"];
    return Multiplying(10)(runner, batch, outputs);
  });
  auto a =
      batcher->Submit({{"id", Tensor::FromValues<int64_t>({2, 1}, {1, 2})}});
  auto b =
      batcher->Submit({{"id", Tensor::FromValues<int64_t>({1, 3}, {3, 4, 5})}});
  const Response first = a.get();
  EXPECT_EQ(OutputIds(first), (Ids{10, 20}));
  EXPECT_EQ(first->at("out").shape(), (Shape{2, 1}));
  EXPECT_EQ(OutputIds(first, "length"), (Ids{1, 1}));
  EXPECT_EQ(OutputIds(b.get()), (Ids{30, 40, 50}));
  EXPECT_THAT(batches, ElementsAre(Ids{1, 9, 9, 9, 2, 9, 9, 9, 3, 4, 5, 9}));
}

TEST_F(BatcherTest, CarriesStrings) {
  options.inputs = {{"text", DataType::kBytes}};
  options.max_batch_size = 2;
  batcher = Ok(RequestBatcher::Create(
      options, [](int, const Batch& batch, NamedTensors& outputs) {
        outputs["same"] = batch["text"];
        return absl::OkStatus();
      }));
  const Tensor same =
      Ok(batcher->Submit({{"text", Tensor::FromStrings({"a", "", "ccc"})}})
             .get())
          .at("same");
  ASSERT_EQ(same.shape(), Shape{3});
  EXPECT_EQ(same.String(0), "a");
  EXPECT_EQ(same.String(2), "ccc");
}

TEST_F(BatcherTest, ASplitRequestKeepsItsFunction) {
  held = 1;
  Start();
  auto split = Submit({1, 2, 3, 4, 5});
  entered.Await();
  auto later = Submit({6});
  ASSERT_OK(batcher->SetFunction(Logged(Multiplying(100))));
  released.Raise();
  EXPECT_EQ(OutputIds(split.get()), (Ids{10, 20, 30, 40, 50}));
  EXPECT_EQ(OutputIds(later.get()), Ids{600});
}

}  // namespace
}  // namespace stoker::test
