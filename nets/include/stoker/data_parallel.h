// Training one model on several ranks, each with its slice of every batch.
//
//   // On each rank, with a Workspace of its own:
//   auto nets = MakeDataParallel(*MakeTrainingNets(model, sgd), world.size());
//   Net::RunOnce(nets->init, ws);
//   Replicate(*nets, ws, world);
//   auto net = Net::Create(nets->train, ws, {.communicator = &world});

#ifndef STOKER_DATA_PARALLEL_H_
#define STOKER_DATA_PARALLEL_H_

#include <cstdint>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/communicator.h"
#include "stoker/model.h"
#include "stoker/operator.h"
#include "stoker/workspace.h"

namespace stoker {
#pragma GCC visibility push(default)

// The number of real samples in the latest step, summed over all ranks, as a
// float32 scalar. A world of one rank does not write it.
inline constexpr char kGlobalSamplesBlob[] = "global_samples";

struct DataParallelOptions {
  // A bucket is sent once it holds this many bytes of gradients.
  int64_t bucket_bytes = int64_t{1} << 20;
  // Null: the standard operators.
  const OperatorRegistry* registry = nullptr;
};

// Rewrites `nets.train`, from MakeTrainingNets and with a Dequeue, so that each
// step is that of the global batch. A world of one gets it back unchanged.
//
// Gradients are reduced in fixed buckets while the backward pass goes on. Each
// rank's are weighted by its real samples, so after a run the gradient blobs
// hold sums over all samples. If the loss has `ignore_index` or class weights,
// the labels' weight takes the samples' place.
//
// Batch normalisation uses each rank's own slice, and the running statistics
// are averaged by the ranks' samples in every step. So all of State() has the
// same bits on every rank between steps, and any rank may save or evaluate at
// any time. The loss and accuracy stay per rank.
//
// All ranks must run the same steps. One whose run fails should Abort the
// communicator, or the others will wait for it.
absl::StatusOr<TrainingNets> MakeDataParallel(
    TrainingNets nets, int world_size, const DataParallelOptions& options = {});

// Gives every rank the State() that rank 0 has. All ranks call it, after the
// init net. If their training nets differ, all get an error that says which.
// State on a device needs the `backend` of that device.
absl::Status Replicate(const TrainingNets& nets, Workspace workspace,
                       Communicator& communicator, Backend* backend = nullptr);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_DATA_PARALLEL_H_
