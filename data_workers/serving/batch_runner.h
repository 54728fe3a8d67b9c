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

// The number of samples that fill a batch of `size` up to the next allowed
// size.
int64_t FillerSamples(const BatcherOptions& options, int64_t size);

// Concatenates the results of a split request's parts.
Response JoinResults(const std::map<int64_t, NamedTensors>& parts,
                     MemoryPool& pool);

// Gathers the parts' samples into a batch, calls the function, and copies each
// part's rows of the outputs into its result. If the call fails, it runs each
// half of the parts again, until the failure is down to single parts. For one
// thread. `options` must have a context, and outlive the runner.
class BatchRunner {
 public:
  BatchRunner(const BatcherOptions& options, int runner);
  BatchRunner(const BatchRunner&) = delete;
  BatchRunner& operator=(const BatchRunner&) = delete;
  ~BatchRunner() { free_batches_->Close(); }

  // Sets one result for each part. Returns whether one call gave them all.
  bool Run(const BatchFunction& function, std::span<const RequestPart> parts,
           std::span<Response> results);
  // Call this before a new function, which may have other outputs.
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
  const std::shared_ptr<BatchPool> free_batches_;
  // For each output that is trimmed, the index of the input that gives its
  // length.
  std::map<std::string, size_t, std::less<>> trimmed_by_;
  std::vector<TensorRows> rows_;
  NamedTensors outputs_;
  int64_t batches_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_BATCH_RUNNER_H_
