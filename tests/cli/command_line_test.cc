#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/cli/process.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;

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
