// Two hosts with one link between them, made of network namespaces. They reach
// nothing else, and vanish with the test program however it ends.

#ifndef STOKER_TESTS_COLLECTIVES_LAUNCH_TWO_HOSTS_H_
#define STOKER_TESTS_COLLECTIVES_LAUNCH_TWO_HOSTS_H_

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

namespace stoker::test {

//   const auto hosts = TwoHosts::Create();
//   if (!hosts.ok()) GTEST_SKIP() << hosts.status().message();
//   Process rank((*hosts)->On(1, {"program", "argument"}));
class TwoHosts {
 public:
  // Fails, saying why, where the tools or the rights are lacking.
  static absl::StatusOr<std::unique_ptr<TwoHosts>> Create() {
    std::unique_ptr<TwoHosts> hosts(new TwoHosts());
    if (const absl::Status status = hosts->SetUp(); !status.ok()) {
      return absl::UnavailableError(
          absl::StrCat("cannot make network namespaces: ", status.message()));
    }
    return hosts;
  }
  TwoHosts(const TwoHosts&) = delete;
  TwoHosts& operator=(const TwoHosts&) = delete;
  ~TwoHosts() {
    for (const Shell& shell : shells_) {
      if (shell.socket >= 0) close(shell.socket);
      if (shell.pid > 0) waitpid(shell.pid, nullptr, 0);
    }
  }

  // The hosts are called "host0" and "host1". This is their end of the link.
  static constexpr char kInterface[] = "link0";
  static std::string Address(int host) {
    return absl::StrCat("192.0.2.", host + 1);
  }

  // A command that runs `command` on host 0 or 1, in the same process.
  std::vector<std::string> On(int host,
                              const std::vector<std::string>& command) const {
    std::vector<std::string> whole = {
        "nsenter", "--target", absl::StrCat(shells_[host].pid), "--user",
        "--net",   "--uts",    "--preserve-credentials"};
    whole.insert(whole.end(), command.begin(), command.end());
    return whole;
  }

  // From now on packets vanish, as when a cable is pulled.
  absl::Status CutLink() const {
    return Run(1, absl::StrCat("ip link set ", kInterface, " down"));
  }

 private:
  // Holds a host's namespaces, and runs commands in them.
  struct Shell {
    pid_t pid = -1;
    int socket = -1;
  };

  TwoHosts() = default;

  absl::Status SetUp() {
    absl::Status status =
        Open(0, {"unshare", "--map-root-user", "--net", "--uts", "sh"});
    if (!status.ok()) return status;
    status = Open(1, On(0, {"unshare", "--net", "--uts", "sh"}));
    if (!status.ok()) return status;
    status =
        Run(0, absl::StrCat("ip link add ", kInterface, " type veth peer name ",
                            kInterface, " netns ", shells_[1].pid));
    for (int host = 0; host < 2 && status.ok(); ++host) {
      status =
          Run(host, absl::StrCat("hostname host", host, " && ip address add ",
                                 Address(host), "/24 dev ", kInterface,
                                 " && ip link set lo up && ip link set ",
                                 kInterface, " up"));
    }
    return status;
  }

  absl::Status Open(int host, std::vector<std::string> command) {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return absl::InternalError("no socket pair");
    }
    shells_[host].socket = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int stream : {0, 1, 2}) {
      posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
    }
    std::vector<char*> arguments(command.size() + 1);
    for (size_t i = 0; i < command.size(); ++i)
      arguments[i] = command[i].data();
    const int error = posix_spawnp(&shells_[host].pid, arguments[0], &actions,
                                   nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) return absl::NotFoundError(command[0] + " is missing");
    return Run(host, "PATH=$PATH:/usr/sbin:/sbin");
  }

  absl::Status Run(int host, const std::string& line) const {
    const std::string script = line + "\necho \"$?#\"\n";
    send(shells_[host].socket, script.data(), script.size(), MSG_NOSIGNAL);
    std::string answer;
    for (char byte = 0; !answer.ends_with("#\n") &&
                        read(shells_[host].socket, &byte, 1) == 1;) {
      answer += byte;
    }
    return answer == "0#\n" ? absl::OkStatus() : absl::InternalError(answer);
  }

  std::array<Shell, 2> shells_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_COLLECTIVES_LAUNCH_TWO_HOSTS_H_
