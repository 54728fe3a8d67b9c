// Making and passing on errors, for all modules.

#ifndef STOKER_WORKSPACE_BASE_ERRORS_H_
#define STOKER_WORKSPACE_BASE_ERRORS_H_

#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "workspace/base/text.h"

#define STOKER_RETURN_IF_ERROR(expr)                                \
  do {                                                              \
    if (::absl::Status stoker_status = (expr); !stoker_status.ok()) \
      return stoker_status;                                         \
  } while (false)

#define STOKER_ASSIGN_OR_RETURN(target, expr)                               \
  STOKER_ASSIGN_OR_RETURN_AS(STOKER_JOIN(stoker_result_, __LINE__), target, \
                             expr)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define STOKER_ASSIGN_OR_RETURN_AS(result, target, expr) \
  auto result = (expr);                                  \
  if (!result.ok()) return std::move(result).status();   \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define STOKER_JOIN(left, right) STOKER_JOIN_EXPANDED(left, right)
#define STOKER_JOIN_EXPANDED(left, right) left##right

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

template <typename... Pieces>
absl::Status InvalidArgument(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Cat(pieces...));
}

template <typename... Pieces>
absl::Status FailedPrecondition(const Pieces&... pieces) {
  return absl::FailedPreconditionError(Cat(pieces...));
}

// Returns an error such as "`what`: No such file or directory", with a code
// that fits `error_number`.
absl::Status SystemError(int error_number, std::string_view what);

// Puts "`place`: " before the message, and keeps the code and the payloads. OK
// stays OK.
absl::Status Annotate(const absl::Status& status, std::string_view place);

// These make the statuses that IsEndOfEpoch and its siblings in stoker/status.h
// recognise. Each carries a payload, called its mark.
absl::Status EndOfEpochStatus(std::string_view message);
absl::Status EndOfDataStatus(std::string_view message);
absl::Status TimeoutStatus(std::string_view message);
absl::Status StoppedStatus(std::string_view message);

// Returns `status` without those four marks, so that it is a plain error.
absl::Status WithoutMarks(absl::Status status);

// The exception being handled, as an error. Call it in a catch block only.
absl::Status CurrentExceptionStatus();

// Calls users' code that returns a Status, and turns what it throws into one.
template <typename Function>
absl::Status CallCatching(Function&& function) {
  try {
    return std::forward<Function>(function)();
  } catch (...) {
    return CurrentExceptionStatus();
  }
}

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_ERRORS_H_
