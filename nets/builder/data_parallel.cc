#include "stoker/data_parallel.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <absl/strings/str_join.h>

#include "nets/analysis/check.h"
#include "nets/analysis/label_weight.h"
#include "nets/ops/optimize.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// Copies a training net's operators, and adds those that join the ranks.
//
// The backward pass starts from this rank's number of samples in place of 1,
// and the optimizer divides by the sum of those numbers. Weighting thus takes
// no pass over the gradients, and no rank waits to learn the sum.
class ReplicaWriter {
 public:
  ReplicaWriter(const TrainingNets& nets, const TensorSpecs& specs,
                int64_t bucket_bytes)
      : nets_(nets),
        bucket_bytes_(bucket_bytes),
        taken_(BlobNames(nets.train)),
        samples_(ClaimName("local_samples", taken_)) {
    for (const Gradient& gradient : nets.gradients) {
      const auto spec = specs.find(gradient.of);
      const int64_t elements =
          spec != specs.end() ? spec->second.num_elements().number().value_or(0)
                              : 0;
      bytes_left_[gradient.blob] = elements * int64_t{sizeof(float)};
    }
  }

  absl::StatusOr<std::vector<OpDef>> Write() && {
    bool dequeues = false;
    bool updates = false;
    // The operator that starts the backward pass. It is the last ConstantFill
    // of the loss, since the model may have one too.
    const OpDef* seed = nullptr;
    for (const OpDef& op : nets_.train.ops) {
      if (op.type == "ConstantFill" && op.inputs == std::vector{nets_.loss}) {
        seed = &op;
      }
    }
    for (const OpDef& op : nets_.train.ops) {
      dequeues = dequeues || op.type == "Dequeue";
      if (&op == seed) {
        WriteSeed(op);
      } else if (seeded_ && IsOptimizer(op) &&
                 op.inputs[kDivisorInput].empty()) {
        WriteUpdate(op);
        updates = true;
      } else {
        ops_.push_back(op);
      }
      CollectGradients(op);
    }
    if (dequeues && updates) return std::move(ops_);
    return InvalidArgument(
        "net ", Quoted(nets_.train.name),
        dequeues ? " is not as MakeTrainingNets made it"
                 : " has no Dequeue, so its ranks' samples cannot be counted");
  }

 private:
  void WriteSeed(OpDef ones) {
    seeded_ = true;
    const std::string seed = std::exchange(
        ones.outputs[0], ClaimName(ones.outputs[0] + ".unweighted", taken_));
    ops_.push_back(ones);
    ops_.push_back({"BatchSize", {}, {samples_}});
    ops_.push_back({"Mul", {ones.outputs[0], WriteLossWeight()}, {seed}});
    ops_.push_back({"BatchSize", {}, {kGlobalSamplesBlob}});
    bucket_.emplace_back(kGlobalSamplesBlob);
    for (const std::string& statistic : nets_.statistics) {
      const std::string sum = ClaimName(statistic + ".weighted", taken_);
      ops_.push_back({"Mul", {statistic, samples_}, {sum}});
      bucket_.push_back(sum);
      averages_.push_back({"AssignQuotient",
                           {sum, kGlobalSamplesBlob, statistic},
                           {statistic}});
    }
  }

  // Returns what this rank's loss is a mean over.
  std::string WriteLossWeight() {
    const OpDef* mean = MeanOverLabels(nets_.train, nets_.loss);
    if (mean == nullptr || !WeighsLabels(*mean)) return samples_;
    std::string weight = AddLabelWeight(*mean, ops_, taken_);
    divisor_ = bucket_.emplace_back(ClaimName("global_label_weight", taken_));
    ops_.push_back({"Rescale", {weight}, {divisor_}});
    return weight;
  }

  void CollectGradients(const OpDef& op) {
    bool collected = false;
    for (const std::string& blob : op.outputs) {
      if (const auto gradient = bytes_left_.extract(blob)) {
        bucket_.push_back(blob);
        bytes_ += gradient.mapped();
        collected = true;
      }
    }
    if (collected && (bytes_ >= bucket_bytes_ || bytes_left_.empty())) {
      SendBucket();
    }
  }

  void SendBucket() {
    ops_.push_back({"Allreduce",
                    bucket_,
                    bucket_,
                    {{"name", Cat("gradients.", buckets_++)}}});
    bucket_.clear();
    bytes_ = 0;
  }

  void WriteUpdate(OpDef update) {
    update.inputs[kDivisorInput] = divisor_;
    ops_.push_back(std::move(update));
    ops_.insert(ops_.end(), averages_.begin(), averages_.end());
  }

