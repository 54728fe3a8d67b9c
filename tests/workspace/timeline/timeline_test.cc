// What a timeline records.

#include "stoker/timeline.h"

#include <malloc.h>

#include <atomic>
#include <cmath>
#include <future>
#include <random>
#include <thread>

#include "stoker/context.h"
#include "tests/sanitizers/detect.h"
#include "tests/test_support.h"
#include "tests/workspace/timeline/timeline_support.h"
#include "workspace/base/text.h"
#include "workspace/base/threads.h"
#include "workspace/timeline/collector.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

class TimelineTest : public ::testing::Test {
 protected:
  void Start(TimelineOptions options = {}) {
    options.path = path_;
    options.rank = 0;
    ASSERT_OK(timeline_.Start(options));
  }
  Trace Finish() {
    EXPECT_OK(timeline_.Stop());
    return Trace(path_);
  }
  void Advance(int microseconds) {
    world_.clock->Advance(absl::Microseconds(microseconds));
  }

  TempDir dir_;
  const std::string path_ = dir_.Path("trace.json");
  FakeWorld world_;
  Timeline& timeline_ = world_.context->timeline();
};

// Fails unless every row's spans end as often as they begin, and never sooner.
void ExpectBalancedSpans(const Trace& trace) {
  std::map<int, int> depths;
  for (const nlohmann::json& event : trace.events) {
    if (event["ph"] == "B") ++depths[event["tid"]];
    if (event["ph"] == "E") {
      ASSERT_GE(--depths[event["tid"]], 0);
    }
  }
  for (const auto& [tid, depth] : depths) EXPECT_EQ(depth, 0) << tid;
}

TEST_F(TimelineTest, LoadsWithNoEvents) {
  Start();
  EXPECT_THAT(Trace(path_).events, IsEmpty());
  EXPECT_THAT(Finish().events, IsEmpty());
}

TEST_F(TimelineTest, RecordsOnlyBetweenStartAndStop) {
  timeline_.Instant({"row"}, "before");
  EXPECT_FALSE(TimelineSpan(timeline_, "before").recording());
  Start();
  EXPECT_TRUE(timeline_.enabled());
  timeline_.Instant({"row"}, "first");
  EXPECT_THAT(Finish().Show({"name"}), ElementsAre("first"));
  EXPECT_FALSE(timeline_.enabled());
  timeline_.Instant({"row"}, "between");
  Start();
  timeline_.Instant({"row"}, "second");
  EXPECT_THAT(Finish().Show({"row", "name"}), ElementsAre("row second"));
  EXPECT_OK(timeline_.Stop());
  EXPECT_OK(timeline_.Flush());
}

TEST_F(TimelineTest, DrawsScopesOnTheirThreadsRows) {
  Advance(500);
  Start();
  Ok(internal::StartThread("a thread with a long name", [&] {
    Advance(2);
    TimelineSpan outer(timeline_, std::string("fetch"), {{"index", 7}});
    {
      const TimelineSpan inner(timeline_, "decode");
      world_.clock->Advance(absl::Nanoseconds(3005));
    }
    outer.AddArg({"file", std::string("a.tsv")});
    Advance(1);
  })).join();
  EXPECT_THAT(Finish().Show({"row", "ph", "name", "ts", "dur", "args"}),
              ElementsAre("a thread with a long name X decode 2.0 3.005",
                          "a thread with a long name X fetch 2.0 4.005 "
                          R"({"file":"a.tsv","index":7})"));
}

