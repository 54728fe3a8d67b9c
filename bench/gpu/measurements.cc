#include "bench/gpu/measurements.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bench/check.h"
#include "gpu/runtime/runtime.h"
#include "stoker/cuda.h"
#include "stoker/data_workers.h"
#include "stoker/net.h"
#include "stoker/net_builder.h"
#include "workspace/base/threads.h"

namespace stoker::bench {
namespace {

using bench::Check;

void Check(cudaError_t error) {
  Check(internal::gpu::CudaStatus(error, "a CUDA call"));
}

// Times on a GPU, by events on the stream of its backend.
class Stopwatch {
 public:
  Stopwatch(const std::shared_ptr<Context>& context, int index)
      : device_(
            ValueOrThrow(cuda::CreateAccelerator()->Open(context, index, {}))),
        stream_(ValueOrThrow(cuda::StreamOf(*device_->backend()))) {
    Check(cudaSetDevice(index));
  }
  ~Stopwatch() {
    for (cudaEvent_t event : marks_) cudaEventDestroy(event);
  }

  AcceleratorDevice& device() const { return *device_; }
  cudaStream_t stream() const { return stream_; }

  cudaEvent_t Mark() {
    cudaEvent_t event = nullptr;
    Check(cudaEventCreateWithFlags(&event, cudaEventDefault));
    marks_.push_back(event);
    Check(cudaEventRecord(event, stream_));
    return event;
  }

  static double Seconds(cudaEvent_t from, cudaEvent_t to) {
    Check(cudaEventSynchronize(to));
    float milliseconds = 0;
    Check(cudaEventElapsedTime(&milliseconds, from, to));
    return milliseconds / 1e3;
  }

  // The time from the end of the last call that warms up to that of the last.
  double Time(int warm_up, int repeats, const std::function<void()>& call) {
    for (int i = 0; i < warm_up; ++i) call();
    cudaEvent_t start = Mark();
    for (int i = 0; i < repeats; ++i) call();
    return Seconds(start, Mark());
  }

 private:
  const std::shared_ptr<AcceleratorDevice> device_;
  cudaStream_t stream_;
  std::vector<cudaEvent_t> marks_;
};

// An endless source whose batches reach device 0.
class FedSource {
 public:
  FedSource(const Workload& workload, const DataSource& images, int threads,
            const FeedOptions& feed = {})
      : stopwatch_(workspace_.context(), 0),
        feed_(ValueOrThrow(stopwatch_.device().CreateFeed(feed))),
        workers_(workspace_) {
    source_ =
        ValueOrThrow(workers_.AddSource({.name = "images",
                                         .batch_size = workload.batch_size,
                                         .num_threads = threads,
                                         .timeout = absl::Minutes(1),
                                         .feeds = {feed_}},
                                        images));
    Check(workers_.Start());
  }

  Workspace& workspace() { return workspace_; }
  Stopwatch& stopwatch() { return stopwatch_; }

  Batch Next() {
    Batch batch = ValueOrThrow(source_->queue().Dequeue());
    if (feed_->stats().pageable_bytes > 0) {
      throw Error(absl::InternalError("a batch was not in pinned memory"));
    }
    return batch;
  }

  double TimeBatches(int warm_up, int batches) {
    return stopwatch_.Time(warm_up, batches, [this] { Next(); });
  }

 private:
  Workspace workspace_;
  Stopwatch stopwatch_;
  std::shared_ptr<DeviceFeed> feed_;
  DataWorkers workers_;
  Coordinator* source_ = nullptr;
};

Model MakeCnn(int side, int64_t filters) {
  NetBuilder net;
  net.Declare("image", BatchOf(DataType::kUint8, {3, side, side}));
  net.Declare("label", BatchOf(DataType::kInt64, {}));
  std::string x = net.Rescale("image", 1 / 128.0, -1);
  x = net.Relu(net.Conv(x, filters, 7, {.stride = 2, .padding = 3}));
  for (const int64_t times : {2, 4, 8}) {
    x = net.Relu(
        net.Conv(net.MaxPool(x, 2), times * filters, 3, {.padding = 1}));
  }
  net.SoftmaxCrossEntropy(net.FC(net.GlobalAveragePool(x), 16), "label");
  return ValueOrThrow(net.Build());
}

}  // namespace

double MeasurePlainCopies(const Workload& workload) {
  Stopwatch stopwatch(Workspace().context(), 0);
  const size_t bytes = workload.batch_bytes();
  void* from = nullptr;
  void* to = nullptr;
  Check(cudaHostAlloc(&from, bytes, cudaHostAllocDefault));
  const std::unique_ptr<void, decltype(&cudaFreeHost)> host(from, cudaFreeHost);
  Check(cudaMalloc(&to, bytes));
  const std::unique_ptr<void, decltype(&cudaFree)> device(to, cudaFree);
  const double seconds =
      stopwatch.Time(workload.warm_up, workload.batches, [&] {
        Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice,
                              stopwatch.stream()));
      });
  return bytes * workload.batches / seconds;
}

