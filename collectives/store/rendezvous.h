// How ranks find rank 0's store: at a known port, or through a note that rank 0
// leaves in a folder. Either way, all else then goes through the store.

#ifndef STOKER_COLLECTIVES_STORE_RENDEZVOUS_H_
#define STOKER_COLLECTIVES_STORE_RENDEZVOUS_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "collectives/store/socket.h"
#include "stoker/communicator.h"

namespace stoker::internal {

class Rendezvous {
 public:
  struct StoreLocation {
    std::vector<Endpoint> endpoints;
    // A random number that tells the store apart from whatever has taken the
    // port of a killed run. It is 0 where the port was agreed beforehand.
    uint64_t nonce = 0;
  };

  static absl::StatusOr<Rendezvous> Parse(const ProcessRank& place);

  // Rank 0 calls this to open the store's port. If the rendezvous is a folder,
  // it leaves a note there until Withdraw.
  absl::StatusOr<PrivateSocket> Listen(uint64_t nonce) const;
  void Withdraw() const;

  // The other ranks call this to find the store. After an error they try again,
  // since rank 0 may not have started yet.
  absl::StatusOr<StoreLocation> Locate() const;

  const std::string& description() const { return description_; }

 private:
  Rendezvous() = default;

  std::string description_;
  std::string own_address_;
  std::string note_path_;  // Empty if there is a host and a port instead.
  std::string host_;
  int port_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_RENDEZVOUS_H_
