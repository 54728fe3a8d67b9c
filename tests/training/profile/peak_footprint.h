// Sets the predicted peak footprint beside the memory that a step takes.

#ifndef STOKER_TESTS_TRAINING_PROFILE_PEAK_FOOTPRINT_H_
#define STOKER_TESTS_TRAINING_PROFILE_PEAK_FOOTPRINT_H_

#include <cmath>
#include <vector>

#include "stoker/blobs_queue.h"
#include "stoker/cost.h"
#include "stoker/net.h"
#include "tests/test_support.h"

namespace stoker::test {

// Whether, in a steady training step on zeros, the prediction is within 10% of
// what the executor holds. The pool's peak also has the backend's scratch
// memory and the pool's own rounding, and may be a quarter above the
// prediction. The model declares what it dequeues from "train", but for its
// labels.
inline ::testing::AssertionResult PredictsPeakFootprint(
    const Model& model, OptimizerOptions optimizer,
    const Expr::Bindings& sizes) {
  optimizer.schedule = {};
  const TrainingNets nets = Ok(MakeTrainingNets(model, optimizer));
  const CostReport cost = Ok(Ok(AnalyzeCost(nets)).Bind(sizes));
  if (cost.partial()) return ::testing::AssertionFailure() << cost.ToText();

  Workspace ws;
  MemoryPool& pool = ws.context()->pool();
  QueueOptions options = {.name = "train"};
  std::vector<Tensor> batch;
  for (const BlobReport& blob :
       std::ranges::find(cost.operators, "Dequeue", &OperatorReport::type)
           ->outputs) {
    Shape shape;
    for (const Expr& size : blob.spec->shape)
      shape.push_back(size.number().value());
    options.blobs.push_back(blob.name);
    batch.push_back(Tensor::Zeros(blob.spec->type, shape, &pool));
  }
  const auto queue = Ok(BlobsQueue::Create(ws.context(), options));
  EXPECT_OK(ws.Add("train", queue));
  const NetOptions on_one_thread = {
      .backend = Ok(CreateCpuBackend(ws.context(), {.num_threads = 1}))};
  EXPECT_OK(Net::RunOnce(nets.init, ws, on_one_thread));
  const auto net = Ok(Net::Create(nets.train, ws, on_one_thread));
  for (int step = 0; step < 2; ++step) {
    EXPECT_OK(queue->Enqueue(batch));
    EXPECT_OK(net->Run());
  }
  const double predicted = cost.peak_footprint.ToDouble().value();
  const auto executor = static_cast<double>(net->memory_bytes());
  const auto pooled = static_cast<double>(pool.stats().peak_bytes_in_use);
  return ::testing::AssertionResult(std::abs(predicted / executor - 1) <= 0.1 &&
                                    executor <= pooled &&
                                    pooled <= 1.25 * predicted)
         << "predicted " << predicted << " bytes; the executor holds "
         << executor << ", and the pool's peak was " << pooled;
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_TRAINING_PROFILE_PEAK_FOOTPRINT_H_
