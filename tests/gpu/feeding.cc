#include "tests/gpu/feeding.h"

#include <algorithm>
#include <thread>

#include "stoker/cuda.h"
#include "stoker/net_builder.h"
#include "stoker/random.h"

namespace stoker::test {
namespace {

constexpr absl::Duration kGpuTestTimeout = absl::Minutes(1);
constexpr int64_t kSmallSide = 6;
constexpr int64_t kSmallClasses = 3;

// Noise, in which the label says which third is bright.
class Stripes : public Dataset {
 public:
  explicit Stripes(int64_t size) : size_(size) {}

  int64_t size() const override { return size_; }
  std::vector<std::string> blobs() const override { return {"x", "y"}; }
  uint64_t fingerprint() const override { return size_; }

  absl::Status Read(FetchContext& /*ctx*/, std::span<const int64_t> records,
                    Chunk& out) const override {
    constexpr int64_t kPixels = kSmallSide * kSmallSide;
    const int64_t count = std::ssize(records);
    const auto x = out.Add<uint8_t>("x", {count, 1, kSmallSide, kSmallSide});
    const auto y = out.Add<int32_t>("y", {count});
    for (int64_t i = 0; i < count; ++i) {
      Rng rng(records[i] + size_);
      y[i] = static_cast<int32_t>(rng.Below(kSmallClasses));
      for (int64_t pixel = 0; pixel < kPixels; ++pixel) {
        const bool bright = pixel * kSmallClasses / kPixels == y[i];
        x[i * kPixels + pixel] = rng.Below(160) + (bright ? 90 : 0);
      }
    }
    return absl::OkStatus();
  }

 private:
  const int64_t size_;
};

}  // namespace

std::shared_ptr<AcceleratorDevice> OpenTestDevice(
    const std::shared_ptr<Context>& context, int index) {
  return Ok(cuda::CreateAccelerator()->Open(context, index,
                                            {.timeout = kGpuTestTimeout}));
}

NumberedSource::NumberedSource(int64_t batches, const FeedOptions& options)
    : gpu(OpenTestDevice(world.context)), feed(Ok(gpu->CreateFeed(options))) {
  const SourceOptions source = {.name = "numbers",
                                .blobs = {"x"},
                                .num_threads = 2,
                                .max_buffered_batches = 32,
                                .timeout = absl::InfiniteDuration(),
                                .feeds = {feed}};
  const auto fetch = [batches](FetchContext& ctx, Chunk& out) {
    if (ctx.index() >= batches) return ctx.EndOfData();
    std::ranges::copy(Expected(ctx.index()),
                      out.Add<float>("x", {1, kValues}).begin());
    return absl::OkStatus();
  };
  queue = &Ok(workers.AddSource(source, fetch))->queue();
  EXPECT_OK(workers.Start());
  while (queue->size() < std::min(batches, queue->capacity())) {
    std::this_thread::yield();
  }
}

GpuRanks::GpuRanks(int size, const CommunicatorOptions& options)
    : worlds(Ok(Communicator::ForThreads(size, options))) {
  for (int rank = 0; rank < size; ++rank) {
    gpus.push_back(OpenTestDevice(worlds[rank]->context(), rank));
  }
  Run([&](int rank) { EXPECT_OK(gpus[rank]->Attach(*worlds[rank])); });
}

void GpuRanks::Run(const std::function<void(int rank)>& body) const {
  std::vector<std::jthread> threads;
  threads.reserve(worlds.size());
  for (int rank = 0; rank < std::ssize(worlds); ++rank) {
    threads.emplace_back(body, rank);
  }
}

Tensor GpuRanks::Filled(int rank, float value, int64_t count) const {
  Tensor tensor =
      Ok(Tensor::Allocate(DataType::kFloat32, {count}, &backend(rank).pool()));
  EXPECT_OK(backend(rank).Fill(value, tensor));
  return tensor;
}

TrainingJob SmallJob(SmallNet net) {
  NetBuilder layers({.seed = 7});
  layers.Declare("x", BatchOf(DataType::kUint8, {1, kSmallSide, kSmallSide}));
  layers.Dequeue(kTrainQueue, {"x", "y"});
  std::string x = layers.Rescale("x", 1.0 / 60, -100.0 / 60);
  if (net == SmallNet::kCnn) {
    x = layers.MaxPool(layers.Relu(layers.Conv(x, 3, 3, {.padding = 1})), 2);
  } else {
    x = layers.Relu(layers.FC(x, 10));
  }
  x = layers.FC(x, kSmallClasses);
  layers.SoftmaxCrossEntropy(x, "y");
  layers.Accuracy(x, "y");
  return {.model = Ok(layers.Build()),
          .optimizer = {.schedule = {.rate = 0.05}, .momentum = 0.9},
          .train = std::make_shared<Stripes>(74),
          .evaluation = std::make_shared<Stripes>(21),
          .epochs = 2,
          .batch_size = 8,
          .evaluate_every = 0,
          .num_threads = 1,
          .cpu = {.num_threads = 1},
          .stop_patience = kGpuTestTimeout};
}

TrainingJob OnGpus(TrainingJob job) {
  job.accelerator = cuda::CreateAccelerator();
  job.device.timeout = job.timeout = kGpuTestTimeout;
  return job;
}

}  // namespace stoker::test
