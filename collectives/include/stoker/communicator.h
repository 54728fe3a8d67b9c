// Named collective operations between ranks, which are threads or processes.
//
//   auto world = ValueOrThrow(Communicator::FromEnvironment());
//   absl::Status status = world->Allreduce("loss", loss, ReduceOp::kAverage);

#ifndef STOKER_COMMUNICATOR_H_
#define STOKER_COMMUNICATOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/context.h"
#include "stoker/tensor.h"

namespace stoker {
namespace internal {
class CollectiveEngine;
struct CollectiveOperation;
}  // namespace internal
#pragma GCC visibility push(default)

// Values are combined in the order of the ranks, so a result has the same bits
// on every rank and in every run, between threads and between processes.
// Integer sums wrap, and integer averages round toward zero. 16-bit floats are
// added as float32. A NaN on any rank gives a NaN. On GPUs the order and the
// arithmetic are NCCL's; all ranks still get the same bits.
enum class ReduceOp : uint8_t { kSum, kAverage, kMin, kMax };

// What is left unset comes from the Horovod variable named beside it, or else
// has the default given.
struct CommunicatorOptions {
  std::shared_ptr<Context> context;  // Null: a new one.
  // The most bytes of allreduces that travel together; 0 turns fusion off.
  // HOROVOD_FUSION_THRESHOLD, or 64 MiB.
  std::optional<size_t> fusion_threshold;
  // A wait, or a process's silence, is reported after this long and each time
  // its age doubles. HOROVOD_STALL_CHECK_TIME_SECONDS and
  // HOROVOD_STALL_CHECK_DISABLE, or the context's.
  std::optional<absl::Duration> stall_warning;
  // An operation that has waited this long ends the communicator on all ranks.
  // HOROVOD_STALL_SHUTDOWN_TIME_SECONDS, or 30 minutes.
  std::optional<absl::Duration> timeout;

  // Between processes only. `timeout` bounds these two as well.
  absl::Duration start_timeout = absl::Minutes(5);    // For all to arrive.
  absl::Duration silence_timeout = absl::Minutes(5);  // Without a heartbeat.
  // Polled while waiting for the others to arrive; true gives up.
  std::function<bool()> cancelled;
};

// A process's place in its job.
struct ProcessRank {
  // From the variables of `stoker launch`, torchrun, horovodrun, mpirun, srun
  // and their like; rank 0 of 1 if there are none. A half-set environment is an
  // error.
  static absl::StatusOr<ProcessRank> FromEnvironment();

  int rank = 0;
  int size = 1;
  // Among the ranks on this host. If -1, found by comparing host names.
  int local_rank = -1;
  int local_size = -1;
  // "file:FOLDER" or "tcp:HOST:PORT". Empty: ranks on one host, which find
  // each other by `job_token` and `job_id`.
  std::string rendezvous;
  // A secret. Only ranks that prove to each other that they have the same one
  // meet. Empty: beyond loopback, the one in ~/.stoker-job-token, which is made
  // on first use.
  std::string job_token;
  // The host name, IP address or interface on which this rank listens. Empty:
  // rank 0 takes the rendezvous's host, or else loopback, and the others take
  // the address from which they reach rank 0.
  std::string address;
  // Tells this job from the user's others, and is no secret. Ranks without a
  // `job_token` meet only if they have the same id.
  std::string job_id;
};

// An operation under way. Move-only, for one thread at a time, and it may
// outlive its communicator. Dropping it does not stop the operation.
class [[nodiscard]] PendingCollective {
 public:
  PendingCollective() = default;  // Done, and OK.
  PendingCollective(PendingCollective&& other) noexcept;
  PendingCollective& operator=(PendingCollective&& other) noexcept;
  ~PendingCollective();

  bool done() const;
  // The operation's outcome, as often as it is asked for. If `timeout` runs
  // out first, IsTimeout holds for the result and the operation goes on.
  absl::Status Wait(absl::Duration timeout = absl::InfiniteDuration());
  // What an allgather gathered, once Wait has returned OK.
  Tensor result() const;

 private:
  friend class internal::CollectiveEngine;

  bool inherited() const;

