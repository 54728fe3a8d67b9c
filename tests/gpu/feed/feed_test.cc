#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <thread>
#include <vector>

#include "gpu/feed/pinned_arena.h"
#include "stoker/cuda.h"
#include "stoker/random.h"
#include "tests/gpu/devices.h"
#include "tests/gpu/feeding.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

std::shared_ptr<BlobsQueue> QueueOnGpu(AcceleratorDevice& gpu,
                                       FeedOptions options,
                                       std::vector<std::string> blobs) {
  options.pinned_bytes = 1 << 16;
  return Ok(BlobsQueue::Create(nullptr, {.name = "q",
                                         .blobs = std::move(blobs),
                                         .feed = Ok(gpu.CreateFeed(options))}));
}

TEST(GpuFeed, GivesTheHostsBatchesWithTheirInfoAndState) {
  STOKER_NEED_GPUS(1);
  for (const int ahead : {0, 2, 5}) {
    const Workspace workspace;
    const auto gpu = OpenTestDevice(workspace.context());
    const auto feed =
        Ok(gpu->CreateFeed({.pinned_bytes = 1 << 20, .batches_ahead = ahead}));
    DataWorkers workers(workspace);
    const auto add = [&](const char* name,
                         decltype(SourceOptions::feeds) feeds) {
      return Ok(workers.AddSource({.name = name,
                                   .batch_size = 8,
                                   .num_threads = 2,
                                   .epochs = 3,
                                   .feeds = std::move(feeds)},
                                  std::make_shared<Points>(50),
                                  {.shuffle = true}));
    };
    Coordinator* on_host = add("host", {});
    Coordinator* on_gpu = add("gpu", {feed});
    ASSERT_OK(workers.Start());

    int batches = 0;
    for (;;) {
      const absl::StatusOr<Batch> expected = on_host->queue().DequeueInEpoch();
      const absl::StatusOr<Batch> batch = on_gpu->queue().DequeueInEpoch();
      ASSERT_EQ(IsEndOfEpoch(batch.status()), IsEndOfEpoch(expected.status()));
      ASSERT_EQ(IsEndOfData(batch.status()), IsEndOfData(expected.status()));
      if (IsEndOfEpoch(batch.status())) continue;
      if (IsEndOfData(batch.status())) break;
      ASSERT_OK(batch);
      ++batches;
      EXPECT_EQ((*batch)["x"].device(), feed->device());
      EXPECT_TRUE((*batch)["x"].is_read_only());
      EXPECT_EQ(HostValues<float>(*gpu->backend(), (*batch)["x"]),
                HostValues<float>(*gpu->backend(), (*expected)["x"]));
      EXPECT_EQ(batch->size(), expected->size());
      EXPECT_EQ(batch->info().index, expected->info().index);
      EXPECT_EQ(Ok(on_gpu->StateAfter(*batch)).Serialize(),
                Ok(on_host->StateAfter(*expected)).Serialize());
    }
    EXPECT_EQ(batches, 21);
    EXPECT_EQ(feed->stats().bytes, 3 * 50 * (16 + 4 + 8));
    EXPECT_EQ(feed->stats().pageable_bytes, 0);
  }
}

TEST(GpuFeed, AFetchersSavedStateFollowsItsBatchAndNotTheCopies) {
  STOKER_NEED_GPUS(1);
  const Workspace workspace;
  const auto gpu = OpenTestDevice(workspace.context());
  const auto feed = Ok(gpu->CreateFeed({.pinned_bytes = 1 << 16}));
  std::optional<DataState> state;
  for (int64_t expected = 0; expected < 9; expected += 3) {
    int64_t cursor = 0;
    const Fetcher counter = {.blobs = {"n"},
                             .fetch =
                                 [&](FetchContext& /*ctx*/, Chunk& out) {
                                   out.Add<int64_t>("n", {1})[0] = cursor++;
                                   return absl::OkStatus();
                                 },
                             .save = [&] { return std::to_string(cursor); },
                             .restore =
                                 [&](std::string_view saved) {
                                   cursor = std::stoll(std::string(saved));
                                   return absl::OkStatus();
                                 }};
    DataWorkers workers(workspace);
    Coordinator* source = Ok(workers.AddSource(
        {.name = "s", .num_threads = 1, .feeds = {feed}}, DataSource(counter),
        {.shuffle = false, .resume = state}));
    ASSERT_OK(workers.Start());
    while (source->queue().size() < 8) std::this_thread::yield();
    for (int64_t i = 0; i < 3; ++i) {
      const Batch batch = Ok(source->queue().Dequeue());
      EXPECT_THAT(HostValues<int64_t>(*gpu->backend(), batch["n"]),
                  ElementsAre(expected + i));
      state = Ok(source->StateAfter(batch));
    }
  }
}

