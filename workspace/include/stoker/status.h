// Errors are absl::Status. The few calls that cannot return one throw Error,
// and say so. The common ones have a form that does not throw.

#ifndef STOKER_STATUS_H_
#define STOKER_STATUS_H_

#include <stdexcept>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace stoker {
#pragma GCC visibility push(default)

// what() is the status's message.
class Error : public std::runtime_error {
 public:
  explicit Error(absl::Status status);
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw Error(result.status());
  return *std::move(result);
}

// The ways in which a wait for a batch ends without one, errors apart. They are
// marks on the status, not codes, so no fetcher's error can pass for one.
bool IsEndOfEpoch(const absl::Status& status);  // More epochs may follow.
bool IsEndOfData(const absl::Status& status);   // Nothing follows.
bool IsTimeout(const absl::Status& status);     // The caller may wait again.
bool IsStopped(const absl::Status& status);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_STATUS_H_
