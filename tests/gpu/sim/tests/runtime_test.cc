// That the simulated runtime orders work as CUDA does, and no more, and that it
// catches each kind of fault.

#include <cmath>
#include <future>
#include <numeric>
#include <set>
#include <thread>

#include "tests/gpu/sim/sanitizers.h"
#include "tests/gpu/sim/tests/fixtures.h"
#include "tests/gpu/sim/tests/kernels.h"

namespace stoker::sim {
namespace {

cudaError_t AddOne(cudaStream_t stream, float* values, int64_t count = 1) {
  return LaunchAdd(stream,
                   {.in = values, .out = values, .count = count, .addend = 1});
}

// Copies 10 over 0 on one stream, and adds 1 on another.
float CopyThenAdd(bool with_wait, bool hold_copy) {
  const StreamAndEvent copy;
  const StreamAndEvent compute;
  const DeviceFloats in({0});
  const DeviceFloats out({0});
  {
    Hold hold(hold_copy ? Work::kHostToDevice : Work::kCollective);
    const float ten = 10;
    Must(cudaMemcpyAsync(in.get(), &ten, 4, cudaMemcpyDefault, copy.stream));
    Must(cudaEventRecord(copy.event, copy.stream));
    if (with_wait) Must(cudaStreamWaitEvent(compute.stream, copy.event));
    Must(
        LaunchAdd(compute.stream,
                  {.in = in.get(), .out = out.get(), .count = 1, .addend = 1}));
    WaitUntilQuiet();
  }
  Must(cudaDeviceSynchronize());
  return out.Read()[0];
}

TEST(SimulatedStreams, AnEventWaitOrdersTwoStreams) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Reset({.seed = seed});
    EXPECT_EQ(CopyThenAdd(true, seed % 2 == 0), 11);
  }
}

#ifdef __SANITIZE_THREAD__
TEST(SimulatedStreams, ThreadSanitizerSeesAMissingWait) {
  EXPECT_DEATH(CopyThenAdd(false, true), "data race");
  EXPECT_DEATH(CopyThenAdd(false, false), "data race");
}

TEST(SimulatedStreams, ThreadSanitizerSeesPinnedMemoryReusedEarly) {
  const auto reuse = [] {
    const DeviceFloats values({0});
    void* pinned = nullptr;
    Must(cudaHostAlloc(&pinned, 4, 0));
    Must(cudaMemcpyAsync(values.get(), pinned, 4, cudaMemcpyDefault, nullptr));
    WaitUntilQuiet();
    *static_cast<float*>(pinned) = 1;
  };
  EXPECT_DEATH(reuse(), "data race");
}
#else
TEST(SimulatedStreams, AHoldOrTheDelaysShowAMissingWait) {
  EXPECT_EQ(CopyThenAdd(false, true), 1);
  uint64_t seed = 0;
  do {
    ASSERT_LT(++seed, 1000);
    Reset({.seed = seed});
  } while (CopyThenAdd(false, false) == 11);
}
#endif

TEST(SimulatedStreams, OnlyBlockingStreamsWaitForTheDefaultOne) {
  const StreamAndEvent blocking(cudaStreamDefault);
  const StreamAndEvent free;
  Hold hold(nullptr);
  Must(cudaEventRecord(free.event, nullptr));
  Must(cudaEventRecord(blocking.event, blocking.stream));
  // The first record no longer counts.
  Must(cudaEventRecord(free.event, free.stream));
  WaitUntilQuiet();
  EXPECT_EQ(cudaEventQuery(blocking.event), cudaErrorNotReady);
  EXPECT_EQ(cudaEventQuery(free.event), cudaSuccess);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  hold.Release();
  Must(cudaEventSynchronize(blocking.event));
}

TEST(SimulatedStreams, ALargePageableCopyWaitsForTheStream) {
  const StreamAndEvent own;
  const Floats large(1 << 15);
  const DeviceFloats values(large);
  Reset();
  Must(cudaMemcpyAsync(values.get(), large.data(), values.bytes(),
                       cudaMemcpyDefault, own.stream));
  EXPECT_EQ(GetCounters().host_synchronizations, 1);
}

TEST(SimulatedStreams, TheDriversQueueHolds1024Launches) {
  const StreamAndEvent own;
  Hold hold(own.stream);
  Must(cudaEventRecord(own.event, own.stream));
  hold.WaitUntilReached();
  for (int i = 0; i < 1024; ++i) Must(cudaEventRecord(own.event, own.stream));
  EXPECT_THAT(TakeViolations(), testing::IsEmpty());
  ExpectRefusal(cudaEventRecord(own.event, own.stream), cudaSuccess,
                "queue is full");
}

