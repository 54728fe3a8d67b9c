// NCCL's calls, for non-blocking communicators. Those that may return
// ncclInProgress often do, and finish only when the caller has polled enough.

#include <nccl.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "tests/gpu/sim/clique.h"
#include "tests/gpu/sim/memory.h"
#include "tests/gpu/sim/stream.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {
namespace {

struct StreamCollective {
  std::shared_ptr<Stream> stream;
  Collective collective;
};

struct NcclCommunicator {
  std::shared_ptr<Clique> clique;
  Dice dice;
  bool in_progress = true;  // Until a poll has told the caller otherwise.
  bool finalized = false;
  int polls_left = 0;
  std::vector<StreamCollective> promised;
  std::shared_ptr<Task> latest;
};

using NcclHandles = Handles<ncclComm_t, NcclCommunicator>;

struct NcclGroup {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<std::pair<std::shared_ptr<NcclCommunicator>, StreamCollective>>
      calls;
};

NcclGroup& ThisGroup() {
  thread_local NcclGroup group;
  return group;
}

std::vector<StreamCollective> TakePromised(NcclCommunicator& communicator) {
  for (const StreamCollective& promised : communicator.promised) {
    --promised.stream->promised_collectives;
  }
  return std::exchange(communicator.promised, {});
}

// A communicator's collectives run in order, whatever their streams.
void EnqueuePromised(Call& call, NcclCommunicator& communicator) {
  for (const StreamCollective& promised : TakePromised(communicator)) {
    ++GetWorld().counters.collectives;
    // Another communicator's promise is no fault of this one.
    const int others = std::exchange(promised.stream->promised_collectives, 0);
    communicator.latest = promised.stream->Enqueue(
        call, Work::kCollective,
        [clique = communicator.clique, collective = promised.collective](
            Turn& turn) { clique->Run(turn, collective); },
        communicator.latest);
    promised.stream->promised_collectives = others;
  }
}

ncclResult_t Poll(Call& call, NcclCommunicator& communicator) {
  const ncclResult_t state = communicator.clique->State(call);
  if (state != ncclSuccess || !communicator.in_progress) return state;
  if (communicator.polls_left-- > 0) return ncclInProgress;
  EnqueuePromised(call, communicator);
  if (communicator.finalized && communicator.latest &&
      !communicator.latest->done) {
    return ncclInProgress;
  }
  communicator.in_progress = false;
  return ncclSuccess;
}

ncclResult_t CheckReady(Call& call, NcclCommunicator& communicator) {
  const ncclResult_t state = communicator.clique->State(call);
  if (state != ncclSuccess && state != ncclInProgress) return state;
  if (communicator.finalized) {
    return call.Refuse(ncclInvalidArgument, "the communicator was finalized");
  }
  if (communicator.in_progress) {
    return call.Refuse(ncclInvalidArgument, "an earlier call is in progress");
  }
  return ncclSuccess;
}

ncclResult_t EndGroup(Call& call) {
  NcclGroup& group = ThisGroup();
  if (--group.depth > 0) return ncclSuccess;
  const NcclGroup ended = std::exchange(group, {});
  if (ended.error != ncclSuccess) return ended.error;
  for (const auto& [communicator, collective] : ended.calls) {
    communicator->promised.push_back(collective);
    ++collective.stream->promised_collectives;
    communicator->in_progress = true;
    communicator->polls_left = communicator->dice.Below(3);
  }
  ncclResult_t result = ncclSuccess;
  for (const auto& [communicator, collective] : ended.calls) {
    if (communicator->polls_left > 0 ||
        Poll(call, *communicator) != ncclSuccess) {
      result = ncclInProgress;
    }
  }
  return result;
}

ncclResult_t AddToGroup(Call& call, ncclComm_t handle,
                        cudaStream_t stream_handle, const Signature& signature,
                        const void* send, void* receive) {
  const auto refuse = [&](const char* why) {
    return call.Refuse(ncclInvalidArgument, why);
  };
  const auto communicator = NcclHandles::Find(call, handle);
  if (!communicator) return ncclInvalidArgument;
  const ncclResult_t ready = CheckReady(call, *communicator);
  if (ready != ncclSuccess) return ready;
  const Clique& clique = *communicator->clique;
  const auto stream = Stream::Find(call, stream_handle);
  if (!stream) return ncclUnhandledCudaError;
  if (stream->device() != clique.device()) {
    return refuse("the stream is another device's");
  }
  const size_t unit = SizeOfType(signature.type);
  if (unit == 0) return refuse("the type is unknown");
  if (signature.op >= ncclNumOps) return refuse("the reduction is unknown");
  if (signature.root < 0 || signature.root >= clique.size()) {
    return refuse("the root is no rank");
  }
  if (GetWorld().devices[clique.device()].sticky_error != cudaSuccess) {
    return ncclUnhandledCudaError;
  }
  if (signature.count == 0) return ncclSuccess;

  const size_t bytes = signature.count * unit;
  const bool gathers = signature.kind == Signature::kAllGather;
  const size_t received = gathers ? bytes * clique.size() : bytes;
  Collective collective{signature};
  collective.receive =
      LocateOperand(call, receive, received, unit, clique.device(), "recvbuff");
  if (collective.receive == nullptr) return ncclInvalidArgument;
  if (signature.kind != Signature::kBroadcast ||
      signature.root == clique.rank()) {
    collective.send =
        LocateOperand(call, send, bytes, unit, clique.device(), "sendbuff");
    if (collective.send == nullptr) return ncclInvalidArgument;
    const char* in_place =
        collective.receive + (gathers ? bytes * clique.rank() : 0);
    if (collective.send != in_place &&
        collective.send < collective.receive + received &&
        collective.receive < collective.send + bytes) {
      return refuse("the buffers overlap, and not in place");
    }
  }
  ThisGroup().calls.push_back({communicator, {stream, collective}});
  return ncclSuccess;
}

// A call outside a group is a group of one.
ncclResult_t Submit(const char* name, ncclComm_t handle, cudaStream_t stream,
                    const Signature& signature, const void* send,
                    void* receive) {
  Call call(name);
  ++ThisGroup().depth;
  const ncclResult_t added =
      AddToGroup(call, handle, stream, signature, send, receive);
  if (added != ncclSuccess) ThisGroup().error = added;
  const ncclResult_t ended = EndGroup(call);
  return added != ncclSuccess ? added : ended;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const Call call(__func__);
  *id = MakeCliqueId();
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int size,
                                    ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  Call call(__func__);
  const auto refuse = [&](const char* why) {
    return call.Refuse(ncclInvalidArgument, why);
  };
  *handle = nullptr;
  if (call.CheckDevice() != cudaSuccess) return ncclUnhandledCudaError;
  if (rank < 0 || rank >= size || size > Clique::kMaxRanks) {
    return refuse("the rank or the size is out of range");
  }
  const ncclConfig_t blank = NCCL_CONFIG_INITIALIZER;
  if (config != nullptr && config->magic != blank.magic) {
    return refuse("the configuration lacks NCCL_CONFIG_INITIALIZER");
  }
  if (config == nullptr || config->blocking != 0 || ThisGroup().depth > 0) {
    return refuse("only ungrouped, non-blocking initialisation is simulated");
  }
  auto clique = Clique::Join(call, id, rank, size);
  if (!clique) return ncclInvalidArgument;
  *handle =
      NcclHandles::Add(std::make_shared<NcclCommunicator>(NcclCommunicator{
          std::move(clique),
          Dice(GetWorld().options.seed * Clique::kMaxRanks + rank)}));
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  Call call(__func__);
  const auto communicator = NcclHandles::Find(call, handle);
  if (!communicator) return ncclInvalidArgument;
  *state = Poll(call, *communicator);
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  Call call(__func__);
  const auto communicator = NcclHandles::Find(call, handle);
  if (!communicator) return ncclInvalidArgument;
  const ncclResult_t ready = CheckReady(call, *communicator);
  if (ready != ncclSuccess) return ready;
  communicator->finalized = communicator->in_progress = true;
  return ncclInProgress;
}

// Waits for the communicator's collectives, which a lost peer never ends.
ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  Call call(__func__);
  const auto communicator = NcclHandles::Find(call, handle);
  if (!communicator) return ncclInvalidArgument;
  if (communicator->in_progress) {
    return call.Refuse(ncclInvalidArgument, "an earlier call is in progress");
  }
  NcclHandles::Remove(call, handle);
  AwaitTask(call, communicator->latest);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  Call call(__func__);
  if (handle == nullptr) return ncclSuccess;
  const auto communicator = NcclHandles::Remove(call, handle);
  if (!communicator) return ncclInvalidArgument;
  TakePromised(*communicator);
  communicator->clique->Abort();
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  const Call call(__func__);
  ++ThisGroup().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  Call call(__func__);
  if (ThisGroup().depth == 0) {
    return call.Refuse(ncclInvalidUsage, "no group was started");
  }
  return EndGroup(call);
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count,
                           ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t handle, cudaStream_t stream) {
  return Submit(__func__, handle, stream,
                {Signature::kAllReduce, count, type, op}, send, receive);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count,
                           ncclDataType_t type, int root, ncclComm_t handle,
                           cudaStream_t stream) {
  return Submit(__func__, handle, stream,
                {Signature::kBroadcast, count, type, ncclSum, root}, send,
                receive);
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count,
                           ncclDataType_t type, ncclComm_t handle,
                           cudaStream_t stream) {
  return Submit(__func__, handle, stream, {Signature::kAllGather, count, type},
                send, receive);
}

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr const char* kTexts[] = {
      "no error",
      "unhandled cuda error",
      "unhandled system error",
      "internal error",
      "invalid argument",
      "invalid usage",
      "remote process exited or there was a network error",
      "NCCL operation in progress"};
  return result < std::size(kTexts) ? kTexts[result] : "unknown result code";
}

// It need not be about the call that has just failed.
const char* ncclGetLastError(ncclComm_t /*handle*/) { return "long ago"; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace stoker::sim
