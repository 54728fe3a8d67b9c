#include "training/run/fed_net.h"

#include <limits>
#include <span>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {

FedNet::FedNet(RankTools& tools, Workspace workspace)
    : tools_(tools), workspace_(std::move(workspace)), workers_(workspace_) {}

FedNet::~FedNet() { StopSource(); }

absl::Status FedNet::AddSource(const Input& input) {
  const TrainingJob& job = tools_.job;
  Communicator& world = tools_.world;
  queue_name_ = input.queue;
  is_indexed_ = input.source.is_indexed();
  epoch_ = input.resume ? input.resume->epoch : 0;
  SourceOptions options = {.name = input.queue,
                           .batch_size = job.batch_size,
                           .num_threads = job.num_threads,
                           .timeout = job.timeout,
                           .epochs = input.epochs,
                           .seed = job.seed};
  if (tools_.feed != nullptr) options.feeds = {tools_.feed};
  SamplingOptions sampling = {.shuffle = input.shuffle,
                              .rank = world.rank(),
                              .world_size = world.size(),
                              .resume = input.resume,
                              .surplus = input.surplus};
  if (!is_indexed_ && world.size() > 1) {
    agreement_ = std::make_shared<StepAgreement>(world, input.queue, epoch_);
    sampling.agree = [agreement = agreement_](FetchContext& ctx,
                                              std::span<int64_t> values) {
      return agreement->Sum(ctx.epoch(), values);
    };
  }
  STOKER_ASSIGN_OR_RETURN(source_,
                          workers_.AddSource(options, input.source, sampling));
  STOKER_ASSIGN_OR_RETURN(queue_, workspace_.Get<BlobsQueue>(input.queue));
  return absl::OkStatus();
}

absl::Status FedNet::CreateNet(NetDef def) {
  for (OpDef& op : def.ops) {
    if (op.type == "Dequeue" && op.String("queue", "") == queue_name_) {
      op.attributes["in_epoch"] = is_indexed_ ? 0 : 1;
    }
  }
  STOKER_ASSIGN_OR_RETURN(net_,
                          Net::Create(def, workspace_, tools_.net_options));
  STOKER_ASSIGN_OR_RETURN(loss_, workspace_.Get<Tensor>(tools_.job.model.loss));
  return absl::OkStatus();
}

absl::StatusOr<StepOutcome> FedNet::Step() {
  STOKER_ASSIGN_OR_RETURN(const bool stop, tools_.vote.ShouldStop());
  if (stop) return StepOutcome::kStopped;
  if (!std::exchange(started_, true)) STOKER_RETURN_IF_ERROR(workers_.Start());
  tools_.watch.SetQueue(queue_);
  if (agreement_ != nullptr) agreement_->AllowUpTo(epoch_);

  absl::Status status = net_->Run();
  // If this rank only waits for another, it waits once more. The other rank is
  // about to time out too, and its error says why.
  if (IsTimeout(status) && agreement_ != nullptr &&
      agreement_->awaits_others()) {
    status = net_->Run();
  }
  // If another rank has failed meanwhile, its reason is the one to give.
  if (IsTimeout(status)) STOKER_RETURN_IF_ERROR(tools_.world.status());
  if (IsStopped(status) && tools_.watch.interrupted()) {
    STOKER_RETURN_IF_ERROR(tools_.world.status());
    if (tools_.world.size() == 1) return StepOutcome::kStopped;
  }
  if (IsEndOfData(status)) {
    counts_so_far_ = CountsOfEpoch(epoch_);
    return StepOutcome::kEndOfData;
  }
  if (IsEndOfEpoch(status)) {
    ++epoch_;
    return StepOutcome::kEndOfEpoch;
  }
  STOKER_RETURN_IF_ERROR(status);
  if (loss_->type() != DataType::kFloat32 || loss_->num_elements() != 1) {
    return InvalidArgument("the loss ", Quoted(tools_.job.model.loss),
                           " must be one float32, not ", loss_->Describe());
  }
  counts_so_far_ = {.epoch = batch().info().epoch,
                    .skipped = batch().info().skipped};
  return StepOutcome::kStepped;
}

EpochCounts FedNet::CountsOfEpoch(int64_t epoch) const {
  for (const EpochCounts& counts : source_->metrics().epochs) {
    if (counts.epoch == epoch) return counts;
  }
  return {.epoch = epoch};
}

absl::StatusOr<EpochCounts> FedNet::SumOnAllRanks(const EpochCounts& own) {
  const Tensor sums = Tensor::FromValues<int64_t>(
      {6}, {own.delivered, own.dropped, own.padded, own.skipped, own.filtered,
            own.repeated});
  STOKER_RETURN_IF_ERROR(tools_.world.Allreduce("trainer.records", sums));
  const std::span<const int64_t> all = sums.Span<int64_t>();
  return EpochCounts{own.epoch, all[0], all[1], all[2], all[3], all[4], all[5]};
}

void FedNet::StopSource() {
  if (std::exchange(stopped_, true)) return;
  if (agreement_ != nullptr) {
    agreement_->AllowUpTo(std::numeric_limits<int64_t>::max());
  }
  const absl::Status stopped = workers_.Stop(tools_.job.stop_patience);
  if (agreement_ != nullptr) agreement_->Close();
  if (!stopped.ok()) {
    workspace_.context()->Log(LogLevel::kWarning, FromAbsl(stopped.message()));
  }
}

}  // namespace stoker::internal
