#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <memory>
#include <thread>

#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

TEST(ForkedTrainer, FailsAtOnceAndLeavesItsJobAndItsFolderAlone) {
  const TempDir dir;
  TrainingJob job = PointsJob();
  job.checkpoints = {.dir = dir.path(), .resume = true};
  job.stop_patience = absl::Milliseconds(100);
  std::latch running(1);
  std::latch forked(1);
  const auto wait = [&](const TrainingProgress& /*at*/) {
    running.count_down();
    forked.wait();
    return absl::OkStatus();
  };
  auto trainer = std::make_unique<Trainer>(job, TrainerCallbacks{wait});
  std::thread run([&] { EXPECT_OK(trainer->RunOnThreads()); });
  running.wait();

  int gate[2];
  ASSERT_EQ(pipe(gate), 0);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    const bool refused =
        absl::IsFailedPrecondition(trainer->RunOnThreads().status());
    trainer->RequestStop();
    trainer.reset();
    char byte = 0;
    _exit(read(gate[0], &byte, 1) == 1 && refused ? 0 : 1);
  }
  forked.count_down();
  run.join();
  EXPECT_OK(Train(job));  // The child lives, and has the folder open.
  EXPECT_EQ(write(gate[1], "x", 1), 1);
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  for (const int end : gate) close(end);
}

}  // namespace
}  // namespace stoker::test
