// Where the messages of a cycle are heard, once for all ranks of a process.

#ifndef STOKER_COLLECTIVES_ENGINE_BOARD_H_
#define STOKER_COLLECTIVES_ENGINE_BOARD_H_

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "collectives/engine/negotiator.h"
#include "collectives/engine/settings.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// Feeds a Negotiator. Its members are either one rank that is a process, or all
// ranks of a group of threads. So among threads each message is heard only
// once, and a cycle's cost is linear in the ranks.
//
// A cycle concludes with its last message, and the next one starts when all
// members have finished with the conclusion. Messages that come in between are
// kept until then.
//
// Safe for several threads. It calls no engine, so one may hold its own mutex.
class NegotiationBoard {
 public:
  struct alignas(8) State {
    friend bool operator==(const State&, const State&) = default;

    uint32_t cycle = 0;
    bool begun = false;  // Some rank has been heard.
    bool has_leaver = false;
    bool concluded = false;
    bool failed = false;  // A message has broken the protocol.
  };

  struct ProtocolError {
    absl::Status status;
    int sender = 0;
  };

  // The members are that many ranks from `first_rank` on, of `size` in all.
  NegotiationBoard(int first_rank, int members, int size,
                   const CollectiveSettings& settings);

  bool is_shared() const { return members_ > 1; }
  State state() const { return state_.load(std::memory_order_acquire); }

  // Takes the message of a rank that is no member.
  void Post(int sender, std::string_view message);
  // These two return whether the other members must look at the state.
  bool ComposeAndPost(int member,
                      std::span<CollectiveOperation* const> operations,
                      bool leaving, std::string& message);
  // Says that a member is done with the conclusion.
  bool Finish();

  // A member may use it from when it sees the state `concluded` until it calls
  // Finish. It does not change meanwhile, so that needs no lock.
  const Negotiator::Conclusion& conclusion() const
      ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return negotiator_.conclusion();
  }
  // The first message that broke the protocol.
  ProtocolError protocol_error() const;

  std::string DescribeWaits() const;
  // The ranks whose message for `cycle` has not come.
  std::vector<int> Unheard(uint32_t cycle) const;

 private:
  // A message that came before its cycle. The string keeps its capacity.
  struct EarlyMessage {
    bool present = false;
    std::string bytes;
  };

  // Calls `change`, publishes the state, and returns whether that is new.
  template <typename Change>
  bool Update(const Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Take(int sender, std::string_view message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int first_rank_;
  const int members_;
  const int size_;

  mutable Mutex mutex_;
  Negotiator negotiator_ ABSL_GUARDED_BY(mutex_);
  std::vector<EarlyMessage> early_ ABSL_GUARDED_BY(mutex_);  // By sender.
  ProtocolError protocol_error_ ABSL_GUARDED_BY(mutex_);
  uint32_t cycle_ ABSL_GUARDED_BY(mutex_) = 0;
  int finished_ ABSL_GUARDED_BY(mutex_) = 0;
  // A lack of memory has left a change half done. The member that met it ends
  // the group, and until then the others leave the negotiator alone.
  bool torn_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<State> state_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_BOARD_H_
