#include <string>
#include <vector>

#include "tests/cli/process.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;

class CatFiles : public ::testing::Test {
 public:
  // An IDX file of bytes; each dimension is below 128.
  std::string WriteIdx(const std::string& name, const std::vector<char>& dims,
                       const std::string& values) const {
    std::string bytes = {0, 0, 8, static_cast<char>(dims.size())};
    for (const char dim : dims) bytes += std::string{0, 0, 0, dim};
    return folder.Write(name, bytes + values);
  }

  // The lines that the ten-sample file gives.
  std::string Lines(std::vector<std::string> options) const {
    options.insert(options.begin(), {"cat", ten});
    const Outcome outcome = RunStoker(options);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }

  TempDir folder;
  const std::string ten = WriteIdx("ten", {10}, "abcdefghij");
  const std::string state = folder.Path("state");
};

TEST_F(CatFiles, PrintsTheRowsOfEachFileAsNestedArrays) {
  const Outcome outcome =
      RunStoker({"cat", WriteIdx("a", {2, 1, 2}, "\1\2\3\xff"),
                 WriteIdx("b", {1, 1, 2}, "\5\6")});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out,
            "{\"data\":[[1,2]]}\n{\"data\":[[3,255]]}\n{\"data\":[[5,6]]}\n");
  EXPECT_EQ(outcome.err, "");
}

TEST_F(CatFiles, ARankPrintsItsSliceOfEachBatch) {
  EXPECT_EQ(Lines({"--batch-size=2", "--rank=1", "--world-size=3"}),
            "{\"data\":99}\n{\"data\":100}\n{\"data\":105}\n");
}

TEST_F(CatFiles, ASavedStateContinuesTheShuffledStream) {
  const std::string whole = Lines({"--shuffle", "--seed=5", "--epochs=2"});
  EXPECT_NE(whole, Lines({"--epochs=2"}));
  const std::string first =
      Lines({"--shuffle", "--seed=5", "--epochs=2", "--threads=4",
             "--batch-size=3", "--batches=5", "--save-state", state});
  EXPECT_EQ(std::ranges::count(first, '\n'), 13);
  EXPECT_EQ(first + Lines({"--shuffle", "--seed=5", "--epochs=2",
                           "--load-state", state}),
            whole);
}

TEST_F(CatFiles, FaultsNameTheirPlace) {
  Lines({"--batches=0", "--save-state", state});
  const std::string other = WriteIdx("other", {10}, "abcdefghiJ");
  const auto expect = [](std::vector<std::string> arguments, int status,
                         const std::string& words) {
    arguments.insert(arguments.begin(), "cat");
    const Outcome outcome = RunStoker(arguments);
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(words));
    EXPECT_EQ(outcome.out, "");
  };
  expect({other, "--load-state", state}, 1, "other data");
  expect({ten, "--load-state", other}, 1, "other: this is no saved data state");
  expect({ten, "--save-state", folder.Path("no/state")}, 1, "no/state");
  expect({ten, WriteIdx("short", {10}, "abc")}, 1,
         "short: the file is cut short");
  expect({ten, WriteIdx("wide", {1, 2}, "ab")}, 1,
         "wide: it holds uint8 [1, 2]");
  expect({ten, "--option", "mmap"}, 2, "KEY=VALUE");
  expect({ten, "--option", "map=false"}, 2, "did you mean \"mmap\"");
  expect({ten, "--option", "shuffle_buffer=4"}, 2, "needs --shuffle");
  expect({"option size"}, 1, "cannot open it");
  expect({ten, "--option", "zip=option size"}, 1, "cannot open it");
  expect({ten, "--option", "zip=" + other, "--option", "zip.map=7"}, 2,
         "zip.mmap");
  expect({ten, "--threads=0"}, 2, "--threads");
  expect({ten, "--rank=1"}, 2, "--world-size");
  expect({ten, "--rank=2", "--world-size=2"}, 2, "--rank counts from 0");
}

TEST_F(CatFiles, AFileMayBeNamedByItsUrl) {
  EXPECT_EQ(RunStoker({"cat", "file://" + ten}).out, Lines({}));
}

TEST(CatHelp, ListsTheFormatsOrTheOptionsOfOne) {
  using ::testing::Not;
  const std::string all = RunStoker({"cat", "--help"}).out;
  EXPECT_THAT(all, HasSubstr(".tsv .tab"));
  EXPECT_THAT(all, HasSubstr("layout (`hwc` or `chw`)"));
  EXPECT_THAT(all, Not(HasSubstr("skip_rows (")));
  for (const std::vector<std::string>& words :
       {std::vector<std::string>{"cat", "--format", "csv", "--help"},
        {"profile", "--help", "--format=csv"}}) {
    const Outcome outcome = RunStoker(words);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("skip_rows (integer)"));
    EXPECT_THAT(outcome.out, Not(HasSubstr("mmap (")));
  }
  EXPECT_EQ(RunStoker({"cat", "--format", "cvs", "--help"}).status, 2);
}

TEST_F(CatFiles, OptionsReachTheReader) {
  const std::string table = folder.Write("t", "id;tags\n1;a b\nx;\n3;\n");
  const Outcome outcome = RunStoker(
      {"cat", "--option", "columns=id:int64,tags:string[]", table,
       "--format=csv", "--option", "on_error=skip", "--threads=auto"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out,
            "{\"id\":1,\"tags\":[\"a\",\"b\"]}\n{\"id\":3,\"tags\":[]}\n");
  EXPECT_THAT(outcome.err, HasSubstr("line 3: field \"id\""));
  EXPECT_THAT(outcome.err, HasSubstr("skipped 1 bad record"));
}

TEST_F(CatFiles, TextThatIsSavedOnOneRankResumesOnTwo) {
  const std::string lines = folder.Write("a.txt", "a\nb\nc\nd\n");
  EXPECT_EQ(RunStoker({"cat", lines, "--batches=1", "--save-state", state}).out,
            "{\"text\":\"a\"}\n");
  EXPECT_EQ(RunStoker({"cat", lines, "--rank=0", "--world-size=2",
                       "--load-state", state})
                .out,
            "{\"text\":\"b\"}\n{\"text\":\"d\"}\n");
}

TEST_F(CatFiles, AReaderThatLeavesEndsItQuietlyUnlessAStateWasWanted) {
  const Outcome outcome = RunStoker({"cat", ten, "--epochs=1000000000"},
                                    {.stdout_reader_gone = true});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  for (const char* command : {"cat", "profile"}) {
    const Outcome saving = RunStoker({command, ten, "--save-state", state},
                                     {.stdout_reader_gone = true});
    EXPECT_EQ(saving.status, 1);
    EXPECT_THAT(saving.err, HasSubstr(state + "\" is not written"));
  }
  EXPECT_FALSE(std::filesystem::exists(state));
}

TEST_F(CatFiles, TimeMajorBatchesPrintSampleBySample) {
  const Outcome outcome =
      RunStoker({"cat", folder.Write("a.jsonl", "{\"x\":[1,2]}\n{\"x\":[3]}\n"),
                 "--batch-size=2", "--option", "x.pad=back", "--option",
                 "x.time_major=true"});
  EXPECT_EQ(outcome.out,
            "{\"x\":[1,2],\"x_length\":2}\n{\"x\":[3,0],\"x_length\":1}\n")
      << outcome;
}

}  // namespace
}  // namespace stoker::test
