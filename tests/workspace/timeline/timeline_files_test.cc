// Which files timelines write, what becomes of them, and merging them.

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <random>

#include "stoker/context.h"
#include "stoker/timeline.h"
#include "tests/test_support.h"
#include "tests/workspace/file_size_limit.h"
#include "tests/workspace/timeline/timeline_support.h"
#include "workspace/base/json.h"
#include "workspace/base/text.h"
#include "workspace/timeline/file.h"

namespace stoker::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TimelineFilesTest : public ::testing::Test {
 protected:
  ~TimelineFilesTest() override {
    for (const char* name : variables_) unsetenv(name);
  }
  void Set(const char* name, const std::string& value) {
    variables_.push_back(name);
    setenv(name, value.c_str(), 1);
  }
  std::vector<std::string> Names(const std::string& file) const {
    return Trace(dir_.Path(file)).Show({"name"});
  }
  // A file of one span, as a process would write it that started at `start_ns`.
  std::string WriteRank(int rank, int64_t start_ns) const {
    FakeWorld world;
    Timeline& timeline = world.context->timeline();
    EXPECT_OK(timeline.Start({.path = path_, .rank = rank}));
    world.clock->Advance(absl::Nanoseconds(1500));
    timeline.Begin({"allreduce.x"}, "a \"name\"");
    timeline.End({"allreduce.x"});
    EXPECT_OK(timeline.Stop());
    std::string text = FileContents(timeline.stats().path);
    const size_t digits = text.find("start_unix_ns") + 15;
    text.replace(digits, text.find('}', digits) - digits,
                 internal::Cat(start_ns));
    return dir_.Write(internal::Cat(rank, "-", start_ns, ".json"), text);
  }

  TempDir dir_;
  const std::string path_ = dir_.Path("trace.json");
  std::vector<const char*> variables_;
};

TEST_F(TimelineFilesTest, HorovodsVariablesStartIt) {
  Set("HOROVOD_TIMELINE", path_);
  Set("HOROVOD_TIMELINE_MARK_CYCLES", "1");
  Context::Create()->timeline().MarkCycle();
  EXPECT_THAT(Names("trace.json"), ElementsAre("CYCLE_START"));
  EXPECT_FALSE(Context::Create({.timeline_from_environment = false})
                   ->timeline()
                   .enabled());
  Set("HOROVOD_TIMELINE", "DYNAMIC");
  EXPECT_FALSE(Context::Create()->timeline().enabled());
}

TEST_F(TimelineFilesTest, OurVariablesComeFirst) {
  Set("HOROVOD_TIMELINE", dir_.Path("horovod.json"));
  Set("STOKER_TIMELINE", path_);
  EXPECT_EQ(Context::Create()->timeline().stats().path, path_);
}

TEST_F(TimelineFilesTest, OtherRanksWriteBesideThePath) {
  const auto path_taken = [] {
    return Context::Create()->timeline().stats().path;
  };
  Set("STOKER_TIMELINE", path_);
  Set("RANK", "3");  // Means nothing without WORLD_SIZE.
  EXPECT_EQ(path_taken(), path_);
  Set("SLURM_PROCID", "1");
  EXPECT_EQ(path_taken(), dir_.Path("trace.rank1.json"));
  Set("OMPI_COMM_WORLD_RANK", "2");
  EXPECT_EQ(path_taken(), dir_.Path("trace.rank2.json"));
  Set("WORLD_SIZE", "8");
  EXPECT_EQ(path_taken(), dir_.Path("trace.rank3.json"));
  Set("STOKER_RANK", "4");
  Set("STOKER_TIMELINE", dir_.Path("bare"));
  Context::Create()->timeline().Instant({"row"}, "x");
  EXPECT_THAT(Trace(dir_.Path("bare.rank4")).Show({"rank"}),
              ElementsAre("rank 4"));
}

TEST_F(TimelineFilesTest, ContextsOfOneProcessKeepEachOthersEvents) {
  dir_.Write("trace.json", std::string(10000, 'x'));  // From an earlier run.
  Set("STOKER_TIMELINE", path_);
  Context::Create();  // It records nothing, so its file is free again.
  {
    const auto first = Context::Create();
    const auto second = Context::Create();
    first->timeline().Instant({}, "first");
    second->timeline().Instant({}, "second");
  }
  Context::Create()->timeline().Instant({}, "third");
  EXPECT_THAT(Names("trace.json"), ElementsAre("first"));
  EXPECT_THAT(Names("trace.2.json"), ElementsAre("second"));
  EXPECT_THAT(Names("trace.3.json"), ElementsAre("third"));
}

TEST_F(TimelineFilesTest, StartRefusesAFileInUse) {
  const auto first = Context::Create();
  ASSERT_OK(first->timeline().Start({.path = path_}));
  first->timeline().Instant({}, "kept");
  ASSERT_OK(first->timeline().Flush());
  EXPECT_TRUE(FailsWith(Context::Create()->timeline().Start({.path = path_}),
                        {path_, "another timeline"}));
  EXPECT_THAT(Names("trace.json"), ElementsAre("kept"));
}

