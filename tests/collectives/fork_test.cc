// What a forked child sees of a rank, and what it leaves of it.

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <functional>

#include "tests/collectives/store/arrival.h"

namespace stoker::test {
namespace {

// Returns whether `check` holds in a forked child.
bool HoldsInChild(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);  // A child that hangs fails the test.
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

int CountSockets() {
  int count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    count += entry.is_socket(gone) ? 1 : 0;
  }
  return count;
}

void ExpectAChildFailsAndTheParentGoesOn(
    std::vector<std::unique_ptr<Communicator>> ranks) {
  const Tensor tensor = Filled({3}, 1);
  PendingCollective pending = ranks[0]->AllreduceAsync("w", tensor);
  EXPECT_TRUE(HoldsInChild([&] {
    Communicator& world = *ranks[0];
    world.Abort(absl::InternalError("from the child"));
    bool refused = pending.done() && world.stats().cycles == 0;
    for (const absl::Status& status :
         {pending.Wait(), world.Barrier(), world.BarrierAsync().Wait(),
          world.Allreduce("a", tensor), world.Broadcast("b", tensor),
          world.Allgather("c", tensor).status(), world.Join().status(),
          world.status()}) {
      refused = refused && FailsWith(status, {"communicator", "forked"});
    }
    pending = {};
    ranks.clear();
    return refused;
  }));
  ASSERT_OK(ranks[1]->Allreduce("w", Filled({3}, 2)));
  ASSERT_OK(pending.Wait());
  EXPECT_THAT(ValuesOf<float>(tensor), ::testing::Each(3));
}

std::vector<std::unique_ptr<Communicator>> ConnectPair() {
  const TempDir folder;
  Arrival first(0, 2, "file:" + folder.path());
  Arrival second(1, 2, "file:" + folder.path());
  std::vector<std::unique_ptr<Communicator>> ranks;
  ranks.push_back(Ok(first.Get()));
  ranks.push_back(Ok(second.Get()));
  return ranks;
}

TEST(ForkTest, CallsOnRanksThatAreThreadsFailInAChild) {
  ExpectAChildFailsAndTheParentGoesOn(Ok(Communicator::ForThreads(2)));
}

TEST(ForkTest, CallsOnRanksThatAreProcessesFailInAChild) {
  ExpectAChildFailsAndTheParentGoesOn(ConnectPair());
}

TEST(ForkTest, AChildHasNoConnectionAndNoListener) {
  const int before = CountSockets();
  const auto ranks = ConnectPair();
  const TempDir folder;
  const Arrival listening(0, 2, "file:" + folder.path());
  listening.AwaitReport("for rank 1 to arrive");
  ASSERT_GE(CountSockets(), before + 5);
  EXPECT_TRUE(HoldsInChild([&] { return CountSockets() == before; }));
}

TEST(ForkTest, AChildKeepsASocketThatHasTakenTheNumberOfARanks) {
  ConnectPair();
  const std::vector<LoopbackSocket> own(20);
  const int count = CountSockets();
  EXPECT_TRUE(HoldsInChild([&] { return CountSockets() == count; }));
}

}  // namespace
}  // namespace stoker::test
