// Builds batches from parts of requests, runs them, and deals out the results.

#ifndef STOKER_DATA_WORKERS_SERVING_BATCH_RUNNER_H_
#define STOKER_DATA_WORKERS_SERVING_BATCH_RUNNER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "data_workers/batching/concatenate.h"
#include "data_workers/serving/request.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {

// The samples that fill a batch of `size` up to an allowed one.
int64_t FillerSamples(const BatcherOptions& options, int64_t size);

// The results of a split request's parts, end to end.
Response JoinResults(const std::map<int64_t, NamedTensors>& parts,
                     MemoryPool& pool);

// For one thread. `options` has a context, and outlives it.
class BatchRunner {
 public:
  BatchRunner(const BatcherOptions& options, int runner);
  BatchRunner(const BatchRunner&) = delete;
  BatchRunner& operator=(const BatchRunner&) = delete;
  ~BatchRunner() { shelf_->Close(); }

  // Sets one result for each part.
  void Run(const BatchFunction& function, std::span<const RequestPart> parts,
           std::span<Response> results);
  // For a new function, which may have other outputs.
  void ForgetOutputs() { outputs_.clear(); }

 private:
  absl::Status RunTogether(const BatchFunction& function,
                           std::span<const RequestPart> parts,
                           std::span<Response> results);
  absl::StatusOr<Batch> Gather(std::span<const RequestPart> parts);
  absl::Status GatherPadded(const RequestInput& input, int64_t samples,
                            Tensor& out, Tensor* lengths);
  absl::Status CheckOutputs(const Batch& batch) const;
  Response ResultOf(const RequestPart& part, int64_t first_row) const;

  const BatcherOptions& options_;
  const int runner_;
  MemoryPool& pool_;
  const std::shared_ptr<BatchShelf> shelf_;
  std::map<std::string, size_t, std::less<>> trimmed_by_;  // An input's place.
  std::vector<TensorRows> rows_;
  NamedTensors outputs_;
  int64_t batches_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_BATCH_RUNNER_H_
