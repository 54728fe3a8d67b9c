// Running a net over the blobs of a Workspace.

#ifndef STOKER_NET_H_
#define STOKER_NET_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/backend.h"
#include "stoker/batch.h"
#include "stoker/net_def.h"
#include "stoker/operator.h"
#include "stoker/workspace.h"

namespace stoker {
#pragma GCC visibility push(default)

class Communicator;

struct NetOptions {
  // Null: the net creates its own CPU backend. Nets that run one after the
  // other should share a backend.
  std::shared_ptr<Backend> backend;
  // Null: the standard operators. Only used during Create.
  const OperatorRegistry* registry = nullptr;
  // For Allreduce operators. It must outlive the net.
  Communicator* communicator = nullptr;
  // A Loop that runs for longer fails its run.
  absl::Duration loop_timeout = absl::Minutes(10);
  // If set, it is asked between a Loop's iterations, and now and then while a
  // large net is created or planned. On true, that call fails as Cancelled.
  std::function<bool()> cancelled;
  // How many plans each operator caches. It needs one for each combination of
  // input shapes.
  size_t max_plans = 1024;
};

// One thread at a time runs a net. Nets may run side by side if neither writes
// a blob that the other uses; give each a child Workspace to see to that.
//
// A net keeps its blobs' Tensor objects, so `ws.Get<Tensor>("loss")` may be
// called once and read after each run. It sees what is fed later, but not a
// blob that is removed and made anew, nor one that comes to hide a parent's. A
// declared input is always the workspace's own blob, and never a parent's.
//
// Inputs and outputs are on the backend's device. A declared integer or boolean
// scalar may be fed on the host too. Only Stoker implements this class.
//
// In a forked child, Run fails, and the destructor frees nothing.
class Net {
 public:
  // Checks `def`, finds its inputs and queues in `workspace`, and creates its
  // outputs there. So run the init net, and add the sources, first.
  static absl::StatusOr<std::unique_ptr<Net>> Create(
      const NetDef& def, Workspace workspace, const NetOptions& options = {});
  // Creates and runs a net that is needed once, such as an init net.
  static absl::Status RunOnce(const NetDef& def, Workspace workspace,
                              const NetOptions& options = {});

  virtual ~Net() = default;

  // Runs the operators in order, up to the first that fails. Once it has seen
  // its inputs' shapes, it looks up no name and allocates nothing.
  //
  // A Dequeue without a batch gives the queue's status, for which IsEndOfEpoch,
  // IsEndOfData, IsTimeout and IsStopped hold as they do there. The net may be
  // run again after any failure. After a timeout or the end of an epoch, that
  // run gets the batches that earlier Dequeue operators had already taken.
  virtual absl::Status Run() = 0;

  // The batch that the latest run dequeued; one without blobs if it got none.
  virtual const Batch& last_batch() const = 0;

  // The memory of all its blobs as they are now, inputs and weights included.
  virtual size_t memory_bytes() const = 0;
  // How often the net has planned an operator for new shapes, or laid out its
  // memory.
  virtual int64_t plans_made() const = 0;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_NET_H_