  std::shared_ptr<internal::CollectiveEngine> engine_;
  internal::CollectiveOperation* operation_ = nullptr;
};

// One rank's end of a group. Safe for several threads.
//
// Ranks match operations by name, so they may submit them in any order. A name
// is free again once its operation is done. Tensors are dense, and hold numbers
// (or, except for allreduce, bools). Allreduce and broadcast work in place: the
// caller leaves the values alone until the operation is done, and no two
// operations under way write to the same memory.
//
// If the ranks disagree on an operation, or one passes a bad argument, all get
// the same InvalidArgument error, no value changes, and the communicator goes
// on working. An abort, a timeout, or a rank that dies or leaves ends it for
// all: from then on every operation returns status(), and tensors that were in
// transit hold unspecified values.
//
// A forked child is no rank, and has none of the rank's sockets. There, calls
// on an inherited communicator and its handles fail, and destructors return.
//
// Once a GPU is attached (AcceleratorDevice::Attach, or cuda::Attach), tensors
// may be on it, and go by NCCL. Such an operation follows the work that was on
// the attached stream when it was submitted. It is done once it is enqueued on
// the GPU, and Wait makes that stream, not the host, wait for its results. So a
// failure on the GPU shows later: in status(), and in the next operations.
class Communicator {
 public:
  struct Stats {
    int64_t operations = 0;  // Operations that the ranks have negotiated.
    int64_t cache_hits = 0;  // Operations whose agreement was cached.
    int64_t cycles = 0;      // In each, every rank sends one message.
    int64_t transfers = 0;   // Calls to the transport, after fusion.
  };

  // A world of one.
  static absl::StatusOr<std::unique_ptr<Communicator>> Create(
      const CommunicatorOptions& options = {});
  // `size` ranks in this process, in order: one for each of the caller's
  // threads.
  static absl::StatusOr<std::vector<std::unique_ptr<Communicator>>> ForThreads(
      int size, const CommunicatorOptions& options = {});
  // One rank of a job of processes. Blocks until all have arrived, and names
  // those that do not.
  static absl::StatusOr<std::unique_ptr<Communicator>> Connect(
      const ProcessRank& place, const CommunicatorOptions& options = {});
  // Connect, at ProcessRank::FromEnvironment().
  static absl::StatusOr<std::unique_ptr<Communicator>> FromEnvironment(
      const CommunicatorOptions& options = {});

  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  // Leaves the group. What has finished here finishes on the other ranks too;
  // all else fails, with this rank's number.
  ~Communicator();

  int rank() const;
  int size() const;
  int local_rank() const;
  int local_size() const;
  // This rank's share of its host's cores, and at least 1. A core that several
  // ranks may run on is split among them, and so is a cgroup's quota.
  int num_cores() const;
  const std::shared_ptr<Context>& context() const;

  absl::Status Allreduce(std::string_view name, const Tensor& tensor,
                         ReduceOp op = ReduceOp::kSum);
  PendingCollective AllreduceAsync(std::string_view name, const Tensor& tensor,
                                   ReduceOp op = ReduceOp::kSum);

  // Several tensors, of any types and shapes, as one operation.
  absl::Status GroupedAllreduce(std::string_view name,
                                std::span<const Tensor> tensors,
                                ReduceOp op = ReduceOp::kSum);
  PendingCollective GroupedAllreduceAsync(std::string_view name,
                                          std::span<const Tensor> tensors,
                                          ReduceOp op = ReduceOp::kSum);

  // Gives every rank the values that rank `root` has.
  absl::Status Broadcast(std::string_view name, const Tensor& tensor,
                         int root = 0);
  PendingCollective BroadcastAsync(std::string_view name, const Tensor& tensor,
                                   int root = 0);

  // All ranks' tensors, joined in order along the first dimension, which alone
  // may differ. A scalar counts as one row.
  absl::StatusOr<Tensor> Allgather(std::string_view name, const Tensor& tensor);
  PendingCollective AllgatherAsync(std::string_view name, const Tensor& tensor);

  absl::Status Barrier(std::string_view name = "barrier");
  PendingCollective BarrierAsync(std::string_view name = "barrier");

  // Says that this rank has run out of work, and blocks until all have said so.
  // Meanwhile the others' operations go on without it: an average is over the
  // ranks that take part, and only a broadcast from this rank is an error.
  // Returns the last rank to join. Afterwards all ranks take part again.
  absl::StatusOr<int> Join();

  // Ends the communicator on all ranks, and wakes all their waits with an error
  // that has this rank's number and `reason`'s code and message. Does not
  // block, and does nothing if the communicator has already ended.
  void Abort(const absl::Status& reason);

  // OK, or why the communicator has ended.
  absl::Status status() const;
  Stats stats() const;

 private:
  friend class internal::CollectiveEngine;

  explicit Communicator(std::shared_ptr<internal::CollectiveEngine> engine);

  const std::shared_ptr<internal::CollectiveEngine> engine_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_COMMUNICATOR_H_