TEST_F(TimelineFilesTest, BadVariablesAreLoggedAndTheHostGoesOn) {
  const auto expect_warning = [](const std::string& words) {
    const FakeWorld world;
    EXPECT_FALSE(world.context->timeline().enabled());
    EXPECT_THAT(
        world.log->lines(),
        ElementsAre(AllOf(HasSubstr(words), HasSubstr("without a timeline"))));
  };
  Set("STOKER_TIMELINE", dir_.Path("missing/trace.json"));
  expect_warning("missing/trace.json\": No such file");
  Set("STOKER_TIMELINE", dir_.path());
  expect_warning("Is a directory");
  ASSERT_EQ(mkfifo(dir_.Path("pipe").c_str(), 0600), 0);
  Set("STOKER_TIMELINE", dir_.Path("pipe"));
  expect_warning("not a regular file");
  Set("STOKER_TIMELINE", path_);
  Set("STOKER_RANK", "-1");
  expect_warning("STOKER_RANK is \"-1\"");
  Set("STOKER_TIMELINE_MAX_BYTES", "1GB");
  expect_warning("STOKER_TIMELINE_MAX_BYTES is \"1GB\"");
  Set("STOKER_TIMELINE_MARK_CYCLES", "often");
  expect_warning("STOKER_TIMELINE_MARK_CYCLES is \"often\"");
}

TEST_F(TimelineFilesTest, AWriteErrorIsReportedOnceAndKeepsWhatWasWritten) {
  const FakeWorld world;
  Timeline& timeline = world.context->timeline();
  ASSERT_OK(timeline.Start({.path = path_}));
  timeline.Instant({"row"}, "early");
  ASSERT_OK(timeline.Flush());
  {
    const FileSizeLimit limit(3000);
    for (int round = 0; round < 2; ++round) {
      for (int i = 0; i < 500; ++i) timeline.Instant({"row"}, "late");
      EXPECT_TRUE(FailsWith(timeline.Flush(), {path_, "File too large"}));
    }
    EXPECT_TRUE(FailsWith(timeline.Stop(), {path_, "File too large"}));
  }
  const Trace trace(path_);
  EXPECT_EQ(trace.events.at(0)["name"], "early");
  EXPECT_EQ(trace.header["dropped_events"], 1001 - trace.events.size());
  EXPECT_THAT(world.log->lines(), ElementsAre(HasSubstr("File too large")));
}

TEST_F(TimelineFilesTest, LeavesTheDiskSpaceThatOtherFilesNeed) {
  const FakeWorld world;
  Timeline& timeline = world.context->timeline();
  const std::string folder = std::filesystem::path(path_).parent_path();
  const auto disk =
      static_cast<int64_t>(std::filesystem::space(folder).capacity);
  timeline.KeepFree("/proc", disk);  // That is another file system.
  ASSERT_OK(timeline.Start({.path = path_}));
  timeline.Instant({"row"}, "early");
  ASSERT_OK(timeline.Flush());
  const uintmax_t size = std::filesystem::file_size(path_);

  timeline.KeepFree(folder, disk);
  for (int i = 0; i < 500; ++i) timeline.Instant({"row"}, "late");
  EXPECT_TRUE(FailsWith(timeline.Stop(), {path_, "for checkpoints"}));
  EXPECT_LE(std::filesystem::file_size(path_), size);
  EXPECT_EQ(Trace(path_).events.at(0)["name"], "early");
}

TEST_F(TimelineFilesTest, AStartThatFailsLeavesNoBrokenFile) {
  const FakeWorld world;
  const FileSizeLimit limit(10);
  EXPECT_TRUE(FailsWith(world.context->timeline().Start({.path = path_}),
                        {path_, "File too large"}));
  EXPECT_FALSE(std::filesystem::exists(path_));
}

// The child does little but write, so kills can land inside a write.
TEST_F(TimelineFilesTest, TheFileIsValidJsonWheneverItsWriterIsKilled) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 30; ++trial) {
    auto file = Ok(internal::TimelineFile::Lock(path_));
    const internal::DiskReserve reserve;
    ASSERT_OK(file.Reset("0", 1 << 21, reserve));
    const std::string element = '"' + std::string(random() % 3000, 'x') + '"';
    const uintmax_t kill_at = 100 + random() % 200000;
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      for (int i = 1; file.Append(element); ++i) {
        if (i % 16 == 0 && !file.Write().ok()) break;
      }
      _exit(0);
    }
    while (std::filesystem::file_size(path_) < kill_at) {
      std::this_thread::yield();
    }
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    ASSERT_OK(internal::JsonView::Parse(FileContents(path_))) << trial;
  }
}

