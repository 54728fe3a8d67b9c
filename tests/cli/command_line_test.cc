#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/cli/process.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(CommandLine, HelpAndVersionAreResults) {
  const Outcome help = RunStoker({"--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, HasSubstr("Usage: stoker"));
  EXPECT_EQ(help.err, "");

  EXPECT_EQ(RunStoker({"help"}).out, help.out);
  EXPECT_THAT(RunStoker({"help", "train"}).out, HasSubstr("--resume"));

  const Outcome version = RunStoker({"--version"});
  EXPECT_EQ(version.status, 0);
  EXPECT_THAT(version.out, ::testing::MatchesRegex("stoker [0-9.]+\n"));
}

TEST(CommandLine, WrongUsageGivesStatus2AndNoResult) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{}, "Usage: stoker"},
      {{"frobnicate"}, "no command \"frobnicate\""},
      {{"--frobnicate"}, "--frobnicate"},
  };
  for (const auto& [words, message] : cases) {
    const Outcome outcome = RunStoker(words);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(CommandLine, AUrlInTheWrongPlaceIsShownWithoutItsSecrets) {
  const std::string shown = "https://127.0.0.1:1/a.csv";
  for (const std::string url :
       {"https://me:SECRET.SECRET@127.0.0.1:1/a.csv?SECRET=1&sig=SECRET",
        "https://127.0.0.1:1/a.csv?sig=\"SECRET\\ SECRET,SECRET&n=1"}) {
    const std::vector<std::vector<std::string>> cases = {
        {url},
        {"help", url},
        {"--input=" + url},
        {"doctor", url},
        {"doctor", "--", url},
        {"train", "job.toml", url},
        {"train", "job.toml", "--set", url},
        {"train", "job.toml", "--device=" + url},
        {"cost", "net.onnx", "--bind", url + "&"},
        {"cost", "net.onnx", "--bind", url, "--bind", url},
        {"cat", "a.csv", "--url=" + url},
        {"cat", "a.csv", "--seed", url},
        {"cat", "a.csv", "--threads", url},
        {"cat", "a.csv", "--format", url},
        {"cat", "a.csv", "--option", url},
    };
    for (const std::vector<std::string>& words : cases) {
      SCOPED_TRACE(::testing::PrintToString(words));
      const Outcome outcome = RunStoker(words);
      EXPECT_EQ(outcome.status, 2) << outcome;
      EXPECT_THAT(outcome.err, HasSubstr(shown + "\""));
      EXPECT_THAT(outcome.err, Not(HasSubstr("SECRET")));
    }
  }
}

TEST(CommandLine, APieceOfAUrlIsShownWithoutItsSecrets) {
  const TempDir folder;
  const std::string table = folder.Write("a.csv", "a,b\n1,2\n");
  for (const std::string url :
       {"https://me:SECRET@localhost/a", "https://localhost/a?sig=SECRET",
        "https://localhost/a?se=00:00Z&sig=SECRET",
        "https://localhost/a?se=00:00Z&sig=SECRET,b:int64"}) {
    const Outcome outcome =
        RunStoker({"cat", table, "--option", "columns=" + url});
    EXPECT_THAT(outcome.err, HasSubstr("there is no type"));
    EXPECT_THAT(outcome.err, Not(ContainsRegex("SECRET|secret")));
  }
  // Other text stays, even if a piece is like it.
  EXPECT_THAT(
      RunStoker({"cat", table, "--seed", "https://localhost/a100.csv?t=12:00"})
          .err,
      HasSubstr("https://localhost/a100.csv\""));
}

TEST(CommandLine, EndsQuietlyWhenItsReaderHasGone) {
  const Outcome outcome = RunStoker({"--help"}, {.stdout_reader_gone = true});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

TEST(CommandLine, AResultThatCannotBeWrittenIsAFailure) {
  const Outcome outcome =
      Process({"sh", "-c", "exec \"$0\" --help >/dev/full", kStoker}).Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("No space left"));
}

}  // namespace
}  // namespace stoker::test
