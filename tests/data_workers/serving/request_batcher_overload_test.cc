// More requests than the model can serve, on a fake clock that the model moves.

#include <condition_variable>
#include <mutex>
#include <set>

#include "stoker/random.h"
#include "tests/data_workers/serving/batcher_support.h"

namespace stoker::test {
namespace {

struct Overload {
  const char* name;
  double requests_per_ms;
  std::vector<double> timeouts_ms;  // Requests take these in turn.
  double fixed_ms = 5;
  double sample_ms = 0;
  double jitter = 0;  // A batch takes up to this share longer.
  int64_t request_size = 1;
  double least_per_ms = 0;  // The samples that must be answered in time.
};

// The model submits the requests that arrive while it computes.
class OverloadedModel {
 public:
  explicit OverloadedModel(Overload load) : load_(std::move(load)) {
    batcher_ = Ok(RequestBatcher::Create(
        {.inputs = {{"id", DataType::kInt64}}, .context = world_.context},
        [this](int /*runner*/, const Batch& batch, NamedTensors& /*outputs*/) {
          Compute(batch.size());
          return absl::OkStatus();
        }));
    EXPECT_OK(batcher_->Submit(IdRequest({0})).get());
    finished_.Await();
    EXPECT_OK(batcher_->Stop(absl::InfiniteDuration()));
  }

  double in_time() const {
    return static_cast<double>((batcher_->metrics().succeeded - 1) *
                               load_.request_size);
  }
  double computed() const { return computed_; }
  double elapsed_ms() const { return now_ms_; }

 private:
  static constexpr int kBatches = 200;

  void Compute(int64_t samples) {
    computed_ += static_cast<double>(samples);
    const double end =
        now_ms_ +
        (load_.fixed_ms + load_.sample_ms * static_cast<double>(samples)) *
            (1 + load_.jitter * rng_.Uniform());
    while (batches_ < kBatches && next_arrival_ms() <= end) {
      AdvanceTo(next_arrival_ms());
      Arrive();
    }
    AdvanceTo(end);
    // The watcher thread must keep up with the clock, as it does with a real
    // one.
    std::unique_lock lock(mutex_);
    answered_.wait(lock, [&] {
      return deadlines_.empty() || *deadlines_.begin() > world_.clock->Now();
    });
    if (++batches_ == kBatches) finished_.Raise();
  }

  double next_arrival_ms() const {
    return static_cast<double>(arrivals_) / load_.requests_per_ms;
  }
  void AdvanceTo(double ms) {
    world_.clock->Advance(absl::Milliseconds(ms - std::exchange(now_ms_, ms)));
  }
  void Arrive() {
    const absl::Duration timeout = absl::Milliseconds(
        load_.timeouts_ms[arrivals_++ % load_.timeouts_ms.size()]);
    std::unique_lock lock(mutex_);
    const auto entry = deadlines_.insert(After(world_.clock->Now(), timeout));
    lock.unlock();
    const auto forget = [this, entry](const Response& /*response*/) {
      const std::lock_guard guard(mutex_);
      deadlines_.erase(entry);
      answered_.notify_all();
    };
    const absl::Status status = batcher_->Submit(request_, timeout, forget);
    if (!status.ok()) forget(status);
  }

