// How ranks prove to each other that they know their job's token, without
// sending it.

#ifndef STOKER_COLLECTIVES_STORE_JOB_KEY_H_
#define STOKER_COLLECTIVES_STORE_JOB_KEY_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "stoker/communicator.h"

namespace stoker::internal {

// Returns bytes that nobody can foresee.
std::string RandomChallenge();
// The same in hexadecimal digits.
std::string RandomJobToken();

// Returns the token in a private file of the user's home folder, which it makes
// if there is none. Processes that race to make it all get the same token.
absl::StatusOr<std::string> UsersJobToken();

// A key for HMAC-SHA-256.
class JobKey {
 public:
  // A rank's own token is its key. Without one, the key is made from the job's
  // id and, if it `needs_secret`, from the user's token.
  static absl::StatusOr<JobKey> Of(const ProcessRank& place, bool needs_secret);

  explicit JobKey(std::string bytes) : bytes_(std::move(bytes)) {}

  // Returns a key that serves only for `purpose` and for this challenge, so a
  // proof cannot be used again, or be sent back to its maker.
  JobKey For(std::string_view purpose, std::string_view challenge) const;

  // Returns `message` with a proof at its end.
  std::string Sign(std::string_view message) const;
  // Returns the message in `frame`, or nothing if its proof is wrong.
  std::optional<std::string_view> Verify(std::string_view frame) const;

 private:
  std::string ProofOf(std::string_view message) const;

  std::string bytes_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_JOB_KEY_H_
