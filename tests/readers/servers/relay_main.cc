// The relay as a program, for benchmarks. It prints its URL, serves until it is
// told to end or its parent dies, and then prints its counts.

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <ctime>
#include <exception>
#include <iostream>
#include <string>

#include "tests/readers/servers/relay.h"

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 5) throw std::invalid_argument("wrong arguments");
  const auto argument = [&](int index) {
    return index < argc ? std::stoi(argv[index]) : 0;
  };
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGINT);
  sigaddset(&endings, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  // Each connection takes four descriptors.
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  const stoker::test::Relay relay(
      argument(1), {.delay = std::chrono::milliseconds(argument(2)),
                    .fail_one_in = argument(3),
                    .seed = static_cast<uint64_t>(argument(4))});
  std::cout << relay.url() << std::endl;
  int ending = 0;
  sigwait(&endings, &ending);
  const stoker::test::RelayCounts counts = relay.counts();
  std::cout << "{\"connections\": " << counts.connections
            << ", \"requests\": " << counts.requests
            << ", \"most_at_once\": " << counts.most_at_once
            << ", \"response_bytes\": " << counts.response_bytes
            << ", \"cpu_seconds\": "
            << static_cast<double>(std::clock()) / CLOCKS_PER_SEC << "}\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\nUsage: stoker_relay SERVER_PORT [DELAY_MS "
            << "[FAIL_ONE_IN [SEED]]]\n";
  return 2;
}
