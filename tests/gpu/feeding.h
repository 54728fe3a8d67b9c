// Sources on a GPU, ranks with a GPU each, and jobs to train on them.

#ifndef STOKER_TESTS_GPU_FEEDING_H_
#define STOKER_TESTS_GPU_FEEDING_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stoker/accelerator.h"
#include "stoker/communicator.h"
#include "stoker/data_workers.h"
#include "stoker/trainer.h"
#include "tests/test_support.h"

namespace stoker::test {

// Its waits end soon enough for a test to fail rather than hang.
std::shared_ptr<AcceleratorDevice> OpenTestDevice(
    const std::shared_ptr<Context>& context, int index = 0);

template <typename T>
std::vector<T> HostValues(Backend& backend, const Tensor& tensor) {
  const Tensor on_host = Ok(CopyToHost(backend, tensor));
  return {on_host.Span<T>().begin(), on_host.Span<T>().end()};
}

// A source whose batch k holds kValues floats "x", all equal to k + 1.
class NumberedSource {
 public:
  static constexpr int64_t kValues = 64;

  // Returns once the queue is full, or holds all batches.
  explicit NumberedSource(int64_t batches, const FeedOptions& options = {
                                               .pinned_bytes = 1 << 20});

  static std::vector<float> Expected(int64_t batch) {
    return std::vector<float>(kValues, static_cast<float>(batch + 1));
  }

  FakeWorld world;
  Workspace workspace{world.context};
  std::shared_ptr<AcceleratorDevice> gpu;
  std::shared_ptr<DeviceFeed> feed;
  DataWorkers workers{workspace};
  BlobsQueue* queue = nullptr;
};

// Ranks that are threads; rank r has attached GPU r.
class GpuRanks {
 public:
  explicit GpuRanks(int size, const CommunicatorOptions& options = {});

  // Runs `body` on a thread for each rank.
  void Run(const std::function<void(int rank)>& body) const;
  Backend& backend(int rank) const { return *gpus[rank]->backend(); }
  Tensor Filled(int rank, float value, int64_t count = 8) const;

  std::vector<std::shared_ptr<AcceleratorDevice>> gpus;
  std::vector<std::unique_ptr<Communicator>> worlds;
};

enum class SmallNet { kMlp, kCnn };

// 20 steps on the CPU, over uint8 images. Each epoch ends with a batch of two,
// which leaves two of four ranks without a sample.
TrainingJob SmallJob(SmallNet net);
TrainingJob OnGpus(TrainingJob job);

}  // namespace stoker::test

#endif  // STOKER_TESTS_GPU_FEEDING_H_
