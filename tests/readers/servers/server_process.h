// Runs a real server on loopback for the length of a test.

#ifndef STOKER_TESTS_READERS_SERVERS_SERVER_PROCESS_H_
#define STOKER_TESTS_READERS_SERVERS_SERVER_PROCESS_H_

#include <sys/types.h>

#include <string>
#include <vector>

namespace stoker::test {

// A port of 127.0.0.1 that the system gives to nobody else while this lives. A
// server can listen on it with SO_REUSEADDR. Until then it refuses connections.
class ReservedPort {
 public:
  ReservedPort();
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort();

  int number() const { return number_; }
  std::string address() const { return "127.0.0.1:" + std::to_string(number_); }

 private:
  int number_ = 0;
  const int socket_;
};

struct ServerOptions {
  std::vector<std::string> command;
  std::vector<std::string> environment;  // "NAME=VALUE", added to the test's.
  int port = 0;                          // On which the server will listen.
  std::string log;                       // The file for its output.
};

// The server is killed with this object, or with the thread that made it.
class ServerProcess {
 public:
  // Returns once the port accepts connections. If the server ends before that,
  // it throws an error that holds the log.
  explicit ServerProcess(const ServerOptions& options);
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

 private:
  const pid_t process_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SERVERS_SERVER_PROCESS_H_
