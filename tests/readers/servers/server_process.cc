#include "tests/readers/servers/server_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "tests/readers/servers/connection.h"

namespace stoker::test {
namespace {

pid_t StartServer(const ServerOptions& options) {
  // env(1) sets the variables and finds the program, or says why it cannot.
  std::vector<const char*> words = {"/usr/bin/env"};
  for (const auto* part : {&options.environment, &options.command}) {
    for (const std::string& word : *part) words.push_back(word.c_str());
  }
  words.push_back(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot start a process");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int log =
      open(options.log.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  if (getppid() == parent) execv(words[0], const_cast<char**>(words.data()));
  _exit(127);
}

}  // namespace

ReservedPort::ReservedPort() : socket_(BindToLoopback(number_)) {}

ReservedPort::~ReservedPort() { close(socket_); }

ServerProcess::ServerProcess(const ServerOptions& options)
    : process_(StartServer(options)) {
  while (waitpid(process_, nullptr, WNOHANG) == 0) {
    if (const int socket = ConnectToLoopback(options.port); socket >= 0) {
      close(socket);
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  std::ostringstream log;
  log << std::ifstream(options.log).rdbuf();
  throw std::runtime_error(options.command[0] + " has ended: " + log.str());
}

ServerProcess::~ServerProcess() {
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

}  // namespace stoker::test
