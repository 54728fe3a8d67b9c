#include "collectives/store/rendezvous.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "collectives/engine/settings.h"
#include "collectives/store/job_key.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"

namespace stoker::internal {
namespace {

constexpr char kLoopbackHost[] = "127.0.0.1";
constexpr char kNoteName[] = "stoker-rendezvous";
constexpr size_t kLongestNote = 512;

bool ParsePort(std::string_view text, int& port) {
  return absl::SimpleAtoi(ToAbsl(text), &port) && port >= 1 && port <= 65535;
}

// Returns a folder that only this user can enter, so that no other user can
// pose as rank 0.
absl::StatusOr<std::string> PrivateFolder() {
  std::string folder =
      Cat(LookUpVariable("TMPDIR").value_or("/tmp"), "/stoker-", geteuid());
  struct stat facts = {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &facts) != 0) {
    const int error = errno;
    return SystemError(error, "cannot make the folder " + Quoted(folder));
  }
  if (!S_ISDIR(facts.st_mode) || facts.st_uid != geteuid() ||
      (facts.st_mode & 077) != 0) {
    return FailedPrecondition(Quoted(folder),
                              " is not a private folder of this user: remove "
                              "it, or set STOKER_RENDEZVOUS");
  }
  return folder;
}

}  // namespace

absl::StatusOr<Rendezvous> Rendezvous::Parse(const ProcessRank& place) {
  Rendezvous rendezvous;
  rendezvous.description_ = place.rendezvous;
  rendezvous.own_address_ = place.address;
  const std::string_view text = place.rendezvous;

  if (text.empty() && !(place.job_token.empty() && place.job_id.empty())) {
    STOKER_ASSIGN_OR_RETURN(const std::string folder, PrivateFolder());
    rendezvous.description_ = "file:" + folder;
    // Messages show this name, so it must tell nothing of the token.
    const std::string job =
        JobKey(place.job_token).For("note", place.job_id).Sign("");
    rendezvous.note_path_ =
        Cat(folder, "/", kNoteName, "-", absl::Hex(HashBytes(job)));
    return rendezvous;
  }
  if (text.starts_with("file:") && text != "file:") {
    rendezvous.note_path_ = Cat(text.substr(5), "/", kNoteName);
    return rendezvous;
  }
  const size_t colon = text.rfind(':');
  if (text.starts_with("tcp:") && colon > 3 &&
      ParsePort(text.substr(colon + 1), rendezvous.port_)) {
    std::string_view host = text.substr(4, colon - 4);
    if (host.starts_with('[') && host.ends_with(']')) {
      host = host.substr(1, host.size() - 2);
    }
    rendezvous.host_ = host.empty() ? kLoopbackHost : host;
    return rendezvous;
  }
  return InvalidArgument("the rendezvous is ", Quoted(text),
                         ", not file:FOLDER or tcp:HOST:PORT");
}

absl::StatusOr<PrivateSocket> Rendezvous::Listen(uint64_t nonce) const {
  std::string host = own_address_.empty() ? host_ : own_address_;
  if (host.empty()) host = kLoopbackHost;
  STOKER_ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                          Endpoint::Resolve(host, port_));
  absl::StatusOr<PrivateSocket> listener;
  for (const Endpoint& endpoint : endpoints) {
    listener = endpoint.Listen();
    if (listener.ok()) break;
  }
  if (!listener.ok() || note_path_.empty()) return listener;

  const Endpoint own = Endpoint::LocalEndOf(listener->get());
  if (own.is_wildcard()) {
    return InvalidArgument("the other ranks cannot find rank 0 at ", own.host(),
                           ": name one address or interface");
  }
  std::error_code ignored;  // Writing the note says what is wrong.
  std::filesystem::create_directories(
      std::filesystem::path(note_path_).parent_path(), ignored);
  STOKER_RETURN_IF_ERROR(WriteFileAtomically(
      note_path_, Cat(own.host(), " ", own.port(), " ", nonce, "\n")));
  return listener;
}

void Rendezvous::Withdraw() const {
  if (!note_path_.empty()) unlink(note_path_.c_str());
}

absl::StatusOr<Rendezvous::StoreLocation> Rendezvous::Locate() const {
  StoreLocation location;
  if (note_path_.empty()) {
    STOKER_ASSIGN_OR_RETURN(location.endpoints,
                            Endpoint::Resolve(host_, port_));
    // A host's own name often stands for loopback there, while rank 0 listens
    // at the address that the host's ranks were given.
    if (location.endpoints[0].is_loopback() && !own_address_.empty()) {
      STOKER_ASSIGN_OR_RETURN(const std::vector<Endpoint> own,
                              Endpoint::Resolve(own_address_, port_));
      for (const Endpoint& endpoint : own) {
        if (!endpoint.is_wildcard()) location.endpoints.push_back(endpoint);
      }
    }
    return location;
  }

  STOKER_ASSIGN_OR_RETURN(
      const FileDescriptor note,
      OpenRegularFile(note_path_, O_RDONLY, "cannot read its address"));
  std::array<char, kLongestNote> bytes = {};
  const ssize_t length = read(note.get(), bytes.data(), bytes.size());
  const std::vector<std::string> words = absl::StrSplit(
      absl::string_view(bytes.data(), length < 0 ? 0 : length), ' ');
  int port = 0;
  // Further words are allowed, since another release may add some. Its greeting
  // then shows that it is another release.
  if (words.size() < 3 || !ParsePort(words[1], port) ||
      !absl::SimpleAtoi(words[2], &location.nonce) || location.nonce == 0) {
    return absl::DataLossError(Quoted(note_path_) + " holds no address");
  }
  STOKER_ASSIGN_OR_RETURN(location.endpoints,
                          Endpoint::Resolve(words[0], port));
  return location;
}

}  // namespace stoker::internal
