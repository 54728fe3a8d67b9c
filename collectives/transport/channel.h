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
};

// One rank's line to all the others. Safe for several threads.
class Channel {
 public:
  // Called from any thread. It must not call the channel.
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
  // On return the old one is no longer in use. May be null.
  virtual void Listen(Listener* listener) = 0;
  // To all other ranks, without waiting for them.
  virtual void Send(std::string_view message) = 0;
  // Ends the group for all ranks, without waiting for them. Returns the reason
  // in force, with its cause. That is an earlier one if the group had ended.
  virtual absl::Status End(const absl::Status& reason, EndCause cause) = 0;
  // After End: delivers what is unsent, and lets go of threads and sockets.
  virtual void Close() {}
  // A line, led by a newline, for ranks that have stopped giving signs of life.
  virtual std::string DescribeSilence() const { return {}; }
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_TRANSPORT_CHANNEL_H_
