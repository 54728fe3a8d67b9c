// What ranks say to each other. An input is messages, each after one byte with
// its length. The store's two ends talk to a socket of the target's own, on
// loopback; no address comes from the input.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <span>

#include "collectives/engine/negotiator.h"
#include "collectives/store/store_channel.h"
#include "tests/fuzz/support.h"
#include "tests/fuzz/targets.h"

namespace stoker::fuzz {
namespace {

using internal::FileDescriptor;
using internal::JobKey;
using internal::Negotiator;
using internal::StoreChannel;

std::vector<std::string_view> MessagesIn(std::string_view input) {
  std::vector<std::string_view> messages;
  while (!input.empty()) {
    messages.push_back(input.substr(1, static_cast<uint8_t>(input[0])));
    input.remove_prefix(1 + messages.back().size());
  }
  return messages;
}

// Empty if a message is refused.
std::string RunCycle(Negotiator& negotiator,
                     std::span<const std::string_view> messages,
                     std::initializer_list<int> order) {
  for (const int rank : order) {
    if (!negotiator.Hear(rank, messages[rank]).ok()) return "";
  }
  const Negotiator::Conclusion& conclusion = negotiator.Conclude();
  std::string text =
      Cat(conclusion.fusion_threshold, " ", conclusion.leaver.value_or(-1), " ",
          conclusion.last_to_join.value_or(-1), negotiator.DescribeWaits());
  for (const internal::Negotiation* ready : conclusion.ready) {
    text += Cat("\n", ready->name, ready->verdict.ToString(), ready->cache_hit);
    // A rank that has joined makes tensors of these shapes.
    for (const auto& part : ready->request().parts) {
      const auto tensor =
          Tensor::Allocate(part.type, part.shape, &QuietContext()->pool());
      Require(tensor.ok() ? tensor->num_values() == int64_t(part.count)
                          : absl::IsResourceExhausted(tensor.status()),
              "no tensor has the shape ", ShapeToString(part.shape));
    }
  }
  negotiator.NextCycle();
  return text;
}

// It resets its connection in the end, so that a fast fuzzer does not leave
// all of the host's ports waiting.
class PeerSocket {
 public:
  explicit PeerSocket(int number = socket(AF_INET, SOCK_STREAM, 0))
      : socket_(number) {
    const linger at_once = {1, 0};
    const int on = 1;
    Require(
        setsockopt(number, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once)) ==
                0 &&
            setsockopt(number, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0,
        "cannot open a socket");
  }

  int Listen() const {
    Require(bind(socket_.get(), Loopback(0).get(), sizeof(sockaddr_in)) == 0 &&
                listen(socket_.get(), 4) == 0,
            "cannot listen");
    return internal::Endpoint::LocalEndOf(socket_.get()).port();
  }
  PeerSocket Accept() const {
    return PeerSocket(accept(socket_.get(), nullptr, nullptr));
  }
  void Connect(int port) const {
    Require(
        connect(socket_.get(), Loopback(port).get(), sizeof(sockaddr_in)) == 0,
        "cannot connect");
  }

  void SendFrames(std::span<const std::string_view> frames) const {
    std::string bytes;
    for (const std::string_view frame : frames) {
      AppendLittleEndian(frame.size(), 4, bytes);
      bytes += frame;
    }
    send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  void SendFrame(std::string_view frame) const { SendFrames({&frame, 1}); }
  // And then a length beyond any limit, at which the other end must hang up.
  void SendLastFrames(std::span<const std::string_view> frames) const {
    SendFrames(frames);
    send(socket_.get(), "\xff\xff\xff\xff", 4, MSG_NOSIGNAL);
  }

  // Returns at the connection's end too.
  std::string AwaitFrame() const {
    uint32_t length = 0;
    recv(socket_.get(), &length, sizeof(length), MSG_WAITALL);
    std::string frame(length, '\0');
    if (length > 0) recv(socket_.get(), frame.data(), length, MSG_WAITALL);
    return frame;
  }
  bool IsSilent() const {
    char byte = 0;
    return recv(socket_.get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 &&
           errno == EAGAIN;
  }

  // Reads what has come, or all without MSG_DONTWAIT.
  bool SeesEnd(int flags) const {
    char bytes[4096];
    ssize_t count = 0;
    do {
      count = recv(socket_.get(), bytes, sizeof(bytes), flags);
    } while (count > 0 || (count < 0 && errno == EINTR));
    return count == 0 || errno != EAGAIN;
  }

 private:
  struct Loopback {
    explicit Loopback(int port)
        : address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}} {}
    const sockaddr* get() const {
      return reinterpret_cast<const sockaddr*>(&address);
    }
    sockaddr_in address;
  };

