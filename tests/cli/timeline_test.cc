#include "stoker/timeline.h"

#include "tests/cli/process.h"
#include "tests/test_support.h"
#include "tests/workspace/timeline/timeline_support.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(TimelineCommandTest, MergesTheFilesOfTwoRanks) {
  const TempDir dir;
  for (int rank = 0; rank < 2; ++rank) {
    const auto context = Context::Create();
    ASSERT_OK(context->timeline().Start(
        {.path = dir.Path("trace.json"), .rank = rank}));
    context->timeline().Instant({"row"}, "tick");
  }
  const Outcome outcome = RunStoker(
      {"timeline", "merge", "trace.json", "trace.rank1.json", "-o", "all.json"},
      {.environment = {"STOKER_TIMELINE=trace.json"}, .folder = dir.path()});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("wrote 2 events"));
  const Trace trace(dir.Path("all.json"));
  ASSERT_THAT(trace.Show({"rank", "name"}),
              ElementsAre("rank 0 tick", "rank 1 tick"));
  EXPECT_LT(trace.events[0]["ts"], trace.events[1]["ts"]);
}

TEST(TimelineCommandTest, ReportsBadInputAndWrongUsage) {
  const TempDir dir;
  const std::string input = dir.Write("other.json", "{}");
  const std::string output = dir.Path("all.json");
  const Outcome outcome = RunStoker({"timeline", "merge", input, "-o", output});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("other.json\" is not a timeline"));
  EXPECT_EQ(RunStoker({"timeline"}).status, 2);
  EXPECT_EQ(RunStoker({"timeline", "split", input, "-o", output}).status, 2);
  EXPECT_EQ(RunStoker({"timeline", "merge", input}).status, 2);
  EXPECT_EQ(RunStoker({"timeline", "merge", "-o", output}).status, 2);
  EXPECT_FALSE(std::filesystem::exists(output));
}

}  // namespace
}  // namespace stoker::test
