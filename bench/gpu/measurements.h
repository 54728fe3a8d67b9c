// What gpu_check measures. Each function throws Error if it cannot, or if a
// result is wrong. Feeds and queues have their default sizes.

#ifndef STOKER_BENCH_GPU_MEASUREMENTS_H_
#define STOKER_BENCH_GPU_MEASUREMENTS_H_

#include <cstdint>
#include <functional>
#include <string>

#include "stoker/communicator.h"
#include "stoker/data_source.h"
#include "stoker/training_job.h"

namespace stoker::bench {

// Batches of uint8 images, [batch_size, 3, side, side].
struct Workload {
  int64_t batch_bytes() const { return batch_size * 3 * side * side; }

  int64_t batch_size = 256;
  int side = 224;
  int warm_up = 10;  // Batches that are not timed.
  int batches = 100;
};

// Writes made-up JPEG files, in a folder for each class. Most are hard links.
void WriteJpegFiles(const Workload& workload, const std::string& folder,
                    int64_t count);
// Reads them with a random crop and flip, as the blobs "image" and "label".
DataSource OpenJpegFiles(const Workload& workload, const std::string& folder);

// In bytes a second, to device 0: by cudaMemcpyAsync from pinned memory, and
// through a source whose fetchers do no work.
double MeasurePlainCopies(const Workload& workload);
double MeasureFedCopies(const Workload& workload);

// Images a second that reach device 0 and are normalised there. It times
// `workload.batches` for each thread, so that filling and draining the queue
// count for little.
double MeasureLoader(const Workload& workload, const DataSource& images,
                     int threads);

struct TrainingTimes {
  double seconds = 0;
  // When the device's stream had finished a step and lacked the next batch.
  double waiting_seconds = 0;
};

// Trains a CNN whose first layer has `filters`, with a fetcher on each core.
// `on_wait` is called when a step's wait for its batch begins.
TrainingTimes MeasureTraining(
    const Workload& workload, const DataSource& images, int64_t filters,
    const std::function<void(int step)>& on_wait = nullptr);

// The seconds that one allreduce of `count` floats takes, with a thread for
// each GPU.
double MeasureAllreduce(int gpus, int64_t count, int repeats);
// The same as one rank of `world`.
double MeasureAllreduce(Communicator& world, int device, int64_t count,
                        int repeats);

struct JobSpeed {
  double first_loss = 0;
  double samples_per_s = 0;  // 0 if the job ends too early.
  int64_t pageable_bytes = 0;
};

// Trains on device 0, and times `seconds` of steps after half as long a
// warm-up.
JobSpeed MeasureJob(TrainingJob job, double seconds);

}  // namespace stoker::bench

#endif  // STOKER_BENCH_GPU_MEASUREMENTS_H_
