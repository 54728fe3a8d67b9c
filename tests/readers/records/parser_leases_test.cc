// What a stream holds besides its bytes: parsers, and lists of records.

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "data_workers/readers/records/record_format.h"
#include "tests/readers/reading.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

// Each byte is a record.
class TalliedFormat : public internal::RecordFormat {
 public:
  struct Counts {
    std::atomic<int> made = 0;
    std::atomic<int> alive = 0;
  };

  TalliedFormat(internal::FileSetPtr files, Counts& counts)
      : RecordFormat(std::move(files)), counts_(counts) {
    SetColumns({});
  }
  std::string FramingKey() const override { return "tallied"; }

 private:
  struct ByteParser : internal::FileParser {
    explicit ByteParser(Counts& tally) : counts(tally) {
      ++counts.made;
      ++counts.alive;
    }
    ~ByteParser() override { --counts.alive; }
    absl::Status FindFrame(std::string_view /*bytes*/, bool /*at_end*/,
                           internal::Frame& frame) const override {
      frame = {.size = 1, .is_record = true, .length = 1};
      return absl::OkStatus();
    }
    absl::Status Parse(std::string_view record,
                       internal::RecordBuffers& out) const override {
      out.columns[0].AddString(record);
      return out.columns[0].EndSample();
    }

    Counts& counts;
  };

  absl::StatusOr<std::unique_ptr<internal::FileParser>> MakeParser(
      int /*file*/) const override {
    return std::make_unique<ByteParser>(counts_);
  }

  Counts& counts_;
};

TEST(ParserLeases, ParsersFollowTheShuffleBufferAndNotTheShards) {
  constexpr int kShards = 2000;
  const TempDir folder;
  const std::vector<internal::FoundFile> found(
      kShards, {folder.Write("a", "abcd"),
                Ok(LocalFileSystem()->Stat(folder.Path("a")))});
  const auto files = std::make_shared<internal::FileSet>(
      internal::ReaderEnvironment{.file_system = LocalFileSystem(),
                                  .max_record_bytes = 100},
      found);
  for (const bool shuffle : {false, true}) {
    TalliedFormat::Counts counts;
    DataSource source = Ok(internal::StreamRecords(
        std::make_shared<TalliedFormat>(files, counts)));
    source.shuffle_buffer = 200;
    // With more threads, how far one runs ahead would decide the counts.
    ReadPlan plan = {.sampling = {.shuffle = shuffle}};
    plan.source.num_threads = 1;
    const ReadResult result = ReadSource(source, plan);
    EXPECT_OK(result.status);
    EXPECT_EQ(std::ranges::count(result.json, '\n'), 4 * kShards);
    // No record stays for more than four times the buffer's size.
    const int most = shuffle ? 250 : 20;
    EXPECT_LE(counts.alive, most);
    EXPECT_LE(counts.made, kShards + most);
    plan.source.num_threads = 4;
    EXPECT_EQ(ReadSource(source, plan).json, result.json);
  }
}

TEST(RecordScanner, TinyRecordsOfOneBufferComeInSeveralBlocks) {
  const TempDir folder;
  std::string bytes;
  for (int i = 0; i < 90'000; ++i) bytes += std::to_string(i);
  const std::string path = folder.Write("a", bytes);
  TalliedFormat::Counts counts;
  const TalliedFormat format(
      std::make_shared<internal::FileSet>(
          internal::ReaderEnvironment{.file_system = LocalFileSystem(),
                                      .max_record_bytes = 100},
          std::vector<internal::FoundFile>{
              {path, Ok(LocalFileSystem()->Stat(path))}}),
      counts);
  const FakeWorld world;
  internal::RecordScanner scanner(format, 0);
  std::string seen;
  RecordBlock block;
  do {
    block = {};
    ASSERT_OK(scanner.Next(world.context->pool(), block));
    EXPECT_LE(block.records.size(), 1 << 16);
    for (const RawRecord& record : block.records) seen += record.bytes;
  } while (!block.records.empty());
  EXPECT_TRUE(seen == bytes);
}

}  // namespace
}  // namespace stoker::test
