// Maps, filters, zips, bad records, buckets and padding.

#include <numeric>
#include <set>

#include "tests/data_workers/sources.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Transforms : public WorkersTest {
 public:
  Coordinator* Serve(const DataSource& source, int64_t batch_size,
                     SourceOptions options = {.num_threads = 2},
                     const SamplingOptions& sampling = {}) {
    options.name = absl::StrCat("source", sources_++);
    options.batch_size = batch_size;
    Coordinator* coordinator = Ok(workers.AddSource(options, source, sampling));
    EXPECT_OK(workers.Start());
    return coordinator;
  }
  absl::StatusOr<Batch> FirstBatch(const DataSource& source, int64_t size) {
    return Serve(source, size)->queue().Dequeue();
  }

 private:
  int sources_ = 0;
};

// Sample `id` gets the list 1, 2, ... of `length(id)` "tokens".
DataSource WithTokens(const DataSource& source, int64_t (*length)(int64_t)) {
  return Ok(Map(source, {{{"tokens", DataType::kInt32, {}, true}}},
                [=](Sample& in, SampleWriter& out) {
                  const auto tokens = out.AddZeroed<int32_t>(
                      "tokens", length(in.Value<int64_t>("id")));
                  std::iota(tokens.begin(), tokens.end(), 1);
                  return absl::OkStatus();
                }));
}

TEST_F(Transforms, AMapReadsAndWritesEveryKindOfBlob) {
  const MapOptions options{{{"words", DataType::kBytes, {}, true},
                            {"pair", DataType::kFloat32, {2}},
                            {"id", DataType::kBytes}}};
  DataSource source =
      Ok(Map(std::make_shared<MemoryDataset>(3), options,
             [](Sample& in, SampleWriter& out) {
               const auto id = in.Value<int64_t>("id");
               for (int64_t i = 0; i < id; ++i) {
                 out.AddString("words", std::string(i + 1, 'w'));
               }
               out.Add("pair", 0.5F);
               out.Add("pair", static_cast<float>(id));
               out.AddString("id", absl::StrCat("#", id));
               return absl::OkStatus();
             }));
  EXPECT_THAT(source.blobs(), ElementsAre("id", "words", "pair"));
  EXPECT_TRUE(source.is_indexed());
  source = Ok(Map(
      source, {.outputs = {{"text", DataType::kBytes}}, .keep_inputs = false},
      [](Sample& in, SampleWriter& out) {
        std::string text(in.String("id"));
        for (int64_t i = 0; i < in.Count("words"); ++i) {
          text += " " + std::string(in.String("words", i));
        }
        for (const float value : in.Values<float>("pair")) {
          absl::StrAppend(&text, " ", value);
        }
        out.AddString("text", text);
        return absl::OkStatus();
      }));
  const Batch batch = Ok(FirstBatch(source, 3));
  ASSERT_THAT(batch.names(), ElementsAre("text"));
  EXPECT_EQ(batch["text"].String(0), "#0 0.5 0");
  EXPECT_EQ(batch["text"].String(2), "#2 w ww 0.5 2");
}