TEST_F(TimelineTest, NamedRowsNestAndPassBetweenThreads) {
  Start();
  const TimelineRow row = {"allreduce.loss"};
  timeline_.Begin(row, "NEGOTIATE_ALLREDUCE");
  std::thread([&] {
    Advance(1);
    timeline_.Instant(row, "1");
    timeline_.End(row);
    timeline_.Begin(row, "ALLREDUCE");
  }).join();
  timeline_.Begin(row, "GLOO_ALLREDUCE");
  Advance(4);
  timeline_.End(row);
  timeline_.End(row, {{"shape", "[3]"}, {"scale", 0.5}});
  const Trace trace = Finish();
  EXPECT_THAT(trace.Show({"ph", "ts", "name", "args"}),
              ElementsAre("B 0.0 NEGOTIATE_ALLREDUCE", "i 1.0 1", "E 1.0",
                          "B 1.0 ALLREDUCE", "B 1.0 GLOO_ALLREDUCE", "E 5.0",
                          R"(E 5.0 {"scale":0.5,"shape":"[3]"})"));
  EXPECT_THAT(trace.Show({"row"}), ::testing::Each("allreduce.loss"));
}

TEST_F(TimelineTest, RanksThatShareAContextHaveTheirOwnRows) {
  Start();
  timeline_.Begin({"allreduce.x", 0}, "A");
  timeline_.End({"allreduce.x", 1});  // Nothing is open there.
  timeline_.Instant({"allreduce.x", 1}, "B");
  timeline_.End({"allreduce.x"});
  timeline_.Counter("queue", 3, 2);
  EXPECT_THAT(Finish().Show({"rank", "ph", "name", "args"}),
              UnorderedElementsAre("rank 0 B A", "rank 1 i B", "rank 0 E",
                                   R"(rank 2 C queue {"value":3})"));
}

TEST_F(TimelineTest, SpansThatCrossStartOrStopAreCutThere) {
  const TimePoint early = timeline_.Now();
  timeline_.Begin({"row"}, "unseen");
  Advance(10);
  Start();
  Advance(5);
  timeline_.End({"row"});
  timeline_.Span({"row"}, "early", early, timeline_.Now());
  timeline_.Span({"row"}, "backwards", timeline_.Now(), early);
  timeline_.Begin({"row"}, "late");
  Advance(1);
  EXPECT_THAT(Finish().Show({"ph", "name", "ts", "dur", "args"}),
              ElementsAre("X early 0.0 5.0", "X backwards 5.0 0.0",
                          "B late 5.0", R"(E 6.0 {"cut_short":true})"));
}

TEST_F(TimelineTest, FlushAndStopAskTheCollectorsThatLive) {
  const auto collector_of = [this](std::string_view name) {
    return internal::TimelineCollector(
        timeline_, [this, name] { timeline_.Instant({"row"}, name); });
  };
  const internal::TimelineCollector lasting = collector_of("lasting");
  Start();  // Start calls the collectors too, but records nothing yet.
  {
    const internal::TimelineCollector brief = collector_of("brief");
    ASSERT_OK(timeline_.Flush());
    EXPECT_EQ(timeline_.stats().events, 2);
  }
  EXPECT_THAT(Finish().Show({"name"}),
              ElementsAre("lasting", "brief", "lasting"));
}

TEST_F(TimelineTest, MarksCyclesOnlyOnRequest) {
  Start();
  timeline_.MarkCycle();
  EXPECT_THAT(Finish().events, IsEmpty());
  Start({.mark_cycles = true});
  timeline_.MarkCycle();
  EXPECT_THAT(Finish().Show({"name"}), ElementsAre("CYCLE_START"));
}

