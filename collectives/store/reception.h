// A port at which ranks are expected, and which anyone may reach.

#ifndef STOKER_COLLECTIVES_STORE_RECEPTION_H_
#define STOKER_COLLECTIVES_STORE_RECEPTION_H_

#include <poll.h>

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "collectives/store/socket.h"

namespace stoker::internal {

// Keeps each connection until its first frame has come. Strangers take a
// bounded amount of memory, and hold up no rank. For one thread at a time.
class Reception {
 public:
  struct Applicant {
    FrameSocket socket;
    std::string challenge;  // The one that it was sent, if any.
  };

  Reception(PrivateSocket listener, int ranks)
      : listener_(std::move(listener)), ranks_(ranks) {}

  Endpoint endpoint() const { return Endpoint::LocalEndOf(listener_.get()); }
  void AddPollEntries(std::vector<pollfd>& entries) const;

  // Returns a new applicant, or null. It takes one connection at a time, so
  // that a flood of them cannot keep the caller from its other work.
  absl::StatusOr<Applicant*> Accept();
  // Calls `answer` for each applicant whose frame has come, and then drops it.
  // `answer` takes the socket of one that it admits.
  void Hear(absl::FunctionRef<void(Applicant&, std::string_view frame)> answer);

 private:
  const PrivateSocket listener_;
  const size_t ranks_;
  std::list<Applicant> applicants_;  // Oldest first.
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_RECEPTION_H_
