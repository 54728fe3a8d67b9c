// Requests that are refused, expire, fail or are stopped.

#include "tests/data_workers/serving/batcher_support.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_F(BatcherTest, AFullQueueRefusesAtOnce) {
  options.max_queued_samples = 3;
  auto first = StartBusy();
  auto waiting = Submit({1, 2});
  const absl::Status refused = batcher->Submit(
      IdRequest({3, 4}), std::nullopt, [](const Response&) { ADD_FAILURE(); });
  EXPECT_TRUE(absl::IsResourceExhausted(refused));
  EXPECT_TRUE(FailsWith(refused, {"\"serving\"", "full", "2 samples"}));
  auto fitting = Submit({5});
  EXPECT_FALSE(IsReady(fitting));
  EXPECT_EQ(batcher->metrics().refused, 1);
  EXPECT_EQ(batcher->metrics().queued_samples, 3);
}

TEST_F(BatcherTest, TheQueueHasAByteBudget) {
  options.max_queued_bytes = 20;
  auto first = StartBusy();
  auto waiting = Submit({1, 2});
  EXPECT_TRUE(absl::IsResourceExhausted(Submit({3}).get().status()));
}

TEST_F(BatcherTest, RequestsExpireOnTimeWhileTheModelIsBusy) {
  held = 1;
  Start();
  auto running = batcher->Submit(IdRequest({1, 2, 3, 4, 5}), absl::Seconds(3));
  entered.Await();
  auto queued = batcher->Submit(IdRequest({6}), absl::Seconds(1));
  auto patient = Submit({7});
  world.clock->Advance(absl::Seconds(1));
  const Response expired = queued.get();
  EXPECT_TRUE(IsTimeout(expired.status()));
  EXPECT_TRUE(FailsWith(expired, {"expired after 1.0 s in the queue"}));
  EXPECT_FALSE(IsReady(running));
  world.clock->Advance(absl::Seconds(2));
  EXPECT_TRUE(FailsWith(running.get(), {"expired", "while the request ran"}));
  released.Raise();
  EXPECT_EQ(OutputIds(patient.get()), Ids{70});
  EXPECT_THAT(batches, ElementsAre(Ids{1, 2, 3, 4}, Ids{7}));
  EXPECT_EQ(batcher->metrics().expired, 2);
}

TEST_F(BatcherTest, AMalformedRequestIsRefusedWithItsFault) {
  options.inputs.push_back({"x", DataType::kFloat32, {kAnySize, 2}});
  Start();
  const Tensor id = Tensor::Zeros(DataType::kInt64, {1});
  const auto floats = [](const Shape& shape) {
    return Tensor::Zeros(DataType::kFloat32, shape);
  };
  const std::pair<NamedTensors, std::string> cases[] = {
      {{{"id", id}}, R"(are "id", but must be "id", "x")"},
      {{{"id", id}, {"y", id}}, R"(are "id", "y", but)"},
      {{{"id", id}, {"x", id}}, "int64 [1], but must be float32 [any, any, 2]"},
      {{{"id", id}, {"x", floats({1, 2, 3})}}, "is float32 [1, 2, 3], but"},
      {{{"id", id}, {"x", floats({2, 2, 2})}}, R"(2 samples, but "id" has 1)"},
      {{{"id", id}, {"x", floats({0, 2, 2})}}, "no samples"}};
  for (const auto& [inputs, fault] : cases) {
    EXPECT_TRUE(FailsWith(batcher->Submit(inputs).get(), {fault}));
  }
  EXPECT_EQ(batcher->metrics().malformed, std::ssize(cases));
  EXPECT_THAT(batches, IsEmpty());
}

TEST_F(BatcherTest, ARequestThatBreaksTheModelFailsAlone) {
  auto first = StartBusy();
  std::vector<std::future<Response>> futures;
  for (const int64_t id : {1, 2, -3, 4}) futures.push_back(Submit({id}));
  auto split = Submit({5, -6, 7, 8, 9, 10});
  released.Raise();
  EXPECT_EQ(OutputIds(futures[1].get()), Ids{20});
  EXPECT_TRUE(FailsWith(futures[2].get(), {"\"serving\"", "no id -3"}));
  EXPECT_EQ(OutputIds(futures[3].get()), Ids{40});
  EXPECT_TRUE(FailsWith(split.get(), {"no id -6"}));
  ASSERT_OK(batcher->Stop());
  EXPECT_EQ(batches.back(), (Ids{5, -6, 7, 8}));
  EXPECT_EQ(batcher->metrics().failed, 2);
}