TEST(SimulatedStreams, PinnedMemoryIsReadLateAndPageableAtOnce) {
  const StreamAndEvent own;
  const DeviceFloats values({0, 0});
  void* memory = nullptr;
  Must(cudaHostAlloc(&memory, 4, cudaHostAllocPortable));
  float& pinned = *static_cast<float*>(memory) = 1;
  float pageable = 1;
  Reset();
  Hold hold(own.stream);
  Must(cudaEventRecord(own.event, own.stream));
  Must(
      cudaMemcpyAsync(values.get(), &pinned, 4, cudaMemcpyDefault, own.stream));
  Must(cudaMemcpyAsync(values.get() + 1, &pageable, 4, cudaMemcpyDefault,
                       own.stream));
  pageable = 2;
  {
    const Hidden race_on_purpose;
    pinned = 2;
  }
  EXPECT_EQ(GetCounters().host_synchronizations, 0);
  hold.Release();
  Floats back(2);
  Must(cudaMemcpyAsync(back.data(), values.get(), 8, cudaMemcpyDefault,
                       own.stream));
  EXPECT_EQ(back, (Floats{2, 1}));
  const Counters counters = GetCounters();
  EXPECT_EQ(counters.host_synchronizations, 1);
  EXPECT_EQ(counters.pageable_copies, 2);
  EXPECT_EQ(counters.bytes_to_device, 8);
  Must(cudaFreeHost(memory));
}

TEST(SimulatedStreams, FreeingWaitsForTheDevice) {
  const StreamAndEvent own;
  void* memory = nullptr;
  Must(cudaMalloc(&memory, 4));
  Hold hold(Work::kKernel);
  Must(AddOne(own.stream, static_cast<float*>(memory)));
  auto freed = std::async(std::launch::async, [&] { return cudaFree(memory); });
  while (GetCounters().frees == 0) std::this_thread::yield();
  EXPECT_EQ(GetCounters().live_device_bytes, 4);
  hold.Release();
  Must(freed.get());
  EXPECT_EQ(GetCounters().live_device_bytes, 0);
}

TEST(SimulatedKernels, ThreadsMeetAtShufflesAndBarriers) {
  Floats values(3 * 96);
  std::iota(values.begin(), values.end(), 1);
  const DeviceFloats in(values);
  std::set<float> sums[2];
  for (int i = 0; i < 20; ++i) {
    const DeviceFloats out({0});
    Must(LaunchSum(nullptr, in.get(), out.get(), i % 2 == 1));
    sums[i % 2].insert(out.Read()[0]);
  }
  EXPECT_EQ(sums[1], std::set<float>{288 * 289 / 2.0F});
  EXPECT_NE(sums[0], sums[1]) << "The missing barrier went unnoticed.";
}

TEST(SimulatedKernels, WarpsExchangeValuesAsDocumented) {
  const DeviceFloats out(Floats(5 * 24));
  Must(LaunchWarpProbe(nullptr, out.get()));
  Floats expected;
  for (int lane = 0; lane < 24; ++lane) {
    for (const int value :
         {lane % 8 < 2 ? lane : lane - 2, lane % 8 > 5 ? lane : lane + 2,
          lane ^ 5, lane / 8 * 8 + 1, 0x10101 + 5}) {
      expected.push_back(value);
    }
  }
  EXPECT_EQ(out.Read(), expected);
}

TEST(SimulatedKernels, FreshMemoryIsNotANumber) {
  void* memory = nullptr;
  Must(cudaMalloc(&memory, 4));
  float value = 0;
  Must(cudaMemcpy(&value, memory, 4, cudaMemcpyDeviceToHost));
  EXPECT_TRUE(std::isnan(value));
  Must(cudaFree(memory));
}

TEST(SimulatedKernels, ABadAccessEndsTheProcess) {
  const DeviceFloats values(Floats(60));
  const auto finish = [](cudaError_t launched) {
    Must(launched);
    Must(cudaDeviceSynchronize());
  };
  const auto read = [&](const float* in) {
    finish(LaunchAdd(nullptr, {.in = in, .out = values.get(), .count = 1}));
  };
  EXPECT_DEATH(*static_cast<volatile float*>(values.get()) = 1,
               "the host touched device memory");
  EXPECT_DEATH(read(values.get() + 64), "out of bounds");
  for (const int index : {-1, 60}) {
    EXPECT_DEATH(finish(LaunchAdd(nullptr, {.in = values.get(),
                                            .out = values.get() + index,
                                            .count = 1})),
                 "wrote out of bounds");
  }
  EXPECT_DEATH(
      {
        const float* freed = DeviceFloats({1}).get();
        read(freed);
      },
      "freed memory");
  EXPECT_DEATH((Must(cudaSetDevice(1)), read(values.get())), "another device");
  EXPECT_DEATH(finish(LaunchDeadlock(nullptr)), "wait for each other");
  if (IsSanitized()) return;
  EXPECT_DEATH(read(Floats{1}.data()), "pageable");
  EXPECT_DEATH(
      finish(LaunchVectorCopy(nullptr, values.get() + 1, values.get())),
      "misaligned");
}

