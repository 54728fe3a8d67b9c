#include "tests/cli/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace stoker::test {
namespace {

constexpr std::chrono::minutes kProcessPatience{2};
// Just under CTest's limit, at which nothing would show the child's output.
constexpr std::chrono::seconds kLongestProcessWait{270};

std::vector<char*> CStrings(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) {
    pointers.push_back(const_cast<char*>(word.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> WithInherited(std::vector<std::string> environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    bool is_set = false;
    for (const std::string& given : environment) {
      is_set = is_set || given.starts_with(name);
    }
    if (!is_set) environment.emplace_back(variable);
  }
  return environment;
}

[[noreturn]] void GiveUp(std::string_view why, const Outcome& so_far) {
  std::ostringstream message;
  message << why << "; " << so_far;
  throw std::runtime_error(message.str());
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\nstdout:\n"
                << outcome.out << "\nstderr:\n"
                << outcome.err;
}

Process::Process(const std::vector<std::string>& command,
                 const ProcessOptions& options) {
  int out[2];
  int err[2];
  if (pipe2(out, O_CLOEXEC) != 0 || pipe2(err, O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "pipe");
  }
  pipes_[0] = out[0];
  pipes_[1] = err[0];
  if (options.stdout_reader_gone) close(std::exchange(pipes_[0], -1));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, out[1], 1);
  posix_spawn_file_actions_adddup2(&actions, err[1], 2);
  if (!options.folder.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, options.folder.c_str());
  }
  // Signals act as in a terminal, however the test itself was started.
  sigset_t all;
  sigset_t none;
  sigfillset(&all);
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP |
                                            POSIX_SPAWN_SETSIGDEF |
                                            POSIX_SPAWN_SETSIGMASK);

  const int error =
      posix_spawnp(&pid_, command.at(0).c_str(), &actions, &attributes,
                   CStrings(command).data(),
                   CStrings(WithInherited(options.environment)).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(out[1]);
  close(err[1]);
  if (error != 0) {
    for (const int end : pipes_) close(end);
    throw std::system_error(error, std::generic_category(), command[0]);
  }
}

Process::~Process() {
  if (!reaped_) {
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  for (const int end : pipes_) {
    if (end >= 0) close(end);
  }
}

void Process::Signal(int signal) const {
  if (!reaped_) kill(pid_, signal);
}

void Process::Freeze() const {
  Signal(SIGSTOP);
  siginfo_t info;
  waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT);
}

const std::string& Process::AwaitStdout(std::string_view text) {
  return Await(outcome_.out, text);
}

const std::string& Process::AwaitStderr(std::string_view text) {
  return Await(outcome_.err, text);
}

const std::string& Process::Await(const std::string& stream,
                                  std::string_view text) {
  if (!ReadUntil([&] { return stream.find(text) != std::string::npos; })) {
    GiveUp("the output ended without '" + std::string(text) + "'", Wait());
  }
  return stream;
}

Outcome Process::Wait() {
  ReadUntil([] { return false; });
  if (!std::exchange(reaped_, true)) {
    int status = 0;
    waitpid(pid_, &status, 0);
    outcome_.status =
        WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return outcome_;
}

bool Process::ReadUntil(const std::function<bool()>& done) {
  const auto start = std::chrono::steady_clock::now();
  auto deadline = start + kProcessPatience;
  std::string* const streams[] = {&outcome_.out, &outcome_.err};
  while (!done()) {
    if (pipes_[0] < 0 && pipes_[1] < 0) return false;
    if (std::chrono::steady_clock::now() > deadline) {
      GiveUp("the process was silent, or ran, for too long", outcome_);
    }
    pollfd ends[] = {{pipes_[0], POLLIN, 0}, {pipes_[1], POLLIN, 0}};
    if (poll(ends, 2, /*timeout=*/1000) <= 0) continue;
    deadline = std::min(std::chrono::steady_clock::now() + kProcessPatience,
                        start + kLongestProcessWait);
    for (int i = 0; i < 2; ++i) {
      if (ends[i].revents == 0) continue;
      char bytes[16384];
      const ssize_t count = read(pipes_[i], bytes, sizeof bytes);
      if (count > 0) streams[i]->append(bytes, count);
      if (count == 0) close(std::exchange(pipes_[i], -1));
    }
  }
  return true;
}

Outcome RunStoker(std::vector<std::string> arguments,
                  const ProcessOptions& options) {
  arguments.insert(arguments.begin(), kStoker);
  return Process(arguments, options).Wait();
}

}  // namespace stoker::test
