// Start-up, with the ranks as threads that connect as processes do.

#include <fcntl.h>

#include <filesystem>
#include <future>

#include "collectives/store/store_protocol.h"
#include "stoker/random.h"
#include "tests/collectives/loopback.h"
#include "tests/collectives/ranks.h"
#include "tests/collectives/store/arrival.h"

namespace stoker::test {
namespace {

using internal::StartFrame;
using internal::StoreFrame;
using internal::StoreGreeting;

TEST(RendezvousTest, OneGroupAfterAnotherMeetsAtTheSamePlace) {
  const TempDir folder;
  const LoopbackSocket port = LoopbackSocket::Reserve();
  for (const std::string& place :
       {"file:" + folder.Path("new/folder"), port.rendezvous()}) {
    for (int time = 0; time < 2; ++time) {
      Arrival second(1, 2, place);
      Arrival first(0, 2, place);
      ExpectPairWorks(first, second);
    }
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.Path("new/folder")));
}

TEST(RendezvousTest, ARankThatLeavesWaitsForOneThatIsStillInATransfer) {
  const LoopbackSocket port = LoopbackSocket::Reserve();
  const auto log = std::make_shared<CapturedLog>();
  const auto connect = [&](int rank) {
    return Ok(Communicator::Connect(
        {.rank = rank, .size = 2, .rendezvous = port.rendezvous()},
        {.context = Context::Create({.log_sink = rank == 0 ? log : nullptr}),
         .stall_warning = absl::Seconds(5)}));
  };
  auto arriving = std::async(std::launch::async, connect, 0);
  std::promise<void> go_on;
  const auto slow = connect(1);
  auto leaver = arriving.get();

  // Letting go of this tensor holds up the thread that runs the transfers.
  std::vector<float> values = {1};
  const PendingCollective held = slow->AllreduceAsync(
      "w",
      Ok(Tensor::Wrap<float>(values, {1}, [&] { go_on.get_future().wait(); })));
  EXPECT_OK(leaver->Allreduce("w", Filled({1}, 2)));
  const size_t earlier = log->lines().size();
  const auto leaving = std::async(std::launch::async, [&] { leaver.reset(); });
  while (log->lines().size() == earlier &&
         leaving.wait_for(std::chrono::milliseconds(20)) !=
             std::future_status::ready) {
  }
  EXPECT_THAT(log->lines(), ::testing::Contains(::testing::EndsWith(
                                "to leave\n  no answer yet from rank 1")));
  EXPECT_OK(slow->status());
  go_on.set_value();
  leaving.wait();
}

TEST(RendezvousTest, ProgramsThatARankStartsInheritNoConnection) {
  const auto inheritable = [] {
    int count = 0;
    for (const auto& entry :
         std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code gone;
      if (entry.is_socket(gone) &&
          fcntl(std::stoi(entry.path().filename()), F_GETFD) == 0)
        ++count;
    }
    return count;
  };
  const int before = inheritable();
  const TempDir folder;
  Arrival first(0, 2, "file:" + folder.path());
  const auto second = Ok(Arrival(1, 2, "file:" + folder.path()).Get());
  EXPECT_EQ(inheritable(), before);
}

TEST(RendezvousTest, ListensOnLoopbackUnlessGivenAnAddress) {
  const TempDir folder;
  Arrival first(0, 2, "file:" + folder.path());
  first.AwaitReport("for rank 1 to arrive");
  EXPECT_THAT(FileContents(folder.Path("stoker-rendezvous")),
              ::testing::StartsWith("127.0.0.1 "));
  first.Cancel();
  EXPECT_TRUE(absl::IsCancelled(first.Get().status()));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(RendezvousTest, StrayConnectionsDoNoHarm) {
  const LoopbackSocket port = LoopbackSocket::Reserve();
  Arrival first(0, 2, port.rendezvous());
  first.AwaitReport("for rank 1 to arrive");

  std::vector<LoopbackSocket> silent(100);
  for (const LoopbackSocket& stray : silent)
    ASSERT_TRUE(stray.Connect(port.port()));
  // Each is thrown out without waiting for the gigabytes that it announces.
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.0\r\n\r\n"), std::string(4, '\xff'),
        std::string(4, '\0')}) {
    const LoopbackSocket stray;
    ASSERT_TRUE(stray.Connect(port.port()));
    stray.Send(bytes);
    EXPECT_THAT(stray.ReadToEnd(), ::testing::HasSubstr("stoker store"));
  }
  Rng rng(1);
  for (int i = 0; i < 100; ++i) {
    const LoopbackSocket stray;
    ASSERT_TRUE(stray.Connect(port.port()));
    const std::string challenge = ChallengeIn(stray.ReadFrame());
    std::string frame = Hello(i % 2 * 7, 2);
    if (i >= 2) frame.resize(rng.Below(frame.size()));
    if (i >= 50 && !frame.empty()) frame[rng.Below(frame.size())] ^= 0x55;
    stray.SendFrame(HelloKey(TestKey(), challenge).Sign(frame));
    stray.ReadToEnd();
  }

