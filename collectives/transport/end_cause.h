// Why a group of ranks has ended, in a form that code can act on. The cause is
// a payload of the status that ends the group, so it survives Annotate, and no
// wording of a message can imitate it.

#ifndef STOKER_COLLECTIVES_TRANSPORT_END_CAUSE_H_
#define STOKER_COLLECTIVES_TRANSPORT_END_CAUSE_H_

#include <cstdint>
#include <optional>

#include <absl/status/status.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

struct EndCause {
  enum class Kind : uint8_t {
    kFailure,  // An abort, a timeout or any other error.
    kLeave,    // A rank has closed its communicator, with nothing gone wrong.
    kLoss,     // A rank has died, is frozen or is cut off.
  };
  static constexpr int kNoRank = -1;

  static EndCause FailureOf(int rank) { return {Kind::kFailure, rank}; }
  static EndCause LeaveOf(int rank) { return {Kind::kLeave, rank}; }
  static EndCause LossOf(int rank) { return {Kind::kLoss, rank}; }
  // For a timeout or a failed transfer, which any rank may have caused.
  static EndCause Unattributed() { return {}; }

  bool operator==(const EndCause&) const = default;

  Kind kind = Kind::kFailure;
  int rank = kNoRank;  // The rank that is responsible.
};

// Returns `reason` with `cause` in place of any cause that it had. If there is
// no memory for that, returns `reason` as it is.
absl::Status WithEndCause(const absl::Status& reason, EndCause cause);

// Returns nothing unless `status` stems from the end of a group.
std::optional<EndCause> EndCauseOf(const absl::Status& status);

// Whether `status` stems from an end of this kind.
bool IsEndBy(EndCause::Kind kind, const absl::Status& status);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_TRANSPORT_END_CAUSE_H_
