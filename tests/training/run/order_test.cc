// Two sources with the same blob names feed two nets in one Workspace.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stoker/data_workers.h"
#include "stoker/net.h"
#include "stoker/net_builder.h"
#include "tests/data_workers/fetchers.h"

namespace stoker::test {
namespace {

// Each chunk has its source's counter at both ends of all three blobs.
class CountingInput {
 public:
  CountingInput(DataWorkers& workers, const std::string& name, float first)
      : name_(name), expected_(first) {
    SourceOptions options{.name = name, .batch_size = 32, .num_threads = 1};
    for (const auto& [blob, shape] : shapes_) options.blobs.push_back(blob);
    options.max_buffered_batches = 1000;
    options.dont_rebatch = true;
    options.batch_axes = {{"data2", 1}, {"label2", 1}};
    source_ = Ok(workers.AddSource(
        options, [shapes = shapes_, counter = std::make_shared<float>(first)](
                     FetchContext& /*ctx*/, Chunk& out) {
          for (const auto& [blob, shape] : shapes) {
            const std::span<float> values = out.Add<float>(blob, shape);
            values.front() = values.back() = *counter;
          }
          ++*counter;
          return absl::OkStatus();
        }));
  }

  void CreateNet(const Workspace& ws) {
    NetBuilder builder({.name = name_});
    builder.Dequeue(name_, source_->queue().blobs());
    net_ = Ok(Net::Create(Ok(builder.Build()).forward, ws));
  }

  void AwaitBuffered(int64_t batches) const {
    YieldUntil([&] { return source_->queue().size() >= batches; });
  }

  void RunAndCheck(const Workspace& ws) {
    ASSERT_OK(net_->Run());
    for (const auto& [blob, shape] : shapes_) {
      const Tensor tensor = Ok(ws.Fetch(blob));
      ASSERT_EQ(tensor.shape(), shape);
      ASSERT_EQ(tensor.Span<float>().front(), expected_)
          << name_ << " " << blob;
      ASSERT_EQ(tensor.Span<float>().back(), expected_) << name_ << " " << blob;
    }
    ++expected_;
  }

 private:
  const std::map<std::string, Shape> shapes_ = {
      {"data2", {20, 32, 33}}, {"label2", {20, 32}}, {"seq_lengths2", {32}}};
  const std::string name_;
  float expected_;
  Coordinator* source_ = nullptr;
  std::unique_ptr<Net> net_;
};

// For a long run: --gtest_filter=InputOrder.* --gtest_repeat=1000
TEST(InputOrder, EachNetFindsItsOwnSourcesNextInput) {
  // Repeats share a pool, or they would spend their time on page faults.
  static const std::shared_ptr<MemoryPool> kPool = MemoryPool::Create();
  const Workspace ws(Context::Create({.pool = kPool}));
  DataWorkers workers(ws);
  CountingInput train(workers, "train", 0);
  train.CreateNet(ws);
  ASSERT_OK(workers.Start());
  CountingInput validation(workers, "validation", 100000);
  validation.CreateNet(ws);
  ASSERT_OK(workers.Start());

  train.AwaitBuffered(900);
  validation.AwaitBuffered(900);
  for (int round = 0; round < 10; ++round) {
    for (CountingInput* input : {&train, &validation, &validation, &train}) {
      ASSERT_NO_FATAL_FAILURE(input->RunAndCheck(ws));
    }
  }
  train.AwaitBuffered(1000);
  validation.AwaitBuffered(1000);
  EXPECT_OK(workers.Stop());
}

}  // namespace
}  // namespace stoker::test