  Arrival second(1, 2, port.rendezvous());
  ExpectPairWorks(first, second);
}

TEST(RendezvousTest, AnotherJobsRankIsKeptOut) {
  const LoopbackSocket port = LoopbackSocket::Reserve();
  Arrival first(0, 2, port.rendezvous());
  Arrival foreign(1, 2, port.rendezvous(), "other");
  foreign.AwaitReport("the job tokens differ");
  first.AwaitReport("the job tokens differ");
  Arrival second(1, 2, port.rendezvous());
  ExpectPairWorks(first, second);
  foreign.Cancel();
  EXPECT_TRUE(absl::IsCancelled(foreign.Get().status()));
}

TEST(RendezvousTest, RanksOfTwoReleasesRefuseEachOther) {
  // Spelled out, since no release may change it.
  const std::string newer("\0\x0cstoker store\x63\0", 16);
  const LoopbackSocket store = LoopbackSocket::Reserve();
  ASSERT_TRUE(store.Listen());
  Arrival refusing(1, 2, store.rendezvous());
  const LoopbackSocket caller = store.Accept();
  caller.SendFrame(newer);
  EXPECT_TRUE(FailsWith(refusing.Get(), {"version 99", "the same release"}));
  EXPECT_EQ(caller.ReadToEnd().substr(4), StoreGreeting().ToFrame());

  const LoopbackSocket port = LoopbackSocket::Reserve();
  Arrival first(0, 2, port.rendezvous());
  first.AwaitReport("for rank 1 to arrive");
  const LoopbackSocket refused;
  ASSERT_TRUE(refused.Connect(port.port()));
  refused.SendFrame(newer);
  first.AwaitReport("another release, with version 99");
}

TEST(RendezvousTest, RefusesAnotherSizeAndARankTwice) {
  const LoopbackSocket port = LoopbackSocket::Reserve();
  Arrival first(0, 3, port.rendezvous());
  EXPECT_TRUE(FailsWith(Arrival(1, 2, port.rendezvous()).Get(),
                        {"counts 2 ranks, and rank 0 counts 3"}));
  Arrival second(1, 3, port.rendezvous());
  second.AwaitReport("for rank 2 to arrive");
  EXPECT_TRUE(FailsWith(Arrival(1, 3, port.rendezvous()).Get(),
                        {"has that rank already"}));
  Arrival third(2, 3, port.rendezvous());
  for (Arrival* arrival : {&first, &second, &third}) EXPECT_OK(arrival->Get());
}

TEST(RendezvousTest, AnAdmittedRankThatTalksNonsenseIsNamed) {
  for (const bool too_long : {false, true}) {
    const LoopbackSocket port = LoopbackSocket::Reserve();
    Arrival first(0, 2, port.rendezvous());
    first.AwaitReport("for rank 1 to arrive");
    const LoopbackSocket mock;
    ASSERT_TRUE(mock.Connect(port.port()));
    SayHello(mock, 1, 2);
    first.AwaitReport("for rank 1 to give an address");
    if (too_long) {
      mock.Send("\xff\xff\xff\x7f");
    } else {
      mock.SendFrame("\x08\x63");
    }
    mock.FinishSending();
    EXPECT_TRUE(FailsWith(first.Get(),
                          {"rank 1 (", too_long ? "the limit" : "make sense"}));
  }
}

