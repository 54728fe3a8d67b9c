#include <dlfcn.h>

#include <cstdlib>

#include "stoker/load_plugin.h"
#include "tests/data_workers/fetchers.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using PluginSettings = std::map<std::string, std::string>;

std::string PluginPath(const std::string& name) {
  return STOKER_TEST_PLUGINS "/" + name + ".so";
}

DataSource TestPlugin(const std::string& name,
                      const PluginSettings& options = {}) {
  return Ok(LoadPlugin({PluginPath(name), {"a/path"}, options}));
}

bool IsLoaded(const std::string& name) {
  void* library = dlopen(PluginPath(name).c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

class PluginTest : public WorkersTest {
 public:
  ~PluginTest() override { unsetenv("STOKER_TEST_FAULT"); }

  Coordinator* Start(const DataSource& source,
                     const SamplingOptions& sampling = {}) {
    options.name = "source" + std::to_string(sources++);
    Coordinator* added = Ok(workers.AddSource(options, source, sampling));
    EXPECT_OK(workers.Start());
    return added;
  }
  // The ids of the batches, with the source made anew from its state each time.
  Ids ReadResuming(const std::string& name, const PluginSettings& settings,
                   bool shuffle) {
    Ids ids;
    SamplingOptions sampling{.shuffle = shuffle};
    while (true) {
      DataWorkers own{Workspace()};
      options.name = "resumed";
      Coordinator* source =
          Ok(own.AddSource(options, TestPlugin(name, settings), sampling));
      EXPECT_OK(own.Start());
      const absl::StatusOr<Batch> batch = source->queue().Dequeue();
      if (IsEndOfData(batch.status())) return ids;
      for (const int64_t id : IdsOf(Ok(batch))) ids.push_back(id);
      sampling.resume = Ok(source->StateAfter(*batch));
    }
  }

  SourceOptions options = {.batch_size = 4, .num_threads = 3};
  int sources = 0;
};

TEST_F(PluginTest, Version1FetchesInOrder) {
  options.num_threads = 1;
  Coordinator* source = Start(TestPlugin("counter", {{"count", "10"}}),
                              {.rank = 1, .world_size = 2});
  const Batch batch = Ok(source->queue().Dequeue());
  EXPECT_EQ(IdsOf(batch), (Ids{0, 1}));
  EXPECT_EQ(batch["text"].String(0), "");
  EXPECT_EQ(batch["text"].String(1), "b");
  const auto facts = batch["facts"].Span<uint64_t>();
  const auto any = ::testing::_;
  EXPECT_THAT(std::vector(facts.begin(), facts.begin() + 8),
              ElementsAre(0, 1, 2, 6, any, 2, 0, any));
  EXPECT_NE(facts[4], facts[12]);
  EXPECT_NE(facts[7], facts[15]);
  EXPECT_EQ(ReadEpoch(source).ids, Range(2, 10));
}

TEST_F(PluginTest, Version1ResumesFromItsOwnState) {
  options.epochs = 2;
  Ids twice = Range(0, 10);
  for (int64_t id = 0; id < 10; ++id) twice.push_back(id);
  EXPECT_EQ(ReadResuming("counter", {{"count", "10"}}, false), twice);
}

TEST_F(PluginTest, Version1DataSetIsShuffledShardedAndResumed) {
  const PluginSettings settings = {{"count", "30"}};
  Ids all = Range(0, 30);
  std::erase(all, 5);
  const Ids whole = ReadEpoch(Start(TestPlugin("counter_indexed", settings),
                                    {.shuffle = true}))
                        .ids;
  EXPECT_NE(whole, all);
  EXPECT_THAT(whole, ::testing::UnorderedElementsAreArray(all));
  EXPECT_EQ(ReadResuming("counter_indexed", settings, true), whole);
  Ids shared;
  for (int rank = 0; rank < 3; ++rank) {
    const SamplingOptions sampling = {
        .shuffle = true, .rank = rank, .world_size = 3};
    for (const int64_t id :
         ReadEpoch(Start(TestPlugin("counter_indexed", settings), sampling))
             .ids) {
      shared.push_back(id);
    }
  }
  EXPECT_THAT(shared, ::testing::UnorderedElementsAreArray(all));
  EXPECT_NE(TestPlugin("counter", settings).fingerprint(),
            TestPlugin("counter", {{"count", "31"}}).fingerprint());
}

TEST_F(PluginTest, AFileIsTheSameDataHoweverItsPathIsSpelt) {
  const TempDir folder;
  const auto fingerprint = [&](const std::string& path) {
    // With no fault named, it is a plugin that gives no fingerprint.
    return Ok(LoadPlugin({PluginPath("faulty"), {path}})).fingerprint();
  };
  const uint64_t plain = fingerprint(folder.Write("a", ""));
  EXPECT_EQ(fingerprint(std::filesystem::relative(folder.Path("a"))), plain);
  EXPECT_NE(fingerprint(folder.Write("b", "")), plain);
}

TEST_F(PluginTest, Version1SkipsBadRecordsOnlyIfAsked) {
  DataSource source =
      TestPlugin("counter_indexed", {{"count", "5"}, {"bad", "2"}});
  EXPECT_TRUE(FailsWith(ReadEpoch(Start(source)).status,
                        {"counter_indexed.so", "a bad record"}));
  source.max_bad_records = 1;
  EXPECT_EQ(ReadEpoch(Start(source)).ids, (Ids{0, 1, 3, 4}));
}

TEST_F(PluginTest, Version1ShowsItsNoteAndIsCancelled) {
  Coordinator* source =
      Start(TestPlugin("counter", {{"count", "9"}, {"bad", "0"}}));
  YieldUntil([&] {
    return FailsWith(source->queue().Dequeue(absl::ZeroDuration()),
                     {"waiting for ever"});
  });
  EXPECT_OK(workers.Stop());
}

TEST_F(PluginTest, TheLibraryLivesAsLongAsItsSourcesAndBatchesLonger) {
  Batch batch;
  {
    DataWorkers own{Workspace()};
    options.name = "own";
    Coordinator* source = Ok(own.AddSource(
        options, TestPlugin("counter_indexed", {{"count", "3"}})));
    EXPECT_TRUE(IsLoaded("counter_indexed"));
    ASSERT_OK(own.Start());
    batch = Ok(source->queue().Dequeue());
  }
  EXPECT_FALSE(IsLoaded("counter_indexed"));
  EXPECT_EQ(batch["text"].String(2), "cc");
}

TEST_F(PluginTest, TheWrapperServesBothKinds) {
  const Batch squares =
      Ok(Start(TestPlugin("wrapped_indexed"))->queue().Dequeue());
  EXPECT_EQ(squares["values"].Span<float>()[3], 9);
  const Batch lists = Ok(Start(TestPlugin("wrapped"))->queue().Dequeue());
  const std::span<const float> list = lists["values"].List<float>(2);
  EXPECT_THAT(std::vector(list.begin(), list.end()), ElementsAre(0, 1, 2));
  options.batch_size = 1;
  EXPECT_EQ(ReadResuming("wrapped", {}, false), Range(0, 4));
  for (const char* name : {"wrapped", "wrapped_indexed"}) {
    const EpochResult result =
        ReadEpoch(Start(TestPlugin(name, {{"throw_at", "2"}})));
    EXPECT_EQ(result.ids, (Ids{0, 1}));
    EXPECT_TRUE(FailsWith(result.status, {name, "not that one"}));
    EXPECT_TRUE(
        FailsWith(LoadPlugin({PluginPath(name), {}, {{"throw_at", "x"}}}),
                  {name, "stoll"}));
  }
}

TEST_F(PluginTest, SaysWhyALibraryDoesNotLoad) {
  const TempDir folder;
  EXPECT_TRUE(
      FailsWith(LoadPlugin({"libc.so.6"}), {"\"libc.so.6\"", "No such file"}));
  EXPECT_TRUE(FailsWith(LoadPlugin({folder.Write("a.so", "text")}),
                        {"a.so", "too short"}));
  EXPECT_TRUE(
      FailsWith(LoadPlugin({PluginPath("no_entry")}), {"stoker_plugin()"}));
  EXPECT_TRUE(
      FailsWith(LoadPlugin({PluginPath("counter")}), {"set the option count"}));
  EXPECT_TRUE(FailsWith(
      LoadPlugin({PluginPath("counter"), {}, {{"count", "1"}, {"cuont", "1"}}}),
      {"no option \"cuont\"", "\"count\", \"bad\""}));
  const std::pair<const char*, std::string> faults[] = {
      {"version", "ABI version 2, but this Stoker has version 1"},
      {"null", "returned null"},
      {"short", "struct_size is 8"},
      {"no fetch", "one of `fetch` and `read`"},
      {"silent open", "`open` returned 7"},
      {"no blobs", "no blobs"},
      {"same name", "\"id\" twice"},
      {"type", "unknown type 99"},
      {"size", "declare a size"},
      {"early add", "for another call"}};
  for (const auto& [fault, message] : faults) {
    setenv("STOKER_TEST_FAULT", fault, 1);
    EXPECT_TRUE(
        FailsWith(LoadPlugin({PluginPath("faulty")}), {"faulty.so", message}));
    EXPECT_FALSE(IsLoaded("faulty"));
  }
}

TEST_F(PluginTest, SaysWhatAFetchDidWrong) {
  options.num_threads = 1;
  const std::pair<const char*, std::string> faults[] = {
      {"fail", "the disk is on fire"},
      {"number", "blob number 2"},
      {"missing", "\"list\" is missing"},
      {"length", "lengths of blob \"list\""},
      {"late option", "for another call"},
      {"yield", "input 0 of 0"}};
  for (const auto& [fault, message] : faults) {
    setenv("STOKER_TEST_FAULT", fault, 1);
    EXPECT_TRUE(
        FailsWith(ReadEpoch(Start(TestPlugin("faulty"))).status, {message}));
    ASSERT_OK(workers.Stop());
  }
  unsetenv("STOKER_TEST_FAULT");
  EXPECT_EQ(ReadEpoch(Start(TestPlugin("faulty"))).ids, Ids{0});
  options.name = "other";
  options.blobs = {"id", "label"};
  EXPECT_TRUE(FailsWith(workers.AddSource(options, TestPlugin("faulty")),
                        {"\"list\""}));
}

}  // namespace
}  // namespace stoker::test