TEST(SimulatedRuntime, RefusesWhatCudaRefuses) {
  const StreamAndEvent first;
  const DeviceFloats values({1, 2});
  float host[4] = {};
  constexpr cudaError_t kValue = cudaErrorInvalidValue;
  constexpr cudaError_t kHandle = cudaErrorInvalidResourceHandle;
  ExpectRefusal(cudaMemcpy(host, values.get(), 12, cudaMemcpyDefault), kValue,
                "out of bounds: 12 bytes at 0 of 8");
  ExpectRefusal(cudaMemcpy(host, values.get(), 4, cudaMemcpyHostToDevice),
                kValue, "direction");
  ExpectRefusal(cudaMemsetAsync(host, 0, 4, nullptr), kValue, "pageable");
  ExpectRefusal(cudaFree(values.get() + 1), kValue, "not the start");
  ExpectRefusal(cudaFreeHost(values.get()), kValue, "not the start");
  ExpectRefusal(LaunchAdd(nullptr, {}, 0), cudaErrorInvalidConfiguration,
                "empty");
  ExpectRefusal(LaunchAdd(nullptr, {}, 1, 1025), cudaErrorInvalidConfiguration,
                "too large");
  ExpectRefusal(cudaEventElapsedTime(host, first.event, first.event), kHandle,
                "untimed");
  cudaStream_t destroyed = StreamAndEvent().stream;
  ExpectRefusal(cudaStreamQuery(destroyed), kHandle, "destroyed");
  EXPECT_EQ(cudaSetDevice(4), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);

  Must(cudaSetDevice(1));
  ExpectRefusal(LaunchAdd(first.stream, {}), kHandle, "current device");
  ExpectRefusal(cudaEventRecord(first.event, nullptr), kHandle,
                "another device");
}

TEST(SimulatedRuntime, ACaptureForbidsQueriesUnlessTheThreadIsRelaxed) {
  const StreamAndEvent own;
  Must(cudaStreamBeginCapture(own.stream, cudaStreamCaptureModeGlobal));
  ExpectRefusal(cudaEventQuery(own.event), cudaSuccess, "ruins the capture");
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  Must(cudaThreadExchangeStreamCaptureMode(&mode));
  Must(cudaEventQuery(own.event));
  ExpectRefusal(cudaEventRecord(own.event, own.stream), cudaSuccess,
                "being captured");
  cudaGraph_t graph = nullptr;
  Must(cudaStreamEndCapture(own.stream, &graph));
}

TEST(SimulatedRuntime, WithoutADriverTheCountStaysUnwritten) {
  Reset({.driver = false});
  int count = 7;
  EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorInsufficientDriver);
  EXPECT_EQ(count, 7);
}

TEST(SimulatedRuntime, AllocationsFailWhenPlannedOrTooLarge) {
  Reset({.device_bytes = 100});
  Inject(Fault::kDeviceAllocation, {.after = 1});
  Inject(Fault::kPinnedAllocation, {.times = kAlways});
  const DeviceFloats first(Floats(10));
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&memory, 61), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaHostAlloc(&memory, 1, 0), cudaErrorMemoryAllocation);
  const DeviceFloats second(Floats(15));
  EXPECT_EQ(GetCounters().device_allocations, 2);
}

TEST(SimulatedRuntime, OnlyAFailureDuringExecutionSticks) {
  const DeviceFloats values({0});
  Inject(Fault::kLaunch);
  Inject(Fault::kExecution, {.after = 1, .device = 0});
  EXPECT_EQ(AddOne(nullptr, values.get()), cudaErrorLaunchOutOfResources);
  Must(AddOne(nullptr, values.get()));
  EXPECT_EQ(values.Read(), Floats{1});
  Must(AddOne(nullptr, values.get()));
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
  EXPECT_EQ(AddOne(nullptr, values.get()), cudaErrorLaunchFailure);
  Must(cudaSetDevice(1));
  EXPECT_EQ(DeviceFloats({5}).Read(), Floats{5});
}

}  // namespace
}  // namespace stoker::sim