TEST(RendezvousTest, AnEndThatBlamesARankBeyondTheGroupMakesNoSense) {
  const LoopbackSocket port = LoopbackSocket::Reserve();
  Arrival first(0, 2, port.rendezvous());
  first.AwaitReport("for rank 1 to arrive");
  const LoopbackSocket mock;
  ASSERT_TRUE(mock.Connect(port.port()));
  SayHello(mock, 1, 2);
  first.AwaitReport("for rank 1 to give an address");
  std::string frame;
  StartFrame(StoreFrame::kEnd, frame).Number(1).Text("why").Number(0).Number(3);
  mock.SendFrame(frame);
  mock.FinishSending();
  EXPECT_TRUE(FailsWith(first.Get(), {"rank 1 (", "make sense"}));
}

TEST(RendezvousTest, ALocalRankBeyondTheLocalSizeMakesNoSense) {
  const LoopbackSocket store = LoopbackSocket::Reserve();
  ASSERT_TRUE(store.Listen());
  Arrival second(1, 2, store.rendezvous());
  const LoopbackSocket caller = store.Accept();
  caller.SendFrame(StoreGreeting().ToFrame());
  const std::string challenge = ChallengeInHello(caller.ReadFrame());
  std::string frame;
  StartFrame(StoreFrame::kWelcome, frame).Text("host").Number(1);
  caller.SendFrame(AnswerKey(TestKey(), challenge).Sign(frame));
  StartFrame(StoreFrame::kStart, frame).Number(1).Number(1).Text("127.0.0.1");
  caller.SendFrame(frame);
  caller.FinishSending();
  EXPECT_TRUE(FailsWith(second.Get(), {"rank 0 (", "make sense"}));
}

TEST(RendezvousTest, SaysNothingToWhatHoldsAStalePort) {
  const TempDir folder;
  const LoopbackSocket squatter = LoopbackSocket::Reserve();
  ASSERT_TRUE(squatter.Listen());
  folder.Write("stoker-rendezvous",
               absl::StrCat("127.0.0.1 ", squatter.port(), " 5\n"));
  Arrival second(1, 2, "file:" + folder.path());

  const std::string other_job = StoreGreeting{.nonce = 6}.ToFrame();
  for (const std::string& greeting : {other_job, std::string("hello")}) {
    const LoopbackSocket caller = squatter.Accept();
    caller.SendFrame(greeting);
    EXPECT_EQ(caller.ReadToEnd(), "");
  }
  // This one is left without a greeting.
  const LoopbackSocket caller = squatter.Accept();
  Arrival first(0, 2, "file:" + folder.path());
  EXPECT_EQ(caller.ReadToEnd(), "");
  ExpectPairWorks(first, second);
}

TEST(RendezvousTest, ADamagedNoteDoesNoHarm) {
  const TempDir folder;
  folder.Write("stoker-rendezvous", std::string(100000, 'x'));
  Arrival second(1, 2, "file:" + folder.path());
  second.AwaitReport("holds no address");
  Arrival first(0, 2, "file:" + folder.path());
  ExpectPairWorks(first, second);
}

TEST(RendezvousTest, SaysWhatIsWrongWithThePlace) {
  for (const char* text : {"file:", "tcp:127.0.0.1", "tcp:127.0.0.1:0",
                           "tcp:127.0.0.1:70000", "tcp:80", "folder"}) {
    EXPECT_TRUE(
        FailsWith(Arrival(0, 2, text).Get(), {text, "not file:FOLDER"}));
  }
  EXPECT_TRUE(FailsWith(Arrival(2, 2, "file:x").Get(), {"no rank 2 among 2"}));

  const LoopbackSocket taken = LoopbackSocket::Reserve();
  ASSERT_TRUE(taken.Listen());
  EXPECT_TRUE(FailsWith(Arrival(0, 2, taken.rendezvous()).Get(),
                        {taken.rendezvous(), "in use"}));
  const TempDir folder;
  const std::string file = folder.Write("file", "");
  EXPECT_TRUE(FailsWith(Arrival(0, 2, "file:" + file).Get(),
                        {file, "Not a directory"}));
}

}  // namespace
}  // namespace stoker::test
