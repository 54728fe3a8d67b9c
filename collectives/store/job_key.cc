#include "collectives/store/job_key.h"

#include <fcntl.h>
#include <pwd.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "collectives/engine/settings.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"
#include "workspace/base/varint.h"

namespace stoker::internal {
namespace {

constexpr size_t kChallengeBytes = 16;
constexpr size_t kProofBytes = crypto_auth_hmacsha256_BYTES;
constexpr size_t kLongestTokenFile = 4096;

// libsodium asks for this before any other call. It fails only if it cannot
// lock a mutex.
void StartSodium() { [[maybe_unused]] static const int result = sodium_init(); }

const unsigned char* UnsignedBytesOf(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

absl::StatusOr<std::string> HomeFolder() {
  if (const auto home = LookUpVariable("HOME")) return *home;
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 16384> texts = {};
  getpwuid_r(geteuid(), &entry, texts.data(), texts.size(), &found);
  if (found == nullptr) return FailedPrecondition("HOME is not set");
  return found->pw_dir;
}

// The file gets its name only when it is whole, and never replaces another.
absl::Status MakeTokenFile(const std::string& path) {
  const std::string what = "cannot make " + Quoted(path);
  std::string draft = path + ".XXXXXX";
  const FileDescriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file.is_open()) return SystemError(errno, what);
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  if (const int error = WriteFully(file.get(), 0, RandomJobToken() + "\n")) {
    return SystemError(error, what);
  }
  if (fsync(file.get()) != 0) return SystemError(errno, what);
  // NFS has only the first way, and some other file systems only the second.
  if (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST ||
      renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(),
                RENAME_NOREPLACE) == 0 ||
      errno == EEXIST) {
    return absl::OkStatus();
  }
  return SystemError(errno, what);
}

absl::StatusOr<std::string> ReadTokenFile(const std::string& path) {
  const std::string what = "cannot read " + Quoted(path);
  STOKER_ASSIGN_OR_RETURN(const FileDescriptor file,
                          OpenRegularFile(path, O_RDONLY, what));
  struct stat facts = {};
  if (fstat(file.get(), &facts) != 0) return SystemError(errno, what);
  if (facts.st_uid != geteuid() || (facts.st_mode & 077) != 0) {
    return FailedPrecondition(
        "other users can read or change ", Quoted(path),
        "; remove it, and a private one with a new token is made");
  }
  std::string token(kLongestTokenFile, '\0');
  const ssize_t length = read(file.get(), token.data(), token.size());
  if (length < 0) return SystemError(errno, what);
  token.resize(length);
  absl::StripAsciiWhitespace(&token);
  if (token.empty()) {
    return FailedPrecondition(Quoted(path),
                              " is empty; remove it, and a new one is made");
  }
  return token;
}

}  // namespace

std::string RandomChallenge() {
  StartSodium();
  std::string bytes(kChallengeBytes, '\0');
  randombytes_buf(bytes.data(), bytes.size());
  return bytes;
}

std::string RandomJobToken() {
  return absl::BytesToHexString(RandomChallenge());
}

absl::StatusOr<std::string> UsersJobToken() {
  STOKER_ASSIGN_OR_RETURN(const std::string home, HomeFolder());
  const std::string path = home + "/.stoker-job-token";
  if (access(path.c_str(), F_OK) != 0) {
    STOKER_RETURN_IF_ERROR(MakeTokenFile(path));
  }
  return ReadTokenFile(path);
}

absl::StatusOr<JobKey> JobKey::Of(const ProcessRank& place, bool needs_secret) {
  if (!place.job_token.empty()) return JobKey(place.job_token);
  const absl::StatusOr<std::string> token =
      needs_secret ? UsersJobToken() : std::string();
  STOKER_RETURN_IF_ERROR(Annotate(
      token.status(),
      "beyond loopback, ranks need STOKER_JOB_TOKEN or a file with a token"));
  return JobKey(*token).For("job", place.job_id);
}

JobKey JobKey::For(std::string_view purpose, std::string_view challenge) const {
  std::string message;
  VarintWriter(message).Text(purpose).Text(challenge);
  return JobKey(ProofOf(message));
}

std::string JobKey::Sign(std::string_view message) const {
  return Cat(message, ProofOf(message));
}

std::optional<std::string_view> JobKey::Verify(std::string_view frame) const {
  if (frame.size() < kProofBytes) return std::nullopt;
  const std::string_view message = frame.substr(0, frame.size() - kProofBytes);
  // This takes the same time wherever the proofs differ.
  if (sodium_memcmp(ProofOf(message).data(), frame.data() + message.size(),
                    kProofBytes) != 0) {
    return std::nullopt;
  }
  return message;
}

std::string JobKey::ProofOf(std::string_view message) const {
  StartSodium();
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, UnsignedBytesOf(bytes_), bytes_.size());
  crypto_auth_hmacsha256_update(&state, UnsignedBytesOf(message),
                                message.size());
  std::array<unsigned char, kProofBytes> proof = {};
  crypto_auth_hmacsha256_final(&state, proof.data());
  return {proof.begin(), proof.end()};
}

}  // namespace stoker::internal
