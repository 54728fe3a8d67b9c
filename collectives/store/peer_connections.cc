#include "collectives/store/peer_connections.h"

#include <optional>
#include <utility>

#include "collectives/engine/request.h"
#include "collectives/store/reception.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Each rank announces its address and a challenge through the store, and then
// calls the ranks below its own. The caller sends its rank and its proof, and
// the rank that is called answers with a proof of its own.
class PeerConnector {
 public:
  explicit PeerConnector(StoreChannel& channel)
      : channel_(channel),
        rank_(channel.place().rank),
        peers_(channel.place().size) {}

  absl::Status Connect(const std::string& host, StartWatch& watch) {
    STOKER_RETURN_IF_ERROR(Annotate(Announce(host), Cat("rank ", rank_)));
    STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> announcements,
                            channel_.Collect(watch, "to give an address"));
    for (int other = 0; other < std::ssize(peers_); ++other) {
      if (other == rank_) continue;
      STOKER_RETURN_IF_ERROR(About(other, Meet(other, announcements[other])));
    }
    for (;;) {
      STOKER_RETURN_IF_ERROR(TakeFrames());
      std::vector<int> missing;
      std::vector<pollfd> entries;
      for (int other = 0; other < std::ssize(peers_); ++other) {
        if (other == rank_ || peers_[other].proved) continue;
        missing.push_back(other);
        if (other < rank_) entries.push_back(peers_[other].socket.poll_entry());
      }
      if (missing.empty()) return absl::OkStatus();
      STOKER_RETURN_IF_ERROR(channel_.status());
      if (const absl::Status status =
              watch.Check(DescribeRanks(missing) + " to connect");
          !status.ok()) {
        return channel_.End(status, EndCause::Unattributed());
      }
      reception_->AddPollEntries(entries);
      PollFor(entries, StartWatch::kPeriod);
    }
  }

  std::vector<PrivateSocket> TakeSockets() {
    std::vector<PrivateSocket> sockets;
    sockets.reserve(peers_.size());
    for (Peer& peer : peers_) sockets.push_back(peer.socket.Release());
    return sockets;
  }

 private:
  struct Peer {
    std::string challenge;
    FrameSocket socket;
    bool proved = false;
  };

  absl::Status About(int other, const absl::Status& status) const {
    if (status.ok()) return status;
    return Annotate(status,
                    Cat("rank ", rank_, " cannot connect to rank ", other));
  }

  JobKey KeyFor(int sender, int receiver) const {
    return PeerKey(channel_.key(), peers_[sender].challenge,
                   peers_[receiver].challenge);
  }

  void SendProofTo(int other) {
    std::string message;
    VarintWriter(message).Number(rank_);
    peers_[other].socket.Send(KeyFor(rank_, other).Sign(message));
  }

  absl::Status Announce(const std::string& host) {
    STOKER_ASSIGN_OR_RETURN(const auto endpoints, Endpoint::Resolve(host, 0));
    STOKER_ASSIGN_OR_RETURN(PrivateSocket listener, endpoints[0].Listen());
    const Endpoint own =
        reception_.emplace(std::move(listener), peers_.size()).endpoint();
    peers_[rank_].challenge = RandomChallenge();
    std::string announcement;
    VarintWriter(announcement)
        .Text(own.host())
        .Number(own.port())
        .Text(peers_[rank_].challenge);
    channel_.Send(announcement);
    return absl::OkStatus();
  }

  absl::Status Meet(int other, std::string_view announcement) {
    VarintReader fields(announcement);
    const std::string host(fields.Text());
    const int port = fields.Int(65535);
    peers_[other].challenge = fields.Text();
    if (!fields.finished()) {
      return absl::DataLossError("its address makes no sense");
    }
    if (other > rank_) return absl::OkStatus();
    STOKER_ASSIGN_OR_RETURN(const auto found, Endpoint::Resolve(host, port));
    STOKER_ASSIGN_OR_RETURN(PrivateSocket socket, found[0].Dial());
    peers_[other].socket = {std::move(socket), kLongestApplicantFrame};
    SendProofTo(other);
    return absl::OkStatus();
  }

  absl::Status TakeFrames() {
    STOKER_RETURN_IF_ERROR(
        Annotate(reception_->Accept().status(), Cat("rank ", rank_)));
    reception_->Hear([&](Reception::Applicant& caller, std::string_view frame) {
      const int other = VarintReader(frame).Int(std::ssize(peers_) - 1);
      if (other <= rank_ || peers_[other].proved ||
          !KeyFor(other, rank_).Verify(frame)) {
        return;
      }
      peers_[other].socket = std::move(caller.socket);
      peers_[other].proved = true;
      SendProofTo(other);
    });
    for (int other = 0; other < rank_; ++other) {
      STOKER_RETURN_IF_ERROR(About(other, TakeAnswer(other)));
    }
    return absl::OkStatus();
  }

  absl::Status TakeAnswer(int other) {
    Peer& peer = peers_[other];
    if (peer.proved) return absl::OkStatus();
    peer.socket.Flush();
    STOKER_ASSIGN_OR_RETURN(const auto frame, peer.socket.Receive());
    if (!frame) return absl::OkStatus();
    peer.proved = KeyFor(other, rank_).Verify(*frame).has_value();
    return peer.proved ? absl::OkStatus()
                       : absl::UnauthenticatedError(
                             "what answers does not know the job's token");
  }

  StoreChannel& channel_;
  const int rank_;
  std::vector<Peer> peers_;  // By rank.
  std::optional<Reception> reception_;
};

}  // namespace

absl::StatusOr<std::vector<PrivateSocket>> ConnectToPeers(
    StoreChannel& channel, const std::string& host, StartWatch& watch) {
  PeerConnector connector(channel);
  const absl::Status status = connector.Connect(host, watch);
  if (status.ok()) return connector.TakeSockets();
  // The others hear the cause before the connector's sockets close.
  return channel.End(status, EndCause::FailureOf(channel.place().rank));
}

}  // namespace stoker::internal
