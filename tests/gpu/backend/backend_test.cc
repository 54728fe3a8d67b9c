// The CUDA backend's dealings with the host: copies, errors and the timeline.

#include <map>
#include <thread>

#include "gpu/runtime/runtime.h"
#include "tests/gpu/parity.h"
#include "tests/workspace/timeline/timeline_support.h"

namespace stoker::test {
namespace {

using GpuBackendTest = GpuParityTest;

TEST_F(GpuBackendTest, CopiesMoreThanItsPinnedPagesHold) {
  for (const int64_t words : {0, 1, 777, 1 << 17, (5 << 17) + 3}) {
    Tensor values = Tensor::Zeros(DataType::kInt64, {words});
    ASSERT_OK(cpu_->Iota(values));
    Tensor source = Ok(values.Clone());
    const Tensor on_device = Ok(CopyToDevice(*gpu_, source));
    // The source is free at once.
    ASSERT_OK(cpu_->Fill(0, source));
    Tensor second =
        Ok(Tensor::Allocate(DataType::kInt64, {words}, &gpu_->pool()));
    ASSERT_OK(gpu_->Copy(on_device, second));
    EXPECT_TRUE(SameValues(Ok(CopyToHost(*gpu_, second)), values, 0));
  }
}

TEST_F(GpuBackendTest, RefusesWhatItCannotDo) {
  EXPECT_TRUE(FailsWith(
      internal::gpu::CudaBackend::Create(context_, {.device = GpuCount()}),
      {"there is no device cuda:", "this process sees"}));
  Side side(*gpu_, /*misaligned=*/false);
  EXPECT_TRUE(FailsWith(gpu_->Copy(RandomTensor({3}, 1), side.Out({2})),
                        {"float32 [3] cannot be copied into float32 [2]"}));
  EXPECT_TRUE(FailsWith(gpu_->pool().Allocate(size_t{1} << 45),
                        {"out of memory on cuda:", "32.0 TiB", "in use"}));
  // None of them harms the device.
  ExpectParity([](Side& again) { return again->Fill(2, again.Out({3})); });
}

TEST_F(GpuBackendTest, LeavesTheCurrentDeviceAndOthersTensorsAlone) {
  STOKER_NEED_GPUS(2);
  const auto first = Ok(internal::gpu::CudaBackend::Create(context_));
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
  ExpectParity([](Side& side) { return side->Fill(2, side.Out({3})); });
  int current = -1;
  ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
  EXPECT_EQ(current, 0);
  Tensor target = Ok(CopyToDevice(*gpu_, RandomTensor({3}, 1)));
  EXPECT_TRUE(FailsWith(
      gpu_->Copy(Ok(CopyToDevice(*first, RandomTensor({3}, 1))), target),
      {"cannot copy a tensor on cuda:0"}));
}

TEST_F(GpuBackendTest, ReportsEachBadValueOnce) {
  Side side(*gpu_, /*misaligned=*/false);
  const auto expect_report = [&](const absl::Status& queued,
                                 const std::string& words) {
    EXPECT_OK(queued);
    EXPECT_TRUE(
        FailsWith(gpu_->Synchronize(), {"ran earlier on cuda:", words}));
    EXPECT_OK(gpu_->Synchronize());
  };
  const LabelArgs labels{
      side.Random({4, 3}),
      side.In(Tensor::FromValues<int32_t>({4}, {0, 3000000, -1, 2})), 4};
  const std::string bad_label =
      "sample 1 of the batch has label 3000000, but the scores are for classes "
      "0 to 2";
  expect_report(
      gpu_->CrossEntropy(labels, LossReduction::kMean, side.Out({}), nullptr),
      bad_label);
  expect_report(gpu_->CrossEntropyGradient(labels, LossReduction::kSum,
                                           side.Random({}), side.Out({4, 3})),
                bad_label);
  expect_report(gpu_->Accuracy(labels, side.Out({}), nullptr), bad_label);
  for (const Shape& picked :
       {Shape{1, 2, 3}, Shape{1, 40, 3}, Shape{1, 2, 0}}) {
    Tensor indices = Tensor::Zeros(DataType::kInt64, {1, picked[1], 1, 1});
    indices.MutableSpan<int64_t>().back() = -6;
    const IndexArgs args{side.In(indices), {1, 5, picked[2]}};
    Tensor& table = side.Random(args.table_shape);
    const std::string bad_index = "index -6 is outside an axis of size 5";
    expect_report(gpu_->Gather(args, table, side.Out(picked)), bad_index);
    expect_report(gpu_->Scatter(args, side.Random(picked), MapOp::kAdd, table),
                  bad_index);
  }
  expect_report(gpu_->Dropout({side.Random({4}),
                               &side.In(Tensor::FromValues<float>({}, {1.5F}))},
                              side.Out({4}), nullptr),
                "ratio is 1.5");
  Tensor& step = side.In(Tensor::FromValues<int64_t>({}, {-2}));
  expect_report(gpu_->Increment(step), "the step counter cannot be -2");
  expect_report(gpu_->ScheduleRate({}, step, side.Out({})), "cannot be -2");
  side.Results();
}

TEST_F(GpuBackendTest, ABadLabelChangesNoWeightAndComesByPolling) {
  Side side(*gpu_, /*misaligned=*/false);
  const Tensor before = RandomTensor({9}, 1);
  Tensor& weights = side.In(before);
  Tensor& step = side.In(Tensor::Zeros(DataType::kInt64, {}));
  const std::vector<ParameterUpdate> updates = {{&weights, &side.Random({9})}};
  const OptimizerOptions options;
  const OptimizerArgs update{options, side.Random({}, 1, 2), step, nullptr,
                             updates};
  ASSERT_OK(gpu_->Accuracy(
      {side.Random({1, 2}), side.In(Tensor::FromValues<int32_t>({1}, {2})), 1},
      side.Out({}), nullptr));
  ASSERT_OK(gpu_->OptimizerStep(update));
  ASSERT_OK(gpu_->Increment(step));
  EXPECT_OK(gpu_->Poll());  // It only starts the copy.
  ASSERT_OK(gpu_->stream()->Drain());
  EXPECT_TRUE(FailsWith(gpu_->Poll(), {"has label 2"}));
  EXPECT_TRUE(SameValues(Ok(CopyToHost(*gpu_, weights)), before, 0));
  EXPECT_EQ(ValuesOf(Ok(CopyToHost(*gpu_, step))), Values{0});

  ASSERT_OK(gpu_->OptimizerStep(update));
  EXPECT_FALSE(SameValues(Ok(CopyToHost(*gpu_, weights)), before, 0));
}

TEST_F(GpuBackendTest, GivesTheSameBitsOnSeveralThreads) {
  const auto compute = [&] {
    Side side(*gpu_, /*misaligned=*/false);
    const Tensor& x = side.Random({40, 2, 5, 5});
    const ConvArgs conv{
        x, side.Random({2, 2, 3, 3}), {{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}}};
    EXPECT_OK(gpu_->ConvGradient(
        conv, x, {&side.Out(x.shape()), &side.Out({2, 2, 3, 3})}));
    EXPECT_OK(gpu_->ReduceSum(x, {1, 1, 1, 5}, 1, side.Out({5})));
    EXPECT_OK(gpu_->MatMul({x, x}, side.Out(x.shape())));
    return side.Results();
  };
  const std::vector<Tensor> alone = compute();
  std::vector<Tensor> results[3];
  std::vector<std::thread> threads;
  for (std::vector<Tensor>& result : results) {
    threads.emplace_back([&] { result = compute(); });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::vector<Tensor>& result : results) {
    for (size_t i = 0; i < alone.size(); ++i) {
      EXPECT_TRUE(SameValues(result[i], alone[i], 0));
    }
  }
}

TEST_F(GpuBackendTest, Tf32StaysNearFloat32) {
  OpenGpu({.tf32 = true});
  ExpectParity(
      [](Side& side) {
        const Tensor& x = side.Random({2, 8, 16, 16});
        STOKER_RETURN_IF_ERROR(side->MatMul({x, x}, side.Out(x.shape())));
        const ConvArgs conv{x, side.Random({8, 8, 1, 1})};
        return side->Conv(conv, nullptr, false, side.Out(x.shape()));
      },
      /*tolerance=*/1e-2);
}

TEST_F(GpuBackendTest, DrawsNestedSpansOnTheStreamsRow) {
  const TempDir folder;
  Side side(*gpu_, /*misaligned=*/false);
  Timeline& timeline = context_->timeline();
  gpu_->BeginSpan("began while off");
  ASSERT_OK(timeline.Start({.path = folder.Path("trace.json"), .rank = 0}));
  gpu_->BeginSpan("outer");
  for (const char* name : {"first", "second"}) {
    gpu_->BeginSpan(name);
    EXPECT_OK(gpu_->Fill(1, side.Out({5000})));
    gpu_->EndSpan();
  }
  gpu_->EndSpan();
  gpu_->EndSpan();
  ASSERT_OK(gpu_->Synchronize());
  ASSERT_OK(timeline.Stop());

  const Trace trace(folder.Path("trace.json"));
  std::map<std::string, std::pair<double, double>> spans;
  for (const nlohmann::json& event : trace.events) {
    EXPECT_EQ(event["row"], gpu_->stream()->name());
    spans[event["name"]] = {BeginOf(event), EndOf(event)};
  }
  ASSERT_EQ(spans.size(), 3U);
  EXPECT_LE(spans["outer"].first, spans["first"].first + kSpanRounding);
  EXPECT_LT(spans["first"].first, spans["first"].second);
  EXPECT_LE(spans["first"].second, spans["second"].first + kSpanRounding);
  EXPECT_LE(spans["second"].second, spans["outer"].second + kSpanRounding);
}

}  // namespace
}  // namespace stoker::test
