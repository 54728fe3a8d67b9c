// How ranks talk about operations. The tensors go through a Transport.

#ifndef STOKER_COLLECTIVES_TRANSPORT_CHANNEL_H_
#define STOKER_COLLECTIVES_TRANSPORT_CHANNEL_H_

#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "collectives/transport/end_cause.h"

namespace stoker::internal {

// The most ranks in a group.
inline constexpr int kMaxRanks = 4096;

struct RankPlace {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  int num_cores = 1;
};

// Carries one rank's messages to all the other ranks, and the news that the
// group has ended. Safe for several threads.
class Channel {
 public:
  // A listener may be called from any thread, and must not call the channel.
  class Listener {
   public:
    // Each sender's messages come in the order in which it sent them.
    virtual void OnMessage(int sender, std::string_view message) = 0;
    // The group has ended, and `reason` carries the EndCause. May be called
    // more than once.
    virtual void OnEnd(const absl::Status& reason) = 0;

   protected:
    ~Listener() = default;
  };

  virtual ~Channel() = default;

  // Replaces the listener, which first hears what came while there was none.
  // On return the old listener is no longer in use. `listener` may be null.
  virtual void Listen(Listener* listener) = 0;
  // Sends to all other ranks, without waiting for them.
  virtual void Send(std::string_view message) = 0;
  // Ends the group for all ranks, without waiting for them. Returns the reason
  // in force, with its cause. That is an earlier one if the group had ended.
  virtual absl::Status End(const absl::Status& reason, EndCause cause) = 0;
  // Call it after End. It delivers what is unsent, and releases threads and
  // sockets.
  virtual void Close() {}
  // Returns a line, led by a newline, for each rank whose heartbeats have
  // stopped.
  virtual std::string DescribeSilence() const { return {}; }
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_TRANSPORT_CHANNEL_H_
