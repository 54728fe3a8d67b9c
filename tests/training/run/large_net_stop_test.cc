// A request to stop reaches the work on a large net.

#include "tests/training/made_up_job.h"

namespace stoker::test {
namespace {

TEST(LargeNetStop, EndsThePreparationButKeepsTheStepsTaken) {
  TrainingJob job = PointsJob();
  for (int i = 0; i < 5000; ++i) {
    job.model.forward.ops.push_back(
        {"Neg", {job.model.loss}, {"unused" + std::to_string(i)}});
  }
  for (const int ranks : {1, 2}) {
    Trainer early(job);
    early.RequestStop();
    EXPECT_TRUE(absl::IsCancelled(early.RunOnThreads(ranks).status()));
  }
  Trainer late(job, {.on_step = [&](const TrainingProgress& /*progress*/) {
                 late.RequestStop();
                 return absl::OkStatus();
               }});
  EXPECT_TRUE(Ok(late.RunOnThreads(1)).stopped);
}

}  // namespace
}  // namespace stoker::test
