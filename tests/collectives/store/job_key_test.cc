// The job's secret, and its proofs at the store and between ranks.

#include "collectives/store/job_key.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include <absl/strings/escaping.h>

#include "collectives/engine/settings.h"
#include "tests/collectives/store/arrival.h"

namespace stoker::test {
namespace {

using internal::JobKey;
using internal::UsersJobToken;

TEST(JobKeyTest, SignsWithHmacSha256) {
  // Test case 2 of RFC 4231.
  const std::string message = "what do ya want for nothing?";
  std::string frame = JobKey("Jefe").Sign(message);
  EXPECT_EQ(absl::BytesToHexString(frame.substr(message.size())),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  EXPECT_EQ(JobKey("Jefe").Verify(frame), message);
  EXPECT_FALSE(JobKey("Jeff").Verify(frame));
  EXPECT_FALSE(JobKey("Jefe").Verify("short"));
  frame[0] ^= 1;
  EXPECT_FALSE(JobKey("Jefe").Verify(frame));
}

class UsersTokenTest : public ::testing::Test {
 protected:
  UsersTokenTest() { setenv("HOME", home_.path().c_str(), 1); }
  ~UsersTokenTest() override {
    if (real_home_) {
      setenv("HOME", real_home_->c_str(), 1);
    } else {
      unsetenv("HOME");
    }
  }

  const std::optional<std::string> real_home_ =
      internal::LookUpVariable("HOME");
  const TempDir home_;
  const std::string path_ = home_.Path(".stoker-job-token");
};

TEST_F(UsersTokenTest, RanksThatRaceToMakeItGetTheSame) {
  constexpr int kRanks = 8;
  std::vector<std::future<std::string>> tokens(kRanks);
  std::promise<void> go;
  const std::shared_future<void> start = go.get_future();
  for (auto& token : tokens) {
    token = std::async(std::launch::async, [start] {
      start.wait();
      return Ok(UsersJobToken());
    });
  }
  go.set_value();
  for (auto& token : tokens) {
    const std::string line = token.get() + "\n";
    EXPECT_EQ(line, FileContents(path_));
  }
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(path_).permissions(),
            perms::owner_read | perms::owner_write);

  const std::string first = FileContents(path_);
  std::filesystem::remove(path_);
  EXPECT_TRUE(std::filesystem::is_empty(home_.path()));
  EXPECT_NE(Ok(UsersJobToken()) + "\n", first);
}

TEST_F(UsersTokenTest, RefusesAFileThatIsNotPrivateOrIsEmpty) {
  home_.Write(".stoker-job-token", "mine\n");
  for (const mode_t mode : {0640, 0604, 0620}) {
    chmod(path_.c_str(), mode);
    EXPECT_TRUE(FailsWith(UsersJobToken(), {path_, "other users"}));
  }
  chmod(path_.c_str(), 0600);
  EXPECT_EQ(Ok(UsersJobToken()), "mine");
  home_.Write(".stoker-job-token", "\n");
  EXPECT_TRUE(FailsWith(UsersJobToken(), {path_, "empty"}));
}

TEST_F(UsersTokenTest, IsNeededOnlyBeyondLoopbackAndWithoutAToken) {
  const auto proof = [](const ProcessRank& place, bool needs_secret) {
    return Ok(JobKey::Of(place, needs_secret)).Sign("");
  };
  EXPECT_EQ(proof({.job_token = "t", .job_id = "1"}, true),
            proof({.job_token = "t", .job_id = "2"}, false));
  const std::string without_secret = proof({.job_id = "1"}, false);
  EXPECT_TRUE(std::filesystem::is_empty(home_.path()));
  EXPECT_NE(proof({.job_id = "1"}, true), without_secret);
  EXPECT_NE(proof({.job_id = "1"}, true), proof({.job_id = "2"}, true));

  setenv("HOME", home_.Path("none").c_str(), 1);
  EXPECT_TRUE(FailsWith(JobKey::Of({}, true), {"STOKER_JOB_TOKEN", "none"}));
}

TEST(ProofTest, AHelloHoldsNoTokenAndServesOnlyOnce) {
  const LoopbackSocket port = LoopbackSocket::Reserve();
  Arrival first(0, 2, port.rendezvous());
  first.AwaitReport("for rank 1 to arrive");

  // A real rank answers the greeting of one connection to the store.
  const LoopbackSocket earlier;
  ASSERT_TRUE(earlier.Connect(port.port()));
  const LoopbackSocket mock = LoopbackSocket::Reserve();
  ASSERT_TRUE(mock.Listen());
  const Arrival recorded(1, 2, mock.rendezvous());
  const LoopbackSocket caller = mock.Accept();
  caller.SendFrame(earlier.ReadFrame());
  const std::string hello = caller.ReadFrame();
  ASSERT_FALSE(hello.empty());
  EXPECT_THAT(hello, ::testing::Not(::testing::HasSubstr("token")));

  const LoopbackSocket later;
  ASSERT_TRUE(later.Connect(port.port()));
  later.SendFrame(hello);
  first.AwaitReport("the job tokens differ");
  earlier.SendFrame(hello);
  first.AwaitReport("for rank 1 to give an address");
}

TEST(ProofTest, ARankBelievesNoStoreThatLacksTheToken) {
  const LoopbackSocket store = LoopbackSocket::Reserve();
  ASSERT_TRUE(store.Listen());
  const Arrival second(1, 2, store.rendezvous());
  for (const auto type :
       {internal::StoreFrame::kWelcome, internal::StoreFrame::kRefusal}) {
    const LoopbackSocket caller = store.Accept();
    caller.SendFrame(internal::StoreGreeting().ToFrame());
    const std::string challenge = ChallengeInHello(caller.ReadFrame());
    std::string frame;
    StartFrame(type, frame).Text("host").Number(1);
    caller.SendFrame(AnswerKey(JobKey("other"), challenge).Sign(frame));
    EXPECT_EQ(caller.ReadToEnd(), "");
  }
  second.AwaitReport("the job tokens differ");
}

// A real rank of two, and a test that plays the other rank at the store.
class PeerProofTest : public ::testing::Test {
 protected:
  // Tells the real rank that the other listens at `port`, and notes the real
  // rank's port and challenge.
  void ExchangeAddresses(const LoopbackSocket& store, int port, bool as_store) {
    std::string own;
    internal::VarintWriter(own).Text("127.0.0.1").Number(port).Text("mock");
    std::string frame;
    auto writer = StartFrame(internal::StoreFrame::kMessage, frame);
    if (as_store) writer.Number(0);
    writer.Text(own);
    store.SendFrame(frame);

    do {
      frame = store.ReadFrame();
      ASSERT_FALSE(frame.empty());
    } while (frame[0] != static_cast<char>(internal::StoreFrame::kMessage));
    internal::VarintReader fields(
        internal::VarintReader(std::string_view(frame).substr(as_store ? 1 : 2))
            .Text());
    fields.Text();
    real_port_ = fields.Int();
    real_challenge_ = fields.Text();
  }

