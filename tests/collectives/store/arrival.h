// Ranks that start in the background, and the frames with which a test's socket
// plays a rank.

#ifndef STOKER_TESTS_COLLECTIVES_STORE_ARRIVAL_H_
#define STOKER_TESTS_COLLECTIVES_STORE_ARRIVAL_H_

#include <atomic>
#include <future>
#include <memory>
#include <string>

#include "collectives/store/store_protocol.h"
#include "tests/collectives/loopback.h"
#include "tests/collectives/ranks.h"

namespace stoker::test {

// A rank that connects in the background, and can be waited for.
class Arrival {
 public:
  Arrival(int rank, int size, const std::string& rendezvous,
          const std::string& token = "token") {
    const ProcessRank place = {.rank = rank,
                               .size = size,
                               .rendezvous = rendezvous,
                               .job_token = token};
    const CommunicatorOptions options = {
        .context = Context::Create({.log_sink = log_}),
        .stall_warning = absl::Milliseconds(50),
        .start_timeout = absl::Minutes(1),
        .cancelled = [this] { return cancelled_.load(); }};
    result_ = std::async(std::launch::async, [place, options] {
      return Communicator::Connect(place, options);
    });
  }
  ~Arrival() { Cancel(); }

  void Cancel() { cancelled_ = true; }
  absl::StatusOr<std::unique_ptr<Communicator>> Get() { return result_.get(); }
  void AwaitReport(const std::string& words) const {
    for (size_t line = 0;
         log_->AwaitLine(line).find(words) == std::string::npos;) {
      ++line;
    }
  }

 private:
  const std::shared_ptr<CapturedLog> log_ = std::make_shared<CapturedLog>();
  std::atomic<bool> cancelled_ = false;
  std::future<absl::StatusOr<std::unique_ptr<Communicator>>> result_;
};

inline void ExpectPairWorks(Arrival& first, Arrival& second) {
  const auto left = Ok(first.Get());
  const auto right = Ok(second.Get());
  const Tensor tensor = Filled({3}, 1);
  PendingCollective pending = left->AllreduceAsync("w", tensor);
  ASSERT_OK(right->Allreduce("w", Filled({3}, 2)));
  ASSERT_OK(pending.Wait());
  EXPECT_THAT(ValuesOf<float>(tensor), ::testing::Each(3));
}

inline std::string Hello(int rank, int size) {
  std::string frame;
  StartFrame(internal::StoreFrame::kHello, frame)
      .Text("challenge")
      .Number(rank)
      .Number(size)
      .Text("host")
      .Number(1)
      .Number(1000);
  return frame;
}

// The key of an Arrival with the usual token.
inline internal::JobKey TestKey() { return internal::JobKey("token"); }

inline std::string ChallengeIn(const std::string& greeting) {
  return internal::StoreGreeting::From(greeting).value().challenge;
}

inline std::string ChallengeInHello(const std::string& hello) {
  internal::VarintReader fields(hello);
  fields.Number();
  return std::string(fields.Text());
}

// Answers the store's greeting.
inline void SayHello(const LoopbackSocket& socket, int rank, int size) {
  socket.SendFrame(HelloKey(TestKey(), ChallengeIn(socket.ReadFrame()))
                       .Sign(Hello(rank, size)));
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_COLLECTIVES_STORE_ARRIVAL_H_