// Whatever the scheduler does, every page edge is a place for a write to stop.
TEST_F(TimelineFilesTest, AWriteMayStopAtAnyPage) {
  constexpr size_t kPage = internal::TimelineFile::kPage;
  auto file = Ok(internal::TimelineFile::Lock(path_));
  const internal::DiskReserve reserve;
  ASSERT_OK(file.Reset("0", 1 << 20, reserve));
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(file.Append('"' + std::string(i * 7, 'x') + '"'));
  }
  ASSERT_OK(file.Write());
  const std::string text = FileContents(path_);
  ASSERT_GT(text.size(), 8 * kPage);
  for (size_t edge = kPage; edge < text.size() - 2; edge += kPage) {
    EXPECT_OK(internal::JsonView::Parse(text.substr(0, edge) + "]")) << edge;
  }
}

TEST_F(TimelineFilesTest, MergesOnOneClock) {
  constexpr int64_t kStart = 1'800'000'000'000'000'000;
  const std::string merged = dir_.Path("merged.json");
  const Timeline::Stats stats = Ok(MergeTimelines(
      {WriteRank(0, kStart + 2'000'001), WriteRank(1, kStart)}, merged));
  EXPECT_EQ(stats.events, 4);
  EXPECT_EQ(Trace(merged).header["events"], 4);
  EXPECT_THAT(Trace(merged).Show({"rank", "row", "ts", "name"}),
              ElementsAre("rank 0 allreduce.x 2001.501 a \"name\"",
                          "rank 0 allreduce.x 2001.501",
                          "rank 1 allreduce.x 1.5 a \"name\"",
                          "rank 1 allreduce.x 1.5"));

  // A result merges again, and two files of one rank keep their rows apart.
  const std::string again = dir_.Path("again.json");
  ASSERT_OK(MergeTimelines({merged, WriteRank(1, kStart - 1000)}, again));
  EXPECT_THAT(Trace(again).Show({"tid", "ts"}),
              ElementsAre("1 2002.501", "1 2002.501", "2 2.5", "2 2.5", "3 1.5",
                          "3 1.5"));
}

TEST_F(TimelineFilesTest, MergesFilesThatAreEmptyUnfinishedOrCutOff) {
  const auto empty = Context::Create();
  const auto running = Context::Create();
  ASSERT_OK(empty->timeline().Start({.path = dir_.Path("empty.json")}));
  ASSERT_OK(running->timeline().Start({.path = dir_.Path("running.json")}));
  running->timeline().Begin({"row"}, "open");
  ASSERT_OK(running->timeline().Flush());
  const std::string whole = FileContents(WriteRank(1, 0));
  const std::string cut =
      dir_.Write("cut.json", whole.substr(0, whole.size() - 10));
  const Timeline::Stats stats = Ok(
      MergeTimelines({dir_.Path("empty.json"), dir_.Path("running.json"), cut},
                     dir_.Path("merged.json")));
  EXPECT_EQ(stats.dropped_events, 1);
  EXPECT_THAT(Names("merged.json"), ElementsAre("open", "a \"name\""));
}

TEST_F(TimelineFilesTest, MergeNamesBadInputAndKeepsTheOldOutput) {
  const std::string good = WriteRank(0, 0);
  const std::string out = dir_.Write("merged.json", "old");
  const auto merge_changed = [&](const std::string& from,
                                 const std::string& to) {
    std::string text = FileContents(good);
    text.replace(text.find(from), from.size(), to);
    return MergeTimelines({dir_.Write("bad.json", text)}, out);
  };
  EXPECT_TRUE(FailsWith(MergeTimelines({}, out), {"no timelines"}));
  EXPECT_TRUE(FailsWith(MergeTimelines({good, good}, out), {"twice"}));
  EXPECT_TRUE(FailsWith(MergeTimelines({good}, good), {"input and the out"}));
  EXPECT_TRUE(FailsWith(MergeTimelines({good, dir_.Path("no.json")}, out),
                        {"no.json", "No such file"}));
  EXPECT_TRUE(FailsWith(merge_changed("stoker_timeline", "other"),
                        {"bad.json", "not a timeline"}));
  EXPECT_TRUE(FailsWith(merge_changed("\"version\":1", "\"version\":2"),
                        {"bad.json", "of version 2", "reads version 1"}));
  EXPECT_TRUE(FailsWith(merge_changed("_ns\":0", "_ns\":[]"), {"not a time"}));
  EXPECT_TRUE(FailsWith(merge_changed("\"B\"", "B"), {"bad.json\", line 5"}));
  EXPECT_TRUE(FailsWith(merge_changed("1.500", "null"), {"line 5", "time"}));
  EXPECT_TRUE(FailsWith(merge_changed("\"tid\":1", "\"tid\":-1"), {"line 4"}));
  EXPECT_EQ(FileContents(out), "old");
}

}  // namespace
}  // namespace stoker::test