  const LoopbackSocket port_ = LoopbackSocket::Reserve();
  int real_port_ = 0;
  std::string real_challenge_;
};

TEST_F(PeerProofTest, ACallerWithoutTheTokenTakesNoRanksPlace) {
  Arrival first(0, 2, port_.rendezvous());
  first.AwaitReport("for rank 1 to arrive");
  const LoopbackSocket store;
  ASSERT_TRUE(store.Connect(port_.port()));
  SayHello(store, 1, 2);
  first.AwaitReport("for rank 1 to give an address");
  ASSERT_NO_FATAL_FAILURE(ExchangeAddresses(store, 1, /*as_store=*/false));

  const auto answer_to = [&](const JobKey& key) {
    const LoopbackSocket caller;
    EXPECT_TRUE(caller.Connect(real_port_));
    caller.SendFrame(key.Sign("\1"));
    return caller.ReadFrame();
  };
  const LoopbackSocket silent;
  ASSERT_TRUE(silent.Connect(real_port_));
  EXPECT_EQ(answer_to(PeerKey(JobKey("other"), "mock", real_challenge_)), "");
  EXPECT_EQ(answer_to(PeerKey(TestKey(), "mock", "an old challenge")), "");
  const std::string answer =
      answer_to(PeerKey(TestKey(), "mock", real_challenge_));
  EXPECT_TRUE(PeerKey(TestKey(), real_challenge_, "mock").Verify(answer));
}

TEST_F(PeerProofTest, ARankTakesNoEchoOfItsOwnProofForAnAnswer) {
  ASSERT_TRUE(port_.Listen());
  Arrival second(1, 2, port_.rendezvous());
  const LoopbackSocket store = port_.Accept();
  store.SendFrame(internal::StoreGreeting().ToFrame());
  const JobKey key = AnswerKey(TestKey(), ChallengeInHello(store.ReadFrame()));
  std::string frame;
  StartFrame(internal::StoreFrame::kWelcome, frame).Text("host").Number(1);
  store.SendFrame(key.Sign(frame));
  StartFrame(internal::StoreFrame::kStart, frame)
      .Number(0)
      .Number(1)
      .Text("127.0.0.1");
  store.SendFrame(frame);
  ASSERT_NO_FATAL_FAILURE(
      ExchangeAddresses(store, port_.port(), /*as_store=*/true));

  const LoopbackSocket called = port_.Accept();
  called.SendFrame(called.ReadFrame());
  EXPECT_TRUE(FailsWith(second.Get(), {"cannot connect to rank 0",
                                       "does not know the job's token"}));
}

}  // namespace
}  // namespace stoker::test