TEST_F(TimelineTest, EventsReachTheFileUnasked) {
  Start();
  for (const char* name : {"FIRST", "AFTER_A_SLEEP"}) {
    timeline_.Begin({"row"}, name);
    while (FileContents(path_).find(name) == std::string::npos) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  ASSERT_OK(timeline_.Flush());
  EXPECT_THAT(Trace(path_).Show({"name"}),
              ElementsAre("FIRST", "AFTER_A_SLEEP"));
}

TEST_F(TimelineTest, TextStaysText) {
  Start();
  const std::string odd("\"},{\\ \n\t\x01\0 é 日本", 20);
  timeline_.Instant({odd}, odd, {{odd, odd}});
  timeline_.Instant({"row"},
                    "a\xff"
                    "b",
                    {{"nan", std::nan("")}, {"inf", -HUGE_VAL}});
  const Trace trace = Finish();
  EXPECT_EQ(trace.events.at(0)["row"], odd);
  EXPECT_EQ(trace.events.at(0)["name"], odd);
  EXPECT_EQ(trace.events.at(0)["args"].at(odd), odd);
  EXPECT_EQ(trace.Show({"name", "args"}).at(1),
            "a\uFFFDb {\"inf\":\"-inf\",\"nan\":\"nan\"}");
}

TEST_F(TimelineTest, AnyBytesOfAnyLengthGiveValidJson) {
  Start();
  std::mt19937 random(1);
  const auto text = [&] {
    // Control characters grow the most when escaped.
    const unsigned range = random() % 2 == 0 ? 8 : 256;
    std::string bytes(random() % (random() % 2 == 0 ? 4 : 600), ' ');
    for (char& byte : bytes) byte = static_cast<char>(random() % range);
    return bytes;
  };
  for (int i = 0; i < 500; ++i) {
    timeline_.Instant({text()}, text(),
                      {{text(), text()}, {text(), -1e-300}, {text(), text()}});
  }
  timeline_.Instant({"last"}, std::string(1000, 'n'));
  const Trace trace = Finish();
  EXPECT_EQ(trace.events.size(), 501);
  EXPECT_THAT(trace.Show({"name"}), ::testing::Contains(std::string(255, 'n')));
}

TEST_F(TimelineTest, AFullFileStopsGrowingAndCountsTheRest) {
  Start({.max_file_bytes = 20000});
  for (int i = 0; i < 1000; ++i) timeline_.Instant({"row"}, "tick");
  ASSERT_OK(timeline_.Flush());
  EXPECT_LE(std::filesystem::file_size(path_), 20000);
  const Trace trace(path_);
  const int64_t kept = std::ssize(trace.events);
  EXPECT_GT(kept, 250);
  EXPECT_EQ(trace.header["events"], kept);
  EXPECT_EQ(trace.header["dropped_events"], 1000 - kept);
  EXPECT_EQ(timeline_.stats().dropped_events, 1000 - kept);
  EXPECT_THAT(world_.log->lines(), ElementsAre(HasSubstr("its limit")));
}

// Holds the writer inside its first warning, as a slow disk would.
class BlockingLog : public LogSink {
 public:
  void Write(LogLevel /*level*/, std::string_view /*message*/) override {
    if (!entered.exchange(true)) release.get_future().wait();
  }
  std::atomic<bool> entered = false;
  std::promise<void> release;
};

TEST_F(TimelineTest, ASlowWriterDropsEventsAndBlocksNobody) {
  const auto log = std::make_shared<BlockingLog>();
  world_.context->SetLogSink(log);
  Start({.max_buffered_bytes = 16 << 10});
  int64_t recorded = 0;
  for (; !log->entered; ++recorded) timeline_.Instant({"row"}, "tick");
  for (int i = 0; i < 1000; ++i, ++recorded) timeline_.Instant({"row"}, "tick");
  log->release.set_value();
  ASSERT_OK(timeline_.Stop());
  const Timeline::Stats stats = timeline_.stats();
  EXPECT_GT(stats.dropped_events, 900);
  EXPECT_EQ(stats.events + stats.dropped_events, recorded);
  EXPECT_EQ(std::ssize(Trace(path_).events), stats.events);
}

TEST_F(TimelineTest, DropsLeaveNoSpanOpenOrEndedTwice) {
  Start({.max_buffered_bytes = 16 << 10});
  std::mt19937 random(2);
  for (int i = 0; i < 300 || timeline_.stats().dropped_events == 0; ++i) {
    const int depth = 1 + static_cast<int>(random() % 40);
    for (int d = 0; d < depth; ++d) timeline_.Begin({"row"}, "nested");
    for (int d = 0; d < depth; ++d) timeline_.End({"row"});
  }
  ASSERT_OK(timeline_.Flush());  // Stop would end the open spans.
  ExpectBalancedSpans(Trace(path_));
}

TEST_F(TimelineTest, AnOpenSpanSurvivesAFloodOfRows) {
  Start();
  timeline_.Begin({"kept"}, "long");
  for (int i = 0; i < 17000; ++i) timeline_.Instant({internal::Cat(i)}, "x");
  timeline_.End({"kept"});
  const Trace trace = Finish();
  ASSERT_EQ(trace.events.size(), 17002);
  EXPECT_EQ(trace.events.back()["tid"], trace.events.front()["tid"]);
  EXPECT_FALSE(trace.events.back().contains("args"));
}

TEST_F(TimelineTest, ManyThreadsLoseNothingAndKeepTheirOrder) {
  constexpr int kThreads = 12;
  constexpr int kEvents = 300;
  Start();
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.push_back(Ok(internal::StartThread("worker", [&, t] {
      for (int i = 0; i < kEvents; ++i) {
        const TimelineSpan span(timeline_, "work", {{"i", i}});
        timeline_.Instant({"shared", t}, "tick", {{"i", i}});
        if (i % 100 == t) {
          EXPECT_OK(timeline_.Flush());
        }
      }
    })));
  }
  for (std::thread& thread : threads) thread.join();
  std::map<int, int> next;
  for (const nlohmann::json& event : Finish().events) {
    ASSERT_EQ(event["args"]["i"], next[event["tid"]]++);
  }
  EXPECT_EQ(next.size(), 2 * kThreads);
  EXPECT_THAT(next, ::testing::Each(::testing::Pair(::testing::_, kEvents)));
}

