// Predictions on GPUs, and device batches in another framework's hands.

#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "stoker/dlpack.h"
#include "stoker/net_builder.h"
#include "stoker/predictor.h"
#include "tests/gpu/feeding.h"
#include "tests/gpu/parity.h"

namespace stoker::test {
namespace {

constexpr int64_t kLookupRows = 10;

// Three ids a sample pick rows of a table, which two layers then read.
Model LookupModel() {
  NetBuilder net({.seed = 3});
  net.Declare("ids", BatchOf(DataType::kInt64, {3}));
  const std::string rows = net.Apply(
      "Gather", {net.Parameter("table", {kLookupRows, 4}, -1, 1), "ids"});
  net.Keep(net.FC(net.Tanh(net.FC(rows, 8)), 2));
  return Ok(net.Build());
}

NamedTensors LookupInputs(int64_t samples, uint64_t seed) {
  return {{"ids",
           RandomOfType(DataType::kInt64, {samples, 3}, seed, 0, kLookupRows)}};
}

// The parameter is the number of GPUs that the two replicas are spread over.
class GpuPredictor : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    STOKER_NEED_GPUS(GetParam());
    const Model model = LookupModel();
    const auto context = Context::Create();
    cpu_ = Ok(Predictor::Create(model, {}, {.cpu = {.num_threads = 1}}));
    gpu_ = Ok(Predictor::Create(
        model, {},
        {.context = context,
         .num_replicas = 2,
         .backends = {OpenTestDevice(context, 0)->backend(),
                      OpenTestDevice(context, GetParam() - 1)->backend()}}));
  }

  void ExpectTheCpusResults(int replica, const NamedTensors& inputs) {
    NamedTensors expected;
    NamedTensors actual;
    ASSERT_OK(cpu_->Run(0, inputs, expected));
    ASSERT_OK(gpu_->Run(replica, inputs, actual));
    ASSERT_EQ(actual.size(), 1);
    const auto& [name, scores] = *actual.begin();
    EXPECT_TRUE(SameValues(scores, expected.at(name), 1e-5));
  }

  std::shared_ptr<Predictor> cpu_;
  std::shared_ptr<Predictor> gpu_;
};
INSTANTIATE_TEST_SUITE_P(Gpus, GpuPredictor, ::testing::Values(1, 2));

TEST_P(GpuPredictor, TwoReplicasMatchTheCpuAtOnce) {
  const auto serve = [&](int replica) {
    for (const int64_t samples : {1, 7, 7, 2}) {
      ExpectTheCpusResults(replica,
                           LookupInputs(samples, 10 * replica + samples));
    }
  };
  const std::jthread other(serve, 1);
  serve(0);
}

TEST_P(GpuPredictor, ABadIndexFailsOnlyItsOwnRun) {
  const NamedTensors bad = {
      {"ids", Tensor::FromValues<int64_t>({1, 3}, {0, 77, 1})}};
  constexpr int kRounds = 4;
  const std::jthread other([&] {
    for (int i = 0; i < 2 * kRounds; ++i) {
      ExpectTheCpusResults(1, LookupInputs(2, i));
    }
  });
  for (int i = 0; i < kRounds; ++i) {
    NamedTensors outputs;
    EXPECT_TRUE(FailsWith(gpu_->Run(0, bad, outputs), {"index 77"}));
    ExpectTheCpusResults(0, LookupInputs(1, i));
  }
}

TEST(GpuEmptyResult, StillReportsABadIndex) {
  STOKER_NEED_GPUS(1);
  const auto gpu = OpenTestDevice(Context::Create())->backend();
  Side side(*gpu, /*misaligned=*/false);
  const Tensor& index = side.In(Tensor::FromValues<int64_t>({1, 1, 1, 1}, {5}));
  const Tensor& table = side.Out({1, 2, 0});
  Tensor& picked = side.Out({1, 1, 0});
  ASSERT_OK(gpu->Gather({index, table.shape()}, table, picked));
  EXPECT_TRUE(FailsWith(CopyToHost(*gpu, picked), {"index 5"}));
  EXPECT_OK(gpu->Synchronize());
}

TEST(GpuDlpack, AnExportKeepsItsValuesUntilTheDeleterGivesItsBufferBack) {
  STOKER_NEED_GPUS(1);
  constexpr int kRound = 12;  // More batches than the feed has buffers.
  NumberedSource source(1 + 2 * kRound);
  Backend& backend = *source.gpu->backend();
  int64_t next = 1;
  const auto addresses_of_a_round = [&] {
    std::set<const void*> addresses;
    for (int i = 0; i < kRound; ++i) {
      const Batch batch = Ok(source.queue->Dequeue());
      EXPECT_EQ(HostValues<float>(backend, batch["x"]),
                NumberedSource::Expected(next++));
      addresses.insert(batch["x"].data());
    }
    return addresses;
  };
  DLManagedTensor* exported = Ok(ToDlpack(Ok(source.queue->Dequeue())["x"]));
  const DLTensor& seen = exported->dl_tensor;
  const void* const address = seen.data;
  EXPECT_EQ(seen.device.device_type, kDLCUDA);
  EXPECT_EQ(seen.device.device_id, backend.device().index);

  EXPECT_FALSE(addresses_of_a_round().contains(address));
  // Read as the other framework would, by the address alone.
  const Tensor foreign = Ok(Tensor::FromBuffer(
      DataType::kFloat32, Shape(seen.shape, seen.shape + seen.ndim),
      Buffer::Wrap(seen.data, NumberedSource::kValues * sizeof(float),
                   backend.device())));
  EXPECT_EQ(HostValues<float>(backend, foreign), NumberedSource::Expected(0));

  exported->deleter(exported);
  EXPECT_TRUE(addresses_of_a_round().contains(address));
}

}  // namespace
}  // namespace stoker::test
