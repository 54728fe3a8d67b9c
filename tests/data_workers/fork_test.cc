// What a forked child can do with the objects that it inherits.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <optional>

#include "stoker/request_batcher.h"
#include "tests/data_workers/serving/batcher_support.h"

namespace stoker::test {
namespace {

// Runs `body` in a child, and returns whether its expectations held. A child
// that hangs is ended by an alarm.
bool PassesInAChild(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    body();
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(ForkTest, CallsFailAndDestructorsReturnInAChild) {
  const TempDir dir;
  std::optional<Workspace> workspace = Workspace();
  Context& context = *workspace->context();
  ASSERT_OK(context.timeline().Start({.path = dir.Path("trace.json")}));
  auto guard = std::make_unique<TimeoutGuard>(workspace->context(), "the test",
                                              absl::Hours(1));
  auto workers = std::make_unique<DataWorkers>(*workspace);
  Coordinator* source =
      Ok(workers->AddSource(IdOptions(2, 3), Counting(kForever, 2)));
  ASSERT_OK(workers->Start());
  Batch held = Ok(source->queue().Dequeue());
  auto queue = Ok(BlobsQueue::Create(workspace->context(), {"own", {"id"}}));
  auto batcher = Ok(RequestBatcher::Create(
      {.inputs = {{"id", DataType::kInt64}}, .context = workspace->context()},
      Multiplying(10)));
  const NamedTensors request = IdRequest({1});
  ASSERT_OK(batcher->Submit(request).get());

  EXPECT_TRUE(PassesInAChild([&] {
    for (const absl::Status& status :
         {source->queue().Dequeue().status(), ReadEpoch(source).status,
          source->SetBatchSize(4).status(), workers->Start(), workers->Stop(),
          workers->Find("train").status(),
          workers->AddSource(IdOptions(1, 1), Counting(1, 1)).status(),
          DataWorkers(*workspace).Start(), queue->EndEpoch(),
          batcher->Submit(request).get().status(), batcher->Stop(),
          workspace->Feed("x", Tensor()), context.timeline().Flush(),
          context.pool().Allocate(1).status(), guard->status()}) {
      EXPECT_TRUE(FailsWith(status, {"forked"}));
    }
    EXPECT_EQ(IdsOf(held), Range(0, 2));
    held = Batch();
    batcher.reset();
    queue.reset();
    workers.reset();
    guard.reset();
    workspace.reset();
  }));

  EXPECT_EQ(IdsOf(Ok(source->queue().Dequeue())), Range(2, 4));
  EXPECT_EQ(OutputIds(batcher->Submit(request).get()), Ids{10});
  EXPECT_OK(context.timeline().Stop());
}

TEST(ForkTest, AChildCanMakeObjectsOfItsOwn) {
  const Workspace inherited;
  EXPECT_TRUE(PassesInAChild([] {
    DataWorkers workers{Workspace()};
    Coordinator* source =
        Ok(workers.AddSource(IdOptions(2, 2), Counting(3, 2)));
    EXPECT_OK(workers.Start());
    EXPECT_EQ(ReadEpoch(source).ids, Range(0, 6));
  }));
}

}  // namespace
}  // namespace stoker::test
