// Runs a model for a server: replicas that share one copy of the weights.
//
//   auto predictor = ValueOrThrow(Predictor::Create(model, weights));
//   auto batcher = RequestBatcher::Create(options, predictor->AsFunction());

#ifndef STOKER_PREDICTOR_H_
#define STOKER_PREDICTOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/backend.h"
#include "stoker/batch.h"
#include "stoker/context.h"
#include "stoker/model.h"
#include "stoker/origin.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

struct PredictorOptions {
  std::shared_ptr<Context> context;  // Null: a new one.
  // The blobs to compute. Empty: the scores that the model's loss reads, or its
  // outputs if it has no loss. The scores of its Accuracy come first, if they
  // are among its outputs. What they do not need is left out.
  std::vector<std::string> outputs;
  // How many runs there may be at once: one for each of a batcher's runners.
  int num_replicas = 1;
  // Either empty, or a backend for each replica, such as
  // AcceleratorDevice::backend().
  std::vector<std::shared_ptr<Backend>> backends;
  // Used if `backends` is empty. With 0 threads, each replica gets an equal
  // share of the cores.
  CpuOptions cpu;
  // Null: the standard operators. Only used during Create.
  const OperatorRegistry* registry = nullptr;
};

// A Predictor's weights never change. To swap in new ones, create another
// Predictor, run it once to warm it up, and give it to
// RequestBatcher::SetFunction.
//
// Safe for several threads. Calls that name the same replica run one at a time.
// In a forked child, each Run fails.
class Predictor : public std::enable_shared_from_this<Predictor> {
 public:
  // Loads the model in evaluation mode. `weights` has the model's parameters
  // and statistics on the host, as a Checkpoint does, and nobody may write to
  // them afterwards. If it is empty, the model's own weights are used, and so
  // they are for frozen weights that it lacks.
  static absl::StatusOr<std::shared_ptr<Predictor>> Create(
      const Model& model, const NamedTensors& weights = {},
      PredictorOptions options = {});
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  ~Predictor();

  // Inputs and outputs are on the host. An optional input replaces its default.
  // Other tensors are ignored, but one with a weight's name is an error. Once a
  // replica has seen the inputs' shapes, and is given the same `outputs` and
  // the same set of optional inputs again, it neither plans nor allocates.
  absl::Status Run(int replica, const NamedTensors& inputs,
                   NamedTensors& outputs);
  absl::Status Run(int replica, const Batch& inputs, NamedTensors& outputs);
  // Wraps the Run that takes a Batch as a BatchFunction, which keeps the
  // predictor alive.
  std::function<absl::Status(int, const Batch&, NamedTensors&)> AsFunction();

  const TensorSpecs& inputs() const { return inputs_; }  // The required ones.
  int64_t plans_made() const;  // As Net::plans_made, over all replicas.

 private:
  class Replica;

  Predictor();
  absl::StatusOr<Replica*> FindReplica(int replica) const;

  TensorSpecs inputs_;
  std::vector<std::unique_ptr<Replica>> replicas_;
  internal::Origin origin_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_PREDICTOR_H_
