// Running the real `stoker` command, and other programs, from a test.

#ifndef STOKER_TESTS_CLI_PROCESS_H_
#define STOKER_TESTS_CLI_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::test {

inline constexpr char kStoker[] = STOKER_BINARY;

struct Outcome {
  int status = -1;  // The exit status, or 128 plus the signal that killed it.
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

struct ProcessOptions {
  std::vector<std::string> environment;  // "NAME=VALUE", added to the test's.
  std::string folder;                    // Empty: the test's own.
  bool stdout_reader_gone = false;
};

// A child in a process group of its own, which the destructor kills. A wait
// that sees no output for two minutes throws, which fails the test.
class Process {
 public:
  // `command[0]` is looked up in PATH. Stdin is empty.
  explicit Process(const std::vector<std::string>& command,
                   const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  // Sends SIGSTOP, and waits until it has taken effect.
  void Freeze() const;

  // Each reads until the stream has shown `text`, and returns all of it so far.
  // It throws if the output ends first.
  const std::string& AwaitStdout(std::string_view text);
  const std::string& AwaitStderr(std::string_view text);

  // Reads both streams to their ends, and waits for the child.
  Outcome Wait();

 private:
  // False if both streams ended first.
  bool ReadUntil(const std::function<bool()>& done);
  const std::string& Await(const std::string& stream, std::string_view text);

  pid_t pid_ = -1;
  int pipes_[2] = {-1, -1};  // Stdout and stderr.
  bool reaped_ = false;
  Outcome outcome_;
};

Outcome RunStoker(std::vector<std::string> arguments,
                  const ProcessOptions& options = {});

}  // namespace stoker::test

#endif  // STOKER_TESTS_CLI_PROCESS_H_
