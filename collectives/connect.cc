// Sets up one rank of a job of processes: meets the others at rank 0's store,
// and then connects Gloo to each of them.

#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "collectives/engine/engine.h"
#include "collectives/gloo/gloo_mesh.h"
#include "collectives/gloo/gloo_transport.h"
#include "collectives/launch/notes.h"
#include "collectives/store/store_channel.h"
#include "stoker/communicator.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker {
namespace internal {
namespace {

// Gloo's timeout is this much longer than the engine's, whose report says more.
constexpr absl::Duration kGlooTimeoutMargin = absl::Seconds(5);

absl::Status CheckPlace(const ProcessRank& place) {
  if (place.size < 1 || place.size > kMaxRanks) {
    return InvalidArgument("a communicator has 1 to ", kMaxRanks,
                           " ranks, not ", place.size);
  }
  if (place.rank < 0 || place.rank >= place.size) {
    return InvalidArgument("there is no rank ", place.rank, " among ",
                           place.size);
  }
  if (place.local_size == 0 || place.local_size > place.size ||
      place.local_rank >=
          (place.local_size > 0 ? place.local_size : place.size)) {
    return InvalidArgument("local rank ", place.local_rank, " of ",
                           place.local_size, " does not fit a job of ",
                           place.size, " ranks");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<GlooMesh>> ListenForMesh(
    const ProcessRank& place, const CollectiveSettings& settings,
    const StoreChannel& channel) {
  std::string host = channel.own_address();
  if (place.rank != 0 && !place.address.empty()) {
    STOKER_ASSIGN_OR_RETURN(const std::vector<Endpoint> own,
                            Endpoint::Resolve(place.address, 0));
    if (!own[0].is_wildcard()) host = own[0].host();
  }
  return GlooMesh::Create(place.rank, place.size, host,
                          settings.timeout + kGlooTimeoutMargin);
}

// Connects on another thread, so that this one can watch the wait and end it.
absl::Status ConnectMesh(GlooMesh& mesh, StoreChannel& channel,
                         StartWatch& watch) {
  const RankPlace& place = channel.place();
  for (int other = 0; other < place.size; ++other) {
    if (other != place.rank) channel.SendTo(other, mesh.AddressFor(other));
  }
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> addresses,
                          channel.Collect(watch, "to give an address"));
  absl::Status failure;
  const auto connect = [&] {
    for (int other = 0; other < place.size; ++other) {
      if (other == place.rank) continue;
      const absl::Status status = mesh.Connect(other, addresses[other]);
      if (status.ok()) continue;
      failure = channel.End(
          Annotate(status,
                   Cat("rank ", place.rank, " cannot connect to rank ", other)),
          EndCause::FailureOf(place.rank));
      return;
    }
    channel.Send("connected");
  };
  STOKER_ASSIGN_OR_RETURN(std::thread thread,
                          StartThread("gloo connect", connect));
  const absl::Status all_connected =
      channel.Collect(watch, "to connect").status();
  if (!all_connected.ok()) mesh.Close();
  thread.join();
  return all_connected.ok() ? failure : all_connected;
}

}  // namespace
}  // namespace internal

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Connect(
    const ProcessRank& place, const CommunicatorOptions& options) {
  STOKER_RETURN_IF_ERROR(internal::CheckPlace(place));
  if (place.size == 1) return Create(options);
  STOKER_ASSIGN_OR_RETURN(auto settings,
                          internal::CollectiveSettings::Resolve(options));
  settings.on_second_hand_failure =
      internal::SecondHandFailureNoter(internal::LookUpVariable);
  internal::StartWatch watch(place.rank, settings, options.cancelled);
  STOKER_ASSIGN_OR_RETURN(auto channel,
                          internal::StoreChannel::Open(place, settings, watch));

  // Gloo's ports accept any caller, so they open only once all ranks have
  // arrived.
  auto mesh = internal::ListenForMesh(place, settings, *channel);
  if (!mesh.ok()) {
    return channel->End(
        internal::Annotate(mesh.status(), internal::Cat("rank ", place.rank,
                                                        " cannot start Gloo")),
        internal::EndCause::FailureOf(place.rank));
  }
  if (const absl::Status status =
          internal::ConnectMesh(**mesh, *channel, watch);
      !status.ok()) {
    return channel->End(status, internal::EndCause::Unattributed());
  }

  internal::RankPlace found = channel->place();
  if (place.local_size > 0) found.local_size = place.local_size;
  if (place.local_rank >= 0) found.local_rank = place.local_rank;
  return internal::CollectiveEngine::Start(
      found, settings, std::move(channel),
      internal::MakeGlooTransport(*std::move(mesh), place.rank, place.size,
                                  settings.context));
}

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::FromEnvironment(
    const CommunicatorOptions& options) {
  STOKER_ASSIGN_OR_RETURN(const ProcessRank place,
                          ProcessRank::FromEnvironment());
  return Connect(place, options);
}

}  // namespace stoker