TEST_F(Transforms, MistakesNameTheTransformAndTheRecord) {
  using Body = void (*)(Sample&, SampleWriter&);
  const std::pair<Body, std::string> cases[] = {
      {[](Sample& in, SampleWriter&) { in.Value<float>("id"); },
       "holds int64, not float32"},
      {[](Sample& in, SampleWriter&) { in.Count("di"); }, "no blob \"di\""},
      {[](Sample&, SampleWriter& out) { out.Add("y", 1.0F); },
       "\"y\" is not among the outputs"},
      {[](Sample&, SampleWriter& out) { out.Add("x", 1); },
       "holds float32, not int32"},
      {[](Sample&, SampleWriter& out) { out.Add("x", 1.0F); },
       "given 1 values, but a sample has 2"},
      {[](Sample& in, SampleWriter&) { in.Reject("no").IgnoreError(); },
       "rejected"}};
  const auto data = std::make_shared<MemoryDataset>(3);
  for (const auto& one : cases) {
    const DataSource source = Ok(Map(
        data, {.outputs = {{"x", DataType::kFloat32, {2}}}, .name = "features"},
        [body = one.first](Sample& in, SampleWriter& out) {
          body(in, out);
          return absl::OkStatus();
        }));
    EXPECT_TRUE(
        FailsWith(FirstBatch(source, 3), {"features: record 0", one.second}));
  }
  Transform twice{.inputs = {"di"},
                  .outputs = {"x"},
                  .apply = [](FetchContext&, const Samples& in, Chunk& out) {
                    out.AddZeroed<float>("x", {2 * in.size()});
                    return absl::OkStatus();
                  }};
  EXPECT_TRUE(FailsWith(Apply(data, twice), {"no blob \"di\""}));
  twice.inputs = {"id"};
  EXPECT_TRUE(FailsWith(FirstBatch(Ok(Apply(data, twice)), 3),
                        {"2 rows for 1 samples", "SetYield"}));
}

TEST_F(Transforms, WhatIsPassedOnIsNotCopied) {
  const void* seen = nullptr;
  const DataSource source =
      Ok(Apply(std::make_shared<MemoryStream>(Ids{3}),
               {.apply = [&](FetchContext&, const Samples& in, Chunk&) {
                 if (in.size() > 0) seen = in["id"].data();
                 return absl::OkStatus();
               }}));
  const Batch batch = Ok(FirstBatch(source, 3));
  EXPECT_EQ(batch["id"].data(), seen);
}

TEST_F(Transforms, RandomnessGoesByRecordAndEpoch) {
  const auto draws = [this](const DataSource& source, int64_t batch_size,
                            int ranks) {
    std::set<std::pair<int64_t, uint64_t>> all;
    for (int rank = 0; rank < ranks; ++rank) {
      Coordinator* served =
          Serve(source, batch_size, {.epochs = 2}, {ranks > 1, rank, ranks});
      for (absl::StatusOr<Batch> b; (b = served->queue().Dequeue()).ok();) {
        for (int64_t i = 0; i < b->size(); ++i) {
          all.emplace(IdsOf(*b)[i], (*b)["draw"].Span<uint64_t>()[i]);
        }
      }
    }
    return all;
  };
  const DataSource source =
      FilterAndExpand(std::make_shared<MemoryStream>(Ids{20, 10}));
  const auto alone = draws(source, 4, 1);
  EXPECT_EQ(alone.size(), 2 * ModelOfFilterAndExpand(Range(0, 30), 0).size());
  EXPECT_EQ(draws(source, 9, 3), alone);
  // The same records in two parts of a mix draw apart.
  EXPECT_EQ(draws(Ok(Mix({{source}, {source}})), 4, 1).size(),
            2 * alone.size());
}

TEST_F(Transforms, BadRecordsAreSkippedCountedAndListedWithinTheBudget) {
  const auto stream = std::make_shared<MemoryStream>(Ids{30});
  const auto dataset = std::make_shared<MemoryDataset>(30);
  stream->bad_every = dataset->bad_every = 10;
  for (DataSource source : {DataSource(stream), DataSource(dataset)}) {
    EXPECT_TRUE(FailsWith(ReadEpoch(Serve(source, 4)).status, {"id 1 is bad"}));
    source.max_bad_records = 2;
    EXPECT_TRUE(FailsWith(ReadEpoch(Serve(source, 4)).status,
                          {"more than 2 bad records", "id 21 is bad"}));
    source.max_bad_records = 3;
    Coordinator* served = Serve(source, 4, {.epochs = 2});
    for (int epoch = 0; epoch < 2; ++epoch) {
      EXPECT_EQ(ReadEpoch(served).ids.size(), 27);
      EXPECT_EQ(served->metrics().epochs[epoch].skipped, 3);
    }
    EXPECT_EQ(served->metrics().bad_records.at(4), "id 11 is bad");
  }
  EXPECT_THAT(world.log->AwaitLine(0),
              HasSubstr("skipped a bad record: id 1 is bad"));
}

