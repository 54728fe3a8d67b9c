// What a program that calls CUDA itself can rely on.

#include <cstdlib>
#include <thread>

#include "stoker/blobs_queue.h"
#include "stoker/cuda.h"
#include "tests/gpu/feeding.h"
#include "tests/gpu/sim/control.h"

namespace stoker::test {
namespace {

// A stream of the current device.
class HostsStream {
 public:
  HostsStream() {
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), 0);
  }
  HostsStream(const HostsStream&) = delete;
  HostsStream& operator=(const HostsStream&) = delete;
  ~HostsStream() { EXPECT_EQ(cudaStreamDestroy(stream_), 0); }

  cudaStream_t get() const { return stream_; }

  void CaptureDuring(const std::function<void()>& body) const {
    ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), 0);
    body();
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), 0);
  }

 private:
  cudaStream_t stream_ = nullptr;
};

TEST(GoodGuest, AnErrorThatTheHostHasYetToCheckStaysItsOwn) {
  const auto gpu = OpenTestDevice(Context::Create());
  Backend& backend = *gpu->backend();
  const Tensor x =
      Ok(CopyToDevice(backend, Tensor::FromValues<float>({1, 1}, {3})));
  Tensor square = Ok(Tensor::Allocate(x.type(), x.shape(), &backend.pool()));
  const auto readback = Ok(gpu->CreateReadback());
  const Tensor* tensors[] = {&x};
  const sim::Hold hold(sim::Work::kDeviceToHost);
  ASSERT_OK(readback->Start(tensors));

  ASSERT_EQ(cudaSetDevice(99), cudaErrorInvalidDevice);
  EXPECT_FALSE(readback->done());
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  sim::Inject(sim::Fault::kLaunch);
  EXPECT_THAT(std::string(backend.MatMul({x, x}, square).message()),
              ::testing::EndsWith("CUBLAS_STATUS_EXECUTION_FAILED"));
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
}

TEST(GoodGuest, ARankOnOneGpuMakesNoContextOnAnother) {
  constexpr int kOwn = 2;
  std::thread([] {
    const auto worlds = Ok(Communicator::ForThreads(1));
    ASSERT_OK(cuda::CreateAccelerator()->Devices());
    const auto gpu = OpenTestDevice(worlds[0]->context(), kOwn);
    ASSERT_OK(gpu->Attach(*worlds[0]));
    const auto queue = Ok(BlobsQueue::Create(
        nullptr,
        {.blobs = {"x"}, .feed = Ok(gpu->CreateFeed({.pinned_bytes = 4096}))}));
    const Tensor x = Tensor::FromValues<float>({1}, {3});
    ASSERT_OK(queue->Enqueue({&x, 1}));
    std::thread([&] {
      const Tensor all =
          Ok(worlds[0]->Allgather("x", Ok(queue->Dequeue())["x"]));
      EXPECT_EQ(HostValues<float>(*gpu->backend(), all), std::vector{3.0F});
    }).join();
  }).join();
  for (int device = 0; device < 4; ++device) {
    EXPECT_EQ(sim::HasContext(device), device == kOwn) << device;
  }
}

// The simulation fails these two at a call that would ruin the capture.
TEST(GoodGuest, AGraphCanBeCapturedWhileOurThreadsPollAndAllocate) {
  const HostsStream stream;
  const GpuRanks ranks(1);
  const Tensor tensor = ranks.Filled(0, 1);
  sim::Hold hold(sim::Work::kCollective);
  ASSERT_OK(ranks.worlds[0]->Allreduce("x", tensor));
  stream.CaptureDuring([&] {
    const int64_t queries = sim::GetCounters().unready_queries;
    while (sim::GetCounters().unready_queries == queries) {
      std::this_thread::yield();  // Until the watcher has looked.
    }
    hold.Release();
    EXPECT_OK(ranks.backend(0).pool().Allocate(1 << 20));
    EXPECT_OK(ranks.backend(0).Synchronize());
  });
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  ASSERT_EQ(cudaThreadExchangeStreamCaptureMode(&mode), 0);
  EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
}

TEST(GoodGuest, AStreamThatIsBeingCapturedIsRefused) {
  const HostsStream stream;
  const auto create_feed = [&] {
    return cuda::CreateFeed(Context::Create(), 0, stream.get(),
                            {.pinned_bytes = 0});
  };
  const auto queue = Ok(
      BlobsQueue::Create(nullptr, {.blobs = {"x"}, .feed = Ok(create_feed())}));
  const Tensor x = Tensor::FromValues<float>({1}, {3});
  ASSERT_OK(queue->Enqueue({&x, 1}));
  const auto worlds = Ok(Communicator::ForThreads(1));
  const auto gpu = OpenTestDevice(worlds[0]->context());
  const Tensor on_gpu = Ok(CopyToDevice(*gpu->backend(), x));
  ASSERT_OK(cuda::Attach(*worlds[0], 0, stream.get()));
  stream.CaptureDuring([&] {
    for (const absl::Status& status :
         {create_feed().status(), queue->Dequeue().status(),
          worlds[0]->Allreduce("x", on_gpu)}) {
      EXPECT_TRUE(FailsWith(status, {"cuda:0 is being captured into a graph"}));
    }
  });
}

TEST(GoodGuest, AnotherGpusStreamIsRefused) {
  const HostsStream stream;
  EXPECT_TRUE(FailsWith(cuda::CreateFeed(Context::Create(), 1, stream.get()),
                        {"belongs to cuda:0", "used on cuda:1"}));
}

// As a static object does, when the runtime has been unloaded at exit.
TEST(GoodGuest, ADeviceThatOutlivesTheRuntimeEndsQuietly) {
  const FakeWorld world;
  auto gpu = OpenTestDevice(world.context);
  auto feed = Ok(gpu->CreateFeed({.pinned_bytes = 4096}));
  sim::Reset({.driver = false});
  feed.reset();
  gpu.reset();
  EXPECT_THAT(world.log->lines(), ::testing::IsEmpty());
  EXPECT_EQ(sim::GetCounters().host_synchronizations, 0);
}

TEST(GoodGuest, ASettingThatMakesNcclBlockIsReported) {
  const FakeWorld world;
  setenv("NCCL_COMM_BLOCKING", "1", /*replace=*/1);
  const GpuRanks ranks(1, {.context = world.context});
  unsetenv("NCCL_COMM_BLOCKING");
  EXPECT_THAT(world.log->lines(),
              ::testing::ElementsAre(::testing::HasSubstr("has no deadline")));
}

}  // namespace
}  // namespace stoker::test