  const Overload load_;
  const NamedTensors request_ = IdRequest(Range(0, load_.request_size));
  FakeWorld world_;
  Rng rng_{1};
  double now_ms_ = 0;
  double computed_ = 0;
  size_t arrivals_ = 0;
  int batches_ = 0;
  Tally finished_;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::multiset<TimePoint> deadlines_;  // Of the requests without an answer.
  std::unique_ptr<RequestBatcher> batcher_;
};

class BatcherOverload : public ::testing::TestWithParam<Overload> {};

TEST_P(BatcherOverload, NineTenthsOfTheWorkAreUseful) {
  const OverloadedModel model(GetParam());
  EXPECT_GE(model.in_time(), 0.9 * model.computed());
  EXPECT_GE(model.in_time() / model.elapsed_ms(), GetParam().least_per_ms);
}

// Batches of 32 in 5 ms are 6.4 samples a millisecond, and 5.8 is 90% of that.
INSTANTIATE_TEST_SUITE_P(
    , BatcherOverload,
    ::testing::Values(
        Overload{"JustPastCapacity", 7, {50}, 5, 0, 0, 1, 5.8},
        Overload{"ThreeTimesCapacity", 20, {50}, 5, 0, 0, 1, 5.8},
        Overload{"AFullQueue", 20, {165}, 5, 0, 0, 1, 5.8},
        Overload{"LittleMoreTimeThanABatch", 20, {7.5}, 5, 0, 0, 1, 5.8},
        Overload{"BarelyTimeForABatch", 20, {5.4}, 5, 0, 0, 1, 1.2},
        Overload{"UnevenTimes", 20, {30}, 2.5, 0, 2, 1, 5.8},
        Overload{"MixedTimeouts", 20, {2, 20, 500}, 5, 0, 0, 1, 5.8},
        Overload{"NoTimeForAFullBatch", 20, {4}, 0.2, 0.15, 0, 1, 5.2},
        Overload{"SplitRequests", 0.4, {50}, 5, 0, 0, 80, 5.2}),
    [](const auto& each) { return each.param.name; });

// A model that takes `time` for each batch, on the fake clock.
BatchFunction Taking(const FakeWorld& world, const absl::Duration& time) {
  return [&](int runner, const Batch& batch, NamedTensors& outputs) {
    world.clock->Advance(time);
    return Multiplying(10)(runner, batch, outputs);
  };
}

TEST_F(BatcherTest, ShedsEarlyWhatCannotFinish) {
  const absl::Duration time = absl::Seconds(1);
  options.max_delay = absl::Seconds(5);
  options.max_batch_size = 2;
  Start(Taking(world, time));
  for (int i = 0; i < 3; ++i) EXPECT_OK(Submit({1, 1}).get());
  auto patient = Submit({2});
  auto hopeless =
      batcher->Submit(IdRequest({3, 4, 5, 6, 7, 8, 9, 10}), absl::Seconds(3.5));
  const Response shed = hopeless.get();
  EXPECT_TRUE(IsTimeout(shed.status()));
  EXPECT_TRUE(FailsWith(shed, {"could not finish in time"}));
  EXPECT_EQ(OutputIds(patient.get()), Ids{20});
  // Its first part ran when nothing else waited, to test the estimate.
  EXPECT_EQ(batches.back(), (Ids{3, 4}));
}

TEST_F(BatcherTest, SomeSlowBatchesDoNotMakeRequestsRunAlone) {
  absl::Duration time;
  Start(Taking(world, time));
  for (int i = 0; i < 16; ++i) {
    time = absl::Seconds(i % 4 == 0 ? 30 : 1);
    EXPECT_OK(Submit({1, 1, 1, 1}).get());
  }
  held = 17;
  auto busy = Submit({1, 1, 1, 1});
  entered.Await(held);
  std::vector<std::future<Response>> answers;
  for (const int64_t id : {1, 2, 3}) {
    answers.push_back(batcher->Submit(IdRequest({id}), absl::Seconds(10)));
  }
  for (int i = 0; i < held; ++i) released.Raise();
  for (auto& answer : answers) EXPECT_OK(answer.get());
  EXPECT_THAT(batches.back(), ::testing::UnorderedElementsAre(1, 2, 3));
}

TEST_F(BatcherTest, ARareShapeKeepsItsTurnWithoutABacklog) {
  options.inputs[0].sample_shape = {kAnySize};
  options.max_batch_size = 32;
  const auto submit = [&](int64_t length) {
    return batcher->Submit(
        {{"id", Tensor::FromValues<int64_t>({1, length}, Ids(length, length))}},
        absl::Seconds(4));
  };
  // Each batch takes a second, in which a request of the usual shape comes.
  constexpr int kBatches = 20;
  int calls = 0;
  std::future<Response> rare;
  Tally finished;
  Start([&](int /*runner*/, const Batch& /*batch*/, NamedTensors& /*outputs*/) {
    if (++calls == kBatches / 2) rare = submit(2);
    if (calls < kBatches) submit(1);
    world.clock->Advance(absl::Seconds(1));
    if (calls == kBatches) finished.Raise();
    return absl::OkStatus();
  });
  submit(1);
  finished.Await();
  EXPECT_OK(rare.get());
  EXPECT_OK(batcher->Stop());
}

TEST_F(BatcherTest, RecoversAfterTheModelWasSlow) {
  absl::Duration time = absl::Seconds(5);
  Start(Taking(world, time));
  for (int i = 0; i < 20; ++i) EXPECT_OK(Submit({1}).get());
  time = absl::Milliseconds(1);
  for (int i = 0; i < 20; ++i) {
    EXPECT_OK(batcher->Submit(IdRequest({1}), absl::Milliseconds(10)).get());
  }
}

}  // namespace
}  // namespace stoker::test