TEST(GpuFeed, CopiesAheadAndNeverChangesABatchThatIsHeld) {
  STOKER_NEED_GPUS(1);
  NumberedSource source(30);
  std::vector<Tensor> held = {Ok(source.queue->Dequeue())["x"]};
  EXPECT_EQ(source.feed->stats().batches, 3);
  for (int k = 1; k < 30; ++k) {
    const Batch batch = Ok(source.queue->Dequeue());
    if (k % 3 == 0) held.push_back(batch["x"]);
  }
  ASSERT_OK(source.workers.Stop());
  source.feed.reset();
  for (int i = 0; i < std::ssize(held); ++i) {
    EXPECT_EQ(HostValues<float>(*source.gpu->backend(), held[i]),
              NumberedSource::Expected(3 * i));
  }
}

TEST(GpuFeed, OverflowIsPageableCountedAndReportedOnce) {
  STOKER_NEED_GPUS(1);
  constexpr int64_t kBatchBytes = NumberedSource::kValues * sizeof(float);
  NumberedSource source(10, {.pinned_bytes = 4 * kBatchBytes});
  for (int k = 0; k < 10; ++k) {
    EXPECT_EQ(HostValues<float>(*source.gpu->backend(),
                                Ok(source.queue->Dequeue())["x"]),
              NumberedSource::Expected(k));
  }
  const DeviceFeed::Stats stats = source.feed->stats();
  EXPECT_EQ(stats.overflows, 6);
  EXPECT_EQ(stats.pageable_bytes, 6 * kBatchBytes);
  EXPECT_THAT(source.world.log->lines(),
              ElementsAre(HasSubstr("pinned_bytes")));
}

TEST(GpuFeed, AStopIsNotMistakenForTheEndOfBatchesThatWereCopiedAhead) {
  STOKER_NEED_GPUS(1);
  const auto gpu = OpenTestDevice(Context::Create());
  const auto queue = QueueOnGpu(*gpu, {}, {"x"});
  const Tensor x = Tensor::Zeros(DataType::kInt32, {2});
  for (int i = 0; i < 2; ++i) ASSERT_OK(queue->Enqueue({&x, 1}));
  ASSERT_OK(queue->Close());
  ASSERT_OK(queue->Dequeue());
  queue->Stop();
  EXPECT_TRUE(IsStopped(queue->Dequeue().status()));
}

TEST(GpuFeed, ATimeoutCanBeRetriedAndAnErrorFollowsTheEarlierBatches) {
  STOKER_NEED_GPUS(1);
  const auto gpu = OpenTestDevice(Context::Create());
  const auto queue = QueueOnGpu(*gpu, {.normalize = {{"x", {}}}}, {"x"});
  EXPECT_TRUE(IsTimeout(queue->Dequeue(absl::ZeroDuration()).status()));
  for (const DataType type : {DataType::kUint8, DataType::kUint8,
                              DataType::kInt32, DataType::kUint8}) {
    const Tensor x = Tensor::Zeros(type, {2, 3});
    ASSERT_OK(queue->Enqueue({&x, 1}));
  }
  EXPECT_OK(queue->Dequeue());
  EXPECT_OK(queue->Dequeue());
  for (int again = 0; again < 2; ++again) {
    EXPECT_TRUE(FailsWith(queue->Dequeue(),
                          {"queue \"q\", batch 2", "blob \"x\"", "int32"}));
  }
}

