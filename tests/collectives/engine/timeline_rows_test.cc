// Horovod's rows and words on the timeline.

#include "tests/collectives/ranks.h"
#include "tests/workspace/timeline/timeline_support.h"

namespace stoker::test {
namespace {

// The events of one rank's row, as "B NAME", "i NAME" and "E".
std::vector<std::string> RowEvents(const Trace& trace, int rank,
                                   const std::string& row) {
  std::vector<std::string> lines;
  for (const nlohmann::json& event : trace.events) {
    if (event["row"] != row || event["rank"] != absl::StrCat("rank ", rank)) {
      continue;
    }
    const std::string phase = event["ph"];
    lines.push_back(
        phase == "E" ? phase : phase + " " + event["name"].get<std::string>());
  }
  return lines;
}

// Nothing flushes or stops the timeline: the events get there by themselves.
TEST(CollectivesTimelineTest, AWorldOfOneShowsItsAllreduceWhileItRuns) {
  const TempDir folder;
  const std::string path = folder.Path("timeline.json");
  setenv("HOROVOD_TIMELINE", path.c_str(), 1);
  setenv("HOROVOD_TIMELINE_MARK_CYCLES", "1", 1);
  const auto world = Ok(Communicator::Create());
  unsetenv("HOROVOD_TIMELINE");
  unsetenv("HOROVOD_TIMELINE_MARK_CYCLES");

  const Tensor tensor = Tensor::FromValues<float>({3}, {1, 2, 3});
  ASSERT_OK(world->Allreduce("test_allreduce", tensor));
  EXPECT_THAT(ValuesOf<float>(tensor), ::testing::ElementsAre(1, 2, 3));

  const ::testing::Matcher<std::string> has_all =
      ::testing::AllOf(::testing::HasSubstr("\"allreduce.test_allreduce\""),
                       ::testing::HasSubstr("\"NEGOTIATE_ALLREDUCE\""),
                       ::testing::HasSubstr("\"ALLREDUCE\""),
                       ::testing::HasSubstr("\"CYCLE_START\""));
  // One look is enough, unless the machine is too busy to run the writer.
  for (int look = 0; look < 100 && !has_all.Matches(FileContents(path));
       ++look) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  EXPECT_THAT(FileContents(path), has_all);
}

TEST(CollectivesTimelineTest, TicksComeInTheOrderInWhichRanksBecomeReady) {
  const TempDir folder;
  const auto context = Context::Create();
  ASSERT_OK(context->timeline().Start({.path = folder.Path("t.json")}));
  const auto ranks = Ok(Communicator::ForThreads(2, {.context = context}));
  PendingCollective early = ranks[1]->AllreduceAsync("w", Filled({2, 3}, 1));
  PendingCollective barrier = ranks[1]->BarrierAsync();
  ASSERT_OK(ranks[0]->Barrier());
  ASSERT_OK(ranks[0]->Allreduce("w", Filled({2, 3}, 1)));
  ASSERT_OK(early.Wait());
  ASSERT_OK(context->timeline().Stop());

  const Trace trace(folder.Path("t.json"));
  for (const int rank : {0, 1}) {
    EXPECT_THAT(
        RowEvents(trace, rank, "allreduce.w"),
        ::testing::ElementsAre("B NEGOTIATE_ALLREDUCE", "i 1", "i 0", "E",
                               "B ALLREDUCE", "B THREAD_ALLREDUCE", "E", "E"));
  }
  EXPECT_THAT(
      trace.Show({"name", "args"}),
      ::testing::Contains(R"(ALLREDUCE {"dtype":"float32","shape":"[2, 3]"})"));
}

TEST(CollectivesTimelineTest, ProcessesShowTheFusionBuffer) {
  RunRanks({RankKind::kProcesses, 2}, [](Communicator& world) {
    const TempDir folder;
    Timeline& timeline = world.context()->timeline();
    ASSERT_OK(timeline.Start({.path = folder.Path("t.json")}));
    ASSERT_OK(world.Barrier());
    ASSERT_OK(world.GroupedAllreduce(
        "group", std::vector{Filled({2}, 1), Filled({3}, 1)}));
    ASSERT_OK(timeline.Stop());
    const auto tick = ::testing::StartsWith("i ");
    EXPECT_THAT(RowEvents(Trace(timeline.stats().path), world.rank(),
                          "allreduce.group"),
                ::testing::ElementsAre(
                    "B NEGOTIATE_ALLREDUCE", tick, tick, "E", "B ALLREDUCE",
                    "B MEMCPY_IN_FUSION_BUFFER", "E", "B GLOO_ALLREDUCE", "E",
                    "B MEMCPY_OUT_FUSION_BUFFER", "E", "E"));
  });
}

}  // namespace
}  // namespace stoker::test