TEST_F(BatcherTest, ChecksWhatTheFunctionGives) {
  Start([](int, const Batch&, NamedTensors& outputs) {
    outputs["loss"] = Tensor::Zeros(DataType::kFloat32, {});
    return absl::OkStatus();
  });
  EXPECT_TRUE(FailsWith(Submit({1, 2}).get(), {"\"loss\"", "needs 2 rows"}));
  ASSERT_OK(batcher->SetFunction(Multiplying(2)));
  EXPECT_EQ(Ok(Submit({1}).get()).size(), 1);
}

TEST_F(BatcherTest, StopRunsWhatWaitsAndRefusesMore) {
  options.max_delay = absl::Seconds(5);
  Start();
  auto waiting = Submit({1});
  ASSERT_OK(batcher->Stop());
  ASSERT_TRUE(IsReady(waiting));
  EXPECT_EQ(OutputIds(waiting.get()), Ids{10});
  EXPECT_TRUE(IsStopped(Submit({2}).get().status()));
  EXPECT_OK(batcher->Stop());
}

TEST_F(BatcherTest, StopAnswersAllAndNamesAStuckRunner) {
  // The runner is left behind, so it owns what it uses.
  const auto in_call = std::make_shared<Tally>();
  const auto may_return = std::make_shared<Tally>();
  batcher =
      Ok(RequestBatcher::Create(options, [=](int, const Batch&, NamedTensors&) {
        in_call->Raise();
        may_return->Await();
        return absl::OkStatus();
      }));
  auto running = Submit({1});
  in_call->Await();
  auto queued = Submit({2});
  auto stopped = std::async(std::launch::async,
                            [&] { return batcher->Stop(absl::Seconds(2)); });
  world.clock->AwaitSleepers(2);
  world.clock->Advance(absl::Seconds(2));
  EXPECT_TRUE(
      FailsWith(stopped.get(), {"to stop", "runner 0 has spent 2.0 s"}));
  EXPECT_TRUE(IsStopped(running.get().status()));
  EXPECT_TRUE(IsStopped(queued.get().status()));
  EXPECT_EQ(batcher->metrics().stopped, 2);
  batcher = nullptr;
  may_return->Raise();
  YieldUntil([&] { return world.context.use_count() == 2; });
}

TEST_F(BatcherTest, ReportsASlowBatchAndAThrowingCallback) {
  auto first = StartBusy();
  ASSERT_OK(batcher->Submit(IdRequest({1}), std::nullopt, [](const Response&) {
    throw std::runtime_error("oops");
  }));
  world.clock->Advance(absl::Seconds(10));
  EXPECT_THAT(world.log->AwaitLine(0),
              HasSubstr("runner 0 has spent 10.0 s on a batch of 1 requests"));
  world.clock->Advance(absl::Seconds(10));
  EXPECT_THAT(world.log->AwaitLine(1), HasSubstr("has spent 20.0 s"));
  released.Raise();
  EXPECT_THAT(world.log->AwaitLine(2), HasSubstr("oops"));
}

TEST_F(BatcherTest, RefusesBadOptions) {
  const std::pair<std::function<void(BatcherOptions&)>, std::string> cases[] = {
      {[](auto& bad) { bad.num_runners = 0; }, "num_runners"},
      {[](auto& bad) {
         bad.allowed_batch_sizes = {1, 2};
       },
       "rise to max_batch_size, 4"},
      {[](auto& bad) {
         bad.allowed_batch_sizes = {2, 2, 4};
       },
       "rise to"},
      {[](auto& bad) { bad.inputs.clear(); }, "no inputs"},
      {[](auto& bad) { bad.inputs.push_back(bad.inputs[0]); }, "two blobs"},
      {[](auto& bad) { bad.inputs[0].padding.emplace(); }, "kAnySize"},
      {[](auto& bad) {
         bad.inputs[0] = {
             "id", DataType::kUint8, {kAnySize}, RequestPadding{.value = -1}};
       },
       "which is no uint8"}};
  for (const auto& [spoil, fault] : cases) {
    BatcherOptions bad = options;
    spoil(bad);
    EXPECT_TRUE(
        FailsWith(RequestBatcher::Create(bad, Multiplying(1)), {fault}));
  }
  EXPECT_TRUE(FailsWith(RequestBatcher::Create(options, nullptr), {"null"}));
}

}  // namespace
}  // namespace stoker::test