TEST(GpuFeed, NormalisesImagesOfEitherLayoutOnTheDevice) {
  STOKER_NEED_GPUS(1);
  constexpr int64_t kImages = 9;
  constexpr int64_t kPixels = 23 * 29;
  const DeviceNormalization how = {{0.485F, 0.456F, 0.406F},
                                   {0.2F, 0.3F, 0.4F}};
  std::vector<uint8_t> first(kImages * 3 * kPixels);
  std::vector<uint8_t> last(first.size());
  std::vector<float> expected(first.size());
  Rng rng(1);
  for (int64_t i = 0; i < std::ssize(first); ++i) {
    const int64_t c = i / kPixels % 3;
    first[i] = rng.Below(256);
    last[(i / (3 * kPixels) * kPixels + i % kPixels) * 3 + c] = first[i];
    expected[i] = (first[i] / 255.0F - how.mean[c]) / how.stddev[c];
  }
  const auto gpu = OpenTestDevice(Context::Create());
  const auto queue = QueueOnGpu(
      *gpu,
      {.normalize = {{"first", how}, {"last", {how.mean, how.stddev, true}}},
       .host_blobs = {"id"}},
      {"first", "last", "id", "name"});
  ASSERT_OK(queue->Enqueue(std::vector{
      Tensor::FromValues({kImages, 3, 23, 29}, first),
      Tensor::FromValues({kImages, 23, 29, 3}, last),
      Tensor::FromValues<int32_t>({1}, {7}), Tensor::FromStrings({"cat"})}));

  const Batch batch = Ok(queue->Dequeue());
  for (const char* blob : {"first", "last"}) {
    EXPECT_EQ(batch[blob].Describe(), "float32 [9, 3, 23, 29]");
    EXPECT_THAT(HostValues<float>(*gpu->backend(), batch[blob]),
                Pointwise(FloatNear(1e-5), expected));
  }
  EXPECT_EQ(batch["id"].Span<int32_t>()[0], 7);
  EXPECT_EQ(batch["name"].String(0), "cat");
}

TEST(GpuFeed, ServesAStreamOfTheCallersOwn) {
  STOKER_NEED_GPUS(1);
  constexpr int kBatches = 20;
  // An earlier test may have left this thread on another.
  ASSERT_EQ(cudaSetDevice(0), 0);
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), 0);
  int32_t* seen = nullptr;
  ASSERT_EQ(cudaHostAlloc(reinterpret_cast<void**>(&seen),
                          kBatches * sizeof(int32_t), cudaHostAllocDefault),
            0);
  {
    const auto queue = Ok(BlobsQueue::Create(
        nullptr, {.blobs = {"x"},
                  .max_batches = kBatches,
                  .feed = Ok(cuda::CreateFeed(Context::Create(), 0, stream,
                                              {.pinned_bytes = 0}))}));
    for (int32_t k = 0; k < kBatches; ++k) {
      ASSERT_OK(
          queue->Enqueue(std::vector{Tensor::FromValues<int32_t>({1}, {k})}));
    }
    ASSERT_OK(queue->Close());
    for (absl::StatusOr<Batch>& batch : queue->Epoch()) {
      ASSERT_OK(batch);
      EXPECT_THROW(cuda::Data<float>((*batch)["x"]), Error);
      ASSERT_EQ(
          cudaMemcpyAsync(seen + batch->info().index,
                          cuda::Data<int32_t>((*batch)["x"]), sizeof(int32_t),
                          cudaMemcpyDeviceToHost, stream),
          0);
    }
    ASSERT_EQ(cudaStreamSynchronize(stream), 0);
  }
  for (int k = 0; k < kBatches; ++k) EXPECT_EQ(seen[k], k);
  EXPECT_EQ(cudaFreeHost(seen), 0);
  EXPECT_EQ(cudaStreamDestroy(stream), 0);
}

TEST(GpuFeed, EachReplicaGetsItsBatchesOnItsOwnDevice) {
  STOKER_NEED_GPUS(2);
  const Workspace workspace;
  SourceOptions options = {.name = "s", .batch_size = 2, .num_replicas = 2};
  std::vector<std::shared_ptr<AcceleratorDevice>> gpus;
  DataWorkers workers(workspace);
  for (int index = 0; index < 2; ++index) {
    gpus.push_back(OpenTestDevice(workspace.context(), index));
    options.feeds.push_back(
        Ok(gpus[index]->CreateFeed({.pinned_bytes = 1 << 16})));
    if (index > 0) continue;
    EXPECT_TRUE(
        FailsWith(workers.AddSource(options, std::make_shared<Points>(4)),
                  {"one feed for each of the 2"}));
  }
  Coordinator* source = Ok(workers.AddSource(
      options, std::make_shared<Points>(12), {.shuffle = false}));
  ASSERT_OK(workers.Start());
  for (int64_t k = 0; k < 6; ++k) {
    const int replica = static_cast<int>(k % 2);
    const Batch batch = Ok(source->queue(replica).Dequeue());
    EXPECT_EQ(batch["id"].device().index, replica);
    EXPECT_THAT(HostValues<int64_t>(*gpus[replica]->backend(), batch["id"]),
                ElementsAre(2 * k, 2 * k + 1));
  }
  EXPECT_EQ(options.feeds[1]->stats().pageable_bytes, 0);
}