TEST(SkippedRecords, AreLoggedInOrderWhileTheSinkIsSlow) {
  struct SlowLog : CapturedLog {
    void Write(LogLevel level, std::string_view message) override {
      if (message.ends_with("id 1 is bad")) released.Await();
      CapturedLog::Write(level, message);
    }
    Tally released;
  };
  const auto log = std::make_shared<SlowLog>();
  Workspace ws(Context::Create({.log_sink = log}));
  DataWorkers workers(ws);
  const auto dataset = std::make_shared<MemoryDataset>(30);
  dataset->bad_every = 10;
  DataSource source = dataset;
  source.max_bad_records = 3;
  Coordinator* served = Ok(workers.AddSource(
      {.name = "a", .batch_size = 4, .num_threads = 2}, source));
  ASSERT_OK(workers.Start());
  // One thread is in the sink, while the other finds the later records.
  for (int batch = 0; batch < 7; ++batch) EXPECT_OK(served->queue().Dequeue());
  log->released.Raise();
  ASSERT_OK(workers.Stop());
  EXPECT_THAT(log->lines(),
              ElementsAre(HasSubstr("id 1 is"), HasSubstr("id 11 is"),
                          HasSubstr("id 21 is")));
}

TEST(SkipBudget, HoldsAcrossAResume) {
  const auto stream = std::make_shared<MemoryStream>(Ids{30});
  const auto dataset = std::make_shared<MemoryDataset>(30);
  stream->bad_every = dataset->bad_every = 10;
  for (DataSource source : {DataSource(stream), DataSource(dataset)}) {
    for (const int64_t budget : {2, 3}) {
      source.max_bad_records = budget;
      const SourceOptions options{.batch_size = 4};
      const ServedRun first = ServeOnRanks(source, options, {}, 3);
      const ServedRun rest =
          ServeOnRanks(source, options, {.resume = first.state});
      EXPECT_EQ(rest.statuses[0].ok(), budget == 3) << rest.statuses[0];
    }
  }
}

TEST(SkipBudget, ADatasetsHoldsOnOtherRanks) {
  const auto dataset = std::make_shared<MemoryDataset>(30);
  dataset->bad_every = 10;
  DataSource source = dataset;
  for (const int64_t budget : {2, 3}) {
    source.max_bad_records = budget;
    const SourceOptions options{.batch_size = 4};
    // Each of the two ranks skips one.
    const ServedRun first = ServeOnRanks(source, options, {.world_size = 2}, 3);
    const DataState state = Ok(DataState::Parse(first.state->Serialize()));
    const ServedRun rest = ServeOnRanks(source, options, {.resume = state});
    EXPECT_EQ(rest.statuses[0].ok(), budget == 3) << rest.statuses[0];
  }
}