  const TrainingNets& nets_;
  const int64_t bucket_bytes_;
  std::set<std::string> taken_;
  const std::string samples_;
  std::string divisor_ = kGlobalSamplesBlob;
  // The size of each gradient that is not in a bucket yet.
  std::map<std::string, int64_t> bytes_left_;
  std::vector<OpDef> ops_;
  std::vector<OpDef> averages_;
  std::vector<std::string> bucket_;
  int64_t bytes_ = 0;
  int buckets_ = 0;
  bool seeded_ = false;
};

absl::StatusOr<Tensor> CopyOfState(const Tensor& tensor, MemoryPool& host_pool,
                                   Backend* backend) {
  if (backend == nullptr || tensor.device().is_cpu()) {
    return tensor.Clone(&host_pool);
  }
  Tensor copy;
  STOKER_RETURN_IF_ERROR(copy.Reallocate(tensor.layout(), &backend->pool()));
  STOKER_RETURN_IF_ERROR(backend->Copy(tensor, copy));
  return copy;
}

// Checks that all ranks have the same net. It also tells every rank if one has
// an error in `state`, so that none waits for that rank.
absl::Status CompareNets(const NetDef& net, const absl::Status& state,
                         Communicator& communicator) {
  const Tensor own = Tensor::FromValues<uint64_t>(
      {1, 2}, {net.Fingerprint(), state.ok() ? 1U : 0U});
  STOKER_ASSIGN_OR_RETURN(const Tensor gathered,
                          communicator.Allgather("replicate.net", own));
  STOKER_RETURN_IF_ERROR(state);
  const std::span<const uint64_t> all = gathered.Span<uint64_t>();
  std::vector<size_t> differing;
  for (size_t rank = 0; rank < all.size() / 2; ++rank) {
    if (all[2 * rank + 1] == 0) {
      return FailedPrecondition("rank ", rank, " lacks some state of net ",
                                Quoted(net.name));
    }
    if (all[2 * rank] != all[0]) differing.push_back(rank);
  }
  if (differing.empty()) return absl::OkStatus();
  return FailedPrecondition("net ", Quoted(net.name), " on rank ",
                            absl::StrJoin(differing, ", "),
                            " differs from that on rank 0");
}

}  // namespace
}  // namespace internal

absl::StatusOr<TrainingNets> MakeDataParallel(
    TrainingNets nets, int world_size, const DataParallelOptions& options) {
  if (world_size < 1) {
    return internal::InvalidArgument("a world cannot have ", world_size,
                                     " ranks");
  }
  if (world_size == 1) return nets;
  const OperatorRegistry registry = options.registry != nullptr
                                        ? *options.registry
                                        : OperatorRegistry::Standard();
  STOKER_ASSIGN_OR_RETURN(const TensorSpecs state,
                          InferSpecs(nets.init, {}, registry));
  STOKER_RETURN_IF_ERROR(InferSpecs(nets.train, state, registry).status());
  STOKER_ASSIGN_OR_RETURN(
      nets.train.ops,
      internal::ReplicaWriter(nets, state, options.bucket_bytes).Write());
  return nets;
}

absl::Status Replicate(const TrainingNets& nets, Workspace workspace,
                       Communicator& communicator, Backend* backend) {
  if (communicator.size() == 1) return absl::OkStatus();
  const std::vector<std::string> names = nets.State();
  std::vector<Tensor> copies;
  std::vector<bool> is_own;
  const auto find_state = [&] {
    for (const std::string& name : names) {
      STOKER_ASSIGN_OR_RETURN(const auto blob, workspace.Get<Tensor>(name));
      is_own.push_back(
          !blob->is_read_only() &&
          blob->buffer().IsReusableIn(workspace.context()->pool()));
      copies.push_back(*blob);
    }
    return absl::OkStatus();
  };
  STOKER_RETURN_IF_ERROR(
      internal::CompareNets(nets.train, find_state(), communicator));
  // Broadcast into copies, since a tensor that was fed may be read-only or
  // shared with another rank.
  for (Tensor& tensor : copies) {
    if (is_own[&tensor - copies.data()]) continue;
    absl::StatusOr<Tensor> copy =
        internal::CopyOfState(tensor, workspace.context()->pool(), backend);
    if (!copy.ok()) {
      communicator.Abort(copy.status());
      return communicator.status();
    }
    tensor = *std::move(copy);
  }

  std::vector<PendingCollective> broadcasts;
  broadcasts.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    broadcasts.push_back(communicator.BroadcastAsync(names[i], copies[i]));
  }
  absl::Status status;
  for (PendingCollective& broadcast : broadcasts) {
    status.Update(broadcast.Wait());
  }
  for (size_t i = 0; status.ok() && i < names.size(); ++i) {
    status = workspace.Feed(names[i], std::move(copies[i]));
  }
  return status;
}

}  // namespace stoker