TEST(GpuFeed, RefusesBadOptions) {
  STOKER_NEED_GPUS(1);
  const auto context = Context::Create();
  const auto gpu = OpenTestDevice(context);
  const std::vector<std::pair<FeedOptions, std::string>> cases = {
      {{.pinned_bytes = -2}, "pinned_bytes"},
      {{.batches_ahead = -1}, "batches_ahead"},
      {{.normalize = {{"x", {{}, {1}}}}}, "1 to 4 values"},
      {{.normalize = {{"x", {{0}, {0}}}}}, "positive"},
      {{.normalize = {{"x", {{NAN}, {1}}}}}, "finite"},
      {{.normalize = {{"x", {}}}, .host_blobs = {"x"}}, "cannot stay"}};
  for (const auto& [options, message] : cases) {
    EXPECT_TRUE(FailsWith(gpu->CreateFeed(options), {message}));
  }
  EXPECT_TRUE(FailsWith(cuda::CreateFeed(context, 99, nullptr), {"cuda:99"}));
  EXPECT_TRUE(FailsWith(cuda::CreateFeed(context, 0, cudaStreamPerThread),
                        {"cudaStreamPerThread"}));
  const Tensor x = Tensor::Zeros(DataType::kUint8, {1, 3, 2});
  for (const auto& [blob, message] :
       {std::pair("x", "3 channels"), std::pair("y", "no blob \"y\"")}) {
    const auto queue =
        QueueOnGpu(*gpu, {.normalize = {{blob, {{0, 1}}}}}, {"x"});
    ASSERT_OK(queue->Enqueue({&x, 1}));
    EXPECT_TRUE(FailsWith(queue->Dequeue(), {message}));
  }
}

// Gives slabs that lie side by side, as the driver may.
class AdjacentSlabs : public Allocator {
 public:
  static std::shared_ptr<MemoryPool> PoolOver(std::vector<char>& memory) {
    auto slabs = std::make_shared<AdjacentSlabs>();
    slabs->next_ = memory.data();
    return MemoryPool::Create({.allocator = slabs});
  }

  Device device() const override { return {}; }
  void* Allocate(size_t bytes) override {
    return std::exchange(next_, next_ + bytes);
  }
  void Free(void* /*data*/, size_t /*bytes*/) override {}

 private:
  char* next_ = nullptr;
};

TEST(PinnedArena, StaysWithinItsLimitAndNeverJoinsTwoSlabs) {
  constexpr size_t kSlab = size_t{16} << 20;
  std::vector<char> memory(2 * kSlab);
  internal::gpu::PinnedArena arena(AdjacentSlabs::PoolOver(memory),
                                   memory.size());
  void* first = arena.Allocate(kSlab);
  EXPECT_FALSE(arena.Contains(&memory[kSlab]));
  ASSERT_EQ(arena.Allocate(kSlab), &memory[kSlab]);
  EXPECT_EQ(arena.Allocate(kAlignment), nullptr);
  arena.Free(first, kSlab);
  arena.Free(&memory[kSlab], kSlab);
  EXPECT_EQ(arena.Allocate(kSlab + kAlignment), nullptr);
  EXPECT_EQ(arena.Allocate(kSlab), first);
}

TEST(PinnedArena, NeverOverlapsAndJoinsWhatIsFreed) {
  constexpr size_t kLines = 100;
  std::vector<char> memory(kLines * kAlignment);
  internal::gpu::PinnedArena arena(AdjacentSlabs::PoolOver(memory),
                                   memory.size());
  ASSERT_OK(arena.TakeAllAtOnce());
  std::vector<std::pair<char*, size_t>> taken;
  Rng rng(3);
  for (int round = 0; round < 2000 || !taken.empty(); ++round) {
    if (round < 2000 && (taken.empty() || rng.Below(2) == 0)) {
      const size_t bytes = (1 + rng.Below(20)) * kAlignment;
      auto* data = static_cast<char*>(arena.Allocate(bytes));
      if (data == nullptr) continue;
      ASSERT_TRUE(arena.Contains(data) && arena.Contains(data + bytes - 1));
      ASSERT_EQ(std::count(data, data + bytes, 1), 0);
      std::fill_n(data, bytes, 1);
      taken.emplace_back(data, bytes);
    } else {
      std::swap(taken[rng.Below(taken.size())], taken.back());
      std::fill_n(taken.back().first, taken.back().second, 0);
      arena.Free(taken.back().first, taken.back().second);
      taken.pop_back();
    }
  }
  EXPECT_EQ(arena.Allocate(memory.size()), memory.data());
}

}  // namespace
}  // namespace stoker::test
