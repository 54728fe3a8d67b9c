// Stands between a client and a loopback web server, and makes the network slow
// or faulty. Requests go on unchanged, so their signatures hold.

#ifndef STOKER_TESTS_READERS_SERVERS_RELAY_H_
#define STOKER_TESTS_READERS_SERVERS_RELAY_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tests/readers/servers/http_server.h"

namespace stoker::test {

// The first two are the relay's own answers. With the others the server gets
// the request, and the response ends in its head or in its body.
enum class Fault {
  kServerError,  // 500, 502, 503 or 504.
  kThrottling,   // 429, or S3's 503 SlowDown.
  kReset,
  kCutShort,
  kStall,  // Silence, until the client hangs up.
};

struct RelayOptions {
  std::chrono::milliseconds delay{0};  // Added to each request.
  int fail_one_in = 0;                 // 0: no request fails.
  uint64_t seed = 1;
  // The requests that fail take these in turn.
  std::vector<Fault> faults = {Fault::kServerError, Fault::kThrottling,
                               Fault::kReset, Fault::kCutShort, Fault::kStall};
};

struct RelayCounts {
  int64_t connections = 0;
  int64_t requests = 0;
  int64_t most_at_once = 0;    // Of requests.
  int64_t response_bytes = 0;  // Of the bodies that it has begun to pass on.
  std::map<Fault, int64_t> faults;
};

// Safe for several threads.
class Relay {
 public:
  explicit Relay(int server_port, const RelayOptions& options = {});

  int port() const { return listener_.port(); }
  std::string url() const { return listener_.url(); }

  // Applies to the requests that come from now on.
  void Set(const RelayOptions& options);
  RelayCounts counts() const;
  // Blocks until that many requests have been chosen to fail.
  void AwaitFaults(int64_t count) const;

 private:
  struct Treatment {
    std::chrono::milliseconds delay;
    std::optional<Fault> fault;
    uint64_t draw = 0;  // Picks the fault's details.
  };

  Treatment Admit(bool is_new_connection);
  void Answer(const HttpMessage& request, const Treatment& treatment,
              Connection& client, std::shared_ptr<Connection>& server);

  const int server_port_;
  mutable std::mutex mutex_;
  mutable std::condition_variable fault_chosen_;
  RelayOptions options_;
  std::mt19937_64 random_;
  RelayCounts counts_;
  int64_t faults_ = 0;
  int64_t under_way_ = 0;
  HttpServer listener_;  // Last, since its threads use the rest.
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SERVERS_RELAY_H_