double MeasureFedCopies(const Workload& workload) {
  const auto fetch = [&](FetchContext& /*context*/, Chunk& out) {
    out.Add<uint8_t>("image",
                     {workload.batch_size, 3, workload.side, workload.side});
    out.Add<int64_t>("label", {workload.batch_size});
    return absl::OkStatus();
  };
  FedSource source(workload, DataSource(Fetcher{{"image", "label"}, fetch}), 2);
  return workload.batch_bytes() * workload.batches /
         source.TimeBatches(workload.warm_up, workload.batches);
}

double MeasureLoader(const Workload& workload, const DataSource& images,
                     int threads) {
  FedSource source(
      workload, images, threads,
      {.normalize = {
           {"image", {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}}}}});
  const int batches = workload.batches * threads;
  return workload.batch_size * batches /
         source.TimeBatches(workload.warm_up * threads, batches);
}

TrainingTimes MeasureTraining(const Workload& workload,
                              const DataSource& images, int64_t filters,
                              const std::function<void(int step)>& on_wait) {
  FedSource source(workload, images, std::min(internal::AvailableCores(), 32));
  Workspace& workspace = source.workspace();
  Stopwatch& stopwatch = source.stopwatch();
  const NetOptions options{stopwatch.device().backend()};
  const TrainingNets nets = ValueOrThrow(MakeTrainingNets(
      MakeCnn(workload.side, filters), {.schedule = {0.001}, .momentum = 0.9}));
  Check(Net::RunOnce(nets.init, workspace, options));
  const auto net = ValueOrThrow(Net::Create(nets.train, workspace, options));

  std::vector<std::pair<cudaEvent_t, cudaEvent_t>> waits;
  for (int step = 0; step < workload.warm_up + workload.batches; ++step) {
    cudaEvent_t asked = stopwatch.Mark();
    if (on_wait) on_wait(step);
    const Batch batch = source.Next();
    if (step >= workload.warm_up) waits.emplace_back(asked, stopwatch.Mark());
    Check(workspace.Feed("image", batch["image"]));
    Check(workspace.Feed("label", batch["label"]));
    Check(net->Run());
  }
  TrainingTimes times{Stopwatch::Seconds(waits.at(0).first, stopwatch.Mark())};
  for (const auto& wait : waits) {
    times.waiting_seconds += Stopwatch::Seconds(wait.first, wait.second);
  }
  const Tensor loss = ValueOrThrow(CopyToHost(
      *options.backend, *ValueOrThrow(workspace.Get<Tensor>(nets.loss))));
  if (!std::isfinite(loss.Span<float>()[0])) {
    throw Error(absl::InternalError("the loss is not finite"));
  }
  return times;
}

double MeasureAllreduce(Communicator& world, int device, int64_t count,
                        int repeats) {
  Stopwatch stopwatch(world.context(), device);
  Check(stopwatch.device().Attach(world));
  Backend& backend = *stopwatch.device().backend();
  Tensor values = ValueOrThrow(
      CopyToDevice(backend, Tensor::Zeros(DataType::kFloat32, {count})));
  Check(backend.Fill(world.rank() + 1, values));
  Check(world.Allreduce("sum", values));
  const float sum = world.size() * (world.size() + 1) / 2.0F;
  const Tensor result = ValueOrThrow(CopyToHost(backend, values));
  if (std::ranges::count(result.Span<float>(), sum) != count) {
    throw Error(absl::InternalError("an allreduce gave a wrong sum"));
  }
  const double seconds = stopwatch.Time(2, repeats, [&] {
    Check(world.Allreduce("average", values, ReduceOp::kAverage));
  });
  Check(world.Barrier());
  return seconds / repeats;
}

double MeasureAllreduce(int gpus, int64_t count, int repeats) {
  const auto worlds = ValueOrThrow(
      Communicator::ForThreads(gpus, {.timeout = absl::Minutes(1)}));
  std::vector<std::future<double>> ranks;
  ranks.reserve(gpus);
  for (const std::unique_ptr<Communicator>& world : worlds) {
    ranks.push_back(std::async(std::launch::async, [&] {
      try {
        return MeasureAllreduce(*world, world->rank(), count, repeats);
      } catch (const Error& error) {
        world->Abort(error.status());
        throw;
      }
    }));
  }
  double slowest = 0;
  for (std::future<double>& rank : ranks)
    slowest = std::max(slowest, rank.get());
  return slowest;
}

}  // namespace stoker::bench