  FileDescriptor socket_;
};

// Takes what a channel of two ranks delivers.
class Inbox final : public internal::Channel::Listener {
 public:
  explicit Inbox(StoreChannel& channel) : channel_(channel) {
    channel.Listen(this);
  }
  ~Inbox() { channel_.Listen(nullptr); }

  void OnMessage(int sender, std::string_view /*message*/) override {
    senders_.push_back(sender);
  }
  void OnEnd(const absl::Status& /*reason*/) override {}

  // Closes the channel.
  bool HasHeard(int peer) {
    channel_.Close();
    Require(std::ranges::count(senders_, peer) == std::ssize(senders_),
            "a message came from a rank that is not there");
    const internal::RankPlace& place = channel_.place();
    Require(senders_.empty() || place.local_rank < place.local_size,
            "the local rank is ", place.local_rank, " of ", place.local_size);
    return !senders_.empty();
  }

 private:
  StoreChannel& channel_;
  std::vector<int> senders_;
};

internal::CollectiveSettings StoreSettings() {
  return ValueOrThrow(internal::CollectiveSettings::Resolve(
      {.context = QuietContext()},
      [](const std::string& /*name*/) { return std::nullopt; }));
}

}  // namespace

// The messages are those of three ranks in turn. Two ranks that hear them in
// another order must draw the same conclusions.
bool FuzzNegotiation(std::string_view input) {
  constexpr int kRanks = 3;
  const std::vector<std::string_view> messages = MessagesIn(input);
  Negotiator first(0, kRanks, 64, QuietContext()->timeline());
  Negotiator last(2, kRanks, 64, QuietContext()->timeline());
  for (size_t at = 0; at + kRanks <= messages.size(); at += kRanks) {
    const auto cycle = std::span(messages).subspan(at, kRanks);
    const std::string conclusion = RunCycle(first, cycle, {0, 1, 2});
    RequireSame("conclusions", conclusion, RunCycle(last, cycle, {2, 1, 0}));
    if (conclusion.empty()) return false;
    if (first.has_heard_leaver()) break;
  }
  return messages.size() >= kRanks;
}

// These two count as accepted if a message gets through. The first message is
// the token with which the second, the hello, is signed.
bool FuzzStoreServer(std::string_view input) {
  const std::vector<std::string_view> frames = MessagesIn(input);
  if (frames.size() < 2) return false;
  const ProcessRank place{.size = 2,
                          .rendezvous = Cat("file:", ScratchPath("store")),
                          .job_token = "token"};
  const auto rendezvous = ValueOrThrow(internal::Rendezvous::Parse(place));
  const auto store =
      ValueOrThrow(OpenStoreServer(place, StoreSettings(), rendezvous));
  Inbox inbox(*store);
  {
    const PeerSocket peer;
    peer.Connect(ValueOrThrow(rendezvous.Locate()).endpoints.at(0).port());
    // A rank says no more than its hello until that is answered.
    const auto greeting = internal::StoreGreeting::From(peer.AwaitFrame());
    Require(greeting.has_value(), "the store sent no greeting");
    peer.SendFrame(HelloKey(JobKey(std::string(frames[0])), greeting->challenge)
                       .Sign(frames[1]));
    peer.AwaitFrame();
    peer.SendLastFrames(std::span(frames).subspan(2));
    peer.SeesEnd(0);
  }
  return inbox.HasHeard(1);
}

// The second message, which answers the hello, is signed.
bool FuzzStoreClient(std::string_view input) {
  const std::vector<std::string_view> frames = MessagesIn(input);
  if (frames.size() < 2) return false;
  const PeerSocket listener;
  const ProcessRank place{
      .rank = 1,
      .size = 2,
      .rendezvous = Cat("tcp:127.0.0.1:", listener.Listen()),
      .job_token = "token"};
  const internal::CollectiveSettings settings = StoreSettings();
  // The client asks this whenever it waits, first for the greeting.
  std::optional<PeerSocket> peer;
  bool answered = false;
  internal::StartWatch watch(1, settings, [&] {
    if (answered) return peer->SeesEnd(MSG_DONTWAIT);
    if (!peer) peer.emplace(listener.Accept()).SendFrame(frames[0]);
    if (peer->IsSilent()) return false;
    const std::string hello = peer->AwaitFrame();
    if (hello.empty()) return true;
    internal::VarintReader fields(hello);
    fields.Number();
    peer->SendFrame(
        AnswerKey(JobKey(place.job_token), fields.Text()).Sign(frames[1]));
    peer->SendLastFrames(std::span(frames).subspan(2));
    answered = true;
    return false;
  });
  const auto client = OpenStoreClient(
      place, settings, ValueOrThrow(internal::Rendezvous::Parse(place)), watch);
  if (!Accepted(client.status(), input)) return false;
  peer->SeesEnd(0);
  peer.reset();
  return Inbox(**client).HasHeard(0);
}

}  // namespace stoker::fuzz
