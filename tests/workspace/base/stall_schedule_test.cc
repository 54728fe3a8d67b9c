#include "workspace/base/stall_schedule.h"

#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace stoker::internal {
namespace {

TEST(StallSchedule, ReportsAsTheWaitDoublesAndAtTheTimeout) {
  StallSchedule schedule(absl::Seconds(5), absl::Seconds(30));
  std::vector<int> reports;
  for (int second = 0; second <= 100; ++second) {
    if (schedule.TakeReport(absl::Seconds(second))) reports.push_back(second);
  }
  EXPECT_THAT(reports, testing::ElementsAre(5, 10, 20, 30, 60));
  EXPECT_EQ(schedule.next(), absl::Seconds(120));
}

TEST(StallSchedule, AShortTimeoutDoesNotHurryTheReportsAfterIt) {
  StallSchedule schedule(absl::Seconds(5), absl::ZeroDuration());
  EXPECT_TRUE(schedule.TakeReport(absl::ZeroDuration()));
  EXPECT_EQ(schedule.next(), absl::Seconds(5));
}

}  // namespace
}  // namespace stoker::internal
