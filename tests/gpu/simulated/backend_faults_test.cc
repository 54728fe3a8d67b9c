// The CUDA core and backend when the device is slow, full or broken.

#include <future>
#include <optional>
#include <thread>

#include "gpu/runtime/growth.h"
#include "stoker/blobs_queue.h"
#include "stoker/cuda.h"
#include "tests/gpu/parity.h"
#include "tests/gpu/sim/control.h"

namespace stoker::test {
namespace {

using internal::gpu::CudaBackend;
using internal::gpu::GrowthFence;
using ::testing::HasSubstr;

// Moves the clock on until a wait of `call` is reported, and returns that.
template <typename T>
std::string FirstStallReport(const FakeWorld& world,
                             const std::future<T>& call) {
  while (world.log->lines().empty()) {
    if (IsReady(call)) return "it did not wait";
    world.clock->Advance(absl::Seconds(1));
    std::this_thread::yield();
  }
  return world.log->lines()[0];
}

// A small CNN that trains on one batch, which is on the device.
class SimulatedBackendTest : public GpuParityTest {
 protected:
  void MakeNet() {
    net_ = CreateNetOf(FedTrainingStep({.kind = OptimizerKind::kAdamW}),
                       ws_.emplace(context_), {gpu_});
  }

  std::optional<Workspace> ws_;
  std::unique_ptr<Net> net_;
};

TEST_F(SimulatedBackendTest, ASteadyStepNeitherAllocatesNorWaits) {
  MakeNet();
  for (int step = 0; step < 2; ++step) ASSERT_OK(net_->Run());
  ASSERT_OK(gpu_->Synchronize());
  const sim::Counters before = sim::GetCounters();
  {
    // The device stands still, so any wait for it would never end.
    const sim::Hold hold(gpu_->stream()->get());
    for (int step = 0; step < 3; ++step) ASSERT_OK(net_->Run());
  }
  ASSERT_OK(gpu_->Synchronize());
  const sim::Counters after = sim::GetCounters();
  EXPECT_GT(after.kernels, before.kernels);
  EXPECT_EQ(after.device_allocations, before.device_allocations);
  EXPECT_EQ(after.pinned_allocations, before.pinned_allocations);
  EXPECT_EQ(after.frees, before.frees);
  EXPECT_EQ(after.host_synchronizations, before.host_synchronizations);
  EXPECT_EQ(after.pageable_copies, 0);
}

TEST_F(SimulatedBackendTest, EachFailedLaunchOfAStepReachesTheCaller) {
  MakeNet();
  ASSERT_OK(net_->Run());
  ASSERT_OK(gpu_->Synchronize());
  const int64_t before = sim::GetCounters().kernels;
  ASSERT_OK(net_->Run());
  ASSERT_OK(gpu_->Synchronize());
  const int64_t launches = sim::GetCounters().kernels - before;
  ASSERT_GT(launches, 10);
  for (int64_t launch = 0; launch < launches; ++launch) {
    sim::Reset({.seed = 0});
    sim::Inject(sim::Fault::kLaunch, {.after = launch});
    EXPECT_TRUE(FailsWith(net_->Run(), {"failed on cuda:3"})) << launch;
  }
  EXPECT_OK(net_->Run());
}

TEST_F(SimulatedBackendTest, ABrokenDeviceIsAnErrorAndNoHang) {
  MakeNet();
  for (int step = 0; step < 2; ++step) ASSERT_OK(net_->Run());
  ASSERT_OK(gpu_->Synchronize());
  sim::Inject(sim::Fault::kExecution, {.after = 5});
  absl::Status status = net_->Run();
  status.Update(gpu_->Synchronize());
  EXPECT_TRUE(FailsWith(status, {"failed on cuda:3"}));
  EXPECT_TRUE(FailsWith(net_->Run(), {"failed on cuda:3"}));
  // It does not pass for a lack of memory.
  EXPECT_TRUE(FailsWith(gpu_->pool().Allocate(1 << 20), {"cudaMalloc failed"}));
}

TEST_F(SimulatedBackendTest, AFailedAllocationReachesTheCallerAndLeaksNothing) {
  gpu_.reset();
  const sim::Counters before = sim::GetCounters();
  for (const sim::Fault fault :
       {sim::Fault::kDeviceAllocation, sim::Fault::kPinnedAllocation}) {
    for (const int64_t after : {0, 1}) {
      sim::Inject(fault, {.after = after, .times = sim::kAlways});
      EXPECT_TRUE(FailsWith(CudaBackend::Create(context_), {"out of memory"}));
      sim::Reset();
    }
  }
  OpenGpu({});
  MakeNet();
  sim::Inject(sim::Fault::kDeviceAllocation, {.times = sim::kAlways});
  const absl::Status status = net_->Run();
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_TRUE(FailsWith(
      status, {"out of memory on cuda:3", "were asked for", "MiB in use"}));
  sim::Reset();
  EXPECT_OK(net_->Run());
  net_.reset();
  ws_.reset();
  gpu_.reset();
  EXPECT_EQ(sim::GetCounters().live_device_bytes, before.live_device_bytes);
  EXPECT_EQ(sim::GetCounters().live_pinned_bytes, before.live_pinned_bytes);
}

TEST_F(SimulatedBackendTest, AFullDeviceGetsItsCachedMemoryBack) {
  sim::Reset({.device_bytes = 40 << 20});
  ASSERT_OK(gpu_->pool().Allocate(6 << 20));
  EXPECT_OK(gpu_->pool().Allocate(5 << 20));
  EXPECT_GE(sim::GetCounters().frees, 1);
}

TEST_F(SimulatedBackendTest, AnUploadKeepsItsPinnedPageUntilItIsCopied) {
  Tensor values = Tensor::Zeros(DataType::kInt64, {6 << 17});
  ASSERT_OK(cpu_->Iota(values));
  const FakeWorld world;
  const auto gpu = Ok(CudaBackend::Create(
      world.context, {.timeout = absl::InfiniteDuration()}));
  sim::Hold hold(sim::Work::kHostToDevice);
  auto upload = std::async(std::launch::async,
                           [&] { return Ok(CopyToDevice(*gpu, values)); });
  hold.WaitUntilReached();
  EXPECT_THAT(FirstStallReport(world, upload), HasSubstr("an earlier copy"));
  hold.Release();
  EXPECT_TRUE(SameValues(Ok(CopyToHost(*gpu, upload.get())), values, 0));
}

TEST_F(SimulatedBackendTest, TheHostWaitsBeforeTheDriversQueueIsFull) {
  const FakeWorld world;
  const auto gpu = Ok(CudaBackend::Create(
      world.context, {.timeout = absl::InfiniteDuration()}));
  Tensor step = Ok(CopyToDevice(*gpu, Tensor::Zeros(DataType::kInt64, {})));
  sim::Reset({.seed = 0});
  sim::Hold hold(gpu->stream()->get());
  for (int call = 0; call < 512; ++call) ASSERT_OK(gpu->Increment(step));
  auto more = std::async(std::launch::async, [&] {
    for (int call = 0; call < 200; ++call) EXPECT_OK(gpu->Increment(step));
  });
  EXPECT_THAT(FirstStallReport(world, more), HasSubstr("room for more work"));
  hold.Release();
  more.get();
  EXPECT_EQ(ValuesOf(Ok(CopyToHost(*gpu, step))), Values{712});
}

// The simulation reports a violation if the driver's queue fills.
TEST_F(SimulatedBackendTest, ACallThatMakesSeveralLaunchesCountsAsSeveral) {
  for (const std::string_view kind : {"sort", "product", "conv", "span"}) {
    SCOPED_TRACE(kind);
    sim::Reset({.seed = 0});
    const FakeWorld world;
    const auto gpu = Ok(CudaBackend::Create(
        world.context, {.timeout = absl::InfiniteDuration()}));
    const TempDir folder;
    if (kind == "span") {
      ASSERT_OK(world.context->timeline().Start({folder.Path("trace")}));
    }
    Side side(*gpu, /*misaligned=*/false);
    const Tensor& line = side.Random({1, 130, 1});
    Tensor& order = side.Out(line.shape(), DataType::kInt64);
    const Tensor& x = side.Random({1, 1, 1, 1});
    Tensor& y = side.Out(x.shape());
    const auto call = [&] {
      if (kind == "sort") return gpu->SortOrder(line, false, order);
      if (kind == "product") return gpu->MatMul({x, x}, y);
      if (kind == "conv") return gpu->Conv({x, x}, nullptr, false, y);
      gpu->BeginSpan("fill");
      gpu->EndSpan();
      return gpu->Fill(0, y);
    };
    sim::Hold hold(gpu->stream()->get());
    auto calls = std::async(std::launch::async, [&] {
      for (int i = 0; i < 700; ++i) EXPECT_OK(call());
    });
    EXPECT_THAT(FirstStallReport(world, calls),
                HasSubstr("room for more work"));
    EXPECT_THAT(sim::TakeViolations(), ::testing::SizeIs(0));
    hold.Release();
  }
}

TEST_F(SimulatedBackendTest, AStuckDeviceTimesOutOnce) {
  const FakeWorld world;
  auto gpu = Ok(CudaBackend::Create(world.context));
  const sim::Hold hold(gpu->stream()->get());
  auto wait =
      std::async(std::launch::async, [&] { return gpu->Synchronize(); });
  while (!IsReady(wait)) {
    world.clock->Advance(absl::Seconds(1));
    std::this_thread::yield();
  }
  const absl::Status status = wait.get();
  EXPECT_TRUE(absl::IsDeadlineExceeded(status));
  EXPECT_FALSE(IsTimeout(status));
  EXPECT_TRUE(
      FailsWith(status, {"timed out", "\"cuda:0 compute\"", "its operators"}));
  // The clock stands still, so another wait would never end.
  gpu.reset();
  EXPECT_EQ(sim::GetCounters().host_synchronizations, 0);
}

TEST_F(SimulatedBackendTest, GrowthAndCollectivesTakeTurns) {
  const FakeWorld world;
  const auto gpu = Ok(CudaBackend::Create(
      world.context, {.timeout = absl::InfiniteDuration()}));
  ASSERT_OK(gpu->pool().Allocate(1000));
  const int64_t allocations = sim::GetCounters().device_allocations;
  GrowthFence first = Ok(GrowthFence::Raise(*context_, absl::ZeroDuration()));
  EXPECT_OK(gpu->pool().Allocate(1000));  // From the cache.
  auto growth = std::async(std::launch::async,
                           [&] { return gpu->pool().Allocate(9000).status(); });
  EXPECT_THAT(FirstStallReport(world, growth),
              HasSubstr("to launch a collective"));
  // The other ranks must get in, or the first one's kernel would never end.
  EXPECT_OK(GrowthFence::Raise(*context_, absl::ZeroDuration()));
  EXPECT_EQ(sim::GetCounters().device_allocations, allocations);
  first = GrowthFence();
  EXPECT_OK(growth.get());

  EXPECT_OK(internal::gpu::Grow(*gpu->stream(), [&] {
    EXPECT_TRUE(FailsWith(GrowthFence::Raise(*context_, absl::ZeroDuration()),
                          {"waited for a CUDA allocation"}));
    return absl::OkStatus();
  }));
}

TEST_F(SimulatedBackendTest, PinnedMemoryGrowsOnlyBetweenCollectivesToo) {
  const FakeWorld world;
  const auto gpu = Ok(cuda::CreateAccelerator()->Open(
      world.context, 0, {.timeout = absl::InfiniteDuration()}));
  const auto feed = Ok(gpu->CreateFeed({}));
  Buffer small = Ok(feed->host_pool().Allocate(1000));
  GrowthFence fence = Ok(GrowthFence::Raise(*context_, absl::ZeroDuration()));
  auto growth = std::async(std::launch::async, [&] {
    return feed->host_pool().Allocate(20 << 20).status();
  });
  EXPECT_THAT(FirstStallReport(world, growth),
              HasSubstr("to launch a collective"));
  // Meanwhile other fetchers use what there is.
  small = Ok(feed->host_pool().Allocate(9000));
  fence = GrowthFence();
  EXPECT_OK(growth.get());
  EXPECT_EQ(feed->stats().overflows, 0);
}

TEST_F(SimulatedBackendTest, OurKernelsAreLoadedBeforeTheFirstStep) {
  MakeNet();
  ASSERT_OK(net_->Run());
  ASSERT_OK(gpu_->Synchronize());
  EXPECT_EQ(sim::GetCounters().lazy_loads, 0);
  sim::Reset();  // It unloads them.
  ASSERT_OK(net_->Run());
  EXPECT_GT(sim::GetCounters().lazy_loads, 10);
}

TEST_F(SimulatedBackendTest, OnlyANewKindOfProductWaitsForACollectivesLaunch) {
  const FakeWorld world;
  const auto gpu = Ok(CudaBackend::Create(
      world.context, {.timeout = absl::InfiniteDuration()}));
  Side side(*gpu, /*misaligned=*/false);
  const Tensor& small = side.Random({2, 2});
  const Tensor& large = side.Random({3, 3});
  Tensor& small_square = side.Out({2, 2});
  Tensor& large_square = side.Out({3, 3});
  ASSERT_OK(gpu->MatMul({small, small}, small_square));
  GrowthFence fence = Ok(GrowthFence::Raise(*context_, absl::ZeroDuration()));
  EXPECT_OK(gpu->MatMul({small, small}, small_square));
  auto first = std::async(std::launch::async, [&] {
    return gpu->MatMul({large, large}, large_square);
  });
  EXPECT_THAT(FirstStallReport(world, first),
              HasSubstr("to launch a collective"));
  fence = GrowthFence();
  EXPECT_OK(first.get());
}

TEST_F(SimulatedBackendTest, AConvolutionThatHasNotRunWaitsLikewise) {
  const FakeWorld world;
  const auto gpu = Ok(CudaBackend::Create(
      world.context, {.timeout = absl::InfiniteDuration()}));
  Side side(*gpu, /*misaligned=*/false);
  const Tensor& x = side.Random({1, 1, 1, 1});
  Tensor& y = side.Out({1, 1, 1, 1});
  const auto convolve = [&] { return gpu->Conv({x, x}, nullptr, false, y); };
  // So it has a plan and scratch memory, but no kernel yet.
  sim::Inject(sim::Fault::kLaunch);
  ASSERT_TRUE(FailsWith(convolve(), {"cudnnConvolutionForward failed on cuda:0",
                                     "the kernel did not start"}));
  GrowthFence fence = Ok(GrowthFence::Raise(*context_, absl::ZeroDuration()));
  auto first = std::async(std::launch::async, convolve);
  EXPECT_THAT(FirstStallReport(world, first),
              HasSubstr("to launch a collective"));
  fence = GrowthFence();
  EXPECT_OK(first.get());
  fence = Ok(GrowthFence::Raise(*context_, absl::ZeroDuration()));
  EXPECT_OK(convolve());
}

TEST_F(SimulatedBackendTest, ANewThreadMayStartWithAProductOnTheFirstDevice) {
  const auto gpu = Ok(CudaBackend::Create(context_, {.device = 0}));
  Side side(*gpu, /*misaligned=*/false);
  const Tensor& x = side.In(Tensor::FromValues<float>({1, 1}, {3}));
  Tensor& square = side.Out({1, 1});
  std::thread([&] { EXPECT_OK(gpu->MatMul({x, x}, square)); }).join();
  EXPECT_EQ(ValuesOf(side.Results()[1]), Values{9});
}

TEST_F(SimulatedBackendTest, AFeedPinsWhatItIsToldAndLoadsItsKernel) {
  constexpr int64_t kPinned = (1 << 20) + 4096;  // No size class.
  sim::Reset();
  const int64_t before = sim::GetCounters().live_pinned_bytes;
  const auto feed =
      Ok(cuda::CreateFeed(context_, 0, nullptr,
                          {.pinned_bytes = kPinned, .normalize = {{"x", {}}}}));
  EXPECT_EQ(sim::GetCounters().live_pinned_bytes - before, kPinned);
  const auto queue =
      Ok(BlobsQueue::Create(nullptr, {.blobs = {"x"}, .feed = feed}));
  const Tensor x = Tensor::Zeros(DataType::kUint8, {2, 3});
  ASSERT_OK(queue->Enqueue({&x, 1}));
  ASSERT_OK(queue->Dequeue());
  EXPECT_EQ(sim::GetCounters().lazy_loads, 0);
}

TEST_F(SimulatedBackendTest, APoolThatWaitsToFreeStillTakesBuffersBack) {
  const FakeWorld world;
  const auto gpu = Ok(CudaBackend::Create(
      world.context, {.timeout = absl::InfiniteDuration()}));
  Buffer held = Ok(gpu->pool().Allocate(1000));
  ASSERT_OK(gpu->pool().Allocate(1000));
  GrowthFence fence = Ok(GrowthFence::Raise(*context_, absl::ZeroDuration()));
  auto trim = std::async(std::launch::async, [&] { gpu->pool().Trim(); });
  EXPECT_THAT(FirstStallReport(world, trim), HasSubstr("has waited"));
  held = Buffer();
  fence = GrowthFence();
  trim.get();
  EXPECT_EQ(sim::GetCounters().frees, 1);
}

TEST_F(SimulatedBackendTest, NamesTheGpuThatCannotBeOpenedAndWhy) {
  sim::Inject(sim::Fault::kBusyDevice, {.device = 2});
  EXPECT_TRUE(FailsWith(CudaBackend::Create(context_, {.device = 2}),
                        {"failed on cuda:2", "busy"}));
  sim::Inject(sim::Fault::kNoKernelImage);
  EXPECT_TRUE(FailsWith(CudaBackend::Create(context_, {.device = 1}),
                        {"on cuda:1", "80 in STOKER_CUDA_ARCHITECTURES"}));
}

TEST_F(SimulatedBackendTest, SaysInOneLineThatThereIsNoDriver) {
  sim::Reset({.driver = false});
  EXPECT_EQ(CudaBackend::Create(context_).status().message(),
            "there is no NVIDIA driver for CUDA 13 on this machine");
  sim::Reset({.devices = 0});
  EXPECT_EQ(CudaBackend::Create(context_).status().message(),
            "there is no CUDA device");
  sim::Reset();
}

}  // namespace
}  // namespace stoker::test