TEST(SkipBudget, TheSamplesBeforeTheRecordPastItAreDelivered) {
  const auto stream = std::make_shared<MemoryStream>(Ids{30});
  const auto dataset = std::make_shared<MemoryDataset>(30);
  const auto labels = std::make_shared<MemoryDataset>(30, 100);
  const auto others = std::make_shared<MemoryDataset>(30, 100);
  stream->bad_every = dataset->bad_every = 10;
  labels->blob = "label";
  labels->bad_every = others->bad_every = 7;
  // Its bad records are found after the reader's, but lie between them.
  const auto doubled = [](const DataSource& source) {
    return Ok(Map(source, {{{"copy", DataType::kInt64}}},
                  [](Sample& in, SampleWriter& out) {
                    const auto id = in.Value<int64_t>("id");
                    if (id == 5) return in.Reject("id 5 is bad");
                    out.Add("copy", id);
                    out.Emit();
                    out.Add("copy", id);
                    return absl::OkStatus();
                  }));
  };
  const std::pair<DataSource, std::optional<int64_t>> cases[] = {
      {stream, 20},
      {dataset, 20},
      {doubled(stream), 10},
      {doubled(dataset), 10},
      {Ok(ZipDatasets({dataset, labels})), 10},
      {Ok(Mix({{stream}, {others}})), std::nullopt}};
  for (auto [source, last_id] : cases) {
    source.max_bad_records = 2;
    // With one record a call, no chunk is cut.
    const ServedRun singly = ServeOnRanks(source, {.batch_size = 1});
    ASSERT_FALSE(singly.ids().empty());
    EXPECT_EQ(singly.ids().back(), last_id.value_or(singly.ids().back()));
    for (const int64_t batch_size : {4, 64}) {
      const SourceOptions options{.batch_size = batch_size};
      const ServedRun run = ServeOnRanks(source, options);
      EXPECT_EQ(run.ids(), singly.ids());
      EXPECT_TRUE(FailsWith(run.statuses[0], {"more than 2 bad records"}));
      const ServedRun rest =
          ServeOnRanks(source, options, {.resume = run.state});
      EXPECT_EQ(rest.ids(), Ids{});
      EXPECT_FALSE(rest.statuses[0].ok());
    }
  }
}

TEST_F(Transforms, ARejectedSampleTakesBackWhatItMade) {
  DataSource source =
      Ok(Map(std::make_shared<MemoryDataset>(3), {{{"text", DataType::kBytes}}},
             [](Sample& in, SampleWriter& out) {
               const auto id = in.Value<int64_t>("id");
               out.AddString("text", absl::StrCat("a", id));
               out.Emit();
               out.AddString("text", absl::StrCat("b", id));
               return id == 1 ? in.Reject("unknown word") : absl::OkStatus();
             }));
  source.max_bad_records = 1;
  Coordinator* served = Serve(source, 3);
  const Batch batch = Ok(served->queue().Dequeue());
  EXPECT_THAT(IdsOf(batch), ElementsAre(0, 0, 2, 2));
  EXPECT_EQ(batch["text"].String(2), "a2");
  EXPECT_THAT(served->metrics().bad_records,
              ElementsAre("record 1: unknown word"));
}

TEST_F(Transforms, ZipsLeaveABadRecordOutOfAllParts) {
  const auto ids = std::make_shared<MemoryStream>(Ids{9, 11});
  const auto labels = std::make_shared<MemoryStream>(Ids{9, 11}, 100);
  const auto indexed_ids = std::make_shared<MemoryDataset>(20);
  const auto indexed_labels = std::make_shared<MemoryDataset>(20, 100);
  labels->blob = indexed_labels->blob = "label";
  ids->bad_every = indexed_ids->bad_every = 5;
  labels->bad_every = indexed_labels->bad_every = 4;
  for (DataSource source :
       {DataSource(Ok(ZipStreams({ids, labels}))),
        DataSource(Ok(ZipDatasets({indexed_ids, indexed_labels})))}) {
    source.max_bad_records = 8;
    source = Ok(Filter(source, [](Sample& in) {
      return in.Value<int64_t>("label") == in.Value<int64_t>("id") + 100;
    }));
    const ServedRun run = ServeOnRanks(source, {.batch_size = 6});
    EXPECT_EQ(run.ids(), (Ids{0, 2, 3, 4, 7, 8, 10, 12, 14, 15, 18, 19}));
    EXPECT_EQ(run.metrics[0].epochs[0].skipped, 8);
    ExpectResumesAtEveryStep(source, {.batch_size = 6}, {}, run);
  }
  const auto longer = std::make_shared<MemoryStream>(Ids{9, 12});
  labels->bad_every = 0;
  EXPECT_TRUE(
      FailsWith(ReadEpoch(Serve(Ok(ZipStreams({longer, labels})), 4)).status,
                {"shard-1", "ends after 11 records"}));
  EXPECT_TRUE(
      FailsWith(ZipStreams({std::make_shared<MemoryStream>(Ids{20}), labels}),
                {"1 shards", "with 2"}));
}

