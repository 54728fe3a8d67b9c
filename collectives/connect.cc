// Sets up one rank of a job of processes: meets the others at rank 0's store,
// and then connects Gloo to each of them.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "collectives/engine/engine.h"
#include "collectives/gloo/gloo_mesh.h"
#include "collectives/gloo/gloo_transport.h"
#include "collectives/launch/notes.h"
#include "collectives/store/peer_connections.h"
#include "collectives/store/store_channel.h"
#include "stoker/communicator.h"
#include "workspace/base/cores.h"
#include "workspace/base/errors.h"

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

absl::StatusOr<std::unique_ptr<GlooMesh>> ConnectMesh(
    const ProcessRank& place, const CollectiveSettings& settings,
    StoreChannel& channel, StartWatch& watch) {
  std::string host = channel.own_address();
  if (place.rank != 0 && !place.address.empty()) {
    STOKER_ASSIGN_OR_RETURN(const std::vector<Endpoint> own,
                            Endpoint::Resolve(place.address, 0));
    if (!own[0].is_wildcard()) host = own[0].host();
  }
  STOKER_ASSIGN_OR_RETURN(std::vector<PrivateSocket> connections,
                          ConnectToPeers(channel, host, watch));
  return GlooMesh::Create(place.rank, std::move(connections),
                          settings.timeout + kGlooTimeoutMargin);
}

// The ranks tell each other their hosts and cores, and this returns the share
// of the rank. No rank gets past it before all have connected.
absl::StatusOr<int> ShareCores(StoreChannel& channel, StartWatch& watch) {
  const std::string host = StoreChannel::HostName();
  const CoreAllowance own = CoreAllowance::Own();
  std::string message;
  VarintWriter writer(message);
  writer.Text(host).Number(own.cgroup);
  for (const int core : own.affinity) writer.Number(core);
  channel.Send(message);

  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> messages,
                          channel.Collect(watch, "to connect"));
  std::vector<CoreAllowance> on_host = {own};
  for (const std::string& text : messages) {
    VarintReader fields(text);
    if (text.empty() || fields.Text() != host) continue;
    CoreAllowance& other = on_host.emplace_back();
    other.cgroup = fields.Number();
    while (!fields.empty()) other.affinity.push_back(fields.Int());
  }
  return own.ShareAmong(on_host);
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

  auto mesh = internal::ConnectMesh(place, settings, *channel, watch);
  if (!mesh.ok()) {
    return channel->End(
        internal::Annotate(mesh.status(), internal::Cat("rank ", place.rank,
                                                        " cannot start Gloo")),
        internal::EndCause::FailureOf(place.rank));
  }

  internal::RankPlace found = channel->place();
  STOKER_ASSIGN_OR_RETURN(found.num_cores,
                          internal::ShareCores(*channel, watch));
  if (place.local_size > 0) found.local_size = place.local_size;
  if (place.local_rank >= 0) found.local_rank = place.local_rank;
  return internal::CollectiveEngine::Start(
      found, settings,
      std::make_shared<internal::NegotiationBoard>(place.rank, 1, place.size,
                                                   settings),
      std::move(channel),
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