TEST_F(TimelineTest, StartsAndStopsWhileOthersRecord) {
  std::atomic<bool> done = false;
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int t = 0; t < 3; ++t) {
    threads.emplace_back([&, t] {
      while (!done) {
        const TimelineSpan span(timeline_, "work");
        timeline_.Begin({"row", t}, "span");
        std::this_thread::yield();
        timeline_.End({"row", t});
      }
    });
  }
  for (int i = 0; i < 20; ++i) {
    Start({.max_buffered_bytes = 64 << 10});
    while (timeline_.stats().events == 0) EXPECT_OK(timeline_.Flush());
    ExpectBalancedSpans(Finish());
  }
  done = true;
  for (std::thread& thread : threads) thread.join();
}

TEST_F(TimelineTest, RefusesBadOptionsAndASecondStart) {
  EXPECT_TRUE(FailsWith(timeline_.Start({}), {"needs a path"}));
  EXPECT_TRUE(FailsWith(timeline_.Start({.path = path_, .rank = -2}), {"-2"}));
  EXPECT_TRUE(FailsWith(timeline_.Start({.path = path_, .max_file_bytes = 9}),
                        {"max_file_bytes is 9"}));
  EXPECT_TRUE(
      FailsWith(timeline_.Start({.path = path_, .max_buffered_bytes = -1}),
                {"max_buffered_bytes is -1"}));
  Start();
  EXPECT_TRUE(FailsWith(timeline_.Start({.path = dir_.Path("other.json")}),
                        {"already writing", path_}));
}

TEST_F(TimelineTest, GivesItsMemoryBackWhenItStops) {
  if (kSanitized) GTEST_SKIP() << "the sanitizer owns the heap";
  const auto heap_bytes = [] {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  const size_t before = heap_bytes();
  Start();
  for (int row = 0; row < 10'000; ++row)
    timeline_.Instant({std::to_string(row)}, "mark");
  ASSERT_OK(timeline_.Stop());
  EXPECT_EQ(timeline_.stats().events, 10'000);
  EXPECT_LT(heap_bytes(), before + (128 << 10));
}

}  // namespace
}  // namespace stoker::test
