#include "gpu/nccl/attach.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "collectives/device_hooks.h"
#include "gpu/nccl/nccl_transport.h"
#include "gpu/runtime/runtime.h"
#include "stoker/random.h"

namespace stoker::internal::gpu {
namespace {

// Gathers a row of bytes from every rank that identifies its GPU. NCCL takes
// processes whose NCCL_HOSTID differs for hosts of their own, and so lets them
// share a GPU.
absl::StatusOr<Tensor> GatherGpuIds(Communicator& world, int device) {
  STOKER_ASSIGN_OR_RETURN(const cudaDeviceProp properties,
                          PropertiesOf(device));
  const char* host = std::getenv("NCCL_HOSTID");
  const struct {
    cudaUUID_t gpu;
    uint64_t host;
  } id = {properties.uuid, HashBytes(host != nullptr ? host : "")};
  Tensor own = Tensor::Zeros(DataType::kUint8, {1, sizeof(id)});
  std::memcpy(own.mutable_data(), &id, sizeof(id));
  return world.Allgather("nccl.gpus", own);
}

// NCCL would refuse this too, but with an "invalid usage".
absl::Status CheckGpusDiffer(const Tensor& ids) {
  const auto* bytes = static_cast<const char*>(ids.data());
  std::map<std::string, int64_t> ranks;
  for (int64_t rank = 0; rank < ids.dim(0); ++rank) {
    const auto [first, is_new] =
        ranks.emplace(std::string(bytes + rank * ids.dim(1), ids.dim(1)), rank);
    if (is_new) continue;
    return FailedPrecondition("ranks ", first->second, " and ", rank,
                              " have the same GPU, but each needs its own");
  }
  return absl::OkStatus();
}

absl::StatusOr<ncclUniqueId> ShareUniqueId(Communicator& world) {
  ncclUniqueId id = {};
  if (world.rank() == 0) {
    STOKER_RETURN_IF_ERROR(NcclStatus(ncclGetUniqueId(&id), "ncclGetUniqueId"));
  }
  Tensor bytes = Tensor::Zeros(DataType::kUint8, {sizeof(id)});
  std::memcpy(bytes.mutable_data(), &id, sizeof(id));
  STOKER_RETURN_IF_ERROR(world.Broadcast("nccl.id", bytes));
  std::memcpy(&id, bytes.data(), sizeof(id));
  return id;
}

// NCCL_COMM_BLOCKING overrides the communicator's own setting.
void WarnIfNcclBlocks(Context& context) {
  const char* value = std::getenv("NCCL_COMM_BLOCKING");
  if (value == nullptr || std::strcmp(value, "1") != 0) return;
  context.Log(LogLevel::kWarning,
              "NCCL_COMM_BLOCKING is 1, so a wait inside NCCL has no deadline "
              "and cannot be aborted; unset it");
}

// Passes a failure on to the other ranks, which would otherwise wait for this
// rank.
absl::Status AbortUnlessOk(Communicator& world, const absl::Status& status) {
  if (status.ok()) return status;
  world.Abort(status);
  return world.status();
}

absl::Status ConnectNccl(Communicator& world, UserStream user) {
  const DeviceHooks hooks = DeviceHooksOf(world);
  const int device = user.device().index;
  const DeviceGuard guard(device);
  STOKER_RETURN_IF_ERROR(guard.status());
  // A high priority lets a bucket start while the backward pass fills the GPU.
  STOKER_ASSIGN_OR_RETURN(
      const std::shared_ptr<Stream> stream,
      Stream::Create(world.context(), {.device = device,
                                       .name = "nccl",
                                       .high_priority = true,
                                       .timeout = hooks.timeout}));
  WarnIfNcclBlocks(*world.context());
  STOKER_ASSIGN_OR_RETURN(const ncclUniqueId id, ShareUniqueId(world));
  const auto nccl = std::make_shared<NcclRank>(
      stream,
      NcclRank::Options{world.rank(), world.size(), id, hooks.stall_warning,
                        hooks.timeout, hooks.end_group});
  absl::Status connected = AbortUnlessOk(
      world,
      nccl->Connect(hooks.start_timeout, [&] { return world.status(); }));
  if (!connected.ok()) {
    nccl->Close();
    return connected;
  }
  AttachDeviceTransport(world, std::make_unique<NcclTransport>(
                                   nccl, stream, world.rank(), world.size(),
                                   hooks.host_transport, std::move(user)));
  return world.Barrier("nccl.attached");
}

}  // namespace

absl::Status AttachNccl(Communicator& world, UserStream user) {
  if (DeviceTransport* attached = DeviceHooksOf(world).attached_transport) {
    if (!attached->Reaches(user.device())) {
      return FailedPrecondition("rank ", world.rank(), " cannot attach ",
                                user.device().ToString(),
                                ", since it has attached another GPU");
    }
    static_cast<NcclTransport*>(attached)->SetUser(std::move(user));
    return world.status();
  }
  const absl::StatusOr<Tensor> ids = GatherGpuIds(world, user.device().index);
  STOKER_RETURN_IF_ERROR(AbortUnlessOk(world, ids.status()));
  STOKER_RETURN_IF_ERROR(CheckGpusDiffer(*ids));
  return AbortUnlessOk(world, ConnectNccl(world, std::move(user)));
}

}  // namespace stoker::internal::gpu
