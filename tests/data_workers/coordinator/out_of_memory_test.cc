// Whichever allocation fails, on whichever thread, a source ends with an error
// and a request gets an answer.

#include <array>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "tests/data_workers/fetchers.h"
#include "tests/data_workers/serving/batcher_support.h"
#include "tests/heap_counter.h"
#include "tests/sanitizers/detect.h"

namespace stoker::test {
namespace {

constexpr int64_t kStarvedSamples = 12;

// Reading allocates nothing here, so that all failures are the library's.
struct StarvedRun {
  absl::Status ReadAndStop(DataWorkers& workers, Coordinator& source) {
    for (absl::Status status = workers.Start();;) {
      if (!status.ok()) return status;
      const absl::StatusOr<Batch> batch = source.queue().Dequeue();
      if (IsEndOfData(batch.status())) return workers.Stop();
      status = batch.status();
      if (!status.ok()) continue;
      for (const int64_t id : batch->tensors()[0].Span<int64_t>()) {
        in_order = in_order && id == samples++ % kStarvedSamples;
      }
    }
  }

  int64_t samples = 0;
  bool in_order = true;
};

using AddStarvedSource =
    std::function<absl::StatusOr<Coordinator*>(DataWorkers&, SourceOptions)>;

// Fails one allocation, and then all from that one on, at each place in turn.
void ExpectErrorsWithoutMemory(const AddStarvedSource& add) {
  if (kSanitized) GTEST_SKIP() << "the sanitizer owns the heap";
  SourceOptions options = IdOptions(5, 2);
  options.name = "a name too long for a short string";
  options.epochs = 2;
  options.hooks.thread_init = [](int /*worker*/) { return absl::OkStatus(); };
  for (const int64_t failures : {int64_t{1}, kForever}) {
    int64_t after = 0;
    for (bool has_failed = true; has_failed; ++after) {
      const Workspace workspace(
          Context::Create({.log_sink = std::make_shared<CapturedLog>()}));
      StarvedRun run;
      std::optional<absl::Status> result;
      {
        const HeapFailure failure(after, failures);
        try {
          DataWorkers workers(workspace);
          const absl::StatusOr<Coordinator*> source = add(workers, options);
          result = source.ok() ? run.ReadAndStop(workers, **source)
                               : source.status();
        } catch (const std::bad_alloc&) {
          // Small allocations on the caller's thread throw, as any may.
        }
        has_failed = failure.has_begun();
      }
      SCOPED_TRACE(testing::Message() << failures << " after " << after);
      ASSERT_TRUE(run.in_order);
      if (!result.has_value()) {
        ASSERT_TRUE(has_failed);
      } else if (result->ok()) {
        ASSERT_EQ(run.samples, 2 * kStarvedSamples);
      } else {
        ASSERT_TRUE(has_failed && absl::IsResourceExhausted(*result))
            << *result;
      }
    }
    EXPECT_GT(after, 50);
  }
}

TEST(WithoutMemory, AFetchFunctionEndsWithAnError) {
  ExpectErrorsWithoutMemory([](DataWorkers& workers, SourceOptions options) {
    return workers.AddSource(std::move(options),
                             Counting(kStarvedSamples / 3, 3));
  });
}

TEST(WithoutMemory, ADataSetOrAMixEndsWithAnError) {
  const DataSource ids = Ok(DatasetFromTensors(
      {{"id",
        Tensor::FromValues({kStarvedSamples}, Range(0, kStarvedSamples))}}));
  // A mix is read as a stream is.
  for (const DataSource& source : {ids, Ok(Mix({{ids}}))}) {
    ExpectErrorsWithoutMemory([&](DataWorkers& workers, SourceOptions options) {
      return workers.AddSource(std::move(options), source);
    });
  }
}

// One request that fits a batch, one that is split, and one that expires.
// Returns whether an allocation failed.
bool ExpectAnswersWithoutMemory(int64_t after, int64_t failures) {
  const std::array requests = {IdRequest({1}), IdRequest({2, 3, 4}),
                               IdRequest({5})};
  const std::array timeouts = {absl::Hours(1), absl::Hours(1),
                               absl::ZeroDuration()};
  const std::array<Ids, 2> expected = {Ids{10}, Ids{20, 30, 40}};
  std::array<std::future<Response>, 3> responses;
  std::unique_ptr<RequestBatcher> batcher = Ok(RequestBatcher::Create(
      {.inputs = {{"id", DataType::kInt64}}, .max_batch_size = 2},
      Multiplying(10)));
  bool has_failed = false;
  {
    const HeapFailure failure(after, failures);
    try {
      for (size_t i = 0; i < requests.size(); ++i) {
        responses[i] = batcher->Submit(requests[i], timeouts[i]);
      }
    } catch (const std::bad_alloc&) {
      // Small allocations on the caller's thread throw, as any may.
    }
    batcher.reset();
    has_failed = failure.has_begun();
  }
  for (size_t i = 0; i < responses.size() && responses[i].valid(); ++i) {
    const Response response = responses[i].get();
    if (has_failed && absl::IsResourceExhausted(response.status())) continue;
    if (i < expected.size()) {
      EXPECT_EQ(OutputIds(response), expected[i]);
    } else {
      EXPECT_TRUE(IsTimeout(response.status())) << response.status();
    }
  }
  return has_failed;
}

TEST(WithoutMemory, ABatcherAnswersEachRequest) {
  if (kSanitized) GTEST_SKIP() << "the sanitizer owns the heap";
  for (const int64_t failures : {int64_t{1}, kForever}) {
    int64_t after = 0;
    while (ExpectAnswersWithoutMemory(after, failures)) ++after;
    EXPECT_GT(after, 50);
  }
}

}  // namespace
}  // namespace stoker::test
