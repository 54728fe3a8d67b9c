#include "cli/output.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <absl/strings/match.h>

#include "data_workers/readers/storage/remote/secrets.h"
#include "workspace/base/errors.h"
#include "workspace/base/printable.h"
#include "workspace/base/text.h"

namespace stoker::cli {
namespace {

constexpr char kExitStatusPayload[] = "stoker/exit_status";

// Returns 0, or the error's number.
int WriteToStream(int stream, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(stream, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Another program made it non-blocking.
      pollfd writable = {.fd = stream, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

// Returns the "USER:PASSWORD@" and the "?QUERY" of each URL within `words`,
// both as they were typed and as Quoted shows them. Options split their values
// at some marks and quote the pieces, so what follows each mark is there too,
// after a quotation mark.
std::vector<std::string> SecretsInWords(std::span<const std::string> words) {
  std::vector<std::string> secrets;
  for (const std::string_view word : words) {
    for (size_t mark = word.find("://"); mark != std::string_view::npos;
         mark = word.find("://", mark + 1)) {
      size_t start = mark;
      while (start > 0 && absl::ascii_isalnum(word[start - 1])) --start;
      const internal::UrlParts url =
          internal::SplitAtSecrets(word.substr(start));
      for (const std::string_view secret : {url.user, url.query}) {
        if (secret.size() < 2) continue;
        const std::string quoted = internal::Quoted(secret);
        const std::string escaped = quoted.substr(1, quoted.size() - 2);
        secrets.emplace_back(secret);
        secrets.push_back(escaped);
        for (size_t i = 0; i + 1 < escaped.size(); ++i) {
          if (absl::StrContains(":,=", escaped[i])) {
            secrets.push_back('"' + escaped.substr(i + 1));
          }
        }
      }
    }
  }
  return secrets;
}

// The start of a query or of a piece is left out too, since a message may show
// a word only up to a comma or an equals sign. It may also show it in lower
// case.
std::string LeaveOutSecrets(std::string_view message,
                            std::span<const std::string> secrets) {
  constexpr size_t kShortestStart = 4;
  std::string shown;
  while (!message.empty()) {
    size_t hidden = 0;
    for (const std::string& secret : secrets) {
      const auto ends = std::ranges::mismatch(
          secret, message, {}, absl::ascii_tolower, absl::ascii_tolower);
      const size_t same = ends.in1 - secret.begin();
      const bool may_be_cut = secret[0] == '?' || secret[0] == '"';
      if (same == secret.size() || (may_be_cut && same >= kShortestStart)) {
        hidden = std::max(hidden, same);
      }
    }
    if (hidden == 0 || message[0] == '"') shown += message[0];
    message.remove_prefix(std::max<size_t>(hidden, 1));
  }
  return shown;
}

}  // namespace

absl::Status PrintResult(std::string_view text) {
  const int error = WriteToStream(STDOUT_FILENO, text);
  if (error == 0) return absl::OkStatus();
  if (error == EPIPE) return QuietExit(0);
  return internal::SystemError(error, "cannot write to stdout");
}

void PrintMessage(std::string_view text) { WriteToStream(STDERR_FILENO, text); }

absl::Status WithExitStatus(absl::Status status, int exit_status) {
  status.SetPayload(kExitStatusPayload, absl::Cord(internal::Cat(exit_status)));
  return status;
}

absl::Status UsageError(std::string_view message) {
  return WithExitStatus(internal::InvalidArgument(message), 2);
}

absl::Status QuietExit(int exit_status) {
  return WithExitStatus(absl::CancelledError(""), exit_status);
}

bool IsQuietSuccess(const absl::Status& outcome) {
  return outcome == QuietExit(0);
}

int Conclude(const absl::Status& outcome, std::span<const std::string> words) {
  if (outcome.ok()) return 0;
  const auto exit_status = outcome.GetPayload(kExitStatusPayload);
  if (!exit_status || !outcome.message().empty()) {
    const std::string message = internal::PrintableLines(LeaveOutSecrets(
        internal::FromAbsl(outcome.message()), SecretsInWords(words)));
    PrintMessage(internal::Cat("stoker: ", message, "\n"));
  }
  return exit_status ? std::stoi(std::string(*exit_status)) : 1;
}

void PrepareStandardStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // A new descriptor has the lowest number that is free. Writing a result
    // must still fail, or a saved state would count samples that nobody got.
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", stream == STDOUT_FILENO ? O_RDONLY : O_RDWR);
    }
  }
  // Unlike SIG_IGN, a handler is not passed on to the programs that we start.
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGXFSZ, &action, nullptr);
}

void ReportFatalLackOfMemory() {
  static const std::terminate_handler usual = std::set_terminate([] {
    try {
      if (std::current_exception() != nullptr) throw;
    } catch (const std::bad_alloc&) {
      // Nothing here allocates. Files are whole, as they are after a kill.
      std::array<char, 16> thread = {};
      pthread_getname_np(pthread_self(), thread.data(), thread.size());
      std::ranges::replace_if(
          thread, [](char c) { return c != 0 && !absl::ascii_isprint(c); },
          '?');
      std::array<char, 64> line = {};
      std::snprintf(line.data(), line.size(),
                    "stoker: thread \"%s\": out of memory\n", thread.data());
      PrintMessage(line.data());
      std::_Exit(1);
    } catch (...) {
      // A bug, which `usual` reports.
    }
    usual();
  });
}

}  // namespace stoker::cli