TEST_F(Transforms, ListsArePaddedToTheBatchsLongest) {
  const auto id_itself = [](int64_t id) { return id; };
  using Tokens = std::vector<int32_t>;
  const std::tuple<PadOptions, Shape, Tokens> cases[] = {
      {{}, {3, 2}, {0, 0, 1, 0, 1, 2}},
      {{.value = -1, .side = Side::kFront}, {3, 2}, {-1, -1, -1, 1, 1, 2}},
      {{.time_major = true}, {2, 3}, {0, 1, 1, 0, 0, 2}},
      {{.side = Side::kFront, .time_major = true, .multiple_of = 3},
       {3, 3},
       {0, 0, 0, 0, 0, 1, 0, 1, 2}}};
  for (DataSource source :
       {WithTokens(std::make_shared<MemoryDataset>(5), id_itself),
        WithTokens(std::make_shared<MemoryStream>(Ids{5}), id_itself)}) {
    for (const auto& [pad, shape, values] : cases) {
      source.padding = {pad};
      source.padding[0].blob = "tokens";
      source.padding[0].lengths = "length";
      const Batch batch = Ok(FirstBatch(source, 3));
      const std::span<const int32_t> tokens = batch["tokens"].Span<int32_t>();
      EXPECT_EQ(batch["tokens"].shape(), shape);
      EXPECT_EQ(Tokens(tokens.begin(), tokens.end()), values);
      EXPECT_THAT(batch["length"].Span<int64_t>(), ElementsAre(0, 1, 2));
      EXPECT_THAT(IdsOf(batch), ElementsAre(0, 1, 2));
    }
    source.padding = {{"tokens", "", 0.5}};
    EXPECT_TRUE(FailsWith(FirstBatch(source, 3), {"0.5", "no int32"}));
    source.padding = {{"id"}};
    EXPECT_TRUE(FailsWith(FirstBatch(source, 3), {"cannot pad blob \"id\""}));
    source.padding = {{"tokens", "id"}};
    EXPECT_TRUE(
        FailsWith(workers.AddSource({"a"}, source), {"cannot be named"}));
  }
}

TEST_F(Transforms, BucketsKeepToTheirLimitsAndWasteLittle) {
  const auto length = [](int64_t id) { return id == 7 ? 200 : id * 37 % 50; };
  DataSource source =
      WithTokens(std::make_shared<MemoryStream>(Ids{600}), length);
  source.buckets = {"tokens", 160, {10, 30}, 300};
  source.padding = {{"tokens", "length"}};
  Ids ids;
  Ids widths;
  int64_t tokens = 0;
  int64_t cells = 0;
  for (const absl::StatusOr<Batch>& batch :
       Serve(source, 16, {.num_threads = 2}, {true})->Epoch()) {
    ASSERT_OK(batch);
    const auto lengths = (*batch)["length"].Span<int64_t>();
    const auto [shortest, longest] = std::ranges::minmax(lengths);
    EXPECT_LE(batch->size(), 16);
    EXPECT_TRUE(batch->size() * longest <= 160 || batch->size() == 1);
    EXPECT_EQ(shortest > 10, longest > 10);
    EXPECT_EQ(shortest > 30, longest > 30);
    for (int64_t i = 0; i < batch->size(); ++i) {
      ids.push_back(IdsOf(*batch)[i]);
      EXPECT_EQ(lengths[i], length(ids.back()));
      tokens += lengths[i];
    }
    widths.push_back(longest);
    cells += (*batch)["tokens"].num_values();
  }
  EXPECT_EQ(Sorted(ids), Range(0, 600));
  EXPECT_LT(cells, tokens * 1.05);
  const auto full_batches = tokens / 160;
  EXPECT_LT(widths.size(), full_batches * 1.4);
  EXPECT_FALSE(std::is_sorted(widths.begin(), widths.begin() + 10));
}

}  // namespace
}  // namespace stoker::test
