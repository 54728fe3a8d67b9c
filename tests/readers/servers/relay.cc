#include "tests/readers/servers/relay.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace stoker::test {
namespace {

std::string Refusal(Fault fault, uint64_t draw, bool has_body) {
  constexpr int kServerErrors[] = {500, 502, 503, 504};
  const bool throttles = fault == Fault::kThrottling;
  const int status =
      throttles ? (draw % 2 == 0 ? 429 : 503) : kServerErrors[draw % 4];
  const std::string body = std::string("<Error><Code>") +
                           (throttles ? "SlowDown" : "InternalError") +
                           "</Code><Message>A fault</Message></Error>";
  return HttpResponse(status, has_body ? body : "",
                      {"Content-Type: application/xml"});
}

[[noreturn]] void BreakOff(Fault fault, Connection& client) {
  if (fault == Fault::kReset) client.Reset();
  if (fault == Fault::kStall) client.StallUntilClosed();
  throw Disconnected();
}

}  // namespace

Relay::Relay(int server_port, const RelayOptions& options)
    : server_port_(server_port),
      options_(options),
      random_(options.seed),
      listener_([this, server = std::shared_ptr<Connection>(), is_new = true](
                    const HttpMessage& request, Connection& client) mutable {
        const Treatment treatment = Admit(std::exchange(is_new, false));
        const std::shared_ptr<void> at_end(nullptr, [this](void*) {
          const std::lock_guard lock(mutex_);
          --under_way_;
        });
        Answer(request, treatment, client, server);
      }) {}

void Relay::Set(const RelayOptions& options) {
  const std::lock_guard lock(mutex_);
  options_ = options;
  random_.seed(options.seed);
}

RelayCounts Relay::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

void Relay::AwaitFaults(int64_t count) const {
  std::unique_lock lock(mutex_);
  fault_chosen_.wait(lock, [&] { return faults_ >= count; });
}

Relay::Treatment Relay::Admit(bool is_new_connection) {
  const std::lock_guard lock(mutex_);
  counts_.connections += is_new_connection;
  ++counts_.requests;
  counts_.most_at_once = std::max(counts_.most_at_once, ++under_way_);
  if (options_.fail_one_in == 0 || random_() % options_.fail_one_in != 0) {
    return {options_.delay};
  }
  const Fault fault = options_.faults[faults_++ % options_.faults.size()];
  ++counts_.faults[fault];
  fault_chosen_.notify_all();
  return {options_.delay, fault, random_()};
}

void Relay::Answer(const HttpMessage& request, const Treatment& treatment,
                   Connection& client, std::shared_ptr<Connection>& server) {
  std::this_thread::sleep_for(treatment.delay);
  const std::optional<Fault> fault = treatment.fault;
  const bool wants_body = request.Word(0) != "HEAD";
  if (fault == Fault::kServerError || fault == Fault::kThrottling) {
    client.Send(Refusal(*fault, treatment.draw, wants_body));
    return;
  }

  // An idle connection has input only if the server has closed it.
  if (server == nullptr || server->HasInput()) {
    server = std::make_shared<Connection>(ConnectToLoopback(server_port_),
                                          client.stop());
  }
  server->Send(request.head);
  server->Send(request.body);
  HttpMessage response = server->ReadHead();
  while (response.Word(1) == "100") response = server->ReadHead();

  int64_t unread = 0;
  if (wants_body && response.Word(1) != "204" && response.Word(1) != "304") {
    if (!response.Header("content-length").empty()) {
      unread = std::stoll(response.Header("content-length"));
    } else if (!response.Header("transfer-encoding").empty()) {
      server->ReadBody(response);
    } else {
      response.body = server->ReadToEnd();
    }
  }
  int64_t size = unread + std::ssize(response.body);
  if (fault) {
    // A cut always comes in the body, if there is one. The others may come
    // before the head.
    if (size == 0 || (fault != Fault::kCutShort && treatment.draw % 2 == 0)) {
      BreakOff(*fault, client);
    }
    size = static_cast<int64_t>(treatment.draw / 2 % size);
  }
  {
    const std::lock_guard lock(mutex_);
    counts_.response_bytes += size;
  }
  client.Send(response.head + response.body.substr(0, size));
  server->Forward(std::min(size, unread), client);
  if (fault) BreakOff(*fault, client);
  if (response.Header("connection") == "close") throw Disconnected();
}

}  // namespace stoker::test
