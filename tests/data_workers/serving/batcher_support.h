// A RequestBatcher on a fake clock, with a function that a test can hold up.

#ifndef STOKER_TESTS_DATA_WORKERS_SERVING_BATCHER_SUPPORT_H_
#define STOKER_TESTS_DATA_WORKERS_SERVING_BATCHER_SUPPORT_H_

#include <chrono>
#include <future>
#include <stdexcept>

#include "stoker/request_batcher.h"
#include "tests/data_workers/fetchers.h"

namespace stoker::test {

inline NamedTensors IdRequest(const Ids& ids) {
  return {{"id", Tensor::FromValues<int64_t>({std::ssize(ids)}, ids)}};
}

inline Ids OutputIds(const Response& response,
                     const std::string& name = "out") {
  const NamedTensors outputs = Ok(response);
  const std::span<const int64_t> values = outputs.at(name).Span<int64_t>();
  return {values.begin(), values.end()};
}

// out = id * factor. A negative id is the model's error.
inline BatchFunction Multiplying(int64_t factor) {
  return [=](int /*runner*/, const Batch& batch, NamedTensors& outputs) {
    Ids ids = IdsOf(batch);
    for (int64_t& id : ids) {
      if (id < 0) throw std::out_of_range("no id " + std::to_string(id));
      id *= factor;
    }
    outputs["out"] = Tensor::FromValues(batch["id"].shape(), ids);
    return absl::OkStatus();
  };
}

// Its function logs each batch, and the first `held` calls wait to be released.
class BatcherTest : public ::testing::Test {
 public:
  ~BatcherTest() override {
    for (int64_t i = 0; i < held; ++i) released.Raise();
  }

  void Start(const BatchFunction& function = Multiplying(10)) {
    batcher = Ok(RequestBatcher::Create(options, Logged(function)));
  }
  BatchFunction Logged(const BatchFunction& function) {
    return [this, function](int runner, const Batch& batch,
                            NamedTensors& outputs) {
      std::unique_lock lock(mutex);
      batches.push_back(IdsOf(batch));
      const int64_t call = std::ssize(batches);
      lock.unlock();
      entered.Raise();
      if (call <= held) released.Await(call);
      return function(runner, batch, outputs);
    };
  }
  // Keeps the one runner busy with the request {0}.
  std::future<Response> StartBusy(
      const BatchFunction& function = Multiplying(10)) {
    held = std::max<int64_t>(held, 1);
    Start(function);
    std::future<Response> first =
        batcher->Submit(IdRequest({0}), absl::Hours(9));
    entered.Await();
    return first;
  }
  std::future<Response> Submit(const Ids& ids) {
    return batcher->Submit(IdRequest(ids));
  }

  FakeWorld world;
  BatcherOptions options = {.inputs = {{"id", DataType::kInt64}},
                            .context = world.context,
                            .max_batch_size = 4};
  int64_t held = 0;
  Tally entered;
  Tally released;
  std::mutex mutex;
  std::vector<Ids> batches;
  std::unique_ptr<RequestBatcher> batcher;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_DATA_WORKERS_SERVING_BATCHER_SUPPORT_H_
